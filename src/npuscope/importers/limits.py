"""How much an imported file may hold."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from npuscope.errors import InputError

T = TypeVar("T")

FILE_LIMIT_BYTES = 256 << 20
DEPTH_LIMIT = 64
NODE_LIMIT = 100_000
RECORD_LIMIT = 2_000_000
# A parsed JSON value takes up to 25 times the room of its text, so the size of the file is no bound.
VALUE_LIMIT = 8_000_000


def check_node_count(count: int) -> None:
    if count > NODE_LIMIT:
        raise InputError(
            f"The file has more than {NODE_LIMIT:,} layers in one inference, which is the limit. "
            "Capture fewer runs."
        )


def check_record_count(count: int) -> None:
    """A record in memory takes many times the room of a short line, so the size of the file is no bound."""
    if count > RECORD_LIMIT:
        raise InputError(
            f"The file has more than {RECORD_LIMIT:,} records, which is the limit. Capture fewer runs."
        )


def bounded(records: Iterable[T]) -> Iterator[T]:
    for count, record in enumerate(records, 1):
        check_record_count(count)
        yield record
