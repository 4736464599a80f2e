"""Divides the profiler's events into inferences. They have no end mark, so only repeats or the model show one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache
from itertools import pairwise

from npuscope.errors import InputError
from npuscope.graph.compiled import COMPILED_OPS
from npuscope.graph.operators import DETECTION
from npuscope.importers.repeats import alike, shortest_period
from npuscope.importers.tflm_events import UNNAMED, Event
from npuscope.options import MODEL

_CLOSING = frozenset({"SOFTMAX", "LOGISTIC", "DEQUANTIZE", "ARG_MAX", DETECTION})
_OPENING = frozenset({"CONV_2D", "DEPTHWISE_CONV_2D", *COMPILED_OPS})
_SIZES_TRIED = 64
# Fewer events than this can repeat by chance, as an autoencoder's last layer does its first.
_SURE_REPEAT = 3


class Proof(Enum):
    """What is known of the inferences found."""

    WHOLE = auto()
    OPEN_ENDED = auto()
    """Events may be missing at either end."""
    REPEATS = auto()
    """Nothing but the repeating of events parts them, and a model can repeat its layers too."""
    INTERRUPTED = auto()
    """Other lines stand between the events, and may part two models."""


@dataclass(frozen=True)
class Loop:
    runs: list[list[Event]]
    proof: Proof


def find_inferences(events: list[Event], operators: Sequence[str] | None) -> Loop:
    """`operators` are those of the model that ran, where it is known."""
    loop = _find(events, operators)
    first, rest = events[0].tag, events[1:]
    # A cut through the first line leaves the end of a tag, which may even be another operator's name.
    may_be_cut = any(event.tag != first and (first == UNNAMED or event.tag.endswith(first)) for event in rest)
    if may_be_cut and (loop is None or loop.proof is not Proof.WHOLE):
        shorter = _find(rest, operators)
        if shorter and (shorter.proof is Proof.WHOLE or (loop is None and shorter.proof is Proof.REPEATS)):
            return shorter
    return loop or _one_inference(events)


def without_piled_up(events: list[Event]) -> list[Event]:
    """Events pile up until the firmware clears them, so a block can begin with all of the one before it."""
    blocks = _blocks(events)
    kept: list[Event] = []
    for block, after in zip(blocks, [*blocks[1:], []], strict=True):
        is_inference = len({event.tag for event in block}) > 1 or block[0].tag in COMPILED_OPS
        if is_inference and len(after) > len(block) and after[: len(block)] == block:
            for position in (*_gaps(block), len(block)):
                after[position] = replace(after[position], after_gap=True)
        else:
            kept += block
    return kept


def _find(events: list[Event], operators: Sequence[str] | None) -> Loop | None:
    marked = _marked_loop(events)
    if marked and operators and [event.tag for event in marked.runs[0]] == list(operators):
        return Loop(marked.runs, Proof.WHOLE)
    if operators and (loop := _by_pattern(events, operators)):
        return loop
    if marked and len(marked.runs) > 1:
        return _of_one_model(marked)
    loop = _by_repeated_block(events) or marked or _unmarked_loop(events)
    return _of_one_model(loop) if loop else None


def _of_one_model(loop: Loop) -> Loop:
    """A loop may run two models in turn. A gap at the same place in every round is a sign of that."""
    common = [
        replace(same[0], after_gap=all(event.after_gap for event in same))
        for same in zip(*loop.runs, strict=True)
    ]
    is_parted = _one_inference(common).proof is Proof.INTERRUPTED
    return Loop(loop.runs, Proof.INTERRUPTED) if is_parted else loop


def _blocks(events: list[Event]) -> list[list[Event]]:
    edges = [0, *_gaps(events), len(events)]
    return [events[start:end] for start, end in pairwise(edges)]


def _gaps(events: list[Event]) -> list[int]:
    return [position for position, event in enumerate(events) if event.after_gap and position]


def _is_stack(tags: Sequence[str]) -> bool:
    """Whether it is one operator over and over, which looks like many inferences of one."""
    return len(set(tags)) == 1 and tags[0] not in COMPILED_OPS


def _cut_up(events: list[Event], size: int, offset: int) -> list[list[Event]]:
    return [events[start : start + size] for start in range(offset, len(events) - size + 1, size)]


def _marked_loop(events: list[Event]) -> Loop | None:
    """The tags repeat, and other lines stand wherever one round ends."""
    count, gaps = len(events), _gaps(events)
    tags, ticks = [event.tag for event in events], [event.ticks for event in events]
    edges, gap_set = [0, *gaps[:_SIZES_TRIED], count], set(gaps)
    spans = sorted({(end - start, start) for start in edges for end in edges if start < end - start < count})
    repeats = cache(lambda size: tags[size:] == tags[:-size])
    for size, offset in spans:
        ends = range(offset or size, count, size)
        if not all(end in gap_set for end in ends) or not repeats(size):
            continue
        if any(events[position].opens_table and position % size != offset for position in gaps):
            continue
        runs = _cut_up(events, size, offset)
        is_numbered = events[ends[0]].opens_table
        if len(runs) > 1:
            is_sure = is_numbered or not _is_stack(tags)
            if is_sure or alike(ticks, size, 0.1):
                return Loop(runs, Proof.WHOLE if is_sure or size > 1 else Proof.REPEATS)
        elif alike(ticks, size, 0.1):
            is_sure = is_numbered or (count - size >= _SURE_REPEAT and not _is_stack(tags))
            return Loop(runs, Proof.WHOLE if is_sure else Proof.OPEN_ENDED)
    return None


def _by_repeated_block(events: list[Event]) -> Loop | None:
    """A loop that a reset or a lost line broke into."""
    blocks = Counter(tuple(event.tag for event in block) for block in _blocks(events))
    longest = max(blocks, key=len)
    return _by_pattern(events, longest) if blocks[longest] > 1 and not _is_stack(longest) else None


def _by_pattern(events: list[Event], pattern: Sequence[str]) -> Loop | None:
    """Each stretch with these tags, provided that all else is a part of another such."""
    tags, wanted, size = [event.tag for event in events], list(pattern), len(pattern)
    runs: list[list[Event]] = []
    others: list[list[Event]] = [[]]
    position = 0
    while position < len(events):
        if tags[position] == wanted[0] and tags[position : position + size] == wanted:
            runs.append(events[position : position + size])
            others.append([])
            position += size
        else:
            others[-1].append(events[position])
            position += 1
    parts = [other for other in others if other]
    # The same stretch twice is a smaller model's inference.
    is_repeated = len({tuple(event.tag for event in part) for part in parts}) < len(parts)
    if not runs or is_repeated or not all(_is_part(part, runs[0] * 2) for part in parts):
        return None
    return Loop(runs, Proof.REPEATS if _is_stack(wanted) and any(others) else Proof.WHOLE)


def _is_part(part: list[Event], whole: list[Event]) -> bool:
    slack = max(event.ticks for event in whole) / 1000
    rest: Iterator[Event] = iter(whole)
    return all(
        any(
            each.tag == event.tag and abs(each.ticks - event.ticks) <= each.ticks / 10 + slack
            for each in rest
        )
        for event in part
    )


def _unmarked_loop(events: list[Event]) -> Loop | None:
    count, tags, ticks = len(events), [event.tag for event in events], [event.ticks for event in events]
    if (_is_stack(tags) and alike(ticks, 1, 0.1)) or sum(event.opens_table for event in events) > 1:
        return None
    period = shortest_period(tags)
    for size in range(period, min(count, period * _SIZES_TRIED + 1), period):
        repeated = count - size
        if (repeated >= size and len(set(tags)) > 2) or (
            repeated >= min(size, _SURE_REPEAT) and alike(ticks, size, 0.1 if repeated >= size else 0.02)
        ):
            return Loop(_cut_up(events, size, _likely_start(tags, size)), Proof.REPEATS)
    return None


def _likely_start(tags: list[str], size: int) -> int:
    """Any start gives the same total. The one after an operator that often closes a model gives the right order."""
    rest = len(tags) % size
    starts = [0, rest, *range(1, size)] if rest else [0]
    for start in starts:
        if start + size <= len(tags) and tags[start + size - 1] in _CLOSING and tags[start] not in _CLOSING:
            return start
    return 0


def _one_inference(events: list[Event]) -> Loop:
    blocks = Counter(tuple(event.tag for event in block) for block in _blocks(events))
    has_a_loop = any(count > 1 and len(set(tags)) > 2 for tags, count in blocks.items())
    # A detector may convolve the output of a SOFTMAX, but then it does not end in another.
    starts_over = any(
        before.tag == "SOFTMAX" and event.tag in ("CONV_2D", "DEPTHWISE_CONV_2D")
        for before, event in pairwise(events)
    )
    if (
        has_a_loop
        or (starts_over and events[-1].tag == "SOFTMAX")
        or any(_parts_models(before, event, events[0]) for before, event in pairwise(events))
    ):
        raise ambiguous()
    return Loop([events], Proof.INTERRUPTED if starts_over or _gaps(events) else Proof.OPEN_ENDED)


def _parts_models(before: Event, event: Event, first: Event) -> bool:
    if event.opens_table:
        return True
    if not event.after_gap or event.tag in _CLOSING:
        return False
    if before.tag in _CLOSING:
        return before.tag != "LOGISTIC" or event.tag != "MUL"
    may_close = before.tag in ("FULLY_CONNECTED", "QUANTIZE", *COMPILED_OPS)
    return may_close and before.tag != event.tag and event.tag in (*_OPENING, first.tag)


def ambiguous() -> InputError:
    return InputError(
        "The log is ambiguous: its inferences differ in their layers, so it is truncated or of several models.\n"
        f"Keep one whole inference in the file. If it is one, give its model with {MODEL}."
    )
