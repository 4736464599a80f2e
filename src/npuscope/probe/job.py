"""What a worker process is asked to do, and its means to do it."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from .board import Board, conditions
from .delegates import Delegate
from .memory import peak_rss_bytes
from .runtimes import open_session
from .session import Session


class Job:
    def __init__(self, request: dict[str, Any], send: Callable[[dict[str, Any]], None]) -> None:
        self.request = request
        self.board = Board(**request["board"])
        self.params: dict[str, Any] = request["params"]
        self.threads: int = request["threads"]
        self.seed: int = request["seed"]
        self._delegate = Delegate(**request["delegate"])
        self._send = send
        self._clocks = (time.process_time(), time.monotonic())

    @property
    def delegate(self) -> str:
        return self._delegate.kind

    def path(self, name: str) -> str:
        """Where a file that the host sent along lies."""
        return str(self.request["files"][name])

    def open(
        self,
        *,
        model: str | None = None,
        cpu: str | None = None,
        threads: int | None = None,
        profile: bool = False,
    ) -> Session:
        """A new session of the run's model and delegate, or of another `model`.

        `cpu` is `xnnpack` or `none`, for a session on those kernels to compare the run's outputs with.
        """
        return open_session(
            model or self.request["model"],
            Delegate(cpu, "cpu", None, {}) if cpu else self._delegate,
            library=self.board.library,
            threads=threads or self.threads,
            profile=profile,
            python=self.request["python"],
        )

    def emit(self, event: dict[str, Any]) -> None:
        """Send a live event, with the system's figures added. A worker that stays silent is ended."""
        (cpu_before, wall_before), self._clocks = self._clocks, (time.process_time(), time.monotonic())
        cpu_s, wall_s = self._clocks[0] - cpu_before, self._clocks[1] - wall_before
        system = {
            "cpu_percent": round(100 * cpu_s / wall_s) if wall_s > 0.05 else None,
            "rss_bytes": peak_rss_bytes(),
            "temperature_c": conditions()["temperature_c"],
        }
        self._send({"event": {**system, **event}})
