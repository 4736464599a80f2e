"""The two passes of a measurement: a clean one for the latency, and an instrumented one for the layers."""

from __future__ import annotations

import base64
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from . import ddr
from .board import conditions
from .delegates import ETHOS_U_EVENTS
from .errors import ProbeError
from .job import Job
from .memory import peak_rss_bytes
from .runtimes import preload
from .session import Event, Session

NEUTRON_PROFILE = "NeutronProfile"
_EVENT_INTERVAL_NS = 250_000_000
_RECENT_SAMPLES = 20


class Extent(NamedTuple):
    """A loop runs `least` times and for `least_s`. It ends at `most`, or at `floor` once past `most_s`."""

    least: int
    least_s: float = 0
    most: int = sys.maxsize
    most_s: float = float("inf")
    floor: int = 1

    def reached(self, done: int, elapsed_s: float) -> bool:
        enough = done >= self.least and elapsed_s >= self.least_s
        return enough or done >= self.most or (elapsed_s >= self.most_s and done >= self.floor)


_WARMUP = Extent(least=5, least_s=0.1, most_s=1)
_MEASURE = Extent(least=100, least_s=0.5, most=1000, most_s=10, floor=10)
_LAYERS = Extent(least=20, least_s=0.3, most=200, most_s=3, floor=3)
_DDR = Extent(least=3, least_s=0.5)
# The VX driver prints about 30 kB for each inference.
_VX_LAYER_RUNS = 3


def latency_pass(job: Job) -> dict[str, Any]:
    runs, warmup = job.request["runs"], job.request["warmup"]
    preload(library=job.board.library, python=job.request["python"])
    idle_rss_bytes, before = peak_rss_bytes(), conditions()
    started = time.perf_counter_ns()
    session = job.open()
    init_ns = time.perf_counter_ns() - started
    _set_inputs(job, session)
    (first_ns,) = time_loop(job, "warmup", session.invoke, Extent(1))
    warm = time_loop(job, "warmup", session.invoke, _WARMUP if warmup is None else Extent(warmup))
    samples_ns = time_loop(job, "measure", session.invoke, _MEASURE if runs is None else Extent(runs))
    return {
        "runtime": session.runtime,
        "init_ns": init_ns,
        "first_ns": first_ns,
        "warmup": len(warm),
        "samples_ns": samples_ns,
        "idle_rss_bytes": idle_rss_bytes,
        "peak_rss_bytes": peak_rss_bytes(),
        "arena_bytes": session.arena_bytes(),
        "conditions": [before, conditions()],
        "neutron_mode": session.neutron_mode,
        "can_profile": session.can_profile,
        "ddr": ddr.count(job.board, lambda: time_loop(job, "bandwidth", session.invoke, _DDR)),
        "delegated": _delegated(job, session),
    }


def _delegated(job: Job, session: Session) -> bool | None:
    """Whether any delegate took a node, where no layer pass will show it. XNNPACK logs the same either way."""
    if job.delegate != "xnnpack" or job.request["layers"] or not session.can_profile:
        return session.has_delegate_nodes()
    session.close()
    with job.open(profile=True) as profiled:
        _set_inputs(job, profiled)
        return any(
            each.kind == "kernel" or "xnnpack" in each.name.lower() for each in profiled.profiled_invoke()
        )


def layer_pass(job: Job) -> dict[str, Any]:
    session = job.open(profile=True)
    _set_inputs(job, session)
    warmup, extent = _layer_extents(job)
    warm = time_loop(job, "layers", session.profiled_invoke, warmup)
    inferences: list[list[Event]] = []
    time_loop(job, "layers", lambda: inferences.append(session.profiled_invoke()), extent)
    buffers = session.tensors_named(NEUTRON_PROFILE) if job.delegate == "neutron" else []
    return {
        "events": typical_events(inferences),
        "warmup": len(warm),
        "runs": len(inferences),
        "pmu_events": ETHOS_U_EVENTS if job.delegate == "ethos-u" else (),
        "neutron_profiles": [base64.b64encode(buffer).decode() for buffer in buffers],
    }


def _layer_extents(job: Job) -> tuple[Extent, Extent]:
    """The warm-up and the timed loop. A short measurement gets a short layer pass."""
    if job.delegate == "vx":
        return Extent(1), Extent(_VX_LAYER_RUNS)
    runs, warmup = job.request["runs"], job.request["warmup"]
    return (
        _WARMUP if warmup is None else _WARMUP._replace(most=warmup + 1),
        _LAYERS if runs is None else _LAYERS._replace(most=min(max(runs, 5), _LAYERS.most)),
    )


def time_loop(job: Job, phase: str, invoke: Callable[[], object], extent: Extent) -> list[int]:
    """The time of each call of `invoke`, in nanoseconds."""
    clock = time.perf_counter_ns
    samples: list[int] = []
    started = announced = end = clock()
    while not extent.reached(len(samples), (end - started) / 1e9):
        begin = clock()
        invoke()
        end = clock()
        samples.append(end - begin)
        if end - announced > _EVENT_INTERVAL_NS:
            _announce(job, phase, samples, extent)
            announced = end
    _announce(job, phase, samples, extent)
    return samples


def _announce(job: Job, phase: str, samples: list[int], extent: Extent) -> None:
    recent_ms = [ns / 1e6 for ns in samples[-_RECENT_SAMPLES:]] if phase == "measure" else []
    total = None if extent.least_s else extent.least
    job.emit({"phase": phase, "done": len(samples), "total": total, "recent_ms": recent_ms})


def _set_inputs(job: Job, session: Session) -> None:
    paths = job.request["inputs"]
    if not paths:
        session.fill(job.seed)
    elif len(paths) != len(session.inputs):
        raise ProbeError(
            f"Give one --input for each of the model's {len(session.inputs)} inputs.", bad_input=True
        )
    for position, path in enumerate(paths):
        with open(path, "rb") as file:
            session.write(position, file.read())


def typical_events(inferences: list[list[Event]]) -> list[Event]:
    """The last inference's events, with typical times that add up to the median inference.

    An interruption lands on whichever layer is running, and must not make that layer look slow.
    """
    times: dict[tuple[Any, ...], list[int]] = {}
    keys: list[tuple[Any, ...]] = []
    for events in inferences:
        seen: Counter[tuple[Any, ...]] = Counter()  # a loop's body repeats its events
        keys = []
        for event in events:
            seen[event[:4]] += 1
            keys.append((event[:4], seen[event[:4]]))
            times.setdefault(keys[-1], []).append(event.ns)
    usual = [_central_mean(times[key]) for key in keys]
    median_ns = statistics.median(sum(event.ns for event in events) for events in inferences)
    scale = median_ns / sum(usual) if any(usual) else 0
    return [event._replace(ns=round(ns * scale)) for event, ns in zip(inferences[-1], usual)]


def _central_mean(values: list[int]) -> float:
    """The mean of the middle half, which unlike a median resolves parts of the clock's microsecond."""
    cut = (len(values) + 1) // 4
    return statistics.fmean(sorted(values)[cut : len(values) - cut])
