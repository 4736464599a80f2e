"""A check in the terminal."""

from rich.console import Group, RenderableType
from rich.text import Text

from npuscope.reports.decisions import check_runs_sheet, check_text
from npuscope.reports.terminal.parts import VERDICT_STYLES, sheet_table, table, text
from npuscope.results.check import Check


def check_view(check: Check) -> RenderableType:
    gates = table("Gate", "Verdict", "Reason", wrap=["Reason"])
    for gate in check.gates:
        gates.add_row(gate.name, text(gate.verdict, VERDICT_STYLES[gate.verdict]), gate.message)
    verdict = text(check.verdict.upper(), f"bold {VERDICT_STYLES[check.verdict]}")
    last_line = Text.assemble(verdict, f": {check_text(check)}")
    return Group(sheet_table(check_runs_sheet(check)), Text(), gates, Text(), last_line)
