"""What the probe is asked to do. The host and the probe's own command line both build it here."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from .board import Board
from .delegates import Delegate


def make_request(
    *,
    board: Board,
    folder: str,
    model: str,
    identity: Mapping[str, Any],
    delegate: Delegate,
    threads: int,
    runs: int | None,
    warmup: int | None,
    seed: int,
    inputs: Sequence[str],
    layers: bool,
    timeout_s: float | None,
    ticks_model: str | None,
    environment: Mapping[str, str],
) -> dict[str, Any]:
    """A request for a measurement. Another job replaces `job`, `params` and `files`.

    All paths are the board's. `folder` is the run's own temporary folder, and `ticks_model` the file from
    which the layer pass reads Neutron's profile, if the model was compiled to give one.
    """
    return {
        "job": "measure",
        "params": {},
        "files": {},
        "board": board._asdict(),
        "folder": folder,
        "model": model,
        "identity": dict(identity),
        "delegate": delegate._asdict(),
        "threads": threads,
        "runs": runs,
        "warmup": warmup,
        "seed": seed,
        "inputs": list(inputs),
        "layers": layers,
        "timeout_s": timeout_s,
        "ticks_model": ticks_model,
        "environment": dict(environment),
    }
