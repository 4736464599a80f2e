"""Counts DDR traffic with `perf`, on the chips whose memory controller has counters."""

from __future__ import annotations

import contextlib
import shutil
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from .board import Board

# The bytes for one count of each read event, then of each write event. The events and factors come
# from the kernel's imx-ddr.rst and its perf metrics. No filter is set, so a CPU run is counted as well.
_IMX95 = "imx9_ddr0/eddrtq_pm_{},axi_mask=0,axi_id=0/"
_IMX8MP = "imx8_ddr0/axid-{},axi_mask=0xffff,axi_id=0/"
_EVENTS: dict[str, tuple[dict[str, int], dict[str, int]]] = {
    "fsl,imx8mp": ({_IMX8MP.format("read"): 1}, {_IMX8MP.format("write"): 1}),
    "fsl,imx93": (
        {"imx9_ddr0/ddrc_pm_0/": 16},
        {f"imx9_ddr0/ddrc_pm_{number}/": 32 if number % 2 else -32 for number in range(2, 10)},
    ),
    "fsl,imx95": ({_IMX95.format("rd_beat_filt0"): 32}, {_IMX95.format("wr_beat_filt"): 32}),
}
_TIMEOUT_S = 10


def can_count(board: Board) -> bool:
    return board.ddr_counters and any(entry in _EVENTS for entry in board.compatible)


def count(board: Board, work: Callable[[], list[int]]) -> dict[str, Any] | None:
    """The whole system's traffic while `work` runs inferences and returns their times."""
    perf = shutil.which("perf")
    if not perf or not can_count(board):
        return None
    reads, writes = next(_EVENTS[entry] for entry in board.compatible if entry in _EVENTS)
    events = [*reads, *writes]
    # perf counts while its command runs. The echo from `cat` shows that it has begun, and `cat` ends with us.
    command = [
        perf,
        "stat",
        "-a",
        "-x",
        ";",
        *(word for event in events for word in ("-e", event)),
        "--",
        "cat",
    ]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0) as child:
        assert child.stdin and child.stdout
        samples_ns = []
        with contextlib.suppress(BrokenPipeError):
            child.stdin.write(b"\n")
            if child.stdout.readline():
                samples_ns = work()
        report = child.communicate(timeout=_TIMEOUT_S)[1].decode(errors="replace")
    print(report, file=sys.stderr)
    # The rows come in the order of the events; perf may spell their names another way.
    counts = [line.partition(";")[0] for line in report.splitlines() if "_ddr0" in line and ";" in line]
    if not samples_ns or len(counts) != len(events) or not all(map(str.isdigit, counts)):
        return {"error": next((line.strip() for line in report.splitlines() if line.strip()), "no output")}
    counted = dict(zip(events, map(int, counts)))
    return {
        "read_bytes": sum(counted[event] * scale for event, scale in reads.items()),
        "write_bytes": sum(counted[event] * scale for event, scale in writes.items()),
        "runs": len(samples_ns),
        "ns": sum(samples_ns),
    }
