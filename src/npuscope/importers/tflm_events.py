"""Reads the events that TFLite Micro's `MicroProfiler::Log()` prints."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise

from npuscope.errors import InputError
from npuscope.graph.compiled import COMPILED_OPS
from npuscope.graph.operators import BUILTINS, DETECTION
from npuscope.importers.capture import WHOLE, line_at
from npuscope.importers.limits import bounded

CUT_OFF = "The profiler's log is truncated. Save the console up to the end of the inference's last line."
UNNAMED = "unnamed"
_SIGNAL = (
    "Delay", "Energy", "FftAutoScale", "FilterBank", "FilterBankLog", "FilterBankSpectralSubtraction",
    "FilterBankSquareRoot", "Framer", "Irfft", "OverlapAdd", "PCAN", "Rfft", "Stacker", "Window",
)  # fmt: skip
OPERATORS = frozenset({*BUILTINS, *COMPILED_OPS, DETECTION, *(f"Signal{name}" for name in _SIGNAL)})
EVENT = re.compile(
    rf"took\s{{0,40}}(?P<ticks>-?{WHOLE})\s{{0,4}}ticks"
    rf"(?:\s{{0,4}}\(\s{{0,12}}(?P<ms>-?{WHOLE})(?:\.\d{{1,9}})?\s{{0,4}}ms\)\.?|(?!\s{{0,4}}\())"
    # Arm's Ethos-U core software counts cycles, in either of two wordings.
    rf"|(?:took|: cycle_cnt :)\s{{0,40}}(?P<cycles>{WHOLE})\s{{0,4}}cycles"
)
_PIECE = re.compile(r"\btook\s{0,40}-?[\d,. ]{0,30}\s{0,4}(?:ticks|cycles)|\d ticks \(|cycle_cnt :")
_LOGGER_PREFIX = re.compile(
    r"(?:(?:INFO|DEBUG|[IDWE] \(\d+\) \w+|I)(?: -|:) |\[\w{1,12}\] |[\w@.:~/-]{1,80} ?[$#>] |=> )*"
)
_LONGEST_TAG = 200


@dataclass(frozen=True, slots=True)
class Event:
    tag: str
    ticks: int
    ms: int | None = None
    """The firmware's own conversion, rounded down."""
    position: int = field(default=0, compare=False)
    """Where it is in the text."""
    after_gap: bool = field(default=False, compare=False)
    """Whether other lines stand between it and the event before."""
    opens_table: bool = field(default=False, compare=False)


@dataclass
class Events:
    events: list[Event]
    is_cut: bool = False
    """Whether the file stops inside an event."""
    may_be_cut: bool = False
    """Whether the last event may have lost digits."""


def ticks_of(count: int) -> int:
    """Ticks are 32 bits wide, and some builds print them signed."""
    return count % 2**32 if count < 0 else count


def read_events(text: str) -> Events:
    lines = list(bounded(EVENT.finditer(text)))
    ends = [0, *(line.end() for line in lines)]
    # Some terminals put an empty line after every line.
    spacing = min((text.count("\n", one.end(), other.start()) for one, other in pairwise(lines)), default=0)
    events: list[Event] = []
    for end, line in zip(ends, lines, strict=False):
        between, _, words = text[end : line.start()].rstrip().rpartition("\n")
        # The file may begin inside an event.
        begins_inside = not events and "took" not in between.partition("\n")[0]
        _refuse_pieces(text, text.find("\n", 0, line.start()) + 1 if begins_inside else end, line.start())
        count = int(line["ticks"] or line["cycles"])
        gap = between.partition("\n")[2]
        events.append(
            Event(
                tag_of(words[-_LONGEST_TAG:]),
                ticks_of(count),
                int(line["ms"]) if line["ms"] and count >= 0 else None,
                line.start(),
                after_gap=bool(gap.strip()) or between.count("\n") >= max(spacing, 1),
            )
        )
    if not events:
        return Events([])
    last_line_start = max(text.rfind("\n", 0, len(text.rstrip())), ends[-1])
    _refuse_pieces(text, ends[-1], last_line_start)
    return Events(events, is_cut=_is_start_of_event(text[last_line_start:].strip(), text.endswith("\n")))


@lru_cache(maxsize=4096)
def tag_of(words: str) -> str:
    """An operator's name, whatever precedes it. Any other tag is kept whole, less a prompt or a logger's level."""
    words = words.strip()
    for found in re.finditer(r"(?<![A-Z_])[A-Ze]", words):
        if words[found.start() :] in OPERATORS:
            return words[found.start() :]
    return _LOGGER_PREFIX.sub("", words, 1) or UNNAMED


def _refuse_pieces(text: str, start: int, end: int) -> None:
    """What is left of an event that noise or another line broke into. To skip it would shorten the time."""
    piece = _PIECE.search(text, start, end)
    position = piece.start() if piece else None
    for took in re.finditer(r"(\S{1,80}) took", text[start:end]) if piece is None else ():
        if tag_of(took[1]) in OPERATORS:
            position = start + took.start()
    if position is not None:
        raise InputError(
            f"Cannot read this event of the profiler: {line_at(text, position)[:80]!r}\n"
            "The log is damaged or truncated there. Remove that inference, or capture it again."
        )


def _is_start_of_event(line: str, has_end: bool) -> bool:
    if re.search(r"\S (?:took(?: +-?\d*(?: t.*| c\w*)?)?|: cycle_cnt.*)$", line[-_LONGEST_TAG:]):
        return True
    name = re.sub(r" (?:t|to|too|:)$", "", line).rpartition(" ")[2]
    return not has_end and bool(name) and any(each.startswith(name) for each in OPERATORS)
