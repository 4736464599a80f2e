"""A diff in the terminal. The verdict comes last, where a long table leaves it in view."""

from collections import defaultdict
from collections.abc import Iterator

from rich.console import Group, RenderableType

from npuscope.reports.decisions import DIFF_VERDICTS, LayerRow, diff_facts, in_cycles, layer_rows
from npuscope.reports.tables import Column, Table, of_rows
from npuscope.reports.tables.comparison import MARKS, TONES, layer_table, runs_table
from npuscope.reports.terminal.parts import STYLES, facts, section, text
from npuscope.reports.terminal.tables import table_section, table_view
from npuscope.reports.wording import list_text
from npuscope.results.diff import Diff

_MOST_NAMED = 15


def diff_view(diff: Diff) -> RenderableType:
    rows = layer_rows(diff)
    parts = [
        table_view(runs_table({"A": diff.a, "B": diff.b})),
        table_section(layer_table(rows, in_cycles=in_cycles(diff))),
    ]
    if changed := [row for row in rows if row.layer.change not in ("matched", "unmatched")]:
        parts += _changes(changed)
    verdict = text(DIFF_VERDICTS[diff.verdict], f"bold {STYLES[TONES.get(diff.verdict, 'close')]}")
    parts.append(section("From A to B", facts([*diff_facts(diff), ("Verdict", verdict), ("", diff.reason)])))
    return Group(*parts)


def _changes(rows: list[LayerRow]) -> Iterator[RenderableType]:
    """The costliest changes, then each reason for a fallback once."""
    rows = sorted(rows, key=lambda row: (row.layer.change != "moved_to_cpu", -abs(row.delta or 0)))
    named = rows[:_MOST_NAMED]
    changes = [f"{MARKS[row.layer.change]} {row.change}" for row in named]
    columns = [
        Column("Change", changes, tones=[TONES.get(row.layer.change, "") for row in named]),
        Column("Layer", [row.name for row in named], "name", least=20),
        Column("Operator", [row.op for row in named], least=17),
        Column("B - A", [row.texts[2] for row in named], "number"),
    ]
    yield table_section(Table("Added, removed and moved", columns))
    if len(rows) > _MOST_NAMED:
        yield text(f"and {len(rows) - _MOST_NAMED:,} more, marked above", "dim")
    reasons: dict[str, dict[str, None]] = defaultdict(dict)
    for row in rows:
        if row.layer.b and row.layer.b.fallback_reason:
            reasons[row.layer.b.fallback_reason][row.op] = None
    why = [(list_text(list(ops), 3), reason) for reason, ops in reasons.items()]
    yield table_section(of_rows("Why they are on the CPU", ("Operator", "Reason"), why))
