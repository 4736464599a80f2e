"""Finds JSON values in a capture, and mends the small faults that firmware and editors leave in them."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from npuscope.errors import InputError
from npuscope.importers.limits import DEPTH_LIMIT, VALUE_LIMIT

_STRING = r'"(?:[^"\\]++|\\.)*+"'
# A break inside a string swaps the roles of all later quotes, which shows in what follows the next string.
_UP_TO_A_BRACKET = re.compile(rf"(?:[\s\w:,.+-]++|{_STRING}(?=\s*+[:,\]}}]))*+")
_OBJECT_START = re.compile(r'\{\s*+"')
_TRAILING_COMMA = re.compile(r",\s*+[\]}]")
_STRING_OR_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*+[\]}}])")
_SEARCHES = 4


@dataclass(frozen=True)
class Found:
    """A stretch of text that starts like a JSON object. `value` is None if it is cut off or not valid."""

    start: int
    end: int
    value: dict[str, Any] | None


def find_objects(text: str) -> Iterator[Found]:
    """The outermost objects of `text`. A broken one is searched too, as a new reply may be inside it."""
    _check_value_count(text)
    position, searched_again = 0, 0
    while match := _OBJECT_START.search(text, position):
        start = match.start()
        end, closed = _extent(text, start)
        value = _parse(text[start:end]) if closed else None
        yield Found(start, end, value)
        searched_again += 0 if closed else end - start
        position = end if closed or searched_again > len(text) * _SEARCHES else start + 1


def check_depth(text: str) -> None:
    """Refuse a text that opens with JSON nested beyond the limit."""
    if opening := re.match(r"\s*+[\[{]", text):
        _extent(text, opening.end() - 1)


def number(value: object) -> float | None:
    """A JSON value as a finite figure that is not negative. Tools that re-save a file may quote it."""
    if isinstance(value, str) and re.fullmatch(r"\d{1,18}(\.\d{1,18})?", value):
        return float(value)
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 1e18:
        return float(value)
    return None


def _check_value_count(text: str) -> None:
    if len(text) > VALUE_LIMIT and sum(map(text.count, ",[{")) > VALUE_LIMIT:
        raise InputError(
            f"The JSON has more than {VALUE_LIMIT:,} values, which is the limit. Capture fewer runs."
        )


def _extent(text: str, start: int) -> tuple[int, bool]:
    """Where the brackets that open at `start` close, or else where the text stops being JSON."""
    depth, position = 0, start
    while position < len(text) and text[position] in "[]{}":
        depth += 1 if text[position] in "[{" else -1
        if depth > DEPTH_LIMIT:
            raise InputError(
                f"The JSON is nested more than {DEPTH_LIMIT} deep, which is the limit. Is it a profile?"
            )
        if depth == 0:
            return position + 1, True
        skipped = _UP_TO_A_BRACKET.match(text, position + 1)
        assert skipped
        position = skipped.end()
    return position, False


def _parse(text: str) -> Any:
    if _TRAILING_COMMA.search(text):
        text = _STRING_OR_TRAILING_COMMA.sub(r"\1", text)
    try:
        return json.loads(text, strict=False)
    except ValueError:
        return None
