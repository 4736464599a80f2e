"""Reads which class each image has, from the lists that people, scripts and spreadsheets write."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from npuscope.errors import InputError
from npuscope.measure.pipeline.folder import SUFFIXES, ImageFolder

_LABEL_HEADING = re.compile(r"(true|actual)?(label|class|category|target|groundtruth)(id|index|idx|name)?")
# A spreadsheet may write the class 7 as 7.0 or 7,00. Three decimals could as well be a thousand.
_WHOLE_NUMBER = re.compile(r"'?([+-]?\d{1,9})(?:[.,]0{1,2})?")

Row = tuple[str, list[str]]
"""Where it is, for messages, and its cells."""


class Label(NamedTuple):
    where: str
    image: str
    value: int | str
    by_order: bool = False
    """The file does not name the image."""


def labels_in_text(text: str, source: str, folder: ImageFolder) -> list[Label]:
    lines = [
        (f"{source}, line {number}", line.strip(" ")) for number, line in enumerate(text.splitlines(), 1)
    ]
    lines = [(where, line) for where, line in lines if line.strip()]
    readings = [(*_image_column(rows, folder), rows) for rows in _splittings(lines)]
    matches, column, rows = max(readings, key=lambda reading: reading[0])
    if any(matches):
        return _labels(rows, column, folder)
    return _in_order([(where, line.strip()) for where, line in lines], source, folder)


def labels_in_json(document: Any, source: str, folder: ImageFolder) -> list[Label]:
    """An object from image to class, a list of records, or a list of classes."""
    if isinstance(document, dict):
        document = [list(pair) for pair in document.items()]
    if document and all(isinstance(entry, dict) for entry in document):
        headings = list(document[0])
        document = [headings, *([entry.get(key, "") for key in headings] for entry in document)]
    if not all(isinstance(entry, list) for entry in document):
        return _in_order([(source, str(entry)) for entry in document], source, folder)
    rows = [(source, ["" if cell is None else str(cell).strip() for cell in entry]) for entry in document]
    matches, column = _image_column(rows, folder)
    if not any(matches):
        raise _names_no_image(source, folder)
    return _labels(rows, column, folder)


def _splittings(lines: list[tuple[str, str]]) -> Iterator[list[Row]]:
    for delimiter in "\t,;|":
        if any(delimiter in line for _, line in lines):
            yield [(where, _cells(line, delimiter)) for where, line in lines]
    # With spaces between them, the image's name and the class's may each have spaces of their own.
    suffixes = "|".join(map(re.escape, SUFFIXES))
    named = re.compile(rf"\"?(.{{1,1000}}?(?:{suffixes}))\"?:?\s+(.*)", re.IGNORECASE)
    yield [
        (where, list(match.groups()) if (match := named.fullmatch(line)) else line.split(None, 1))
        for where, line in lines
    ]


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    except csv.Error:
        return [line]


def _image_column(rows: list[Row], folder: ImageFolder) -> tuple[tuple[int, int], int]:
    """The column that names the most images. Whole names count first: a class 3 is also 3.jpg's stem."""
    found = {
        (column, cell)
        for _, cells in rows
        for column, cell in enumerate(cells)
        if len(cells) > 1 and cell and folder.find(cell)
    }
    whole = Counter(column for column, cell in found if _is_image_name(cell))
    named = Counter(column for column, _ in found)
    column = max(sorted(named), key=lambda each: (whole[each], named[each]), default=0)
    return (whole[column], named[column]), column


def _labels(rows: list[Row], image_column: int, folder: ImageFolder) -> list[Label]:
    def is_entry(cells: list[str]) -> bool:
        name = _cell(cells, image_column)
        return bool(folder.find(name)) or (_is_image_name(name) and not name.startswith("#"))

    entries = [row for row in rows if is_entry(row[1])]
    above = rows[: rows.index(entries[0])]
    headings = next((cells for _, cells in reversed(above) if any(map(_is_label_heading, cells))), [])
    column = _label_column(entries, image_column, headings)
    return [
        Label(where, cells[image_column], _value(_cell(cells, column)))
        for where, cells in entries
        if _cell(cells, column)
    ]


def _label_column(entries: list[Row], image_column: int, headings: list[str]) -> int:
    used = {column for _, cells in entries for column, cell in enumerate(cells) if cell} - {image_column}
    headed = {column for column in used if _is_label_heading(_cell(headings, column))}
    numeric = {
        column
        for column in headed
        if all(isinstance(_value(_cell(cells, column) or "0"), int) for _, cells in entries)
    }
    for columns in (used, headed, numeric):
        if len(columns) == 1:
            return columns.pop()
    where = max(entries, key=lambda row: sum(map(bool, row[1])))[0]
    if not used:
        raise InputError(f"{where}: the image has no class. Write lines like 'cat.jpg,3'.")
    raise InputError(f"{where}: more than one column could be the class. Head just the right one 'label'.")


def _in_order(lines: list[tuple[str, str]], source: str, folder: ImageFolder) -> list[Label]:
    """A bare list, as ImageNet's, has one class a line for the images in order of name."""
    lines = [line for line in lines if not line[1].startswith("#")]
    if lines and _is_label_heading(lines[0][1]):
        lines = lines[1:]
    if len(lines) != len(folder.names) or any(suffix in lines[0][1].lower() for suffix in SUFFIXES):
        raise _names_no_image(source, folder)
    if folder.names != sorted(folder.names, key=_as_people_sort):
        raise InputError(
            f"{source} names no image, and the images' order depends on how their names are sorted.\n"
            f"Write lines like '{folder.names[0]},3'."
        )
    pairs = zip(lines, folder.names, strict=True)
    return [Label(where, name, _value(text), by_order=True) for (where, text), name in pairs]


def _names_no_image(source: str, folder: ImageFolder) -> InputError:
    return InputError(
        f"{source} gives no class for any image in {folder.root}. Write lines like '{folder.names[0]},3'."
    )


def _as_people_sort(name: str) -> list[str]:
    return [part.zfill(30) if part.isdecimal() else part for part in re.split(r"(\d+)", name.casefold())]


def _value(cell: str) -> int | str:
    cell = cell.strip().strip('"')
    match = _WHOLE_NUMBER.fullmatch(cell)
    return int(match[1]) if match else cell


def _cell(cells: list[str], column: int) -> str:
    return cells[column] if column < len(cells) else ""


def _is_image_name(cell: str) -> bool:
    return cell.lower().endswith(SUFFIXES)


def _is_label_heading(cell: str) -> bool:
    return bool(_LABEL_HEADING.fullmatch(re.sub(r"[\W_]", "", cell.lower())))
