"""A diff in the terminal: the verdict, the runs, and the layers that changed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from npuscope.reports.decisions import DIFF_VERDICTS, LayerRow, diff_facts, in_cycles, layer_rows
from npuscope.reports.tables import of_rows
from npuscope.reports.tables.comparison import MARKS, TONES, layer_table, runs_table
from npuscope.reports.terminal.folding import Folded
from npuscope.reports.terminal.hints import Asked, hint
from npuscope.reports.terminal.parts import STYLES, facts, paragraphs, section, text
from npuscope.reports.terminal.tables import spaced_table, table_view
from npuscope.results.diff import Diff
from npuscope.units import list_text


def diff_view(diff: Diff, asked: Asked) -> RenderableType:
    verdict = text(f"{DIFF_VERDICTS[diff.verdict]}.", f"bold {STYLES[TONES.get(diff.verdict, 'close')]}")
    return Group(
        Text.assemble(verdict, text(f" {diff.reason}")),
        facts(diff_facts(diff)),
        Folded(diff.interface_changes or [], _interface, most=4, usual=3),
        Text(),
        table_view(runs_table({"A": diff.a, "B": diff.b})),
        *_layers(diff, asked),
    )


def _layers(diff: Diff, asked: Asked) -> Iterator[RenderableType]:
    rows = layer_rows(diff)
    changed = [row for row in rows if row.way or row.layer.change not in ("matched", "unmatched")]
    changed.sort(key=lambda row: (row.layer.change != "moved_to_cpu", -abs(row.delta or 0)))

    def draw(shown: Sequence[LayerRow]) -> RenderableType:
        marks = {f"{MARKS[row.layer.change]} {row.change}" for row in shown if row.layer.change in MARKS}
        keys = [*sorted(marks), *(["Costs are in cycles"] if in_cycles(diff) else [])]
        legend = [text("   ".join(keys), "dim")] if keys else []
        return Group(Text(), table_view(layer_table(list(shown), in_cycles=in_cycles(diff))), *legend)

    yield Folded(rows if asked.everything else changed, draw, most=10, usual=10, rest="and {:,} more changed")
    reasons: dict[str, dict[str, None]] = defaultdict(dict)
    for row in changed:
        if row.layer.change != "matched" and row.layer.b and row.layer.b.fallback_reason:
            reasons[row.layer.b.fallback_reason][row.op] = None
    yield Folded([(list_text(list(ops), 3), why) for why, ops in reasons.items()], _reasons, most=3, usual=2)
    if rows and not asked.everything:
        yield Group(Text(), hint("Every layer:", asked.again("--all")))


def _interface(changes: Sequence[str]) -> RenderableType:
    return section("Inputs and outputs that changed", paragraphs(changes))


def _reasons(rows: Sequence[tuple[str, str]]) -> RenderableType:
    return spaced_table(of_rows("", ("Now on the CPU", "Reason"), rows))
