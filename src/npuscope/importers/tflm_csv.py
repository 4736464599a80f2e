"""Reads the table of `MicroProfiler::LogCsv()`, as the firmware prints it or a spreadsheet saves it."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from npuscope.errors import InputError
from npuscope.importers.capture import WHOLE
from npuscope.importers.limits import bounded
from npuscope.importers.tflm_events import CUT_OFF, OPERATORS, Event, Events, tag_of, ticks_of

_COLUMNS = ("event", "tag", "ticks")
_NAME = re.compile(r"\b(?:event|tag|ticks)\b", re.IGNORECASE)
_MARK = re.compile(r"icks|ICKS")
_PLAIN_COUNT = re.compile(rf"(-?{WHOLE})(?:[.,](?:0|00|0{{4,9}}))?")
_GROUPED_COUNT = re.compile(r"-?\d{1,3}([,.' \u202f])\d{3}(?:\1\d{3}){0,4}")
_INDEX = re.compile(r"(?:^|[\s$#>\]:])(\d(?:\.\d{1,6})?[Ee]\+0?\d|\d{1,6})(?:[.,]0+)?$")
_LONGEST_LINE = 2000


@dataclass(frozen=True)
class _Header:
    start: int
    end: int
    delimiter: str
    columns: list[int]
    """Where the event's number, its tag and its ticks are."""
    width: int


def has_table(text: str) -> bool:
    return next(_headers(text), None) is not None


def read_table(text: str) -> tuple[Events, list[int]]:
    """The events of every table, and the totals that were added below them."""
    headers = list(_headers(text))
    found, totals = Events([]), []
    for header, end in zip(headers, [*(each.start for each in headers[1:]), len(text)], strict=True):
        rows: list[tuple[int, Event]] = []
        lines = list(bounded(re.compile(r"[^\n]+").finditer(text, header.end, end)))
        follows_a_row = True
        for line in lines:
            is_unfinished = line.end() == len(text)
            try:
                row = _row(line[0][:_LONGEST_LINE], header, line.start())
            except InputError:
                if not follows_a_row and header.delimiter not in line[0]:  # some other figure
                    continue
                if not is_unfinished:
                    raise
                found.is_cut = True
                break
            follows_a_row = row is not None
            if isinstance(row, int):
                totals.append(row)
            elif row:
                rows.append(row)
                found.may_be_cut = (
                    is_unfinished and header.columns[2] == header.width - 1 and line[0][-1].isdigit()
                )
        found.is_cut |= not rows and end == len(text)
        found.events += _in_order(rows)
    if not found.events:
        raise InputError(CUT_OFF)
    return found, totals


def _headers(text: str) -> Iterator[_Header]:
    end = 0
    for mark in bounded(_MARK.finditer(text)):
        if mark.start() < end:
            continue
        start = max(text.rfind("\n", end, mark.start()) + 1, mark.start() - _LONGEST_LINE, end)
        line = text[start : mark.start() + _LONGEST_LINE].partition("\n")[0]
        end = start + len(line)
        if "tag" not in line.lower():
            continue
        for delimiter in ",;\t|":
            cells = _cells(line, delimiter)
            # A prompt may stand before the first name, and a unit after any.
            names = [found[0].lower() if (found := _NAME.search(cell)) else "" for cell in cells]
            if all(name in names for name in _COLUMNS):
                yield _Header(start, end, delimiter, list(map(names.index, _COLUMNS)), len(cells))
                break


def _cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]


def _row(line: str, header: _Header, position: int) -> tuple[int, Event] | int | None:
    """An event with its number, a total, or None for any other line."""
    cells = _cells(line, header.delimiter)
    while len(cells) > header.width and not cells[-1]:
        cells.pop()
    _, tag_at, ticks_at = header.columns
    # The firmware does not quote a tag that holds a comma.
    surplus = cells[tag_at + 1 : tag_at + 1 + len(cells) - header.width] if len(cells) > header.width else []
    if surplus and ticks_at == header.width - 1 and not any(cell[:1].isdigit() for cell in surplus):
        cells[tag_at : tag_at + 1 + len(surplus)] = [",".join([cells[tag_at], *surplus])]
    number, tag, ticks = (cells[column] if column < len(cells) else "" for column in header.columns)
    if re.fullmatch(r"(?i)(?:grand )?(?:total|sum)\W*", number or tag) and len(cells) > ticks_at:
        return _count(ticks)
    index = _INDEX.search(number)
    is_event = index and (index.start() == 0 or (tag and ticks[:1].isdigit()))
    if not is_event and tag not in OPERATORS:
        return None
    count = _count(ticks)
    # More cells than names are harmless, unless they may be the rest of the count.
    spills = len(cells) > header.width and re.fullmatch(r"\d{3}", cells[ticks_at + 1])
    if index is None or count is None or spills:
        raise InputError(
            f"Cannot read this row of the profiler's table: {line.strip()[:80]!r}\n"
            "It is truncated, or its number or its ticks are not plain whole numbers."
        )
    return round(float(index[1])), Event(tag_of(tag), ticks_of(count), position=position)


def _count(cell: str) -> int | None:
    if plain := _PLAIN_COUNT.fullmatch(cell):
        return int(plain[1])
    # 4.000 may be four or four thousand.
    if _GROUPED_COUNT.fullmatch(cell) and not re.fullmatch(r"-?\d+\.000", cell):
        return int(re.sub(r"[^\d-]", "", cell))
    return None


def _in_order(rows: list[tuple[int, Event]]) -> list[Event]:
    """A spreadsheet may have sorted the rows. Numbers that start again are of another table."""
    if len({number for number, _ in rows}) == len(rows):
        rows = sorted(rows, key=lambda row: row[0])
    events, expected = [], 0
    for number, event in rows:
        if number not in (0, expected):
            raise InputError(
                f"The profiler's table is truncated: rows are missing before event {number}. Save it all."
            )
        events.append(event if number else replace(event, after_gap=True, opens_table=True))
        expected = number + 1
    return events
