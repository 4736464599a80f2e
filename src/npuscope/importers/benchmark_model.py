"""The output of TFLite's `benchmark_model`, from 2.4 on. Its own figures are in microseconds."""

import re
from collections import deque
from typing import Literal

from npuscope.errors import InputError
from npuscope.importers import linux_run, op_table
from npuscope.importers.capture import REAL, WHOLE, ends, line_at, phrase
from npuscope.importers.delegation import Delegation, mentions_xnnpack, name_cpu_delegate, read_delegation
from npuscope.importers.nodes import add_node, mark_fallbacks
from npuscope.importers.reading import Reading
from npuscope.profile import Latency, Profile, Unit

Wanted = Literal["all", "time", "layers"]
"""A measurement takes its time from one run and its layers from another, and needs no warning of the rest."""

_RECAPTURE = "Save all that benchmark_model prints, with `> run.log 2>&1`."
_MARKS = ("STARTING!", "Inference timings in us", "Running benchmark for at least", op_table.HEADING)
# Each comes before the lines of any delegate.
_OPENINGS = ("STARTING!", "Graph: [", "Loaded model ")
_SUMMARY = phrase(
    rf"Inference timings in us: Init: ({REAL}), First inference: (-?{REAL}), "
    rf"Warmup \(avg\): [^\s,]{{1,20}}, Inference \(avg\): ({REAL})"
)
# The operator profiler's statistics have the same form, after a label in brackets.
_STATISTICS = re.compile(rf"count=(?<!\): count=)({WHOLE})(?= first=| curr=|\s*\n)([^\n]{{0,300}})")
_FIGURE = re.compile(rf"(\w{{1,8}})=({REAL})")
# A figure that ends the file without its decimals may have been cut short.
_FOOTPRINT = re.compile(rf"\(MB\): init=({REAL}) overall=({REAL})(?:(?=\s)|(?<=\.\d{{4}})|(?<=\.\d{{5}}))")
_PEAK = re.compile(rf"Overall peak memory footprint \(MB\) via periodic monitoring: ({REAL})\s")
_THREADS = re.compile(r"(?:Num threads|#threads used for CPU inference): \[([1-9]\d{0,3})\]")
_PROGRAM = linux_run.Program("benchmark_model", "STARTING!", lambda text: bool(_SUMMARY.search(text)))


def recognises(text: str) -> bool:
    return any(mark in text for mark in _MARKS)


def read(text: str, *, wanted: Wanted = "all") -> Reading:
    profile = linux_run.new_profile()
    text = linux_run.last_run(profile, text, _PROGRAM)
    if not any(mark in text for mark in _OPENINGS):
        raise InputError(
            "The benchmark_model log is truncated: its beginning, which shows what hardware ran the model, "
            f"is missing. {_RECAPTURE}"
        )
    if text.count("Inference timings in us") > 1 or text.count("Running benchmark for at least") > 2:
        raise InputError("The log mixes the lines of several runs. Give each run a file of its own.")
    delegation = read_delegation(text)
    loops = [
        {"count": float(match[1])} | {key: float(value) for key, value in _FIGURE.findall(match[2])}
        for match in deque(_STATISTICS.finditer(text), maxlen=2)  # the warm-up, and the timed runs
    ]
    profile.latency = _latency(text, loops)
    reading = Reading(profile, delegation=delegation)
    linux_run.describe_run(profile, text, delegation)
    _add_flags(reading, ends(text).partition("Running benchmark")[0])
    _add_memory(profile, ends(text))
    if loops:
        _add_spread(profile, loops[-1], warns=wanted != "layers")
    if wanted != "time":
        _add_nodes(reading, text, delegation)
    warmup = int(loops[-2]["count"]) if len(loops) > 1 else 0
    inferences = warmup + int(loops[-1]["count"]) if len(loops) > 1 else None
    linux_run.add_driver_output(
        profile, text, delegation, inferences=inferences, warmup=warmup, is_timed=wanted != "layers"
    )
    return reading


def _latency(text: str, loops: list[dict[str, float]]) -> Latency:
    summary = _SUMMARY.search(text)
    if summary is None:
        raise InputError(
            "The benchmark_model log is truncated, or the run was stopped: it has no 'Inference timings' line, "
            f"and ends with {line_at(text, len(text.rstrip()) - 1)[:80]!r}.\n{_RECAPTURE}"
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


def _add_spread(profile: Profile, loop: dict[str, float], *, warns: bool) -> None:
    latency = profile.latency
    latency.runs = int(loop["count"])
    latency.p50_ms, latency.p95_ms, latency.std_ms, low_ms, high_ms = (
        loop[key] / 1e3 if key in loop else None for key in ("median", "p95", "std", "min", "max")
    )
    if low_ms is None or high_ms is None:
        return
    profile.settings |= {"min_ms": low_ms, "max_ms": high_ms}
    if warns and (latency.std_ms or 0) > (latency.ms or 0) / 4:
        profile.warn(
            "outliers",
            f"The runs took from {low_ms:.3f} to {high_ms:.3f} ms, so the mean is not typical. "
            "Measure again on an idle board.",
        )


def _add_flags(reading: Reading, text: str) -> None:
    """`text` is what the tool prints before its first inference."""
    profile = reading.profile
    if threads := _THREADS.search(text):
        profile.settings["threads"] = reading.threads = int(threads[1])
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


def _add_nodes(reading: Reading, text: str, delegation: Delegation) -> None:
    profile = reading.profile
    sent_to_a_file = re.search(r"(?:export profiling data to|profiling output file): \[[^\]]", ends(text))
    asked_for = "Enable op profiling: [1]" in text and not sent_to_a_file
    if not asked_for and op_table.HEADING not in text:
        profile.warn(
            "no_layers", "The log has no layers. Add --enable_op_profiling=true to benchmark_model for them."
        )
        return
    rows = op_table.read_rows(text)
    if rows is None:
        profile.warn("layers_missing", f"The log ends before its table of operators does. {_RECAPTURE}")
        return
    for row in rows:
        unit: Unit = "cpu"
        if row.is_delegate and not re.search("xnnpack|flex", row.type, re.IGNORECASE):
            unit = "gpu" if delegation.engine == "gpu" else "npu"
        add_node(
            profile,
            name=row.name,
            op=row.op,
            unit=unit,
            ms=row.ms,
            hardware_op=row.type if row.index is None else None,
            operators=[] if row.index is None or row.is_delegate else [row.index],
        )
    reading.merged_rows = any(row.index is None and row.calls > 1 for row in rows)
    if reading.merged_rows:
        profile.warn(
            "merged_rows", "benchmark_model adds up the XNNPACK kernels that share a name and a number."
        )
    if delegation.engine == "cpu" and mentions_xnnpack(ends(text)):
        name_cpu_delegate(profile, is_applied=True)
    if delegation.refusal:
        mark_fallbacks(profile, "The delegate took no part of the model")
    elif delegation.engine != "cpu":
        mark_fallbacks(profile)
