"""A table of one line a row that stays quick with thousands of rows, where Rich's own takes seconds."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from rich.cells import cell_len, set_cell_size
from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment

from npuscope.reports.text import printable
from npuscope.reports.wording import short_name

_GAP = 2
_ELLIPSIS = "\u2026"


@dataclass
class Column:
    """`least` is how narrow the column may get; without it, the column is never cut."""

    title: str
    cells: Sequence[str]
    right: bool = False
    least: int | None = None
    styles: Sequence[str] | None = None
    # A tensor's name ends with the part that tells it from the others.
    keep_end: bool = False
    width: int = field(init=False)

    def __post_init__(self) -> None:
        self.cells = [printable(short_name(cell) if self.keep_end else cell) for cell in self.cells]
        self.width = max(map(cell_len, (self.title, *self.cells)))

    @property
    def narrowest(self) -> int:
        return min(self.width, max(self.least or self.width, len(self.title)))

    def fit(self, cell: str, width: int) -> str:
        if cell_len(cell) > width:
            cell = _shorten_name(cell, width) if self.keep_end else set_cell_size(cell, width - 1) + _ELLIPSIS
        padding = " " * (width - cell_len(cell))
        return padding + cell if self.right else cell + padding


def _shorten_name(name: str, width: int) -> str:
    indent = name[: len(name) - len(name.lstrip(" \u2514"))][: width // 2]
    backwards = name[len(indent) :].removesuffix(_ELLIPSIS)[::-1]
    return indent + _ELLIPSIS + set_cell_size(backwards, width - len(indent) - 1)[::-1].lstrip()


def _needed(widths: Sequence[int]) -> int:
    return sum(widths) + _GAP * (len(widths) - 1)


@dataclass
class Listing:
    """`extras` join the table if they fit. If not, they go in further tables, led by `keys` or by the first key."""

    columns: Sequence[Column]
    extras: Sequence[Column] = ()
    keys: Sequence[Column] = ()

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for number, columns in enumerate(self._split(options.max_width)):
            if number:
                yield Segment.line()
            yield from _lines(console, columns, options.max_width)

    def _split(self, room: int) -> list[list[Column]]:
        def fit(*columns: Column) -> bool:
            return _needed([column.narrowest for column in columns]) <= room

        if not self.extras or fit(*self.columns, *self.extras):
            return [[*self.columns, *self.extras]]
        groups: list[list[Column]] = []
        for extra in self.extras:
            if not groups or not fit(*self.keys[:1], *groups[-1], extra):
                groups.append([])
            groups[-1].append(extra)
        further = [[*(self.keys if fit(*self.keys, *group) else self.keys[:1]), *group] for group in groups]
        return [list(self.columns), *further]


def _lines(console: Console, columns: Sequence[Column], room: int) -> RenderResult:
    widths = [column.narrowest for column in columns]
    spare = room - _needed(widths)
    while spare > 0 and (short := [i for i, column in enumerate(columns) if widths[i] < column.width]):
        widths[min(short, key=lambda index: widths[index])] += 1
        spare -= 1
    while spare < 0 and (soft := [i for i, column in enumerate(columns) if column.least and widths[i] > 4]):
        widths[max(soft, key=lambda index: widths[index])] -= 1
        spare += 1

    gap = " " * _GAP
    sized = list(zip(columns, widths, strict=True))
    heading = gap.join(column.fit(column.title, width) for column, width in sized).rstrip()
    yield Segment(heading, console.get_style("table.header"))
    yield Segment.line()
    yield Segment("\u2500" * _needed(widths), console.get_style("dim"))
    yield Segment.line()
    styles = {name: console.get_style(name or "none") for c in columns for name in set(c.styles or ())}
    for row in range(len(columns[0].cells)):
        plain = ""
        for column, width in sized:
            cell = column.fit(column.cells[row], width)
            if column.styles and column.styles[row]:
                shown = cell.rstrip()
                yield Segment(plain)
                yield Segment(shown, styles[column.styles[row]])
                plain, cell = "", cell[len(shown) :]
            plain += cell + gap
        yield Segment(plain.rstrip())
        yield Segment.line()
