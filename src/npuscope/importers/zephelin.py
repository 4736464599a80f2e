"""A trace from Zephelin, Antmicro's profiler for Zephyr, in Chrome's JSON form. Times are microseconds."""

import re
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from npuscope.errors import InputError
from npuscope.importers.loose_json import check_depth, find_objects, number
from npuscope.importers.nodes import (
    add_node,
    measured,
    name_engine,
    unit_of,
    warn_of_partial,
    warn_untried_format,
)
from npuscope.importers.reading import Reading
from npuscope.importers.repeats import one_models_runs
from npuscope.options import MODEL
from npuscope.profile import Latency, Profile

_RECAPTURE = "Convert the whole capture with `west zpl-prepare-trace`, and give its JSON."
# A trace of several models numbers them.
_LAYER_MARK = re.compile(r'"MODEL(\d{0,6})::')
_NAME = re.compile(r"MODEL\d{0,6}::(.{1,200}?)(?:_(\d{1,6}))?_(\d{1,6})")
_INFERENCE = re.compile(r"INFERENCE::MODEL\d{0,6}")


@dataclass(frozen=True)
class _Layer:
    name: str
    op: str
    subgraph: int
    index: int
    start_us: float
    end_us: float
    arena_bytes: int | None


@dataclass(frozen=True)
class _Inference:
    layers: list[_Layer]
    own_us: float | None
    """The time of the INFERENCE event around the layers."""

    @property
    def us(self) -> float:
        return self.own_us or sum(layer.end_us - layer.start_us for layer in self.layers)

    @property
    def names(self) -> list[str]:
        return [layer.name for layer in self.layers]


def recognises(text: str) -> bool:
    return bool('"MODEL' in text and _LAYER_MARK.search(text)) or "zpl_tflm_" in text


def read(text: str, *, has_model: bool = False) -> Reading:
    """`has_model` says whether the layers will be checked against the model that ran."""
    flat = text.replace("\n", "")
    models = {found[1] for found in _LAYER_MARK.finditer(flat)}
    if not models:
        raise InputError(f"Zephelin's plain-text events have no times. Trace in its CTF format. {_RECAPTURE}")
    if len(models) > 1:
        raise InputError(f"The Zephelin trace is of {len(models)} models. Trace one at a time.")
    check_depth(flat)
    profile = Profile(type="mcu", latency=Latency(basis="measured"))
    traces = [_inferences(events) for events in _traces(flat)]
    runs = _whole(profile, traces, has_model=has_model)
    runs = [runs[position] for position in one_models_runs(profile, [run.us for run in runs], slack=1)]
    # The subtraction of two long time stamps leaves noise.
    profile.latency = measured([round(run.us / 1e3, 9) for run in runs])
    for position, layer in enumerate(runs[0].layers):
        us = statistics.fmean(run.layers[position].end_us - run.layers[position].start_us for run in runs)
        add_node(
            profile,
            name=layer.name,
            op=layer.op,
            unit=unit_of(layer.op),
            ms=round(us / 1e3, 9),
            operators=[layer.index],
        )
    profile.memory.arena_bytes = max(layer.arena_bytes or 0 for run in runs for layer in run.layers) or None
    name_engine(profile)
    warn_untried_format(profile)
    return Reading(profile)


def _traces(text: str) -> Iterator[list[Any]]:
    """The events of each trace in the file. Those of a trace that is cut off are read as far as they go."""
    events: list[Any] = []
    end, broken_end = 0, len(text)
    for found in find_objects(text):
        if found.value is None:
            broken_end = found.end
        elif found.start >= broken_end:
            raise InputError(f"The Zephelin trace is truncated or not valid JSON. {_RECAPTURE}")
        if "]" in text[end : found.start]:
            yield events
            events = []
        end = found.end
        if found.value is not None:
            inside = found.value.get("traceEvents")
            if isinstance(inside, list):
                yield inside
            else:
                events.append(found.value)
    yield events


def _spans(events: list[Any]) -> Iterator[tuple[dict[str, Any], float, float]]:
    """Each layer and inference that has both its beginning and its end."""
    begun: dict[tuple[str, str], float] = {}
    for event in events:
        name = event.get("name") if isinstance(event, dict) else None
        if not isinstance(name, str) or not (_NAME.fullmatch(name) or _INFERENCE.fullmatch(name)):
            continue
        key, us, phase = (name, str(event.get("tid"))), number(event.get("ts")), event.get("ph")
        if us is None:
            continue
        if phase == "B":
            begun[key] = us
        elif phase == "X":
            yield event, us, us + (number(event.get("dur")) or 0)
        elif phase == "E" and key in begun:
            if us < begun[key]:
                raise InputError(
                    f"{name} ends before it begins, so the trace's clock wrapped. Trace a shorter run."
                )
            yield event, begun.pop(key), us


def _layer(parts: re.Match[str], event: dict[str, Any], start_us: float, end_us: float) -> _Layer:
    args = event["args"] if isinstance(event.get("args"), dict) else {}
    tag, arena_bytes = args.get("tag"), number(args.get("arena_used_bytes"))
    return _Layer(
        name=parts[0].partition("::")[2],
        op=tag if isinstance(tag, str) and tag else parts[1],
        subgraph=int(number(args.get("subgraph_idx", parts[2])) or 0),
        index=int(number(args.get("op_idx", parts[3])) or 0),
        start_us=start_us,
        end_us=end_us,
        arena_bytes=int(arena_bytes) if arena_bytes else None,
    )


def _inferences(events: list[Any]) -> list[_Inference]:
    runs: list[list[_Layer]] = []
    wholes: dict[int, tuple[float, float]] = {}
    whole = (0.0, 0.0)
    # An inference that begins with its first layer comes before it.
    for event, start_us, end_us in sorted(_spans(events), key=lambda span: (span[1], span[0]["name"][0])):
        parts = _NAME.fullmatch(event["name"])
        if parts is None:
            whole = start_us, end_us
        # A subgraph's layers run inside the operator that calls it, whose time covers them.
        elif (layer := _layer(parts, event, start_us, end_us)).subgraph == 0:
            if not runs or layer.index <= runs[-1][-1].index:
                wholes[len(runs)] = whole
                runs.append([])
            runs[-1].append(layer)
    return [
        _Inference(run, end_us - start_us if run[-1].end_us <= end_us else None)
        for run, (start_us, end_us) in zip(runs, wholes.values(), strict=True)
    ]


def _whole(profile: Profile, traces: list[list[_Inference]], *, has_model: bool) -> list[_Inference]:
    """The inferences that have every layer. Only the first and last of a trace may lack some."""
    found = [run for trace in traces for run in trace]
    longest = max(found, key=lambda run: len(run.layers), default=_Inference([], None))
    names = longest.names
    is_sound = bool(found) and longest.layers[-1].index == len(names) - 1
    for trace in traces:
        for position, run in enumerate(trace):
            lacks_start = position == 0 and run.names == names[-len(run.names) :]
            lacks_end = position == len(trace) - 1 and run.names == names[: len(run.names)]
            is_sound &= run.names == names or ((lacks_start or lacks_end) and not run.own_us)
    if not is_sound:
        raise InputError(
            "The Zephelin trace is truncated, or is of several models: layers are missing from an inference. "
            "Trace whole inferences of one model."
        )
    runs = [run for run in found if run.names == names]
    is_followed = any(run.names == names for trace in traces for run in trace[:-1])
    if timed := [run for run in runs if run.own_us]:
        runs = timed
    elif not (is_followed or has_model):
        profile.warn(
            "may_be_truncated",
            "Nothing marks the end of the inference, so layers may be missing. "
            f"Give the model that ran with {MODEL}, or trace two inferences.",
        )
    if len(runs) < len(found):
        warn_of_partial(profile)
    return runs
