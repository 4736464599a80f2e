"""TFLite Micro's profiler (`Log`, `LogCsv`, `LogTicksPerTagCsv`), allocator report and benchmark."""

import math
import re

from npuscope.errors import InputError
from npuscope.graph.operators import CALLERS
from npuscope.importers import tflm_events
from npuscope.importers.capture import WHOLE, last_line
from npuscope.importers.limits import bounded
from npuscope.importers.nodes import (
    NO_TIMER,
    add_node,
    apply_clock,
    mean_count,
    name_engine,
    unit_of,
)
from npuscope.importers.tflm_events import Event
from npuscope.profile import Latency, Profile

_TAG_TABLE = '"Unique Tag"'
_ALLOCATOR = "Arena allocation total"
_ARENA_TABLE = "[[ Table ]]: Arena"
_ARENA_FIGURES = {
    "total": rf"{_ALLOCATOR} ({WHOLE}) bytes|Total \| +({WHOLE}) \|",
    "head": rf"Arena allocation head ({WHOLE}) bytes|NonPersistent \| +({WHOLE}) \|",
    "tail": rf"Arena allocation tail ({WHOLE}) bytes|(?<!Non)Persistent \| +({WHOLE}) \|",
}
_TAG_ROW = re.compile(rf"^([^\n,]{{1,200}}), ?({WHOLE}) {{0,8}}$", re.MULTILINE)
_TAG_TOTAL = re.compile(rf'"?total number of ticks"?, ?({WHOLE})')
_WHOLE_INFERENCE = re.compile(
    rf"(?:(?i:invoke|inference)(?:\(\))?|RunNIt?erations\(1\)) took ({WHOLE}) ticks \(({WHOLE}) ms\)"
)
# A rate is taken from the log only if its lines pin it down this closely.
_RATE_SPREAD = 1.02


def has_layers(text: str) -> bool:
    has_events = (" took " in text or " : cycle_cnt : " in text) and tflm_events.EVENT.search(text)
    return bool(has_events or tflm_events.CSV_HEADER.search(text))


def recognises(text: str) -> bool:
    return any(mark in text for mark in (_TAG_TABLE, _ALLOCATOR, _ARENA_TABLE)) or has_layers(text)


def read(text: str, *, clock_hz: float | None = None, operator_count: int | None = None) -> Profile:
    """`clock_hz` is the rate of the ticks. The model's `operator_count` shows where inferences end."""
    profile = Profile(type="mcu", latency=Latency(basis="measured"))
    _add_arena(profile, text)
    blocks = tflm_events.read_blocks(text)
    if blocks:
        runs = tflm_events.split_inferences(blocks, operator_count)
        _check_wholeness(profile, text, runs)
        if len(runs) > len(blocks) and not operator_count:
            profile.warn(
                "several_runs",
                f"The events repeat, so they are read as {len(runs)} inferences. Give --model to be certain.",
            )
    else:
        runs = _from_tag_table(profile, text) or _from_wrapper(profile, text)
    if not any(event.ticks for run in runs for event in run):
        if profile.memory.arena_bytes is None:
            raise InputError(NO_TIMER if runs else tflm_events.CUT_OFF)
        no_times = (
            "The log has the arena's size, but no times. Call MicroProfiler::Log() after Invoke() for them."
        )
        profile.warn(*(("no_timer", NO_TIMER) if runs else ("no_times", no_times)))
        return profile
    profile.latency.cycles = mean_count([sum(event.ticks for event in run) for run in runs])
    if profile.settings.get("layers") != "none":
        for position, event in enumerate(runs[0]):
            cycles = mean_count([run[position].ticks for run in runs])
            name = f"{event.tag}_{position}" if blocks else f"every {event.tag}"
            add_node(profile, name=name, op=event.tag, unit=unit_of(event.tag), cycles=cycles)
        name_engine(profile)
    if blocks:
        profile.latency.runs = len(runs)
    _add_time(profile, text, runs, clock_hz)
    return profile


def _check_wholeness(profile: Profile, text: str, runs: list[list[Event]]) -> None:
    """The events have no end mark, but some programs print a total that they must reach."""
    sums = [sum(event.ticks for event in run) for run in runs]
    if "tflite::GetModel" in text or "Output CRC32" in text:  # the generic benchmark
        total = _TAG_TOTAL.search(text, max(text.rfind(" ticks ("), 0))
        if total is None or int(total[1]) > sum(sums):
            raise InputError(tflm_events.CUT_OFF)
    whole = _WHOLE_INFERENCE.search(text)
    if whole and int(whole[1]) > sum(sums) * 1.05:
        profile.warn(
            "layers_do_not_add_up",
            f"The layers add up to {sum(sums)} ticks, but the call around them took {whole[1]}. "
            "The log may be truncated.",
        )
    if any(event.tag in CALLERS for event in runs[0]):
        profile.warn(
            "control_flow",
            "Events that fit into the time of a WHILE, IF or CALL_ONCE before them count as part of it.",
        )
    if re.fullmatch(r"\d+[,;\t].*\d", last_line(text)):
        profile.warn("truncated", "The last row has no line end, so the table may be truncated.")


def _add_arena(profile: Profile, text: str) -> None:
    start = max(text.rfind(_ALLOCATOR), text.rfind(_ARENA_TABLE))
    if start < 0:
        return
    sizes = {
        key: int(found[1] or found[2])
        for key, pattern in _ARENA_FIGURES.items()
        if (found := re.search(pattern, text[start : start + 1000]))
    }
    if len(sizes) < len(_ARENA_FIGURES):
        raise InputError("The arena's report is truncated. Save the console up to the end of the report.")
    profile.memory.arena_bytes = sizes["total"]
    profile.settings |= {"arena_head_bytes": sizes["head"], "arena_tail_bytes": sizes["tail"]}


def _from_tag_table(profile: Profile, text: str) -> list[list[Event]]:
    """The totals by tag serve only where there are no events: until August 2025 they could be stale."""
    start = text.rfind(_TAG_TABLE)
    if start < 0:
        return []
    total = _TAG_TOTAL.search(text, start)
    lines = _TAG_ROW.finditer(text, start, total.start() if total else start)
    rows = [Event(line[1].strip(), int(line[2])) for line in bounded(lines)]
    if not total or not rows or any("::" in row.tag for row in rows):
        raise InputError(tflm_events.CUT_OFF)
    if sum(row.ticks for row in rows) != int(total[1]):
        raise InputError(
            "The table of ticks by tag does not add up to its total, so it is truncated or stale. "
            "Call MicroProfiler::Log() or LogCsv() instead, which print each event."
        )
    profile.settings["layers"] = "by type"
    profile.warn(
        "totals_only",
        "The log has only totals by operator type, over all inferences since the events were cleared. "
        "Call MicroProfiler::Log() for each layer.",
    )
    return [rows]


def _from_wrapper(profile: Profile, text: str) -> list[list[Event]]:
    """A program that times only its call to the interpreter."""
    runs = [[Event("", int(line[1]), int(line[2]))] for line in bounded(_WHOLE_INFERENCE.finditer(text))]
    if runs:
        profile.settings["layers"] = "none"
        profile.warn(
            "no_layers", "The log has no layers. Give the interpreter a MicroProfiler, and call its Log()."
        )
    return runs


def _add_time(profile: Profile, text: str, runs: list[list[Event]], clock_hz: float | None) -> None:
    low_hz, high_hz = _rate_bounds([event for run in runs for event in run])
    cycles_per_tick = _cycles_per_tick(text, profile.latency.cycles or 0)
    if clock_hz:
        apply_clock(profile, clock_hz, "option")
        if low_hz < high_hz < math.inf and not low_hz <= clock_hz <= high_hz:
            profile.warn(
                "clock_mismatch",
                f"The firmware's own ms mean {low_hz / 1e6:.4g} to {high_hz / 1e6:.4g} MHz, not the "
                f"{clock_hz / 1e6:.4g} MHz given. "
                "--clock is the rate of the ticks, which need not be cycles.",
            )
    elif low_hz < high_hz <= low_hz * _RATE_SPREAD:
        clock_hz = _roundest(low_hz, high_hz)
        apply_clock(profile, clock_hz, "log")
        profile.warn(
            "clock_inferred",
            f"The log's ms put the tick rate between {low_hz / 1e6:.4g} and {high_hz / 1e6:.4g} MHz, "
            f"so {clock_hz / 1e6:.4g} MHz is used. Give --clock to set it.",
        )
    if cycles_per_tick:
        profile.settings["cycles_per_tick"] = cycles_per_tick
        profile.warn(
            "coarse_ticks",
            f"The log's cycle total shows that a tick is {cycles_per_tick} cycles. --clock is the rate of "
            f"the ticks: for a core at 100 MHz, give {1e5 / cycles_per_tick:.5g}kHz, or every time is "
            f"{cycles_per_tick} times too short.",
        )
    if clock_hz and len(runs) > 1:
        profile.latency.samples_ms = [sum(event.ticks for event in run) / clock_hz * 1e3 for run in runs]


def _rate_bounds(events: list[Event]) -> tuple[float, float]:
    """Each line gives ticks / (ms + 1) < ticks per ms <= ticks / ms. They cross if its ms mean nothing."""
    timed = [(event.ticks, event.ms) for event in events if event.ms is not None and event.ms >= 0]
    low_hz = max((ticks / (ms + 1) * 1e3 for ticks, ms in timed), default=0)
    high_hz = min((ticks / ms * 1e3 for ticks, ms in timed if ms), default=math.inf)
    # The generic Cortex-M port reports a rate of 0, which the firmware treats as one tick a second.
    if high_hz < 1e3:
        return 0, math.inf
    # The firmware divides in single precision.
    return low_hz * (1 - 1e-6), high_hz * (1 + 1e-6)


def _roundest(low_hz: float, high_hz: float) -> float:
    middle_hz = (low_hz + high_hz) / 2
    rounded = (float(f"{middle_hz:.{digits}g}") for digits in range(1, 10))
    return next((hz for hz in rounded if low_hz <= hz <= high_hz), middle_hz)


def _cycles_per_tick(text: str, ticks: int) -> int | None:
    """CFU Playground's timer drops the low bits of the cycle counter, and it prints the true total."""
    total = re.search(rf"\( {{0,12}}({WHOLE}) {{0,4}}\) {{1,4}}cycles total", text)
    if not total or not ticks or int(total[1]) < ticks * 16:
        return None
    return 1 << round(math.log2(int(total[1]) / ticks))
