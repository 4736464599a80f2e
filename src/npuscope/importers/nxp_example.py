"""The console of NXP's eIQ examples, such as label_image, cifar10 and kws. They print totals only."""

import re

from npuscope.errors import InputError
from npuscope.importers.capture import REAL, WHOLE, last_line, phrase
from npuscope.importers.limits import bounded, check_record_count
from npuscope.importers.nodes import measured, warn_of_partial
from npuscope.importers.reading import Reading
from npuscope.options import CLOCK
from npuscope.profile import Profile

_LABEL = "Inference time:"
_TIME = re.compile(rf"{_LABEL} {{0,12}}({REAL}) ?(us|\u00b5s|\u03bcs|ms)\b")
_MODEL_SIZE = phrase(
    rf"Model Size: 0x\w{{1,16}} \(({WHOLE}) B\)|Model PTE file loaded\. Size: ({WHOLE}) bytes"
)
_ARENA = phrase(rf"TensorArena Size: Total 0x\w{{1,16}} \(({WHOLE}) B\); Used 0x\w{{1,16}} \(({WHOLE}) B\)")
_CLOCK = re.compile(rf"(?:NPU|DSP) Frequency: ({REAL}) MHz")
_MODEL = re.compile(r"(?<!\w)Model: ([^\n]{1,200}?) *\n")
_WIDE_SPREAD = 1.1


def recognises(text: str) -> bool:
    return _LABEL in text or "TensorArena Size:" in text or "example using a TensorFlow Lite" in text


def has_time(text: str) -> bool:
    return bool(_TIME.search(text))


def read(text: str) -> Reading:
    profile = _read_totals(text)
    profile.warn("no_layers", "NXP's examples print no layers. The SDK's tflm_modelrunner does.")
    return Reading(profile)


def read_with_layers(text: str, events: Profile) -> Reading:
    """An example that also prints the profiler's `events`. Its own time is the total."""
    if not events.nodes:
        return read(text)
    profile = _read_totals(text)
    total_ms, layers_ms = profile.latency.ms or 0, events.latency.ms
    arenas = {profile.memory.arena_bytes, events.memory.arena_bytes} - {None}
    # Older examples round their time down to a millisecond.
    if len(arenas) > 1 or (layers_ms or 0) > total_ms * 1.1 + 1:
        raise InputError(
            f"The example's own figures contradict the profiler's, so the log holds two captures, or {CLOCK} is "
            "wrong. Give each capture a file of its own."
        )
    if layers_ms is not None and layers_ms < total_ms * 0.9:
        profile.warn(
            "layers_missing",
            f"The profiler's events add up to {layers_ms:.3f} ms, far short of the example's own time. "
            "They are cut off or of another run, and are left out.",
        )
        return Reading(profile)
    profile.nodes, profile.engine, profile.accelerator = events.nodes, events.engine, events.accelerator
    if layers_ms is None:
        profile.warn(
            "layers_unchecked",
            f"Give {CLOCK}, to show that the profiler's events add up to the example's time.",
        )
    else:
        profile.memory.arena_bytes = next(iter(arenas), None)
        profile.latency.cycles = events.latency.cycles
    return Reading(profile)


def _read_totals(text: str) -> Profile:
    check_record_count(text.count(_LABEL))
    for what, pattern in (("models", _MODEL), ("sizes", _MODEL_SIZE), ("arenas", _ARENA), ("clocks", _CLOCK)):
        if (count := len({line.groups() for line in bounded(pattern.finditer(text))})) > 1:
            raise InputError(f"The console shows {count} different {what}. Give each run a file of its own.")
    name = _MODEL.search(text)
    # Times before the first heading are of a run whose model is unknown.
    start = name.start() if name else 0
    times = _TIME.findall(text, start)
    is_cut = _LABEL in last_line(text) and not has_time(last_line(text))
    if not times or len(times) + is_cut < text.count(_LABEL, start):
        raise InputError(
            "The example's console is truncated: an 'Inference time:' line, with us or ms, is missing. "
            "Save the console from the reset to the result."
        )
    # Older examples print milliseconds, newer ones microseconds.
    times_ms = [float(time) / (1 if unit == "ms" else 1e3) for time, unit in times]
    profile = Profile(type="mcu", latency=measured(times_ms))
    if is_cut or has_time(text[:start]):
        warn_of_partial(profile)
    if max(times_ms) > min(times_ms) * _WIDE_SPREAD + any(unit == "ms" for _, unit in times):
        profile.warn(
            "outliers",
            f"The runs took from {min(times_ms):.3f} to {max(times_ms):.3f} ms, so the mean is not typical, and "
            "they may be of several models.",
        )
    profile.model.name = name[1] if name else None
    if size := _MODEL_SIZE.search(text):
        profile.model.size_bytes = int(size[1] or size[2])
    if arena := _ARENA.search(text):
        profile.settings["arena_reserved_bytes"], profile.memory.arena_bytes = int(arena[1]), int(arena[2])
    if clock := _CLOCK.search(text):
        profile.settings["clock_hz"] = float(clock[1]) * 1e6
    # The console names no engine, but NXP's converted models are all called so.
    if (profile.model.name or "").endswith("_npu"):
        profile.engine, profile.accelerator = "npu", "Neutron"
    return profile
