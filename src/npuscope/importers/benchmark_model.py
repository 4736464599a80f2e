"""The output of TFLite's `benchmark_model`, from 2.4 on. Its own figures are in microseconds."""

import re
from collections import deque

from npuscope.errors import InputError
from npuscope.importers import ethos_u, op_table, vsi
from npuscope.importers.capture import REAL, WHOLE, file_name, line_at
from npuscope.importers.nodes import add_node, mark_fallbacks
from npuscope.importers.placement import Placement, read_placement
from npuscope.profile import FELL_BACK, Latency, Profile, Unit

_RECAPTURE = "Save all that benchmark_model prints, with `> run.log 2>&1`."
_MARKS = ("STARTING!", "Inference timings in us", "Running benchmark for at least", op_table.HEADING)
# Each comes before the lines of any delegate.
_OPENINGS = ("STARTING!", "Graph: [", "Loaded model ")
_FAILURES = (
    "Benchmarking failed", "Failed to apply", "failed to invoke", "failed to prepare",
    "Failed to allocate tensors", "Segmentation fault", "Aborted (core dumped)", "Failed to invoke ethos_u",
    "Ethos_u inference failed",
)  # fmt: skip
_CAUSE = re.compile(
    r"ERROR: (?!Fallback unsupported op)|fail to create|Microcode version mismatch|Could not open"
)
_SUMMARY = re.compile(
    rf"Inference timings in us: Init: ({REAL}), First inference: (-?{REAL}), "
    rf"Warmup \(avg\): \S{{1,20}}, Inference \(avg\): ({REAL})"
)
# The operator profiler's statistics have the same form, after a label in brackets.
_STATISTICS = re.compile(rf"count=(?<!\): count=)({WHOLE})(?= first=| curr=|\s*\n)([^\n]{{0,300}})")
_FIGURE = re.compile(rf"(\w{{1,8}})=({REAL})")
# A figure that ends the file without its decimals may have been cut short.
_FOOTPRINT = re.compile(rf"\(MB\): init=({REAL}) overall=({REAL})(?:(?=\s)|(?<=\.\d{{4}})|(?<=\.\d{{5}}))")
_PEAK = re.compile(rf"Overall peak memory footprint \(MB\) via periodic monitoring: ({REAL})\s")
_GRAPH = re.compile(r"Graph: \[([^\n]{1,1000})\]|Loaded model ([^\n]{1,1000})")
_SETTINGS = {
    "delegate_path": re.compile(r"External delegate path ?: \[([^\n]{1,1000})\]"),
    "delegate_version": re.compile(r"Neutron delegate version: ([^\s,]{1,80})"),
}


def recognises(text: str) -> bool:
    return any(mark in text for mark in _MARKS)


def failure(text: str) -> str | None:
    """The line that says why the run failed. The tool prints times even when the inferences fail."""
    positions = [position for mark in _FAILURES if (position := text.find(mark)) >= 0]
    if not positions:
        return None
    cause = _CAUSE.search(text)
    return line_at(text, cause.start() if cause else min(positions)).rpartition("ERROR: ")[2]


def read(text: str) -> Profile:
    runs = text.count("STARTING!")
    if runs > 1:
        if len({match[1] for match in _GRAPH.finditer(text) if match[1]}) > 1:
            raise InputError(
                f"The log holds {runs} runs of different models. Give each run a file of its own."
            )
        text = text[text.rfind("STARTING!") :]
    if cause := failure(text):
        raise InputError(
            f"benchmark_model failed: {cause}\nMend that and run it again; this log has no valid times."
        )
    if not any(mark in text for mark in _OPENINGS):
        raise InputError(
            "The benchmark_model log is truncated: its beginning, which shows what hardware ran the model, "
            f"is missing. {_RECAPTURE}"
        )
    placement = read_placement(text)
    loops = [
        {"count": float(match[1])} | {key: float(value) for key, value in _FIGURE.findall(match[2])}
        for match in deque(_STATISTICS.finditer(text), maxlen=2)  # the warm-up, and the timed runs
    ]
    profile = Profile(
        type="on_device",
        engine=placement.engine,
        accelerator=placement.accelerator,
        latency=_latency(text, loops),
    )
    if placement.refusal:
        profile.warn(FELL_BACK, f"The whole model ran on the CPU: {placement.refusal}")
    elif placement.engine is None:
        profile.warn(
            "engine_unknown", "A delegate was loaded, but the log does not show which hardware ran the model."
        )
    if runs > 1:
        profile.warn("several_runs", f"The log holds {runs} runs. This is the last.")
    _add_settings(profile, text[: text.find("Running benchmark") % (len(text) + 1)], placement)
    if (position := text.find("Microcode version mismatch")) >= 0:
        profile.warn("version_mismatch", line_at(text, position))
    _add_memory(profile, text)
    if loops:
        _add_spread(profile, loops[-1])
    _add_nodes(profile, text, placement)
    warmup = int(loops[-2]["count"]) if len(loops) > 1 else 0
    inferences = warmup + int(loops[-1]["count"]) if len(loops) > 1 else None
    if vsi.recognises(text):
        vsi.attach(profile, text, inferences=inferences, warmup=warmup)
    if ethos_u.recognises(text):
        ethos_u.attach(profile, text, inferences=inferences, warmup=warmup)
    return profile


def _latency(text: str, loops: list[dict[str, float]]) -> Latency:
    summary = _SUMMARY.search(text)
    if summary is None:
        raise InputError(
            f"The benchmark_model log is truncated: it has no 'Inference timings' line. {_RECAPTURE}"
        )
    init_us, first_us, mean_us = map(float, summary.groups())
    loop = loops[-1] if loops else {}
    # The mean is printed twice, which shows a file that stops inside the number.
    again_us = loop.get("avg", loop.get("curr"))
    if again_us is None and summary.end() >= len(text) - 1 and not text.endswith("\n"):
        again_us = 0
    if not mean_us or (again_us is not None and abs(again_us - mean_us) > mean_us * 2e-5):
        raise InputError(f"The benchmark_model log is truncated, or timed no inference. {_RECAPTURE}")
    return Latency(
        basis="measured",
        ms=round((again_us or mean_us) / 1e3, 9),
        init_ms=init_us / 1e3,
        first_ms=first_us / 1e3 if first_us > 0 else None,
    )


def _add_spread(profile: Profile, loop: dict[str, float]) -> None:
    latency = profile.latency
    latency.runs = int(loop["count"])
    latency.p50_ms, latency.p95_ms, latency.std_ms, low_ms, high_ms = (
        loop[key] / 1e3 if key in loop else None for key in ("median", "p95", "std", "min", "max")
    )
    if low_ms is None or high_ms is None:
        return
    profile.settings |= {"min_ms": low_ms, "max_ms": high_ms}
    if (latency.std_ms or 0) > (latency.ms or 0) / 4:
        profile.warn(
            "outliers",
            f"The runs took from {low_ms:.3f} to {high_ms:.3f} ms, so the mean is not typical. "
            "Measure again on an idle board.",
        )


def _add_settings(profile: Profile, text: str, placement: Placement) -> None:
    """`text` is what the tool prints before its first inference."""
    settings = profile.settings
    if graph := _GRAPH.search(text):
        profile.model.name = file_name(graph[1] or graph[2])
    if size := re.search(rf"The input model file size \(MB\): ({REAL})", text):
        # Six digits of decimal megabytes: exact below 1 MB, and within a few bytes above.
        profile.model.size_bytes = round(float(size[1]) * 1e6) or None
    if threads := re.search(r"(?:Num threads|#threads used for CPU inference): \[([1-9]\d{0,3})\]", text):
        settings["threads"] = int(threads[1])
    settings |= {key: found[1] for key, pattern in _SETTINGS.items() if (found := pattern.search(text))}
    facts = {
        "delegate": placement.delegate,
        "delegation": placement.extent,
        "delegated_nodes": placement.delegated_nodes,
        "total_nodes": placement.total_nodes,
        "partitions": placement.partitions,
    }
    settings |= {key: value for key, value in facts.items() if value is not None}
    if "delegate_version" in settings:
        # The delegate's "zerocp" only echoes this variable. Sharing DMA-BUFs has a line of its own.
        enabled = "zerocp enabled" in text
        settings["NEUTRON_ENABLE_ZERO_COPY"] = "1" if enabled else "0"
        settings["neutron_mode"] = "zero-copy" if enabled and "dmabuf discovery mapped" in text else "staging"
    # Up to 2.6 the tool lists the external delegate's flags as unconsumed, although it uses them.
    for line in re.findall(r"Unconsumed cmdline flags: ([^\n]{1,400})", text)[:1]:
        used = "external_delegate" if "EXTERNAL delegate created" in text else None
        ignored = [flag for flag in line.split() if not (used and used in flag)]
        if ignored:
            profile.warn("ignored_flags", f"benchmark_model did not know, and ignored: {' '.join(ignored)}")


def _add_memory(profile: Profile, text: str) -> None:
    """Both figures are of the whole process, so neither is an arena. The tool's MB are MiB."""
    footprint, peak = _FOOTPRINT.search(text), _PEAK.search(text)
    if footprint:
        profile.settings |= {"init_footprint_mib": float(footprint[1]), "footprint_mib": float(footprint[2])}
    if mib := (peak and peak[1]) or (footprint and footprint[2]):
        profile.memory.peak_rss_bytes = round(float(mib) * 2**20) or None


def _add_nodes(profile: Profile, text: str, placement: Placement) -> None:
    sent_to_a_file = re.search(r"(?:export profiling data to|profiling output file): \[[^\]]", text)
    asked_for = "Enable op profiling: [1]" in text and not sent_to_a_file
    if not asked_for and op_table.HEADING not in text:
        profile.warn(
            "no_layers", "The log has no layers. Add --enable_op_profiling=true to benchmark_model for them."
        )
        return
    rows = op_table.read_rows(text)
    for row in rows:
        unit: Unit = "cpu"
        if row.is_delegate and not re.search("xnnpack|flex", row.type, re.IGNORECASE):
            unit = "gpu" if placement.engine == "gpu" else "npu"
        add_node(
            profile,
            name=row.name,
            op=row.op,
            unit=unit,
            ms=row.ms,
            hardware_op=row.type if row.index is None else None,
            operators=[] if row.index is None or row.is_delegate else [row.index],
        )
    if any(row.index is None and row.calls > 1 for row in rows):
        profile.warn(
            "merged_rows", "benchmark_model adds up the XNNPACK kernels that share a name and a number."
        )
    if placement.refusal:
        mark_fallbacks(profile, "The delegate took no part of the model")
    elif placement.engine != "cpu":
        mark_fallbacks(profile)
