"""What a pipeline run keeps of its frames: four bytes a stage, and a short window for the timeline."""

from __future__ import annotations

import math
import statistics
from array import array
from collections.abc import Sequence
from typing import Any

SPAN_FRAMES = 64
RECENT_SAMPLES = 50

Visit = tuple[int, float, float, float]
"""A frame at one stage: the worker's slot, and when it was queued, started and ended, in seconds."""


class Timings:
    def __init__(self, workers: dict[str, int], expected_frames: int) -> None:
        self._workers = workers
        self._stage_ms = [array("f") for _ in workers]
        self._wait_s = [0.0] * len(workers)
        self._end_to_end_ms = array("f")
        self._start_s, self._end_s = math.inf, -math.inf
        # The middle of a run shows the steady state, where its ends show the queues filling and draining.
        self._window_start = max(0, (expected_frames - SPAN_FRAMES) // 2)
        self._window: list[Sequence[Visit]] = []
        self._reported = 0

    @property
    def frames(self) -> int:
        return len(self._end_to_end_ms)

    @property
    def fps(self) -> float:
        """From the first frame's start to the last one's end."""
        return self.frames / max(self._end_s - self._start_s, 1e-9)

    def add(self, visits: Sequence[Visit]) -> None:
        if 0 <= self.frames - self._window_start < SPAN_FRAMES:
            self._window.append(visits)
        for stage, (_, queued_s, start_s, end_s) in enumerate(visits):
            self._stage_ms[stage].append((end_s - start_s) * 1e3)
            self._wait_s[stage] += start_s - queued_s
        start_s, end_s = visits[0][2], visits[-1][3]
        self._end_to_end_ms.append((end_s - start_s) * 1e3)
        self._start_s, self._end_s = min(self._start_s, start_s), max(self._end_s, end_s)

    def recent(self) -> dict[str, Any] | None:
        """The live figures of the frames since the last call, if there are any."""
        first, self._reported = self._reported, self.frames
        if first == self.frames:
            return None
        return {
            "done": self.frames,
            "fps": self.fps,
            "recent_ms": [round(ms, 4) for ms in self._end_to_end_ms[first:][-RECENT_SAMPLES:]],
            "stages": {
                name: sum(times[first:]) / (self.frames - first)
                for name, times in zip(self._workers, self._stage_ms)
            },
        }

    def fastest_ms(self) -> dict[str, float]:
        return {name: min(times) for name, times in zip(self._workers, self._stage_ms)}

    def summary(self) -> dict[str, Any]:
        stages = [
            {**_statistics(name, times), "wait_ms": wait_s * 1e3 / self.frames, "workers": workers}
            for (name, workers), times, wait_s in zip(self._workers.items(), self._stage_ms, self._wait_s)
        ]
        # A frame's own clock starts with its first stage, so the wait for that stage is no part of it.
        waited_ms = sum(self._wait_s[1:]) * 1e3 / self.frames
        return {
            "frames": self.frames,
            "fps": self.fps,
            "stages": stages,
            "end_to_end": {**_statistics("end_to_end", self._end_to_end_ms), "wait_ms": waited_ms},
            "spans": self._spans(),
        }

    def _spans(self) -> list[dict[str, Any]]:
        window = sorted(self._window, key=lambda visits: visits[0][2])
        return [
            {
                "stage": name,
                "slot": slot,
                "frame": frame,
                "start_ms": round((start_s - window[0][0][2]) * 1e3, 4),
                "ms": round((end_s - start_s) * 1e3, 4),
            }
            for frame, visits in enumerate(window, self._window_start)
            for name, (slot, _, start_s, end_s) in zip(self._workers, visits)
        ]


def _statistics(name: str, times_ms: Sequence[float]) -> dict[str, Any]:
    # quantiles needs two values.
    cuts = statistics.quantiles(times_ms if len(times_ms) > 1 else [*times_ms] * 2, n=100, method="inclusive")
    percentiles = {f"p{percent}_ms": cuts[percent - 1] for percent in (50, 95, 99)}
    return {"name": name, "mean_ms": statistics.fmean(times_ms), **percentiles}
