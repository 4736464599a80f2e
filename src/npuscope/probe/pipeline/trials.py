"""Chooses depths, sizes the pipeline for each, and runs it."""

from __future__ import annotations

import math
from contextlib import ExitStack
from typing import Any

from ..errors import ProbeError
from ..job import Job
from ..session import Session
from .runner import Feed, run_frames
from .stages import Stages

NEUTRON_STAGING_DEPTH = 4
_SWEEP_DEPTHS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
_CPU_DELEGATES = ("xnnpack", "none")
_SIZING_FRAMES = 4
_MODEL_ONLY_MS, _MODEL_ONLY_FRAMES = 1000, 10_000
_FRAMES_A_SLOT = 10
# A stage gets another thread once its own would be busier than this.
_BUSY_SHARE = 0.8


def depths_to_try(
    depth: int | str, delegate: str, neutron_mode: str | None, cores: int, threads: int
) -> list[int]:
    if isinstance(depth, int):
        return [depth]
    if delegate in _CPU_DELEGATES:
        automatic = min(max(1, cores // threads), _SWEEP_DEPTHS[-1])
    elif delegate == "neutron" and neutron_mode != "zero-copy":
        # Each slot copies its tensors on the CPU, and the others keep the NPU busy meanwhile.
        automatic = NEUTRON_STAGING_DEPTH
    else:
        automatic = 1
    if depth == "auto":
        return [automatic]
    return sorted({automatic, *(each for each in _SWEEP_DEPTHS if each <= max(4, automatic))})


def size_pipeline(
    stage_ms: dict[str, float], depth: int, cores: int, fixed_workers: int | None, slot_cores: int = 0
) -> tuple[dict[str, int], int]:
    """The threads of each stage, and how many frames may be under way.

    Each stage gets the threads that it needs to keep up with inference. Little's law then gives the frames
    that keep the slowest stage busy, and one more absorbs jitter. Any further frame would only wait,
    unless the stages compete for the CPU. `slot_cores` is how many cores one inference takes: none on an NPU.
    """
    workers = {"inference": depth}
    if len(stage_ms) == 1:
        return workers, depth
    cpu_ms = sum(ms * (slot_cores if name == "inference" else 1) for name, ms in stage_ms.items()) / cores
    pace_ms = max(stage_ms["inference"] / depth, cpu_ms)
    for name in ("decode", "preprocess", "postprocess"):
        workers[name] = min(cores, math.ceil(stage_ms[name] / pace_ms / _BUSY_SHARE)) or 1
    if fixed_workers:
        workers.update(decode=fixed_workers, preprocess=fixed_workers)
    period_ms = max(ms / workers.get(name, 1) for name, ms in stage_ms.items())
    spare = 1 + (depth if slot_cores and cpu_ms > period_ms else 0)
    return workers, math.ceil(sum(stage_ms.values()) / period_ms) + spare


def run_trials(job: Job, stages: Stages) -> dict[str, Any]:
    params = job.params
    with ExitStack() as stack:
        sessions = [_open_slot(job, stack)]
        neutron_mode = sessions[0].neutron_mode
        result: dict[str, Any] = {"trials": [], "neutron_mode": neutron_mode}
        items = stages.images or 1
        alone = run_frames(stages.stations(sessions, {}), Feed(items, _SIZING_FRAMES, stages.skipped), 1)
        if not alone.frames:
            return result
        stage_ms = alone.fastest_ms()
        slot_cores = job.threads if job.delegate in _CPU_DELEGATES else 0
        stages.predictions.clear()

        for depth in depths_to_try(params["depth"], job.delegate, neutron_mode, params["cores"], job.threads):
            try:
                while len(sessions) < depth:
                    sessions.append(_open_slot(job, stack))
            except ProbeError as error:
                if not result["trials"]:
                    raise
                result["refused"] = {"depth": depth, "reason": str(error)}
                break
            frames = params["frames"]
            if not frames and not stages.images:
                fitting = round(_MODEL_ONLY_MS / max(stage_ms["inference"], 1e-3))
                frames = max(min(fitting, _MODEL_ONLY_FRAMES), _FRAMES_A_SLOT) * depth
            workers, in_flight = size_pipeline(
                stage_ms, depth, params["cores"], params["workers"], slot_cores
            )
            job.emit({"phase": "pipeline", "depth": depth})
            timings = run_frames(
                stages.stations(sessions, workers),
                Feed(items, frames, stages.skipped),
                in_flight,
                lambda figures: job.emit({"phase": "pipeline", "depth": len(sessions), **figures}),
            )
            if timings.frames:
                result["trials"].append({"depth": depth, "in_flight": in_flight, **timings.summary()})
        return result


def _open_slot(job: Job, stack: ExitStack) -> Session:
    session = stack.enter_context(job.open())
    session.fill(job.seed)
    # The first inference prepares the graph, which takes a VX delegate many seconds.
    for _ in range(2):
        session.invoke()
        job.emit({"phase": "slots"})
    return session
