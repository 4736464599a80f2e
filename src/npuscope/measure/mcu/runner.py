"""Measures a model on an MCU, and checks each reply, since the firmware's failures can look like success."""

import contextlib
import os
import re
from collections.abc import Iterator

from npuscope.errors import InputError, Interrupted, ToolError
from npuscope.graph.model import Graph
from npuscope.graph.operators import CALLERS
from npuscope.graph.writer import require_weights
from npuscope.importers import modelrunner
from npuscope.importers.capture import clean
from npuscope.importers.detect import read_log
from npuscope.measure.compiling import Compiled, NoCompilerError, for_neutron
from npuscope.measure.device_file import Detected, Device
from npuscope.measure.inputs import read_inputs
from npuscope.measure.locks import Watcher, hold_named
from npuscope.measure.mcu import limits
from npuscope.measure.mcu.link import REPLY_TIMEOUT_S, Link
from npuscope.measure.options import RunOptions
from npuscope.measure.readings.finish import describe_original, fell_back, warn_untried
from npuscope.options import BACKEND, TARGET
from npuscope.profile import Device as Board
from npuscope.profile import Profile
from npuscope.targets.schema import Target

_DEFAULT_RUNS = 10
_OUT_OF_MEMORY = re.compile(
    r"alloc failed|Failed to (resize buffer|allocate \w+ memory)|Arena size is too small"
)
_REFUSED = re.compile(
    "Didn't find op|[Ff]ailed to prepare|Invoke failed|Neutron NPU|schema version|tensor size"
)
_LINUX_ONLY = (
    "delegate",
    "delegate_options",
    "threads",
    "runner",
    "image",
    "zero_copy",
    "neutron_statistics",
)


def measure_mcu(graph: Graph, device: Device, options: RunOptions, watcher: Watcher) -> Profile:
    require_weights(graph, "run")
    defaults = RunOptions()
    for key in _LINUX_ONLY:
        if getattr(options, key) != getattr(defaults, key):
            flag = key.replace("_", "-").replace("options", "option")
            raise InputError(f"--{flag} does not apply to an MCU. Leave it out.")
    target = mcu_target(device, options.target)
    contents = read_inputs(options.inputs, graph)
    compiled, fallback = _prepare(graph, target, options, watcher)
    over_http = device.address.kind == "http"
    model = limits.padded_for_http(compiled.graph) if over_http else compiled.graph
    inputs = dict(zip(model.main.inputs, contents, strict=False))
    if inputs:
        limits.check_input_types(model)
    allowed = options.allow_flash_write or device.entry.allow_flash_write
    limits.check_model(model, target, over_http=over_http, allow_flash_write=allowed)
    runs = options.runs or _DEFAULT_RUNS
    with open_link(device, watcher) as link:
        watcher.progress(f"Sending the model to {device.name}")
        _check(link.upload(model.data, allow_flash_write=allowed), model, target, device)
        cold = _read_profile(link.profile(), model, target, device)
        watcher.progress("Measuring")
        for count in filter(None, (options.warmup, runs)):
            slowest_s = options.timeout_s or 3 * (cold.latency.ms or 0) / 1e3
            reply = link.run(count, inputs, slowest_s * count + (options.timeout_s or REPLY_TIMEOUT_S))
            if '"timing"' not in _check(reply, model, target, device):
                raise ToolError(f"{device.name} gave no result; it may have restarted. Try a smaller model.")
        profile = _read_profile(link.profile(), model, target, device)
        profile.raw_log = "".join(link.transcript)
    profile.type, profile.device = "on_device", Board(name=device.name, board=target.name if target else None)
    profile.latency.runs, profile.latency.first_ms = runs, cold.latency.ms
    profile.settings |= {"runner": "modelrunner", "link": device.address.kind}
    profile.warnings += (*compiled.warnings, *graph.warnings)
    describe_original(profile, model, graph)
    if options.backend != "cpu" and target and target.npu and profile.engine == "cpu":
        fell_back(profile, fallback or "the compiler converted no operator")
    warn_untried(profile, "an MCU")
    return profile


def mcu_target(device: Device, stated: str | None = None) -> Target | None:
    """The firmware does not say which chip it runs on."""
    target = device.chip(stated)
    if target and target.kind != "mcu":
        raise InputError(f"The {target.name} is no MCU. Reach it over SSH, with USER@HOST.")
    return target


def describe_mcu(device: Device) -> Detected:
    target = mcu_target(device)
    return Detected(target=target.id, backends=list(target.engines)) if target else Detected(backends=["cpu"])


@contextlib.contextmanager
def open_link(device: Device, watcher: Watcher) -> Iterator[Link]:
    """The board, once no other run has it. A fault inside carries all that the board printed."""
    address = device.address
    if address.kind == "serial":
        from npuscope.measure.mcu.serial_link import open_serial as connect

        identity = os.path.realpath(address.path)
    else:
        from npuscope.measure.mcu.http_link import open_http as connect  # type: ignore[assignment]

        identity = f"{address.host.lower()}:{address.port}{address.path}"
    link = None
    try:
        with hold_named(identity, device.name, watcher), connect(address, device.name, watcher) as link:
            yield link
    except ToolError as error:
        error.raw_log = "".join(link.transcript if link else ()) + f"\n{error}\n"
        raise
    except KeyboardInterrupt:
        raise Interrupted(raw_log="".join(link.transcript if link else ())) from None


def _prepare(
    graph: Graph, target: Target | None, options: RunOptions, watcher: Watcher
) -> tuple[Compiled, str | None]:
    """The model to send, and why it stays on the CPU if it need not have."""
    made = graph.compilation
    if options.backend == "gpu" or (made and made.compiler != "neutron"):
        raise InputError("The model runner has only the CPU and Neutron. Give a plain or a Neutron model.")
    if made and options.backend == "cpu":
        raise InputError("The model is compiled for Neutron. Give the plain model to measure the CPU.")
    if target and not target.npu and (made or options.backend == "npu"):
        raise InputError(f"The {target.name} has no NPU. Give a plain model, and use {BACKEND.at('cpu')}.")
    if not made and target is None and options.backend == "npu":
        raise InputError(
            f"The firmware does not name its chip. Give {TARGET}, so that the model can be converted."
        )
    if not made and (options.backend == "cpu" or target is None or target.npu is None):
        return Compiled(graph), None
    try:
        return for_neutron(graph, target, driver=None, ticks=False, progress=watcher.progress), None
    except NoCompilerError as error:
        if options.backend:
            raise
        return Compiled(graph), str(error)


def _check(reply: str, model: Graph, target: Target | None, device: Device) -> str:
    text = clean(reply)
    if cause := modelrunner.failure(text):
        raise _failure(f"{device.name} failed: {cause.rstrip('.')}", text, model, target)
    return reply


def _failure(what: str, said: str, model: Graph, target: Target | None) -> ToolError:
    """Over HTTP, and in newer firmware, a set-up that fails gives no reason."""
    if _OUT_OF_MEMORY.search(said):
        return ToolError(
            f"{what}. The model runner's heap is too small.\n{limits.heap_advice(model, target)}"
        )
    if _REFUSED.search(said):
        return ToolError(f"{what}. Use {limits.simulation()} to name any layer that it refuses.")
    return ToolError(
        f"{what}. Either the model runner's heap is too small, or it refuses a layer, which {limits.simulation()} "
        f"names.\n{limits.heap_advice(model, target)}"
    )


def _read_profile(reply: str, model: Graph, target: Target | None, device: Device) -> Profile:
    """An upload reports success even if it failed, so the profile must be that of the model that was sent."""
    try:
        stated = read_log(_check(reply, model, target, device))
        ran, sent = [node.op for node in stated.top_nodes], [operator.op for operator in model.main.operators]
        # The firmware garbles the list of a model with control flow, so those layers cannot be tied.
        plain = len(model.subgraphs) == 1
        if (plain and ran != sent) or stated.model.size_bytes not in (None, len(model.data)):
            raise InputError("its layers are another model's")
        profile = read_log(reply, target=target, graph=model if plain else None)
    except InputError as error:
        cause = str(error).partition("\n")[0].partition(". ")[0].rstrip(".")
        raise _failure(f"{device.name} did not set up the model ({cause})", "", model, target) from None
    if not plain:
        profile.warn("untied_layers", "No layer of a model with control flow is tied to its operator.")
    # The garbled list need not show the WHILE or IF from which the importer would know.
    if any(op in CALLERS for op in sent) and not any(op in CALLERS for op in ran):
        profile.warn("control_flow", "The firmware mistimes control flow, so the total may be too low.")
    return profile
