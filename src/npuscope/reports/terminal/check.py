"""A check in the terminal. The verdict is the last line, where a CI log ends."""

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from npuscope.reports.decisions import check_text
from npuscope.reports.tables.comparison import check_runs_table, gate_table
from npuscope.reports.terminal.folding import Folded
from npuscope.reports.terminal.parts import VERDICT_STYLES, text
from npuscope.reports.terminal.tables import table_view
from npuscope.results.check import Check, Gate, Gates

_WORST_FIRST = ("fail", "inconclusive", "pass")


def check_view(check: Check) -> RenderableType:
    return Group(table_view(check_runs_table(check)), gates_view(check))


def gates_view(check: Gates) -> RenderableType:
    def draw(shown: Sequence[Gate]) -> RenderableType:
        gates, said = [], dict[str, str]()
        for gate in (each for each in check.gates if each in shown):
            first = said.setdefault(gate.message, gate.name)
            gates.append(
                gate if first == gate.name else gate.model_copy(update={"message": f"As for {first}."})
            )
        return table_view(gate_table(check.model_copy(update={"gates": gates})))

    ranked = sorted(check.gates, key=lambda gate: _WORST_FIRST.index(gate.verdict))
    verdict = text(check.verdict.upper(), f"bold {VERDICT_STYLES[check.verdict]}")
    return Group(
        Text(),
        Folded(ranked, draw, usual=10, rest="--all gives {:,} more."),
        Text(),
        Text.assemble(verdict, f": {check_text(check)}"),
    )
