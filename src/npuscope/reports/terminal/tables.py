"""Draws a shared table in the terminal."""

from collections.abc import Sequence

from rich.console import Group, RenderableType

from npuscope.reports.tables import Column, Table
from npuscope.reports.terminal.listing import Listing
from npuscope.reports.terminal.parts import STYLES, section, table, text


def table_view(shown: Table) -> RenderableType:
    columns = shown.text_columns
    return _wrapping(columns) if any(column.kind == "prose" for column in columns) else Listing(columns)


def table_section(shown: Table) -> RenderableType:
    """The table under its title, or nothing if it has no rows."""
    if not shown:
        return Group()
    return section(shown.title, table_view(shown), *map(text, shown.note.splitlines()))


def _wrapping(columns: Sequence[Column]) -> RenderableType:
    result = table(
        *(column.title for column in columns),
        right=[column.title for column in columns if column.kind == "number"],
        wrap=[column.title for column in columns if column.kind == "prose"],
    )
    for row in range(len(columns[0].cells)):
        tones = [column.tones[row] if column.tones else "" for column in columns]
        cells = zip(columns, tones, strict=True)
        result.add_row(*(text(column.cells[row], STYLES.get(tone, "")) for column, tone in cells))
    return result
