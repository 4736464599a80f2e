"""The reply of NXP's MCUXpresso model runner to `model` or `GET /v1/model`, in each SDK's layout.

Up to SDK 24.12 times are in nanoseconds, under `avg_timing` and `tensor.timing`. Later ones are in
microseconds, under `timing`. Nothing else marks the change, and one layout has its total in the new unit
and its layers in the old.
"""

import json
import re
from typing import Any

from npuscope.errors import InputError
from npuscope.graph.operators import CALLERS
from npuscope.importers.capture import line_at
from npuscope.importers.failures import find_failure
from npuscope.importers.limits import bounded, check_record_count
from npuscope.importers.loose_json import Found, find_objects, number
from npuscope.importers.nodes import add_node, measured, name_engine, unit_of, warn_of_other_failure
from npuscope.importers.reading import Reading
from npuscope.profile import Memory, ModelInfo, Profile

_RECAPTURE = "Send `model` (or GET /v1/model) after a run, and save the whole reply."
_PROFILE_MARKS = ('"layers"', '"layer_count"', '"ktensor_arena_size"')
_MARKS = (*_PROFILE_MARKS, '"timing"', '"avg_timing"', "TFLite Modelrunner")
_SET_UP_FAILED = re.compile(
    r"tensor_arena alloc failed|tflite allocate tensors failed|Model provided is schema ver"
)
_RUN_FAILED = re.compile(
    r"Invoke failed|Internal Neutron NPU driver error|Incompatible Neutron NPU microcode"
    r"|model inference failed"
)
_REFUSED = re.compile(r'"error" ?: ?"|No such input tensor')
_UPLOADS = ("model_loadb", "model_addr", "TFLite model download")
_RUNS = (*_UPLOADS, "=> run", "loop 0:")
_FIRST_CHUNK = re.compile(r"^[0-9a-fA-F]{1,6}\n(?=\{)", re.MULTILINE)
_CHUNK_SIZE = re.compile(r"([0-9a-fA-F]{1,6})\n")
_NAME = re.compile(r'("name": ?")((?:(?!":).){0,4000}?)(?=","(?:type|scale|data_?type)":)')
_JSON_STRING_BODY = re.compile(r'(?:[^"\\]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+')


def has_layers(text: str) -> bool:
    return '"layers"' in text and '"timing"' in text


def recognises(text: str) -> bool:
    return any(mark in text for mark in _MARKS) or bool(re.match(r'[\s{]*+"error"', text))


def failure(text: str) -> str | None:
    """The firmware's first complaint. It still prints a reply after a failed run, with stale figures."""
    found = _SET_UP_FAILED.search(text) or _RUN_FAILED.search(text) or _REFUSED.search(text)
    return line_at(text, found.start()) if found else None


def read(text: str) -> Reading:
    # JSON needs no line ends, so dropping them all also undoes a terminal's wrapping.
    flat = _NAME.sub(_escape_name, _without_chunk_sizes(text).replace("\n", ""))
    replies, later_is_broken = _profiles(flat, text)
    chosen = replies[-1]
    _refuse_failed_run(flat[: chosen.start])
    assert chosen.value
    reading = _reading(chosen.value)
    profile = reading.profile
    if len({_model_of(reply) for reply in replies}) > 1:
        profile.warn("several_runs", "The capture holds the profiles of several models. This is the last.")
    if later_is_broken:
        profile.warn(
            "partial_inference", "A later profile in the capture is cut off, so the last whole one is shown."
        )
    if failed := find_failure(text):
        warn_of_other_failure(profile, failed)
    return reading


def _model_of(reply: Found) -> str:
    content = reply.value or {}
    layers = content["layers"] if isinstance(content["layers"], list) else []
    names = [layer.get("name") for layer in layers if isinstance(layer, dict)]
    return repr((names, content.get("model_size"), content.get("ktensor_arena_size")))


def _without_chunk_sizes(text: str) -> str:
    """Undo HTTP's chunked encoding, as `curl --raw` and netcat save it."""
    parts, position = [], 0
    while first := _FIRST_CHUNK.search(text, position):
        parts.append(text[position : first.start()])
        position = first.start()
        while size := _CHUNK_SIZE.match(text, position):
            end = text.find("\n", size.end()) + 1 or len(text)
            parts.append(text[size.end() : end])
            check_record_count(len(parts))
            position = end
    return "".join([*parts, text[position:]])


def _escape_name(match: re.Match[str]) -> str:
    """From SDK 25.12 on, the firmware prints tensor names without escaping them."""
    return match[0] if _JSON_STRING_BODY.fullmatch(match[2]) else match[1] + json.dumps(match[2])[1:-1]


def _profiles(flat: str, text: str) -> tuple[list[Found], bool]:
    """The whole ones, and whether one that is cut off follows them."""
    whole: list[Found] = []
    broken, has_run_reply = None, False
    for found in bounded(find_objects(flat)):
        if found.value is None:
            if not broken or any(mark in flat[found.start : found.end] for mark in _PROFILE_MARKS):
                broken = found
        elif "layers" in found.value:
            whole.append(found)
            broken = None
        elif "timing" in found.value and "type" not in found.value:
            has_run_reply = True
    if whole:
        return whole, bool(broken and any(mark in flat[broken.start : broken.end] for mark in _PROFILE_MARKS))
    if broken or '"layers"' in flat or '"process_unit"' in flat or '"avg_timing"' in flat:
        shortened = broken and re.search(r"[,\[]\s*+\.\.\.", flat[broken.start : broken.end])
        cause = "has layers replaced by '...', so it is not valid JSON" if shortened else _fault(flat, broken)
        raise InputError(f"The model runner's profile {cause}. {_RECAPTURE}")
    if failed := find_failure(text):
        raise failed.error()
    if complaint := failure(text):
        raise InputError(
            f"The model runner reported a failure: {complaint}\nUpload the model again. {_RECAPTURE}"
        )
    if has_run_reply:
        raise InputError(
            "This is the model runner's run reply, which has no layers and no certain time unit.\n"
            + _RECAPTURE
        )
    raise InputError(f"The capture holds no model runner profile. {_RECAPTURE}")


def _fault(flat: str, broken: Found | None) -> str:
    if broken is None:
        return "is truncated: its beginning is missing"
    near = flat[max(broken.start, broken.end - 30) : broken.end + 10]
    return "is truncated or not valid JSON" + (f" near {near!r}" if broken.end < len(flat) else "")


def _refuse_failed_run(before: str) -> None:
    for pattern, commands in ((_SET_UP_FAILED, _UPLOADS), (_RUN_FAILED, _RUNS)):
        if found := pattern.search(before, max(0, *map(before.rfind, commands))):
            raise InputError(
                f"The run before this profile failed ({found[0]}), so its times are stale. "
                "Mend that failure, run again, and send `model`."
            )


def _reading(reply: dict[str, Any]) -> Reading:
    layers = reply["layers"]
    if not isinstance(layers, list) or not layers or not all(isinstance(layer, dict) for layer in layers):
        raise InputError(f"The model runner's profile lists no layers. {_RECAPTURE}")
    in_ns = any(_old_time(layer) is not None for layer in layers)
    per_ms = 1e6 if in_ns else 1e3
    times = [_layer_time(layer, position) for position, layer in enumerate(layers)]
    total_ms = _total_ms(reply, sum(times) / per_ms, len(layers), per_ms)
    profile = Profile(
        type="mcu",
        latency=measured([total_ms]),
        model=ModelInfo(size_bytes=_size(reply, "model_size")),
        memory=Memory(arena_bytes=_size(reply, "ktensor_arena_size")),
        settings={"layer_time_unit": "ns" if in_ns else "us"},
    )
    profile.latency.runs = None  # the firmware averages over a count that it does not print
    for position, (layer, time) in enumerate(zip(layers, times, strict=True)):
        op, name, shape = layer.get("type"), layer.get("name"), _shape(layer, f"Layer {position}")
        if not isinstance(op, str) or not op:
            raise InputError(f"Layer {position} of the model runner's profile has no type. {_RECAPTURE}")
        add_node(
            profile,
            name=name if isinstance(name, str) and name else f"{op}_{position}",
            op=op,
            unit="npu" if layer.get("process_unit") == "NPU" else unit_of(op),
            ms=time / per_ms,
            input_shapes=[shape] if shape else [],
        )
    reading = Reading(profile)
    inputs = reply["inputs"] if isinstance(reply.get("inputs"), list) else []
    if inputs and all(isinstance(each, dict) and each.get("shape") for each in inputs):
        reading.input_shapes = [_shape(each, "An input") for each in inputs]
        profile.settings["input_shapes"] = [[*shape] for shape in reading.input_shapes]
        types = [each.get("data_type") or each.get("datatype") for each in inputs]
        if all(isinstance(each, str) for each in types):
            reading.input_types = [each.lower() for each in types]
            profile.settings["input_types"] = [*reading.input_types]
    name_engine(profile)
    _check_times(profile, times, in_ns)
    return reading


def _shape(holder: dict[str, Any], what: str) -> list[int]:
    shape = holder.get("shape") or []
    if not isinstance(shape, list) or any(size != -1 and number(size) is None for size in shape):
        raise InputError(f"{what} of the model runner's profile has no valid shape. {_RECAPTURE}")
    return [int(float(size)) for size in shape]


def _old_time(layer: dict[str, Any]) -> object:
    tensor = layer.get("tensor")
    return layer.get("avg_timing", tensor.get("timing") if isinstance(tensor, dict) else None)


def _layer_time(layer: dict[str, Any], position: int) -> float:
    old = _old_time(layer)
    time = number(layer.get("timing") if old is None else old)
    if time is None:
        raise InputError(f"Layer {position} of the model runner's profile has no valid timing. {_RECAPTURE}")
    return time


def _size(reply: dict[str, Any], key: str) -> int | None:
    if reply.get(key) is None:
        return None
    size = number(reply[key])
    if size is None:
        raise InputError(f"The model runner's profile has no valid {key}. {_RECAPTURE}")
    return round(size) or None


def _total_ms(reply: dict[str, Any], layers_ms: float, layer_count: int, per_ms: float) -> float:
    """The total in the unit that agrees with the layers: their own, or microseconds beside nanoseconds."""
    total = number(reply.get("timing"))
    if total is None:
        raise InputError(f"The model runner's profile has no valid total timing. {_RECAPTURE}")
    for total_ms in (total / per_ms, total / 1e3):
        # Each layer's mean is rounded down to a whole microsecond.
        if layers_ms / 10 <= total_ms <= (layers_ms + layer_count / 1e3) * 10:
            return total_ms
    raise InputError(
        f"The time unit is ambiguous: the layers add up to {layers_ms * per_ms:.0f}, but the total timing is "
        f"{total:.0f}. {_RECAPTURE}"
    )


def _check_times(profile: Profile, times: list[float], in_ns: bool) -> None:
    total_ms, layers_ms = profile.latency.ms or 0, sum(node.ms or 0 for node in profile.nodes)
    if abs(total_ms - layers_ms) > total_ms / 100 + len(times) / 1e3:
        profile.warn(
            "layers_do_not_add_up",
            f"The layers add up to {layers_ms:.3f} ms, but the total is {total_ms:.3f} ms. "
            "Layers may be missing.",
        )
    # The timer counts microseconds, so times in nanoseconds end in 000, and others only by chance.
    thousands = all(time % 1000 == 0 for time in times)
    if (in_ns and not thousands) or (not in_ns and thousands and sum(map(bool, times)) > 2):
        read_as, other = ("nanoseconds", "microseconds") if in_ns else ("microseconds", "nanoseconds")
        profile.warn(
            "time_unit",
            f"This layout's times are {read_as}, and were read so, but the figures look like {other}. "
            "If the file was edited or converted, they are off by a factor of 1000.",
        )
    if any(node.op in CALLERS for node in profile.nodes):
        profile.warn(
            "control_flow", "The model runner mistimes and misnames layers around WHILE, IF and CALL_ONCE."
        )
