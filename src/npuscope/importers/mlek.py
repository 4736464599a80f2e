"""The console of Arm's ML embedded evaluation kit, which counts whole inferences on an Ethos-U."""

import re

from npuscope.errors import InputError
from npuscope.importers.capture import REAL, WHOLE, last_line
from npuscope.importers.limits import check_record_count
from npuscope.importers.nodes import mean_count, measured, warn_of_partial
from npuscope.importers.reading import Reading
from npuscope.importers.repeats import one_models_runs
from npuscope.profile import Latency, Profile

_HEADING = re.compile(r"Profile for ([^\n:]{1,100}):")
_UNIT = "cycles|beats|milliseconds|ms"
# The code prints `NAME: 12 cycles`, the manual `NAME cycles: 12`, and full statistics `total/ mean / ...`.
_COUNTER = re.compile(
    rf"(NPU \w{{1,60}}|CPU \w{{1,60}}|DURATION|Time)(?: (?:{_UNIT}))?: {{0,8}}"
    rf"({REAL})(?: ?/ {{0,4}}({REAL}) ?/)?"
)
_ARENA = re.compile(rf"tensor arena\) size used: ({WHOLE})\s")


def recognises(text: str) -> bool:
    return "- Profile for " in text or "NPU TOTAL" in text or "NPU ACTIVE" in text


def read(text: str) -> Reading:
    check_record_count(sum(map(text.count, ("Profile for ", "NPU ", "CPU ", "DURATION", "Time"))))
    parts = _HEADING.split(text)
    named = list(zip(parts[1::2], parts[2::2], strict=True)) or [("", text)]
    blocks = [block for name, block in named if "inference" in name.lower()] or [block for _, block in named]
    runs = [{name: float(mean or first) for name, first, mean in _COUNTER.findall(block)} for block in blocks]
    profile = Profile(type="mcu", latency=Latency(basis="measured"))
    if len(runs) > 1 and (runs[-1].keys() < runs[0].keys() or not _is_whole(runs[-1], last_line(text))):
        runs.pop()
        warn_of_partial(profile)
    elif not _is_whole(runs[-1], last_line(text)):
        runs = []
    if not runs or any(run.keys() != runs[0].keys() for run in runs):
        raise InputError(
            "The evaluation kit's profile is truncated, or of several programs. "
            "Save one console, past its last TOTAL line."
        )
    arenas = set(_ARENA.findall(text))
    if len(arenas) > 1:
        raise InputError(
            f"The console shows {len(arenas)} different arenas. Give each model a file of its own."
        )
    totals = [run.get("NPU TOTAL") or run.get("CPU TOTAL") or _duration_ms(run) for run in runs]
    runs = [runs[position] for position in one_models_runs(profile, totals, slack=1)]
    counters = {name: mean_count([round(run[name]) for run in runs]) for name in runs[0]}
    times_ms = [_duration_ms(run) for run in runs]
    profile.latency = latency = (
        measured(times_ms) if all(times_ms) else Latency(basis="measured", runs=len(runs))
    )
    on_npu = bool(counters.get("NPU TOTAL"))
    latency.cycles = counters.get("NPU TOTAL") or counters.get("CPU TOTAL") or None
    if latency.cycles is None and latency.ms is None:
        raise InputError(
            "The evaluation kit's counters are all 0: timer not implemented. Enable its profiling."
        )
    profile.engine, profile.accelerator = ("npu", "Ethos-U") if on_npu else ("cpu", None)
    profile.settings = {
        name.lower().replace(" ", "_") + _suffix(name): each for name, each in counters.items()
    }
    profile.memory.arena_bytes = int(arenas.pop()) if arenas else None
    if on_npu and latency.ms is None:
        latency.scope = "npu_only"
        profile.warn(
            "npu_only", "These are the NPU's cycles for the inference. CPU operators may add to them."
        )
    profile.warn("no_layers", "Arm's evaluation kit prints no layers.")
    return Reading(profile)


def _duration_ms(run: dict[str, float]) -> float:
    return run.get("DURATION", run.get("Time", 0))


def _suffix(name: str) -> str:
    return "_ms" if name in ("DURATION", "Time") else "_beats" if "BEAT" in name else "_cycles"


def _is_whole(run: dict[str, float], end: str) -> bool:
    if re.search(r"(?:CPU TOTAL|DURATION|Time).*[\d./] ?$", end):
        return False
    if not any(name.startswith("NPU") for name in run):
        return bool(run)
    # The total is the sum of the two, which shows a last line that has lost digits.
    parts = run.get("NPU ACTIVE", 0) + run.get("NPU IDLE", 0)
    return "NPU TOTAL" in run and run["NPU TOTAL"] >= parts / 2
