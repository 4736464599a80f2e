"""The warnings that say how far a measurement can be trusted, and why a part of it is missing."""

import statistics

from npuscope.graph.model import Graph
from npuscope.importers.capture import line_at
from npuscope.importers.tie import tie_coverage
from npuscope.importers.vx import ZERO_COUNTERS
from npuscope.measure.readings.board import neutron_driver
from npuscope.measure.readings.report import Report
from npuscope.measure.readings.ticks import driver_gives_ticks, profile_tensors
from npuscope.options import DELEGATE, MODEL, THREADS, worded
from npuscope.profile import Profile
from npuscope.units import format_ms

_NOISY_SPREAD = 0.15
_DRIFT = 0.15
_LAYER_GAP = 0.15


def warn_of_noise(profile: Profile) -> None:
    latency, samples = profile.latency, profile.latency.samples_ms
    if latency.std_ms is None or not latency.ms:
        return
    quarter = len(samples) // 4
    early, late = (statistics.median(part) for part in (samples[: quarter or None], samples[-quarter:]))
    if quarter >= 5 and abs(late - early) > _DRIFT * min(early, late):
        fault = f"The time drifted from {format_ms(early)} to {format_ms(late)} during the run"
    elif latency.std_ms > _NOISY_SPREAD * latency.ms:
        fault = (
            f"The runs vary by {latency.std_ms / latency.ms:.0%} of their mean, so p50 is the surer figure"
        )
    else:
        return
    profile.warn("noisy", f"{fault}. Stop other work on the device, and measure again.")


def warn_of_threads(profile: Profile, threads: int, cores: int | None) -> None:
    if cores and threads > cores:
        profile.warn(
            "too_many_threads",
            f"{threads} threads had to take turns, which can make a run many times slower. "
            f"This device has cores for {THREADS.at(cores)}.",
        )


def warn_of_layers(profile: Profile, report: Report, graph: Graph | None) -> None:
    layers, runtime = report.layers, report.latency.runtime
    if layers and layers.error:
        profile.warn("no_layers", f"The latency is sound, but the layer pass failed. {layers.error}")
    elif report.layers_wanted and not profile.nodes:
        if "library" in runtime:
            reason = f"TFLite {runtime.get('version')} has no profiler in its C API" + worded(
                ". Use --runner benchmark_model"
            )
        else:
            reason = "it ran in the Python interpreter, which has no profiler. Set TFLITE_LIBRARY_PATH to a C library"
        profile.warn("no_layers", f"The model's layers were not timed: {reason} for them.")
    if not layers or not layers.events:
        return
    if report.delegate.kind == "none" and any(event.kind == "kernel" for event in layers.events):
        profile.warn(
            "xnnpack_forced",
            "This TFLite library applies XNNPACK unasked." + worded(" Use --runner benchmark_model."),
        )
    _warn_of_untied(profile, graph)
    layers_ms, total_ms = sum(node.ms or 0 for node in profile.top_nodes), profile.latency.p50_ms
    if total_ms and abs(layers_ms - total_ms) > _LAYER_GAP * total_ms:
        profile.warn(
            "layer_sum",
            f"The layers add up to {format_ms(layers_ms)}, against a p50 of {format_ms(total_ms)}. "
            "They come from a separate, instrumented pass, so read them as shares.",
        )


def _warn_of_untied(profile: Profile, graph: Graph | None) -> None:
    loose = [node for node in profile.top_nodes if not node.operators]
    if graph is None:
        if loose:
            profile.warn(
                "untied_layers", f"Give {MODEL}, to name the operator behind each delegate's kernel."
            )
        return
    tied, total = tie_coverage(profile, graph)
    if loose or tied < total:
        profile.warn(
            "untied_layers",
            f"{len(loose)} of {len(profile.top_nodes)} nodes name no operator, and {total - tied} of the model's "
            f"{total} convolution and fully connected layers are in no node. "
            f"{DELEGATE.at('none')} names every one.",
        )


def warn_of_neutron(profile: Profile, report: Report) -> None:
    if report.zero_copy_failure:
        profile.warn(
            "zero_copy_failed",
            f"{report.zero_copy_failure.rstrip('.')}. The run was repeated with NEUTRON_ENABLE_ZERO_COPY=0.",
        )
    if (position := report.latency.log.find("Microcode version mismatch")) >= 0:
        profile.warn("version_mismatch", line_at(report.latency.log, position))


def warn_of_no_ticks(profile: Profile, report: Report, graph: Graph | None) -> None:
    driver = neutron_driver(report.board)
    if not driver_gives_ticks(driver):
        reason = f"they need Neutron driver 3.0.1 or later, and the board has {driver}"
    elif graph and not profile_tensors(graph):
        reason = "the model was compiled without profiling. Compile it with --use-profiling"
    else:
        reason = (
            "the driver wrote no profile. It needs a model compiled with --use-profiling, and driver 3.0.1"
        )
    profile.warn("no_ticks", f"There are no per-tick times: {reason}.")


def warn_of_no_counters(profile: Profile, report: Report) -> None:
    if ZERO_COUNTERS in profile.warnings:
        return
    switched_off = report.delegate.kind == "vx" and not report.board.vx_counters
    step = "Boot with galcore.gpuProfiler=1 for them." if switched_off else "The raw log has what it printed."
    profile.warn("no_counters", f"The driver gave no cycle or DDR counts. {step}")
