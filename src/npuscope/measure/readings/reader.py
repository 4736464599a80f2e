"""The probe's report as a profile, for a live run and for a file that a user brings."""

import json
import re
from collections.abc import Sequence
from typing import Any

from pydantic import JsonValue, ValidationError

from npuscope.errors import InputError
from npuscope.graph.arena import plan_arena
from npuscope.graph.model import Graph
from npuscope.importers import ethos_u, vx
from npuscope.importers.capture import clean
from npuscope.importers.delegation import name_cpu_delegate, read_delegation
from npuscope.importers.limits import check_node_count
from npuscope.importers.loose_json import check_depth
from npuscope.importers.neutron_log import TickTable
from npuscope.importers.nodes import measured
from npuscope.importers.tie import add_layers
from npuscope.measure.readings import board, caveats, ticks
from npuscope.measure.readings.finish import fell_back, finish_profile
from npuscope.measure.readings.report import LayerPass, Report, Traffic
from npuscope.options import BACKEND
from npuscope.probe import FORMAT_KEY, FORMAT_VERSION
from npuscope.profile import Profile
from npuscope.targets.schema import Target

# A tool such as jq may have put the keys in another order.
_START = re.compile(rf'\{{\s*"({"|".join((FORMAT_KEY, *Report.model_fields))})"\s*:')
_ACCELERATORS = {"neutron": "Neutron", "ethos-u": "Ethos-U65", "vx": "VeriSilicon"}


def is_probe_output(text: str) -> bool:
    # Only the head is searched, since any other log passes through here, and may be huge.
    return _START.search(text, 0, 1 << 16) is not None and f'"{FORMAT_KEY}"' in text


def read_probe_output(text: str, *, graph: Graph | None = None, target: Target | None = None) -> Profile:
    """`graph` must be the file that ran. `target` names the chip where the board's device tree does not."""
    start = _START.search(text)
    check_depth(text)
    try:
        content, _end = json.JSONDecoder().raw_decode(text, start.start() if start else 0)
    except ValueError:
        raise InputError(
            "The probe's output is truncated or damaged. Save it again with its -o FILE."
        ) from None
    report = parse_report(content)
    if graph and graph.sha256 != report.model.sha256:
        raise InputError(
            f"The probe ran {report.model.name!r}, and {graph.name} is another file. Give that model."
        )
    profile = read_report(report, graph=graph, original=graph, target=target)
    profile.raw_log = text
    return profile


def parse_report(content: Any) -> Report:
    version = content.get(FORMAT_KEY) if isinstance(content, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(f"The probe's output has format {version}, from a newer npuscope. Upgrade npuscope.")
    try:
        return Report.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))[:80]
        raise InputError(
            f"The probe's output is damaged at {place}: {first['msg']}. Run the probe again."
        ) from None


def read_report(
    report: Report,
    *,
    graph: Graph | None,
    original: Graph | None,
    target: Target | None,
    tick_tables: Sequence[TickTable] = (),
) -> Profile:
    """`graph` is the file that ran, and `original` the user's, from which it may have been compiled."""
    clean_pass, layers = report.latency, report.layers or LayerPass()
    if not any(clean_pass.samples_ns):
        raise InputError("Every time in the probe's output is 0. Run the probe again.")
    target = board.resolve_target(report.board, target)
    profile = Profile(
        type="on_device",
        model=report.model,
        settings=_settings(report),
        latency=measured([ns / 1e6 for ns in clean_pass.samples_ns]),
    )
    profile.latency.init_ms, profile.latency.first_ms = clean_pass.init_ns / 1e6, clean_pass.first_ns / 1e6
    check_node_count(len({event[:4] for event in layers.events}))
    add_layers(profile, layers.events, graph, report.delegate.unit or "npu")
    _place(profile, report)
    _name_delegate(profile, report)
    _add_memory(profile, report, graph)
    _add_driver_figures(profile, report, graph, target, tick_tables)
    if clean_pass.ddr:
        _add_traffic(profile, clean_pass.ddr, target)
    caveats.warn_of_layers(profile, report, graph)
    caveats.warn_of_noise(profile)
    caveats.warn_of_threads(profile, report.threads, report.board.cores)
    board.describe_device(profile, report.board, *clean_pass.conditions)
    finish_profile(profile, report.board, graph=graph, original=original, target=target)
    return profile


def _settings(report: Report) -> dict[str, JsonValue]:
    runtime = report.latency.runtime
    settings: dict[str, Any] = {
        "runner": "probe",
        "runtime": " ".join(filter(None, map(runtime.get, ("name", "version")))),
        "library": runtime.get("library"),
        "threads": report.threads,
        "warmup": report.latency.warmup,
        "inputs": "files" if report.seed is None else f"seed {report.seed}",
    }
    return {key: value for key, value in settings.items() if value is not None}


def _place(profile: Profile, report: Report) -> None:
    """Set the engine from the runtime's own evidence: the nodes that ran, or else what the delegate logged."""
    delegate = report.delegate
    logged = read_delegation(clean(report.latency.log))
    if delegate.path is None:
        profile.engine = "cpu"
        if report.fallback:
            fell_back(profile, report.fallback)
    elif any(node.unit != "cpu" for node in profile.nodes):
        profile.engine = delegate.unit or "npu"
        if delegate.unit is None:
            profile.warn(
                "unit_assumed", f"The delegate's hardware is taken to be an NPU. State it with {BACKEND}."
            )
    elif profile.nodes or logged.refusal or report.latency.delegated is False:
        profile.engine = "cpu"
        # A library that only wraps XNNPACK has not fallen back.
        in_xnnpack = delegate.kind == "external" and any(node.hardware_op for node in profile.nodes)
        if delegate.unit != "cpu" and not (in_xnnpack and delegate.unit is None):
            fell_back(profile, logged.refusal or "the delegate took no operator")
    elif logged.delegated_nodes or (report.layers and _driver_ran(report.layers.log)):
        profile.engine = delegate.unit
    else:
        profile.warn(
            "engine_unknown",
            "The delegate was loaded, but nothing shows that it ran the model. Measure with layers to prove it.",
        )
    if profile.engine in ("npu", "gpu"):
        profile.accelerator = _ACCELERATORS.get(delegate.kind)


def _name_delegate(profile: Profile, report: Report) -> None:
    """A run carries the name of a delegate only if that took a node, or may have."""
    delegate, clean_pass = report.delegate, report.latency
    if delegate.kind == "none":
        profile.settings["delegate"] = "none"
    elif delegate.kind == "xnnpack" or profile.fell_back:
        name_cpu_delegate(profile, is_applied=delegate.kind == "xnnpack", took_nodes=clean_pass.delegated)
    else:
        profile.settings |= {"delegate": delegate.kind, "delegate_path": delegate.path}
        if delegate.options:
            profile.settings["delegate_options"] = {**delegate.options}
        if delegate.kind == "neutron":
            seen = clean_pass.neutron_mode == "zero-copy"
            profile.settings |= board.neutron_settings(
                report.board, report.zero_copy_variable, clean_pass.log, seen
            )


def _driver_ran(log: str) -> bool:
    return vx.recognises(log) or ethos_u.recognises(log)


def _add_memory(profile: Profile, report: Report, graph: Graph | None) -> None:
    """A delegate keeps its tensors out of the runtime's arena, so that is measured only where there is none."""
    clean_pass = report.latency
    profile.memory.peak_rss_bytes = clean_pass.peak_rss_bytes
    if clean_pass.idle_rss_bytes:
        profile.settings["rss_before_model_bytes"] = clean_pass.idle_rss_bytes
    if report.delegate.kind == "none" and clean_pass.arena_bytes:
        profile.memory.arena_bytes = clean_pass.arena_bytes
    elif graph:
        profile.memory.arena_bytes, profile.memory.arena_planned = plan_arena(graph).head_bytes, True


def _add_driver_figures(
    profile: Profile, report: Report, graph: Graph | None, target: Target | None, tables: Sequence[TickTable]
) -> None:
    kind, layers = report.delegate.kind, report.layers
    if kind == "neutron":
        caveats.warn_of_neutron(profile, report)
    if layers is None or layers.error or profile.engine not in ("npu", "gpu"):
        return
    log, inferences = clean(layers.log), layers.warmup + layers.runs
    try:
        if kind == "vx":
            vx.attach(profile, log, inferences=inferences, warmup=layers.warmup, is_timed=False)
        elif kind == "ethos-u":
            ethos_u.attach(
                profile, log, inferences=inferences, warmup=layers.warmup, events=layers.pmu_events
            )
    except InputError as error:  # the latency is sound all the same
        profile.warn("counters_unused", f"The driver's output could not be read. {error}")
    if kind == "neutron":
        clock_hz = target.npu.clock_hz if target and target.npu else None
        if not ticks.add_ticks(profile, layers.neutron_profiles, tables, clock_hz):
            caveats.warn_of_no_ticks(profile, report, graph)
    elif kind in ("vx", "ethos-u") and not any(node.total_cycles for node in profile.nodes):
        caveats.warn_of_no_counters(profile, report)


def _add_traffic(profile: Profile, traffic: Traffic, target: Target | None) -> None:
    if traffic.error:
        cause = traffic.error[:200].rstrip(".:")
        profile.warn("no_ddr_bandwidth", f"perf could not count DDR traffic: {cause}. It needs root.")
        return
    if min(traffic.runs, traffic.ns, traffic.read_bytes) <= 0 or traffic.write_bytes < 0:
        profile.warn("no_ddr_bandwidth", "perf's counts of DDR traffic make no sense, so they are left out.")
        return
    bytes_per_s = (traffic.read_bytes + traffic.write_bytes) * 10**9 // traffic.ns
    peak = target.memory.dram_bytes_per_s if target else None
    if peak and bytes_per_s > peak:
        profile.warn(
            "no_ddr_bandwidth",
            f"perf counted {bytes_per_s / 1e9:,.1f} GB/s of DDR traffic, above the bus's peak of {peak / 1e9:.1f}, "
            "so it is left out. If your DRAM is faster, state dram_bytes_per_s in a chip file of your own.",
        )
        return
    profile.settings["ddr"] = {
        "read_bytes_per_inference": traffic.read_bytes // traffic.runs,
        "write_bytes_per_inference": traffic.write_bytes // traffic.runs,
        "bytes_per_s": bytes_per_s,
    }
