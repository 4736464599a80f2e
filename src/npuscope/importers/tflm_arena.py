"""The size of the arena, from TFLite Micro's recording allocator or its generic benchmark."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from npuscope.errors import InputError
from npuscope.importers.capture import WHOLE
from npuscope.importers.limits import bounded
from npuscope.profile import Profile

REPORT = re.compile(r"Arena allocation total|\[\[ Table \]\]: Arena")
RESTART = re.compile(
    r"Booting Zephyr|Script started|PuTTY log|rst:0x|==> \S+ <==|tflite::GetModel|TfliteGetModel"
)
"""What shows that a board, a program or a capture began anew."""
_OPERATOR_COUNT = re.compile(
    rf"for ({WHOLE}) NodeAndRegistration|Node and registration array(?: *\| *\d+){{3}} *\| *({WHOLE}) *\|"
)
_FIGURES = [
    re.compile(rf"Arena allocation {part} ({WHOLE}) bytes|(?<!Non){row} *\| *({WHOLE}) *\|")
    for part, row in (("total", "Total"), ("head", "NonPersistent"), ("tail", "Persistent"))
]


class Arena(NamedTuple):
    total_bytes: int
    head_bytes: int
    tail_bytes: int
    operators: int | None
    """How many the model has, in all its subgraphs."""


def read_arena(profile: Profile, text: str, event_positions: Sequence[int]) -> Arena | None:
    """`event_positions` says where in `text` the events are, to which the arena must belong."""
    starts = [found.start() for found in bounded(REPORT.finditer(text))]
    reports = {sizes for start in starts if (sizes := _sizes(text[start : start + 1000]))}
    if len(reports) > 1:
        smallest, *_, largest = sorted(total for total, _, _ in reports)
        raise InputError(
            f"The log reports arenas of {smallest:,} and {largest:,} bytes, so it holds several models. "
            "Give each a file of its own."
        )
    if not reports:
        if starts and not event_positions:
            raise InputError("The arena's report is truncated. Save the console up to the end of the report.")
        return None
    if event_positions and all(_is_apart(text, start, event_positions) for start in starts[:100]):
        warn_of_other_arena(profile)
        return None
    total_bytes, head_bytes, tail_bytes = reports.pop()
    count = _OPERATOR_COUNT.search(text, starts[0])
    return Arena(total_bytes, head_bytes, tail_bytes, int(count[1] or count[2]) if count else None)


def add_arena(profile: Profile, arena: Arena) -> None:
    profile.memory.arena_bytes = arena.total_bytes
    profile.settings |= {"arena_head_bytes": arena.head_bytes, "arena_tail_bytes": arena.tail_bytes}


def warn_of_other_arena(profile: Profile) -> None:
    profile.warn("several_runs", "The arena's report does not belong to these events, so it is left out.")


def _sizes(report: str) -> tuple[int, ...] | None:
    figures = [pattern.search(report) for pattern in _FIGURES]
    return tuple(int(found[1] or found[2]) for found in figures if found) if all(figures) else None


def _is_apart(text: str, start: int, event_positions: Sequence[int]) -> bool:
    """Whether a restart lies between this report and the events on either side of it."""
    before = max((position for position in event_positions if position < start), default=None)
    after = min((position for position in event_positions if position > start), default=None)
    return (before is None or bool(RESTART.search(text, before, start))) and (
        after is None or bool(RESTART.search(text, start, after))
    )
