"""Draws a shared table in the terminal."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.measure import Measurement
from rich.text import Text

from npuscope.reports.tables import Column, Table
from npuscope.reports.tables.names import shortened
from npuscope.reports.terminal.parts import COLUMN_GAP, STYLES, bar, section, table, text
from npuscope.reports.text import printable

_BAR_CELLS = 8
_LONGEST_NAME = 1000


def table_view(shown: Table) -> RenderableType:
    return _Fitted(shown.text_columns)


def spaced_table(shown: Table) -> RenderableType:
    """The table after a blank line, with no title."""
    return Group(Text(), table_view(shown))


def table_section(shown: Table) -> RenderableType:
    """The table under its title, or nothing if it has no rows."""
    if not shown:
        return Group()
    return section(shown.title, table_view(shown), *map(text, shown.note.splitlines()))


def cell_texts(column: Column, width: int = _LONGEST_NAME) -> list[Text]:
    """A column's cells in their colours. Names are shortened to `width`, and stay apart."""
    cells = [printable(cell) for cell in column.cells]
    if column.kind == "bar":
        cells = [bar(share, _BAR_CELLS) for share in column.values]
    elif column.kind == "name":
        depths = column.depths or [0] * len(cells)
        indents = [("  " * (depth - 1) + "\u2514 ")[-(width // 2) :] if depth else "" for depth in depths]
        short = shortened(cells, width - max(map(len, indents), default=0))
        cells = [indent + short[name] for indent, name in zip(indents, cells, strict=True)]
    tones, wraps = column.tones or [""] * len(cells), column.kind == "prose"
    return [
        Text(cell, STYLES.get(tone, ""), no_wrap=not wraps, overflow="fold" if wraps else "ellipsis")
        for cell, tone in zip(cells, tones, strict=True)
    ]


def narrowest(column: Column) -> int:
    """The width that a column needs if it is not to wrap, or to be cut below its `least`."""
    widest = _BAR_CELLS if column.kind == "bar" else max(map(cell_len, column.cells), default=0)
    return max(len(column.title), min(widest, column.least or widest))


def that_fit(columns: Sequence[Column], room: int, gap: int) -> list[Column]:
    """Extra columns go until the rest fit: the bars, then the last."""
    kept = list(columns)
    extras = sorted((each for each in columns if each.is_extra), key=lambda each: each.kind == "bar")
    while extras and sum(narrowest(each) + gap for each in kept) > room:
        kept.remove(extras.pop())
    return kept


@dataclass
class _Fitted:
    """A table with as many of its extra columns as the terminal has room for."""

    columns: Sequence[Column]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        columns = that_fit(self.columns, options.max_width + COLUMN_GAP, COLUMN_GAP)
        result = table(
            *(column.title for column in columns),
            right=[column.title for column in columns if column.kind == "number"],
            wrap=[column.title for column in columns if column.kind == "prose" or column.least],
        )
        for row in zip(*map(_cells, columns), strict=True):
            result.add_row(*row)
        yield result
        if titles := ", ".join(each.title for each in self.columns if each.title and each not in columns):
            yield text(f"In a wider terminal, or with --json: {titles}.", "dim")


def _cells(column: Column) -> Sequence[RenderableType]:
    if column.kind != "name":
        return cell_texts(column)
    at_width = cache(partial(cell_texts, column))
    return [_Name(at_width, row) for row in range(len(column.cells))]


@dataclass
class _Name:
    """A name that is shortened once Rich has chosen its column's width."""

    at_width: Callable[[int], list[Text]]
    row: int

    def __rich_measure__(self, console: Console, options: ConsoleOptions) -> Measurement:
        return Measurement(1, self.at_width(_LONGEST_NAME)[self.row].cell_len)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield self.at_width(options.max_width)[self.row]
