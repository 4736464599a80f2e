"""What the probe is asked to do. The host and the probe's own command line both write one."""

from __future__ import annotations

from typing import Any, TypedDict


class Request(TypedDict):
    """All paths are the board's."""

    job: str
    """`measure` or `pipeline`."""
    params: dict[str, Any]
    files: dict[str, str]
    board: dict[str, Any]
    folder: str
    """The run's own temporary folder."""
    model: str
    identity: dict[str, Any]
    delegate: dict[str, Any]
    threads: int
    runs: int | None
    warmup: int | None
    seed: int
    inputs: list[str]
    layers: bool
    timeout_s: float | None
    ticks_model: str | None
    """The file from which the layer pass reads Neutron's profile, if the model was compiled to give one."""
    environment: dict[str, str]
