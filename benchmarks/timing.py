"""Runs one command in a process of its own, and measures it."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Usage:
    code: int
    wall_s: float
    cpu_s: float
    peak_mb: float
    """Of the largest process, which may be a compiler that the command ran."""
    output: Path
    errors: str


def run_command(folder: Path, *arguments: object, module: str = "npuscope") -> Usage:
    """`folder` becomes the data folder, so an empty one gives a cold start."""
    folder.mkdir(parents=True, exist_ok=True)
    output, errors = folder / "stdout", folder / "stderr"
    command = [sys.executable, "-m", module, *map(str, arguments)]
    # An installed package has its bytecode, so a checkout must not pay for compiling on each run.
    environment = os.environ | {"NPUSCOPE_HOME": str(folder), "PYTHONDONTWRITEBYTECODE": ""}
    started = time.perf_counter()
    with output.open("wb") as out, errors.open("wb") as err:
        child = subprocess.Popen(command, stdout=out, stderr=err, env=environment)
        _, status, usage = os.wait4(child.pid, 0)
    return Usage(
        code=os.waitstatus_to_exitcode(status),
        wall_s=time.perf_counter() - started,
        cpu_s=usage.ru_utime + usage.ru_stime,
        peak_mb=usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6,
        output=output,
        errors=errors.read_text(encoding="utf-8"),
    )
