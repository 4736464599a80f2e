"""Tells a model's layers from the other events that programs give TFLite Micro's profiler."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from npuscope.errors import InputError
from npuscope.graph.operators import CALLERS
from npuscope.importers.tflm_events import OPERATORS, Event

_SET_UP = re.compile(
    r"tflite::|GetModel|AllocateTensors|Initiali[sz]e|(?i:(?<![a-z])(?:init|set[ _]?up|allocat\w*)(?![a-z]))"
)
_TOTAL = re.compile(
    r"(?i)(?<!pre)(?<!post)(?<!pre.)(?<!post.)(?:invoke|inference|total)(?:[ _]time)?(?:\(\))?(?: ?#?\d{1,9})?:?$"
    r"|RunNIt?erations\(([1-9]\d{0,8})\)$"
)
# The profiler sets an event's end to one tick before its start.
_NEVER_ENDED = 2**32 - 1
OVERHEAD = 1.05
"""How much longer than its layers a call may take."""
_TAGS_TRIED = 16


@dataclass
class Roles:
    layers: list[Event] = field(default_factory=list)
    totals: list[int] = field(default_factory=list)
    """The ticks of each inference that the program timed as a whole."""
    left_out: list[str] = field(default_factory=list)
    """The tags of the events that time the set-up."""
    wrappers: list[str] = field(default_factory=list)
    """The tags of the events that seem, by their ticks alone, to enclose the layers."""
    is_nested: bool = True
    """Whether the events of subgraphs may be among the others."""


def sort_events(events: list[Event], operators: Sequence[str] | None, *, is_nested: bool = True) -> Roles:
    """An event is a layer unless its name or its ticks show that it is not."""
    roles, known = Roles(is_nested=is_nested), OPERATORS.union(operators or ())
    stretches: list[list[Event]] = [[]]
    for event in _without_called(events) if is_nested else events:
        total = None if event.tag in known else _TOTAL.search(event.tag)
        if total and event.ticks != _NEVER_ENDED:
            roles.totals.append(round(event.ticks / int(total[1] or 1)))
        elif event.tag not in known and (event.ticks == _NEVER_ENDED or _SET_UP.search(event.tag)):
            roles.left_out.append(event.tag)
        elif event.ticks == _NEVER_ENDED:
            raise InputError(f"The event {event.tag} never ended. Call the profiler's Log() after Invoke().")
        else:
            stretches[-1].append(event)
            continue
        stretches.append([])
    for stretch in stretches:
        wrappers, is_parted = _wrapper_tags(stretch, known), True
        for event in stretch:
            if event.tag in wrappers:
                roles.wrappers.append(event.tag)
            else:
                roles.layers.append(replace(event, after_gap=True) if is_parted else event)
            is_parted = event.tag in wrappers
    return roles


def _without_called(events: list[Event]) -> Iterator[Event]:
    """A subgraph's events follow the operator that calls it, whose own ticks already cover them."""
    inside = 0
    for event in events:
        if inside and event.ticks <= inside and not event.opens_table:
            inside -= 0 if event.tag in CALLERS else event.ticks
        else:
            yield event
            inside = event.ticks if event.tag in CALLERS else 0


def _wrapper_tags(events: list[Event], known: frozenset[str]) -> set[str]:
    """The tags that are no operator's, and whose event lasts as long as all the others of its inference."""
    tags = list(dict.fromkeys(event.tag for event in events if event.tag not in known))
    return {tag for tag in tags[:_TAGS_TRIED] if _encloses(tag, events)}


def _encloses(tag: str, events: list[Event]) -> bool:
    positions = [position for position, event in enumerate(events) if event.tag == tag]
    if positions in ([0], [len(events) - 1]):
        pairs = [(events[positions[0]], [event for event in events if event.tag != tag])]
    else:
        pairs = [(events[start], events[start + 1 : end]) for start, end in pairwise(positions)]
    sums = [(wrapper.ticks, sum(event.ticks for event in others)) for wrapper, others in pairs]
    return bool(sums) and all(0 < layers <= ticks <= layers * OVERHEAD for ticks, layers in sums)
