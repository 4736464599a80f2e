"""The pieces that every terminal view is made of. Any `str` given to them stays plain text."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from npuscope.profile import Finding
from npuscope.reports.text import printable
from npuscope.reports.wording import finding_nodes_text, finding_notes

COLUMN_GAP = 2
"""A cell's padding, and the table's blank border."""
VERDICT_STYLES = {
    "pass": "green",
    "close": "yellow",
    "inconclusive": "yellow",
    "fail": "red",
    "unknown": "dim",
}
STYLES = VERDICT_STYLES | {
    "npu": "cyan",
    "gpu": "magenta",
    "cpu": "yellow",
    "running": "cyan",
    "strong": "bold",
    "dim": "dim",
}
"""For each tone of a table's cell."""


def text(content: str, style: str = "") -> Text:
    return Text(printable(content), style)


def paragraphs(lines: Iterable[str]) -> Group:
    return Group(*map(text, lines))


def verdict_line(verdict: str, reason: str) -> Text:
    return Text.assemble(text(verdict, f"bold {VERDICT_STYLES[verdict]}"), text(f". {reason}"))


class _PlainTable(Table):
    def add_row(self, *renderables: RenderableType | None, **options: Any) -> None:
        super().add_row(*(text(cell) if isinstance(cell, str) else cell for cell in renderables), **options)


def table(*headings: str, right: Iterable[str] = (), wrap: Iterable[str] = ()) -> Table:
    """A table in the common style. Only the columns in `wrap` give way when the terminal is narrow."""
    right, wrap = set(right), set(wrap)
    result = _PlainTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    result.border_style = "dim"
    for heading in headings:
        justify: Any = "right" if heading in right else "left"
        result.add_column(text(heading), justify=justify, no_wrap=heading not in wrap, overflow="fold")
    return result


def facts(pairs: Iterable[tuple[str, str | Text]]) -> Table:
    """Labels and their values, aligned."""
    grid = _PlainTable.grid(padding=(0, 2, 0, 0))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for label, value in pairs:
        grid.add_row(label, value)
    return grid


def bar(share: float | None, width: int = 10) -> str:
    """A bar that is `width` cells long at a share of 1. Only a share of nothing has no bar."""
    if not share or share < 0:
        return ""
    cells, eighths = divmod(max(1, round(min(share, 1) * width * 8)), 8)
    return "\u2588" * cells + (chr(0x2590 - eighths) if eighths else "")


def findings_list(findings: Sequence[Finding]) -> Table:
    """Findings by number, each with its gain and its nodes."""
    grid = _PlainTable.grid(padding=(0, 1, 0, 0))
    grid.add_column(justify="right", no_wrap=True)
    grid.add_column(overflow="fold")
    for number, finding in enumerate(findings, 1):
        notes = finding_notes(finding)
        if nodes := finding_nodes_text(finding):
            notes.append(nodes)
        grid.add_row(f"{number}.", finding.message)
        if notes:
            grid.add_row("", text("; ".join(notes), "green" if finding_notes(finding) else "dim"))
    return grid


def section(title: str, *content: RenderableType) -> Group:
    """A blank line, a heading, then the content."""
    return Group(Text(), text(title, "bold"), *content)
