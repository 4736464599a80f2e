"""A table of one line a row that stays quick with thousands of rows, where Rich's own takes seconds."""

from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size
from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment

from npuscope.reports.tables import Column
from npuscope.reports.tables.names import shortened
from npuscope.reports.terminal.parts import STYLES, bar
from npuscope.reports.text import printable

_GAP = 2
_BAR_CELLS, _NARROW_BAR_CELLS, _FEW_COLUMNS = 20, 8, 5
_LONGEST_NAME = 1000
_ELLIPSIS = "\u2026"


class Sized:
    """A column as the terminal measures and cuts it."""

    def __init__(self, column: Column, bar_cells: int = _NARROW_BAR_CELLS) -> None:
        self.column, self.title, self.least = column, column.title, column.least
        self.cells = [printable(cell) for cell in column.cells]
        self.styles = [STYLES.get(tone, "") for tone in column.tones]
        if column.kind == "bar":
            self.cells = [bar(share, bar_cells) for share in column.values]
            self.styles = self.styles or ["blue"] * len(self.cells)
        self.width = max(map(cell_len, (self.title, *self._texts(_LONGEST_NAME))))

    @property
    def narrowest(self) -> int:
        return min(self.width, max(self.least or self.width, len(self.title)))

    def fitted(self, width: int) -> list[str]:
        """The title and then the cells, each `width` wide."""
        return [self._fit(cell, width) for cell in (self.title, *self._texts(width))]

    def _texts(self, width: int) -> Sequence[str]:
        if self.column.kind != "name":
            return self.cells
        depths = self.column.depths or [0] * len(self.cells)
        indents = [("  " * (depth - 1) + "\u2514 ")[-(width // 2) :] if depth else "" for depth in depths]
        short = shortened(self.cells, width - max(map(len, indents), default=0))
        return [indent + short[name] for indent, name in zip(indents, self.cells, strict=True)]

    def _fit(self, cell: str, width: int) -> str:
        if cell_len(cell) > width:
            cell = set_cell_size(cell, width - 1) + _ELLIPSIS
        padding = " " * (width - cell_len(cell))
        return padding + cell if self.column.kind == "number" else cell + padding


def _needed(widths: Sequence[int]) -> int:
    return sum(widths) + _GAP * (len(widths) - 1)


class Listing:
    """The extra columns join the table if they fit. If not, they go in further tables, led by its keys."""

    def __init__(self, columns: Sequence[Column]) -> None:
        bar_cells = _BAR_CELLS if len(columns) <= _FEW_COLUMNS else _NARROW_BAR_CELLS
        self.columns = [Sized(column, bar_cells) for column in columns if not column.is_extra]
        self.extras = [Sized(column) for column in columns if column.is_extra]
        self.keys = [self.columns[0], *(each for each in self.columns if each.title == "Operator")]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for number, columns in enumerate(self._split(options.max_width)):
            if number:
                yield Segment.line()
            yield from _lines(console, columns, options.max_width)

    def _split(self, room: int) -> list[list[Sized]]:
        def fit(*columns: Sized) -> bool:
            return _needed([column.narrowest for column in columns]) <= room

        if not self.extras or fit(*self.columns, *self.extras):
            return [[*self.columns, *self.extras]]
        groups: list[list[Sized]] = []
        for extra in self.extras:
            if not groups or not fit(*self.keys[:1], *groups[-1], extra):
                groups.append([])
            groups[-1].append(extra)
        further = [[*(self.keys if fit(*self.keys, *group) else self.keys[:1]), *group] for group in groups]
        return [list(self.columns), *further]


def _lines(console: Console, columns: Sequence[Sized], room: int) -> RenderResult:
    widths = [column.narrowest for column in columns]
    spare = room - _needed(widths)
    while spare > 0 and (short := [i for i, column in enumerate(columns) if widths[i] < column.width]):
        widths[min(short, key=lambda index: widths[index])] += 1
        spare -= 1
    while spare < 0 and (soft := [i for i, column in enumerate(columns) if column.least and widths[i] > 4]):
        widths[max(soft, key=lambda index: widths[index])] -= 1
        spare += 1

    gap = " " * _GAP
    fitted = [(column, column.fitted(width)) for column, width in zip(columns, widths, strict=True)]
    heading = gap.join(cells[0] for _, cells in fitted).rstrip()
    yield Segment(heading, console.get_style("table.header"))
    yield Segment.line()
    yield Segment("\u2500" * _needed(widths), console.get_style("dim"))
    yield Segment.line()
    styles = {name: console.get_style(name or "none") for c in columns for name in set(c.styles)}
    for row in range(len(columns[0].cells)):
        plain = ""
        for column, cells in fitted:
            cell = cells[row + 1]
            if column.styles and column.styles[row]:
                shown = cell.rstrip()
                yield Segment(plain)
                yield Segment(shown, styles[column.styles[row]])
                plain, cell = "", cell[len(shown) :]
            plain += cell + gap
        yield Segment(plain.rstrip())
        yield Segment.line()
