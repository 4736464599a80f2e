"""Puts the reports' columns into a table that fits the screen."""

from collections.abc import Sequence

from rich.text import Text
from textual.widgets import DataTable

from npuscope.reports.tables import Column
from npuscope.reports.terminal.listing import Sized

_SCROLLBAR_CELLS = 1


def fill_table(table: DataTable[Text], shared: Sequence[Column], screen_width: int) -> None:
    """The columns that may be cut give way in turn until the whole fits."""
    columns = [Sized(column) for column in shared]
    table.clear(columns=True)
    table.cell_padding = 0
    excess = sum(column.width + 1 for column in columns) + _SCROLLBAR_CELLS - screen_width
    cells = []
    for column in columns:
        width = max(column.narrowest, column.width - max(excess, 0))
        excess -= column.width - width
        title, *fitted = column.fitted(width)
        table.add_column(Text(" " + title), width=width + 1)
        styles = column.styles or [""] * len(fitted)
        cells.append([Text(" " + cell, style) for cell, style in zip(fitted, styles, strict=True)])
    table.add_rows(zip(*cells, strict=True))
