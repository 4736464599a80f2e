"""Chooses the delegate for a board and a model, and says how each pass must set it up."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import NamedTuple

from .board import DELEGATE_LIBRARIES, Board
from .errors import ProbeError

BACKENDS = ("npu", "gpu", "cpu")
TITLES = {"neutron": "Neutron", "vx": "VX", "ethos-u": "Ethos-U", "xnnpack": "XNNPACK"}
ZERO_COPY = "NEUTRON_ENABLE_ZERO_COPY"

_COMPILED_FOR = {"neutron": "neutron", "vela": "ethos-u"}
_VX_PROFILING = ("VIV_VX_DEBUG_LEVEL", "CNN_PERF", "VIV_VX_PROFILE")
# DRAM read, DRAM write, SRAM read and SRAM write, as positions in Arm's list of events.
ETHOS_U_EVENTS = (62, 67, 40, 45)


class Delegate(NamedTuple):
    kind: str
    """`xnnpack`, `none`, `neutron`, `vx`, `ethos-u`, or `external` for any other library."""
    unit: str | None
    """Where it runs, which an external library does not say."""
    path: str | None
    options: dict[str, str]

    @property
    def title(self) -> str:
        return TITLES.get(self.kind) or os.path.basename(self.path or self.kind)


def installed(board: Board) -> dict[str, str]:
    """The kind of delegate for each backend that the board can use, the NPU first."""
    usable = {unit: kind for unit, kind in board.accelerators.items() if kind in board.delegates}
    return {**usable, "cpu": "xnnpack"}


def choose(
    board: Board, *, backend: str | None, delegate: str, options: Mapping[str, str], compiler: str | None
) -> Delegate:
    """`compiler` is `neutron` or `vela` for a model that one of them has compiled."""
    kind, unit, path = _resolve(board, backend, delegate, _COMPILED_FOR.get(compiler or ""))
    if options and path is None:
        raise _refusal(
            "Delegate options go to a delegate library, and this run uses none. Leave out --delegate-option."
        )
    return Delegate(kind, unit, path, dict(options))


def fallback_reason(board: Board, *, backend: str | None, delegate: str) -> str | None:
    """Why `auto` takes the CPU, on a chip that has an NPU."""
    kind = board.accelerators.get("npu")
    if backend or delegate != "auto" or kind is None or kind in board.delegates:
        return None
    return f"the NPU needs {board.libraries[kind]}, which this image lacks. Install imx-image-full"


def _resolve(
    board: Board, backend: str | None, delegate: str, needed: str | None
) -> tuple[str, str | None, str | None]:
    usable = installed(board)
    path = None
    if delegate == "auto" and backend is None:
        kind = needed or usable.get("npu", "xnnpack")
    elif delegate == "auto":
        if backend not in usable:
            raise ProbeError(_no_backend(board, str(backend)))
        kind = usable[backend]
    elif delegate in ("none", "cpu"):
        kind = "none"
    elif delegate in TITLES:
        kind = delegate
    else:
        # The LiteRT build of a delegate is named like liblitert_neutron_delegate.so.
        path, name = delegate, os.path.basename(delegate)
        libraries = (*board.libraries.items(), *DELEGATE_LIBRARIES.items())
        known = (kind for kind, each in libraries if os.path.basename(each).removeprefix("lib") in name)
        kind = next(known, "external")
    if kind == "external":
        return kind, backend, path
    if needed and kind != needed:
        raise _refusal(
            f"The model is compiled for {TITLES[needed]}, and runs only on that NPU. "
            "Give the plain model, or use a board with that NPU and leave out --backend and --delegate."
        )
    units = ["cpu"] if kind == "none" else [unit for unit in usable if usable[unit] == kind]
    if path:
        units = units or (["npu", "gpu"] if kind == "vx" else ["npu"])
    if not units:
        reason = f"The model is compiled for {TITLES[kind]}, but this" if needed else "This"
        step = (
            "Give the plain model, or another --device." if needed else "'npuscope doctor' says what it has."
        )
        raise ProbeError(f"{reason} device has no {TITLES[kind]} delegate. {step}")
    if backend and backend not in units:
        raise _refusal(
            f"--delegate {delegate} does not run on the {backend.upper()}. Leave out one of the two."
        )
    return kind, backend or units[0], path or board.delegates.get(kind)


def _no_backend(board: Board, backend: str) -> str:
    kind = board.accelerators.get(backend)
    if kind:
        return (
            f"This device's {backend.upper()} needs {board.libraries[kind]}, which its image lacks. "
            "Install imx-image-full, or use --backend cpu."
        )
    return f"This device has no {backend.upper()} backend. Use --backend {' or '.join(installed(board))}."


def _refusal(message: str) -> ProbeError:
    """Options that no board could follow. What this board lacks is the board's fault."""
    return ProbeError(message, bad_input=True)


def environment(delegate: Delegate, *, instrumented: bool) -> dict[str, str]:
    """The variables for a pass. They are always stated, so that a shell's own cannot slow the clean pass."""
    if delegate.kind != "vx":
        return {}
    variables = {"USE_GPU_INFERENCE": str(int(delegate.unit == "gpu"))}
    variables.update(dict.fromkeys(_VX_PROFILING, str(int(instrumented))))
    if instrumented:  # the driver reports a cached graph as one layer
        variables["VIV_VX_ENABLE_CACHE_GRAPH_BINARY"] = "0"
    return variables


def with_counters(delegate: Delegate) -> Delegate:
    """The delegate as the layer pass needs it."""
    if delegate.kind != "ethos-u":
        return delegate
    events = {f"pmu_event{slot}": str(event) for slot, event in enumerate(ETHOS_U_EVENTS)}
    return delegate._replace(options={**delegate.options, "enable_cycle_counter": "true", **events})
