"""Recognises a file's format by its content, and takes it all the way to a profile."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from npuscope.errors import InputError
from npuscope.graph.model import Graph
from npuscope.importers import (
    benchmark_model,
    ethos_u,
    join,
    mlek,
    modelrunner,
    neutron,
    nxp_example,
    tflm,
    vsi,
    zephelin,
)
from npuscope.importers.capture import clean
from npuscope.importers.loose_json import check_depth
from npuscope.importers.model_facts import describe_nodes
from npuscope.importers.nodes import apply_clock, lay_out
from npuscope.importers.probe.reader import is_probe_output, read_probe_output
from npuscope.importers.target_facts import apply_target
from npuscope.profile import Profile
from npuscope.targets.catalog import get_target
from npuscope.targets.schema import Target


@dataclass(frozen=True)
class _Format:
    name: str
    recognises: Callable[[str], bool]
    read: Callable[[str], Profile]
    join: Callable[[Profile, Graph], None] = join.by_size


def _formats(graph: Graph | None, clock_hz: float | None) -> list[_Format]:
    """A log can hold lines of several formats, so the richer ones come first."""
    count = len(graph.main.operators) if graph else None
    read_tflm = partial(tflm.read, clock_hz=clock_hz, operator_count=count)
    return [
        _Format("modelrunner", modelrunner.has_layers, modelrunner.read, join.by_names),
        _Format("benchmark_model", benchmark_model.recognises, benchmark_model.read, join.by_rows),
        _Format("verisilicon", vsi.recognises, vsi.read),
        _Format("ethos-u", ethos_u.recognises, ethos_u.read),
        _Format("zephelin", zephelin.recognises, zephelin.read, join.by_order),
        _Format("neutron-compiler", neutron.recognises, neutron.read, join.by_conversion),
        _Format("tflite-micro", tflm.has_layers, read_tflm, join.by_order),
        _Format("arm-mlek", mlek.recognises, mlek.read),
        _Format("nxp-example", nxp_example.recognises, nxp_example.read),
        _Format("tflite-micro", tflm.recognises, read_tflm, join.by_order),
        _Format("modelrunner", modelrunner.recognises, modelrunner.read, join.by_names),
    ]


def read_log(
    text: str, *, target: Target | None = None, graph: Graph | None = None, clock_hz: float | None = None
) -> Profile:
    """The profile in a tool's output, joined to `graph` and held against `target`."""
    cleaned = clean(text)
    if is_probe_output(cleaned):
        return read_probe_output(text, graph=graph, target=target)
    found = next((each for each in _formats(graph, clock_hz) if each.recognises(cleaned)), None)
    if found is None:
        raise _unrecognised(cleaned)
    profile = found.read(cleaned)
    profile.settings = {"format": found.name, **profile.settings}
    profile.raw_log = text
    if found.name == "zephelin" or "ethos_u_counters" in profile.settings:
        profile.warn(
            "untried_on_hardware",
            "This format is read as its documentation describes it, and is untried on a board's own output.",
        )
    if found.name == "benchmark_model" and target and target.kind == "mcu":
        raise InputError(f"benchmark_model runs on Linux, and the {target.name} is an MCU. Correct --target.")
    if graph:
        found.join(profile, graph)
        describe_nodes(profile, graph)
    else:
        for node in profile.nodes:  # operators' numbers mean nothing until a model's hash says whose they are
            node.operators = []
    target = _chip(profile, target)
    if target:
        apply_target(profile, target)
    _add_clock(profile, target, clock_hz)
    lay_out(profile)
    return profile


def _unrecognised(text: str) -> InputError:
    check_depth(text)
    if not text.strip():
        return InputError(
            "The file is empty. Capture the tool's output again, with `> run.log 2>&1` or a terminal's log."
        )
    return InputError(
        "The file's format is not recognised, or the file is truncated.\n"
        "'npuscope import --help' lists the formats, and says how to capture each."
    )


def _chip(profile: Profile, given: Target | None) -> Target | None:
    """Only the Neutron compiler names its chip, and it knows some that we do not."""
    if profile.target is None:
        return given
    named, profile.target = profile.target, None
    profile.settings["compiler_target"] = named
    if given is None:
        try:
            return get_target(named)
        except InputError:
            return None
    if named not in (given.id, given.npu and given.npu.compiler_target):
        raise InputError(f"The model was compiled for {named}, not for {given.id}. Leave out --target.")
    return given


def _add_clock(profile: Profile, target: Target | None, clock_hz: float | None) -> None:
    latency = profile.latency
    if clock_hz and profile.type == "simulated":  # the compiler's time rests on an assumed clock
        latency.ms = None
        for node in profile.nodes:
            node.ms = None
    if latency.ms is not None or latency.cycles is None:
        if clock_hz and "clock_hz" not in profile.settings:
            profile.settings["clock_hz"] = clock_hz
    elif clock_hz:
        apply_clock(profile, clock_hz, "option")
    elif profile.type == "simulated" and target and target.npu:
        apply_clock(profile, target.npu.clock_hz, "target")
    else:
        profile.warn(
            "clock_unknown",
            "The file does not give the rate of its ticks, so they stay cycles. Give --clock, as in 150MHz.",
        )
