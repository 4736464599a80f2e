"""What the flags of `serve` and `worker` choose."""

import os
from dataclasses import dataclass, field
from pathlib import Path

TIME_LIMIT_S = 1800
WORKER_TIMEOUT_S = 120


@dataclass(frozen=True)
class WorkerSettings:
    name: str | None = None
    simulations: int | None = None
    """How many run at once. None is one a core, up to four."""
    device_file: Path | None = None

    @property
    def simulation_slots(self) -> int:
        return min(4, os.cpu_count() or 1) if self.simulations is None else self.simulations


@dataclass(frozen=True)
class HubSettings:
    host: str = "127.0.0.1"
    port: int = 8000
    require_token: bool = False
    max_upload_bytes: int | None = None
    time_limit_s: float = TIME_LIMIT_S
    worker_timeout_s: float = WORKER_TIMEOUT_S
    worker: WorkerSettings = field(default_factory=WorkerSettings)
