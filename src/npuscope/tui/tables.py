"""Puts the reports' columns into a table that fits the screen."""

from collections.abc import Sequence

from rich.text import Text
from textual.widgets import DataTable

from npuscope.reports.terminal.listing import Column

_SCROLLBAR_CELLS = 1


def fill_table(table: DataTable[Text], columns: Sequence[Column], screen_width: int) -> None:
    """The columns that may be cut give way in turn until the whole fits."""
    table.clear(columns=True)
    table.cell_padding = 0
    excess = sum(column.width + 1 for column in columns) + _SCROLLBAR_CELLS - screen_width
    cells = []
    for column in columns:
        width = max(column.narrowest, column.width - max(excess, 0))
        excess -= column.width - width
        table.add_column(Text(" " + column.fit(column.title, width)), width=width + 1)
        styles = column.styles or [""] * len(column.cells)
        cells.append(
            [
                Text(" " + column.fit(cell, width), style)
                for cell, style in zip(column.cells, styles, strict=True)
            ]
        )
    table.add_rows(zip(*cells, strict=True))
