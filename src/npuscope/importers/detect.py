"""Recognises a file's format by its content, and takes it all the way to a profile."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from npuscope.errors import InputError
from npuscope.graph.compiled import COMPILED_OPS
from npuscope.graph.model import Graph
from npuscope.importers import (
    benchmark_model,
    ethos_u,
    join,
    label_image,
    mlek,
    modelrunner,
    neutron,
    nxp_example,
    tflm,
    vx,
    zephelin,
)
from npuscope.importers.benchmark_model import Wanted
from npuscope.importers.capture import clean, ends
from npuscope.importers.failures import find_failure, find_stop
from npuscope.importers.loose_json import check_depth
from npuscope.importers.model_facts import describe_nodes
from npuscope.importers.nodes import apply_clock, clock_unknown, lay_out
from npuscope.importers.reading import Reading
from npuscope.importers.target_facts import apply_target
from npuscope.importers.tflm_events import OPERATORS
from npuscope.options import TARGET, worded
from npuscope.profile import Profile
from npuscope.targets.catalog import get_target
from npuscope.targets.schema import Target

_VELA = ("Network summary for", "Accelerator configuration", "accelerator_configuration")


@dataclass(frozen=True)
class _Format:
    name: str
    recognises: Callable[[str], bool]
    read: Callable[[str], Reading]
    join: Callable[[Reading, Graph], None] = join.by_size
    parts: tuple[str, ...] = ()
    """The formats whose lines can be part of one capture in this."""
    finds_failures: bool = False
    """Whether it tells for itself which run a failure belongs to."""
    is_linux_program: bool = False


def _formats(text: str, graph: Graph | None, clock_hz: float | None, wanted: Wanted) -> list[_Format]:
    """A log can hold lines of several formats, so the richer ones come first."""
    operators = [operator.op for operator in graph.main.operators] if graph else None
    read_tflm = partial(tflm.read, clock_hz=clock_hz, operators=operators)
    # The original of a compiled model cannot show how many layers ran.
    has_model = graph is not None and (bool(graph.compilation) or not any(op in text for op in COMPILED_OPS))
    on_linux = partial(_Format, parts=("verisilicon", "ethos-u", "nxp-example"))
    program = partial(on_linux, finds_failures=True, is_linux_program=True)
    runner = partial(_Format, "modelrunner", read=modelrunner.read, join=join.by_names, finds_failures=True)
    return [
        runner(recognises=modelrunner.has_layers),
        program(
            "benchmark_model",
            benchmark_model.recognises,
            partial(benchmark_model.read, wanted=wanted),
            join.by_rows,
        ),
        program("label_image", label_image.recognises, label_image.read),
        on_linux("verisilicon", vx.recognises, vx.read),
        on_linux("ethos-u", ethos_u.recognises, ethos_u.read),
        _Format("zephelin", zephelin.recognises, partial(zephelin.read, has_model=has_model), join.by_order),
        _Format(
            "nxp-example",
            lambda text: nxp_example.has_time(text) and tflm.has_layers(text),
            lambda text: nxp_example.read_with_layers(text, read_tflm(text).profile),
            join.by_order,
            parts=("tflite-micro",),
        ),
        _Format("tflite-micro", tflm.has_layers, read_tflm, join.by_order),
        _Format("arm-mlek", mlek.recognises, mlek.read),
        _Format("nxp-example", nxp_example.recognises, nxp_example.read),
        _Format("neutron-compiler", neutron.recognises, neutron.read, join.by_conversion),
        _Format("tflite-micro", tflm.recognises, read_tflm, join.by_order),
        runner(recognises=modelrunner.recognises),
    ]


def read_log(
    text: str,
    *,
    target: Target | None = None,
    graph: Graph | None = None,
    clock_hz: float | None = None,
    wanted: Wanted = "all",
) -> Profile:
    """The profile in a tool's output, joined to `graph` and held against `target`."""
    return read_capture(text, target=target, graph=graph, clock_hz=clock_hz, wanted=wanted).profile


def read_capture(
    text: str, *, target: Target | None, graph: Graph | None, clock_hz: float | None, wanted: Wanted = "all"
) -> Reading:
    """That profile, with the rest of what the output shows."""
    cleaned = clean(text)
    formats = _formats(ends(cleaned), graph, clock_hz, wanted)
    found = next((each for each in formats if each.recognises(cleaned)), None)
    if not (found and found.finds_failures) and (failure := find_failure(cleaned)):
        raise failure.error()
    if found is None:
        raise _unrecognised(cleaned)
    reading = _read(found, cleaned)
    profile = reading.profile
    _check_for_others(profile, found, formats, cleaned)
    profile.settings = {"format": found.name, **profile.settings}
    profile.raw_log = text
    if found.is_linux_program and target and target.kind == "mcu":
        raise InputError(f"{found.name} runs on Linux, and the {target.name} is an MCU. Correct {TARGET}.")
    if graph:
        found.join(reading, graph)
        describe_nodes(profile, graph)
    else:
        for node in profile.nodes:  # operators' numbers mean nothing until a model's hash says whose they are
            node.operators = []
    target = _chip(profile, target)
    if target:
        apply_target(profile, target)
    _add_clock(profile, target, clock_hz)
    lay_out(profile)
    return reading


def _read(found: _Format, text: str) -> Reading:
    try:
        return found.read(text)
    except InputError:
        if (stop := find_stop(text)) and not find_failure(text):
            raise stop.error() from None
        raise


def _check_for_others(profile: Profile, found: _Format, formats: list[_Format], text: str) -> None:
    """Another tool's run in the same file is another capture, and nothing says which of the two is meant."""
    text = ends(text)
    for other in formats:
        if other.name in (found.name, *found.parts) or not other.recognises(text):
            continue
        two_captures = InputError(
            f"The file holds two captures, from {found.name} and {other.name}. Give each a file of its own."
        )
        # Each would take the other's delegate for its own.
        if found.is_linux_program and other.is_linux_program:
            raise two_captures
        try:
            second = other.read(text).profile
        except InputError:
            continue
        # A tensor's name may look like an event.
        is_real = not second.nodes or any(node.op in OPERATORS or node.unit != "cpu" for node in second.nodes)
        if second.type == "simulated":
            profile.warn(
                "several_runs", "The file also holds the Neutron compiler's output, which is left out."
            )
        elif is_real and (second.latency.ms or second.latency.cycles):
            raise two_captures


def _unrecognised(text: str) -> InputError:
    check_depth(text)
    if not text.strip():
        return InputError(
            "The file is empty. Capture the tool's output again, with `> run.log 2>&1` or a terminal's log."
        )
    if any(mark in text for mark in _VELA):
        return InputError(
            "This is Vela's summary of a compilation, not the log of a run.\n"
            + worded(
                "Run 'npuscope estimate' on the model, with --target imx93",
                "Simulate the model on the i.MX 93",
            )
            + ", which runs Vela and adds the CPU's share."
        )
    return InputError(
        "The file's format is not recognised, or the file is truncated.\n"
        + worded("'npuscope import --help'", "The manual's page on importing")
        + " lists the formats, and says how to capture each."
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
        raise InputError(f"The model was compiled for {named}, not for {given.id}. Leave out {TARGET}.")
    return given


def _add_clock(profile: Profile, target: Target | None, clock_hz: float | None) -> None:
    latency = profile.latency
    if clock_hz and profile.type == "simulated":  # the compiler's time rests on an assumed clock
        latency.ms = None
        for node in profile.nodes:
            node.ms = None
    if latency.ms is not None or latency.cycles is None:
        if clock_hz:
            profile.settings.setdefault("clock_hz", clock_hz)
    elif clock_hz:
        apply_clock(profile, clock_hz, "option")
    elif profile.type == "simulated" and target and target.npu:
        apply_clock(profile, target.npu.clock_hz, "target")
    else:
        profile.warnings.append(clock_unknown())
