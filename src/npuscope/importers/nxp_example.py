"""The console of NXP's eIQ examples, such as label_image, cifar10 and kws. They print totals only."""

import re

from npuscope.errors import InputError
from npuscope.importers.capture import REAL, WHOLE, last_line
from npuscope.importers.limits import bounded, check_record_count
from npuscope.importers.nodes import measured
from npuscope.profile import Profile

_LABEL = "Inference time:"
_TIME = re.compile(rf"{_LABEL} {{0,12}}({REAL}) ?(us|\u00b5s|\u03bcs|ms)\b")
_MODEL_SIZE = re.compile(
    rf"Model Size: 0x\w{{1,16}} \(({WHOLE}) B\)|Model PTE file loaded\. Size: ({WHOLE}) bytes"
)
_ARENA = re.compile(
    rf"TensorArena Size: Total 0x\w{{1,16}} \(({WHOLE}) B\); Used 0x\w{{1,16}} \(({WHOLE}) B\)"
)
_CLOCK = re.compile(rf"(?:NPU|DSP) Frequency: ({REAL}) MHz")
_MODEL = re.compile(r"^ {0,8}Model: ([^\n]{1,200})", re.MULTILINE)


def recognises(text: str) -> bool:
    return _LABEL in text or "TensorArena Size:" in text or "example using a TensorFlow Lite" in text


def read(text: str) -> Profile:
    check_record_count(text.count(_LABEL))
    times = _TIME.findall(text)
    end = last_line(text)
    if not times or len(times) < text.count(_LABEL) or (end and _LABEL.startswith(end)):
        raise InputError(
            "The example's console is truncated: an 'Inference time:' line, with us or ms, is missing. "
            "Save the console from the reset to the result."
        )
    names = {line[1].strip() for line in bounded(_MODEL.finditer(text))}
    if len(names) > 1:
        raise InputError(f"The console shows {len(names)} different models. Give each a file of its own.")
    # Older examples print milliseconds, newer ones microseconds.
    profile = Profile(
        type="mcu", latency=measured([float(time) / (1 if unit == "ms" else 1e3) for time, unit in times])
    )
    profile.model.name = next(iter(names), None)
    if size := _MODEL_SIZE.search(text):
        profile.model.size_bytes = int(size[1] or size[2])
    if arena := _ARENA.search(text):
        profile.settings["arena_reserved_bytes"], profile.memory.arena_bytes = int(arena[1]), int(arena[2])
    if clock := _CLOCK.search(text):
        profile.settings["clock_hz"] = float(clock[1]) * 1e6
    # The console names no engine, but NXP's converted models are all called so.
    if (profile.model.name or "").endswith("_npu"):
        profile.engine, profile.accelerator = "npu", "Neutron"
    profile.warn("no_layers", "NXP's examples print no layers. The SDK's tflm_modelrunner does.")
    return profile
