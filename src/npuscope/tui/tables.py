"""Puts the reports' columns into a table that fits the screen."""

from collections.abc import Sequence

from rich.text import Text
from textual.widgets import DataTable

from npuscope.reports.tables import Column
from npuscope.reports.terminal.tables import cell_texts, narrowest, that_fit

_SCROLLBAR_CELLS = 1


def fill_table(table: DataTable[Text], columns: Sequence[Column], screen_width: int) -> None:
    """Textual's table would scroll sideways, so the columns that may be cut give way until the whole fits."""
    table.clear(columns=True)
    table.cell_padding = 0
    columns = that_fit(columns, screen_width - _SCROLLBAR_CELLS, 1)
    widths = [max(len(each.title), *(cell.cell_len for cell in cell_texts(each)), 0) for each in columns]
    excess = sum(widths) + len(widths) + _SCROLLBAR_CELLS - screen_width
    cells = []
    for column, widest in zip(columns, widths, strict=True):
        width = min(widest, max(narrowest(column), widest - excess))
        excess -= widest - width
        texts = [Text(column.title), *cell_texts(column, width)]
        for each in texts:
            each.truncate(width, overflow="ellipsis")
            each.align("right" if column.kind == "number" else "left", width)
            each.pad_left(1)
        table.add_column(texts[0], width=width + 1)
        cells.append(texts[1:])
    table.add_rows(zip(*cells, strict=True))
