"""A diff in the terminal. The verdict comes last, where a long table leaves it in view."""

from collections import defaultdict
from collections.abc import Iterator

from rich.console import Group, RenderableType

from npuscope.reports.decisions import DIFF_VERDICTS, LayerRow, diff_facts, in_cycles, layer_rows, runs_sheet
from npuscope.reports.terminal.listing import Column, Listing
from npuscope.reports.terminal.parts import facts, section, sheet_table, table, text
from npuscope.reports.wording import list_text
from npuscope.results.diff import Diff

_MARKS = {"added": "+", "removed": "-", "moved_to_cpu": "!", "moved_from_cpu": "*", "unmatched": "?"}
_STYLES = {"moved_to_cpu": "bold red", "moved_from_cpu": "green", "slower": "red", "faster": "green"}
_MOST_NAMED = 15


def diff_view(diff: Diff) -> RenderableType:
    parts: list[RenderableType] = [sheet_table(runs_sheet({"A": diff.a, "B": diff.b}))]
    if rows := layer_rows(diff):
        parts.append(section("Layers, in cycles" if in_cycles(diff) else "Layers", _layers(rows)))
    if changed := [row for row in rows if row.layer.change not in ("matched", "unmatched")]:
        parts += _changes(changed)
    verdict = text(DIFF_VERDICTS[diff.verdict], f"bold {_STYLES.get(diff.verdict, 'yellow')}")
    parts.append(section("From A to B", facts([*diff_facts(diff), ("Verdict", verdict), ("", diff.reason)])))
    return Group(*parts)


def _layers(rows: list[LayerRow]) -> Listing:
    styles = [_STYLES.get(row.layer.change, "") for row in rows]
    before, after, deltas = zip(*(row.texts for row in rows), strict=True)
    signs = ["" if not row.delta else "red" if row.delta > 0 else "green" for row in rows]
    return Listing(
        [
            Column("", [_MARKS.get(row.layer.change, "") for row in rows], styles=styles),
            Column("Layer", [row.name for row in rows], least=20, keep_end=True),
            Column("Operator", [row.op for row in rows], least=17),
            Column("Unit", [row.unit for row in rows], styles=styles),
            Column("A", before, right=True),
            Column("B", after, right=True),
            Column("B - A", deltas, right=True, styles=signs),
        ]
    )


def _changes(rows: list[LayerRow]) -> Iterator[RenderableType]:
    """The costliest changes, then each reason for a fallback once."""
    rows = sorted(rows, key=lambda row: (row.layer.change != "moved_to_cpu", -abs(row.delta or 0)))
    named = rows[:_MOST_NAMED]
    changes = [f"{_MARKS[row.layer.change]} {row.change}" for row in named]
    listing = Listing(
        [
            Column("Change", changes, styles=[_STYLES.get(row.layer.change, "") for row in named]),
            Column("Layer", [row.name for row in named], least=20, keep_end=True),
            Column("Operator", [row.op for row in named], least=17),
            Column("B - A", [row.texts[2] for row in named], right=True),
        ]
    )
    yield section("Added, removed and moved", listing)
    if len(rows) > _MOST_NAMED:
        yield text(f"and {len(rows) - _MOST_NAMED:,} more, marked above", "dim")
    reasons: dict[str, dict[str, None]] = defaultdict(dict)
    for row in rows:
        if row.layer.b and row.layer.b.fallback_reason:
            reasons[row.layer.b.fallback_reason][row.op] = None
    if reasons:
        why = table("Operator", "Reason", wrap=["Operator", "Reason"])
        for reason, ops in reasons.items():
            why.add_row(list_text(list(ops), 3), reason)
        yield section("Why they are on the CPU", why)
