"""A check in the terminal."""

from rich.console import Group, RenderableType
from rich.text import Text

from npuscope.reports.decisions import check_text
from npuscope.reports.tables.comparison import check_runs_table, gate_table
from npuscope.reports.terminal.parts import VERDICT_STYLES, text
from npuscope.reports.terminal.tables import table_view
from npuscope.results.check import Check


def check_view(check: Check) -> RenderableType:
    verdict = text(check.verdict.upper(), f"bold {VERDICT_STYLES[check.verdict]}")
    last_line = Text.assemble(verdict, f": {check_text(check)}")
    return Group(
        table_view(check_runs_table(check)), Text(), table_view(gate_table(check)), Text(), last_line
    )
