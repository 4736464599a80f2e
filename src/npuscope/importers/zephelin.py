"""A trace from Zephelin, Antmicro's profiler for Zephyr, in Chrome's JSON form. Times are microseconds."""

import re
import statistics
from dataclasses import dataclass
from typing import Any

from npuscope.errors import InputError
from npuscope.importers.loose_json import number, read_value
from npuscope.importers.nodes import add_node, measured, name_engine, unit_of
from npuscope.profile import Profile

_RECAPTURE = "Convert the whole capture with `west zpl-prepare-trace`, and give its JSON."
_CUT_OFF = f"The Zephelin trace is truncated or not valid JSON. {_RECAPTURE}"
_START = re.compile(r'\[\s*+\{|\{\s*+"')
_NAME = re.compile(r"MODEL::(.{1,200}?)(?:_(\d{1,6}))?_(\d{1,6})")


@dataclass(frozen=True)
class _Layer:
    name: str
    op: str
    subgraph: int
    index: int
    start_us: float
    end_us: float
    arena_bytes: int | None


def recognises(text: str) -> bool:
    return '"MODEL::' in text or "zpl_tflm_" in text


def read(text: str) -> Profile:
    if '"MODEL::' not in text:
        raise InputError(f"Zephelin's plain-text events have no times. Trace in its CTF format. {_RECAPTURE}")
    start = _START.search(text)
    trace = read_value(text, start.start()) if start else None
    events = trace.get("traceEvents") if isinstance(trace, dict) else trace
    if not isinstance(events, list):
        raise InputError(_CUT_OFF)
    layers = _layers(events)
    # A subgraph's layers run inside the operator that calls it, whose time covers them.
    runs = _inferences([layer for layer in layers if layer.subgraph == 0])
    totals_ms = [sum(layer.end_us - layer.start_us for layer in run) / 1e3 for run in runs]
    profile = Profile(type="mcu", latency=measured([round(ms, 9) for ms in totals_ms]))
    for position, layer in enumerate(runs[0]):
        us = statistics.fmean(run[position].end_us - run[position].start_us for run in runs)
        ms = round(us / 1e3, 9)  # the subtraction of two long time stamps leaves noise
        add_node(
            profile, name=layer.name, op=layer.op, unit=unit_of(layer.op), ms=ms, operators=[layer.index]
        )
    profile.memory.arena_bytes = max(layer.arena_bytes or 0 for layer in layers) or None
    name_engine(profile)
    return profile


def _layers(events: list[Any]) -> list[_Layer]:
    layers = []
    begun: dict[tuple[str, str], float] = {}
    for event in events:
        name = event.get("name") if isinstance(event, dict) else None
        if not isinstance(name, str) or not (parts := _NAME.fullmatch(name)):
            continue
        key, us, phase = (name, str(event.get("tid"))), number(event.get("ts")), event.get("ph")
        if phase not in ("B", "E", "X"):
            continue
        if us is None or ((phase == "B") == (key in begun) and phase != "X"):
            raise InputError(_CUT_OFF)
        if phase == "B":
            begun[key] = us
        elif phase == "E":
            layers.append(_layer(parts, event, begun.pop(key), us))
        else:
            layers.append(_layer(parts, event, us, us + (number(event.get("dur")) or 0)))
    if begun:
        raise InputError(_CUT_OFF)
    return sorted(layers, key=lambda layer: layer.start_us)


def _layer(parts: re.Match[str], event: dict[str, Any], start_us: float, end_us: float) -> _Layer:
    if end_us < start_us:
        raise InputError(
            f"{parts[0]} ends before it begins, so the trace's clock wrapped. Trace a shorter run."
        )
    args = event["args"] if isinstance(event.get("args"), dict) else {}
    tag, arena_bytes = args.get("tag"), number(args.get("arena_used_bytes"))
    return _Layer(
        name=parts[0].removeprefix("MODEL::"),
        op=tag if isinstance(tag, str) and tag else parts[1],
        subgraph=int(number(args.get("subgraph_idx", parts[2])) or 0),
        index=int(number(args.get("op_idx", parts[3])) or 0),
        start_us=start_us,
        end_us=end_us,
        arena_bytes=int(arena_bytes) if arena_bytes else None,
    )


def _inferences(layers: list[_Layer]) -> list[list[_Layer]]:
    runs: list[list[_Layer]] = []
    for layer in layers:
        if not runs or layer.index <= runs[-1][-1].index:
            runs.append([])
        runs[-1].append(layer)
    names = [[layer.name for layer in run] for run in runs]
    if not runs or any(each != names[0] for each in names) or runs[0][-1].index != len(runs[0]) - 1:
        raise InputError(
            "The Zephelin trace is truncated, or is of several models: layers are missing from an inference. "
            "Trace whole inferences of one model."
        )
    return runs
