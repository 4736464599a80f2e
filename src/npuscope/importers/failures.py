"""Finds the lines in which a runtime, a driver or the system says that a run failed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from npuscope.errors import InputError
from npuscope.importers.capture import WHOLE, line_at
from npuscope.importers.limits import bounded
from npuscope.options import worded

_MEND = "Mend that and run it again; this log has no valid times."
_KINDS = {
    "The model was refused": (
        r"AllocateTensors(?:\(\))? failed|allocate tensors failed|[Ff]ailed to allocate tensors",
        r"[Ff]ailed to prepare|Failed to apply|Failed to (?:load|mmap|initiali[sz]e) (?:the )?model",
        r"Failed to (?:resize buffer|allocate (?:tail|temp) memory|allocate memory(?:\. Req| for))",
        r"Arena size is too small|tensor_arena alloc failed|tensor allocation failed",
        r"Failed starting model allocation|Failed initiali[sz]ing model|after initialization failed",
        r"Didn't find op for|Failed to get registration|Encountered unresolved custom op",
        r"Model provided is schema ver|Incompatible Neutron NPU microcode|Failed to verify graph",
        r"Failed to (?:construct|initialize the) interpreter|Failed to (?:create|alloc) ethos_u",
    ),
    "The inference failed": (
        r"[Ff]ailed to invoke|Invoke(?:\(\))? failed|invocation failed|[Ii]nference failed|Failed to run graph",
        r"Neutron NPU (?:driver|config) error|fail to create neutron|MicroProfiler errored out",
        r"Benchmarking failed",
    ),
    "The run aborted": (
        r"Assertion .{0,300}failed|ASSERTION FAIL|ASSERT ERROR|assertion \".{0,300}failed",
        r"(?:^| )Aborted(?: {2}| \(|\s*$)|terminate called|Traceback \(most recent|core dumped",
        r"Segmentation fault|Bus error|Illegal instruction|Floating point exception|Kernel panic",
        r"(?:Hard|Bus|Usage|MemManage) ?[Ff]ault|(?:HARD|BUS|USAGE|MPU) ?FAULT|FATAL ERROR|Guru Meditation",
    ),
    "The run was killed": (
        r"(?:^| )Killed(?: {2}|\s*$)|Killed process|OOMKilled|code=killed|exited with code 13[4-9]",
    ),
}
_FAILURES = {kind: re.compile("|".join(patterns)) for kind, patterns in _KINDS.items()}
# Each failure above holds one of these. A log can be huge, and they are far quicker to search for.
_HINTS = (
    "ail", "rror", "ault", "illed", "Abort", "FA", "too small", "find op", "unresolved", "schema", "Incompatible",
    "terminate c", "Traceback", "dumped", "Illegal", "exception", "panic", "Guru", "exited", "ASSERT",
)  # fmt: skip
_STOPPED = re.compile(
    r"\^C|(?:^| )Terminated|KeyboardInterrupt|code=(?:exited|dumped)|exit(?:ed with)? code [1-9]|closed by remote",
    re.MULTILINE,
)
_CAUSE = re.compile(
    r"ERROR: (?!Fallback unsupported op)|fail to create|Microcode version mismatch|Could not open"
)
_NODE = re.compile(rf"Node (?:number ({WHOLE}) \((.{{1,80}}?)\)|(\S{{1,80}}) \(number ({WHOLE})f?\))")
_SHORT_BY = re.compile(rf"Requested: {WHOLE}, available {WHOLE}, missing: ({WHOLE})")
_NEEDED = re.compile(rf"Needed ({WHOLE}) but only ({WHOLE}) was available")
_KERNELS_REASON = re.compile(r"not supported|was not true| != |[Uu]nsupported|has no |only support")
_TAIL_CHARS = 2000


@dataclass(frozen=True)
class Failure:
    what: str
    words: str
    """The log's own."""
    remedy: str = _MEND

    def error(self) -> InputError:
        return InputError(f"{self.what}: {self.words}\n{self.remedy}")


def find_failure(text: str) -> Failure | None:
    starts: dict[str, int] = {}
    for hint in _HINTS:
        for start, line in bounded(_lines_with(text, hint)):
            starts.setdefault(line, start)
    lines = sorted((start, line) for line, start in starts.items())
    found = [
        (start, kind, line)
        for start, line in lines
        for kind, pattern in _FAILURES.items()
        if pattern.search(line)
    ]
    if not found:
        return None
    start, kind, line = found[0]
    words = line.rpartition("ERROR: ")[2][:300]
    if arena := _arena_failure(line, words):
        return arena
    if node := next(filter(None, (_NODE.search(each) for _, _, each in found[:4])), None):
        kind += f" at node {node[1] or node[4]} ({node[2] or node[3]})"
    before = line_at(text, start - 1) if start else ""
    if cause := _CAUSE.search(text, 0, start):
        words = f"{line_at(text, cause.start()).rpartition('ERROR: ')[2]} {words}"
    elif _KERNELS_REASON.search(before) or before.startswith(("E [", "what():")):
        words = f"{before} {words}"
    elif "Traceback" in line or "terminate called" in line:  # the cause follows
        words = next((each[:300] for at, each in lines if at > start and _is_exception(each)), words)
    return Failure(kind, words)


def find_stop(text: str) -> Failure | None:
    """Why a log ends early. Such a line proves no failure by itself: it also ends the capture of a sound loop."""
    found = _STOPPED.search(text, max(len(text) - _TAIL_CHARS, 0))
    if found is None:
        return None
    return Failure("The run was stopped", line_at(text, found.end() - 1), "Run it again, to its end.")


def _lines_with(text: str, hint: str) -> Iterator[tuple[int, str]]:
    end = 0
    while (position := text.find(hint, end)) >= 0:
        start = max(text.rfind("\n", end, position) + 1, position - 400, end)
        line = text[start : position + 400].partition("\n")[0]
        end = start + len(line)
        yield start, line.strip()


def _is_exception(line: str) -> bool:
    return bool(re.match(r"what\(\):|\w*(?:Error|Exception)\b", line))


def _arena_failure(line: str, words: str) -> Failure | None:
    if short := _SHORT_BY.search(line):
        missing_bytes = int(short[1])
    elif needed := _NEEDED.search(line):
        missing_bytes = int(needed[1]) - int(needed[2])
    else:
        return None
    return Failure(
        f"The arena is {missing_bytes:,} bytes too small",
        words,
        "Enlarge it by at least that. "
        + worded("'npuscope estimate'", "A simulation")
        + " gives a size with which the model starts.",
    )
