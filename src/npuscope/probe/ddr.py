"""Counts DDR traffic with `perf`, on the chips whose memory controller has counters."""

from __future__ import annotations

import contextlib
import shutil
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from .board import Board

_TIMEOUT_S = 10


def count(board: Board, work: Callable[[], list[int]]) -> dict[str, Any] | None:
    """The whole system's traffic while `work` runs inferences and returns their times."""
    perf = shutil.which("perf")
    if not perf or not board.ddr_events:
        return None
    reads, writes = board.ddr_events["read"], board.ddr_events["write"]
    events = [*reads, *writes]
    chosen = [word for event in events for word in ("-e", event)]
    # perf counts while its command runs. The echo from `cat` shows that it has begun, and `cat` ends with us.
    command = [perf, "stat", "-a", "-x", ";", *chosen, "--", "cat"]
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
    units = {event.partition("/")[0] for event in events}
    rows = (line for line in report.splitlines() if ";" in line and any(unit in line for unit in units))
    counts = [row.partition(";")[0] for row in rows]
    if not samples_ns or len(counts) != len(events) or not all(map(str.isdigit, counts)):
        return {"error": next((line.strip() for line in report.splitlines() if line.strip()), "no output")}
    counted = dict(zip(events, map(int, counts)))
    return {
        "read_bytes": sum(counted[event] * scale for event, scale in reads.items()),
        "write_bytes": sum(counted[event] * scale for event, scale in writes.items()),
        "runs": len(samples_ns),
        "ns": sum(samples_ns),
    }
