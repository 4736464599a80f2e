"""Each table, written once. The terminal, the terminal UI, Markdown and the web only draw it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

Kind = Literal["text", "number", "name", "prose", "badge", "bar"]
"""A `name` is a layer's or a tensor's, and is shortened. Only `prose` wraps. A `bar` has values from 0 to 1."""

EFFECT_TONES = {
    "note": "",
    "lower_bound": "close",
    "doubtful": "close",
    "invalid": "fail",
    "cannot_run": "fail",
}


class Remark(NamedTuple):
    """A sentence under a cell, on a page. One with no tone is folded away."""

    text: str
    tone: str = ""


@dataclass(frozen=True)
class Column:
    """Each sequence has one item a row, or is empty."""

    title: str
    cells: Sequence[str]
    kind: Kind = "text"
    values: Sequence[float | None] = ()
    """What a number sorts by, or the length of a bar."""
    tones: Sequence[str] = ()
    """A verdict, a unit, "strong", "dim" or nothing. Each front end has a colour for it."""
    notes: Sequence[str] = ()
    """A second line, on a page."""
    remarks: Sequence[Sequence[Remark]] = ()
    depths: Sequence[int] = ()
    least: int | None = None
    """How many characters it may be cut to. Without it, a terminal never cuts the column."""
    is_extra: bool = False
    """Whether a narrow terminal may leave it out."""
    as_text: "Sequence[Column] | None" = None
    """What stands in its place where a row is one line of text. An empty one leaves it out."""

    def order(self, *, descending: bool) -> list[int]:
        """The rows, sorted. An unknown is neither large nor small, so it is last in both directions."""
        rows = range(len(self.cells))
        if not self.values:
            return sorted(rows, key=lambda row: self.cells[row].casefold(), reverse=descending)
        known = {row: value for row, value in enumerate(self.values) if value is not None}
        return sorted(known, key=known.__getitem__, reverse=descending) + [r for r in rows if r not in known]


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[Column]
    note: str = ""
    tags: Sequence[Sequence[str]] = ()
    """For each row, what a page can filter it by."""

    def __len__(self) -> int:
        return len(self.columns[0].cells) if self.columns else 0

    @property
    def text_columns(self) -> list[Column]:
        columns: list[Column] = []
        for column in self.columns:
            columns += [column] if column.as_text is None else column.as_text
        return columns


def bars(shares: Sequence[float | None], tones: Sequence[str] = (), title: str = "") -> Column:
    return Column(title, [""] * len(shares), "bar", shares, tones)


def of_rows(
    title: str, headings: Sequence[str], rows: Sequence[Sequence[str]], numbers: Iterable[int] = ()
) -> Table:
    """A small table. The columns in `numbers` align right, and the others wrap."""
    numbers = set(numbers)
    columns = [
        Column(heading, [row[index] for row in rows], "number" if index in numbers else "prose")
        for index, heading in enumerate(headings)
    ]
    return Table(title, columns)
