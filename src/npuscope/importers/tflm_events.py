"""Reads the events of TFLite Micro's profiler, and divides them into inferences."""

import re
from dataclasses import dataclass
from itertools import accumulate

from npuscope.errors import InputError
from npuscope.graph.compiled import COMPILED_OPS
from npuscope.graph.operators import CALLERS
from npuscope.importers.capture import WHOLE, last_line
from npuscope.importers.limits import bounded
from npuscope.importers.repeats import alike, shortest_period

CSV_HEADER = re.compile(r'"?Event"?[,;\t] ?"?Tag"?[,;\t] ?"?Ticks', re.IGNORECASE)
EVENT = re.compile(
    rf" took (?P<ticks>-?{WHOLE}) ticks \((?P<ms>-?{WHOLE}) ms\)(?P<stop>\.?)"
    # Arm's Ethos-U core software counts cycles, in either of two wordings.
    rf"| took (?P<cycles>{WHOLE}) cycles| : cycle_cnt : (?P<count>{WHOLE}) cycles"
)
CUT_OFF = "The profiler's log is truncated. Save the console up to the end of the inference's last line."

_CSV_ROW = re.compile(
    rf'^ {{0,8}}"?(\d{{1,6}})"?([,;\t]) ?"?([^\n"]{{1,200}}?)"?\2 ?"?(-?{WHOLE})"?[ ,;\t]{{0,8}}$',
    re.MULTILINE,
)
_LOGGER_PREFIX = re.compile(r"^(?:(?:INFO|DEBUG|[IDWE] \(\d+\) \w+|I)(?: -|:) |\[\w{1,12}\] )")
_BUILTIN = re.compile(r"[A-Z][A-Z0-9_]*")
_WRAPPER_NAME = re.compile(r"::|[ (]|init|invoke|infer|run|set_?up|alloc|total", re.IGNORECASE)
_PERIODS_TRIED = 64


@dataclass(frozen=True, slots=True)
class Event:
    tag: str
    ticks: int
    ms: int | None = None
    """The firmware's own conversion, rounded down."""


def read_blocks(text: str) -> list[list[Event]]:
    """Each run of operator events with no wrapper, other line or new table inside it."""
    blocks = _log_blocks(text) or _csv_blocks(text)
    # Events pile up until the firmware clears them, so a block can begin with all of the one before it.
    return [
        block
        for block, after in zip(blocks, [*blocks[1:], []], strict=False)
        if len(after) <= len(block) or after[: len(block)] != block
    ]


def _event(tag: str, ticks: str, ms: str | None = None) -> Event:
    # Ticks are 32 bits wide, and some builds print them signed.
    count = int(ticks)
    return Event(tag, count % 2**32 if count < 0 else count, int(ms) if ms and count >= 0 else None)


def _log_blocks(text: str) -> list[list[Event]]:
    blocks: list[list[Event]] = []
    line_end = -1
    for found in bounded(EVENT.finditer(text)):
        if found.start() < line_end:
            continue
        start = text.rfind("\n", max(line_end, 0), found.start()) + 1
        if line_end < 0 or text[line_end:start].strip():
            blocks.append([])
        tag = _LOGGER_PREFIX.sub("", text[start : found.start()].strip()[-200:])
        line_end = text.find("\n", found.end()) % (len(text) + 1)
        blocks[-1].append(_event(tag, found["ticks"] or found["cycles"] or found["count"], found["ms"]))
    end = last_line(text)
    follows_an_event = blocks and text[line_end:].strip() == end
    if follows_an_event and (
        " took" in end or " : " in end or re.fullmatch(r"[A-Z0-9_]+( too| to| t)?", end)
    ):
        raise InputError(CUT_OFF)
    return [part for block in blocks for part in _without_wrappers(block)]


def _csv_blocks(text: str) -> list[list[Event]]:
    header = CSV_HEADER.search(text)
    if header is None:
        return []
    blocks: list[list[Event]] = []
    end = header.end()
    for row in bounded(_CSV_ROW.finditer(text, header.end())):
        if int(row[1]) == 0:
            blocks.append([])
        if not blocks or int(row[1]) != len(blocks[-1]):
            raise InputError(
                f"The profiler's table is truncated: rows are missing before event {row[1]}. Save it all."
            )
        blocks[-1].append(_event(row[3].strip(), row[4]))
        end = row.end()
    if not blocks or re.fullmatch(r"\d+(?:[,;\t].*)?", text[end:].strip()):
        raise InputError(CUT_OFF)
    return [part for block in blocks for part in _without_wrappers(block)]


def _without_called(events: list[Event]) -> list[Event]:
    """A subgraph's events follow the operator that calls it, whose own ticks already cover them."""
    kept, inside = [], 0
    for event in events:
        if inside and event.ticks <= inside:
            inside -= 0 if event.tag in CALLERS else event.ticks
        else:
            kept.append(event)
            inside = event.ticks if event.tag in CALLERS else 0
    return kept


def _without_wrappers(events: list[Event]) -> list[list[Event]]:
    """Programs time their own steps too. Such an event has a telling name, or lasts as long as the rest."""
    events = _without_called(events)
    named = [event.tag not in COMPILED_OPS and bool(_WRAPPER_NAME.search(event.tag)) for event in events]
    sums = [0, *accumulate(0 if wraps else event.ticks for event, wraps in zip(events, named, strict=True))]
    parts: list[list[Event]] = [[]]
    for position, event in enumerate(events):
        is_custom = event.tag not in COMPILED_OPS and not _BUILTIN.fullmatch(event.tag)
        others = sums[-1] - event.ticks
        encloses = position in (0, len(events) - 1) and 0 < others <= event.ticks <= others * 1.05
        if named[position] or (is_custom and encloses) or not event.tag:
            parts.append([])
        else:
            parts[-1].append(event)
    return [part for part in parts if part]


def split_inferences(blocks: list[list[Event]], operator_count: int | None) -> list[list[Event]]:
    """The inferences of the log, which must all be of one model."""
    events = [event for block in blocks for event in block]
    tags = [event.tag for event in events]
    ends = list(accumulate(map(len, blocks)))
    period = shortest_period(tags)
    if operator_count and len(tags) % operator_count == 0 and tags[operator_count:] == tags[:-operator_count]:
        size = operator_count
    else:
        size = _inference_size(events, period, ends)
    if len(events) % size:
        raise InputError(CUT_OFF)
    return [events[start : start + size] for start in range(0, len(events), size)]


def _inference_size(events: list[Event], period: int, ends: list[int]) -> int:
    """A model can repeat its layers too, so alike tags are not enough: the ticks or the gaps must agree."""
    count, ticks = len(events), [event.ticks for event in events]
    kinds = {event.tag for event in events}
    first_block_repeats = len(ends) > 1 and ends[0] % period == 0 and count >= ends[0] + min(ends[0], 2)
    if len(kinds) == 1 and not kinds & set(COMPILED_OPS) and alike(ticks, 1, 0.1):
        return ends[0]  # a stack of equal layers looks like many inferences of one
    for size in range(period, min(count, period * _PERIODS_TRIED + 1), period):
        repeated = count - size
        if repeated >= size and len(kinds) > 2:
            return size
        if repeated >= min(size, 3) and alike(ticks, size, 0.1 if repeated >= size else 0.02):
            return size
        if first_block_repeats and size == ends[0]:
            return size
    if first_block_repeats:
        return ends[0]
    if len(ends) > 1 and any(
        block_end < count and events[block_end].tag == events[0].tag for block_end in ends
    ):
        raise InputError(
            "The log is ambiguous: its inferences differ in their layers, so it is truncated or of several "
            "models. Keep one whole inference in the file."
        )
    return count
