"""Times `npuscope import` on VeriSilicon driver logs of growing size, saving included.

The goal is 100 MB in under 15 s and 500 MB, with time linear in size.

    python benchmarks/import_speed.py [MEGABYTES ...]
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.importers import logs

GOAL_S, GOAL_MB = 15, 500
OPERATIONS = 75


def inference(generator: random.Random, *, named: bool) -> str:
    """Figures differ from run to run, as they do on a board, so the stored log does not compress too well."""
    records = []
    for number in range(OPERATIONS):
        total = generator.randrange(300_000, 3_000_000)
        if named:
            records.append(logs.driver_header(number, "ConvolutionReluPoolingLayer2", "CONVOLUTION", "NN"))
            records.append(f"execution time: {total // 1000:>17} us\n")
        prefix = f"[{generator.randrange(10**6):6}] "
        records.append(
            logs.driver_counters(generator.random(), generator.random(), total, total // 3, prefix)
        )
    return "".join(records)


def write_log(path: Path, kind: str, megabytes: int) -> None:
    generator = random.Random(0)
    runs = [inference(generator, named=kind != "counters only") for _ in range(50)]
    count = megabytes * 10**6 // len(runs[0])
    log = logs.benchmark_log(logs.VX_ROWS, before=logs.VX, warmup=runs[0], during="\0", runs=count)
    before, after = log.split("\0")
    with path.open("w", encoding="utf-8", newline="\r\n" if kind == "terminal capture" else "\n") as file:
        file.write(before)
        file.writelines(runs[run % len(runs)] for run in range(count))
        file.write(after + "root@evk \u276f " * (kind == "terminal capture"))


def measure(path: Path) -> tuple[float, float, float]:
    """Wall time, CPU time and peak memory of the whole command."""
    command = [sys.executable, "-m", "npuscope", "import", str(path), "--json"]
    output = path.with_suffix(".json")
    started = time.perf_counter()
    with output.open("wb") as file:
        environment = os.environ | {"NPUSCOPE_HOME": str(path.parent / "home")}
        child = subprocess.Popen(command, stdout=file, stderr=subprocess.DEVNULL, env=environment)
        _, status, usage = os.wait4(child.pid, 0)
    wall_s = time.perf_counter() - started
    if status or len(json.loads(output.read_bytes())["nodes"]) != len(logs.VX_ROWS) + OPERATIONS:
        sys.exit(f"The import of {path} failed.")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return wall_s, usage.ru_utime + usage.ru_stime, peak_bytes / 1e6


def main() -> None:
    sizes = [int(size) for size in sys.argv[1:]] or [25, 50, 100]
    missed = False
    print(f"Goal: 100 MB in under {GOAL_S} s and {GOAL_MB} MB, at no more s/100 MB than smaller logs take.")
    print(f"{'log':18}{'MB':>6}{'wall s':>9}{'CPU s':>8}{'s/100 MB':>10}{'peak MB':>9}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "driver.log")
        for kind in ("layers", "counters only", "terminal capture"):
            for megabytes in sizes:
                write_log(path, kind, megabytes)
                size_mb = path.stat().st_size / 1e6
                wall_s, cpu_s, peak_mb = measure(path)
                rate = cpu_s / size_mb * 100
                print(
                    f"{kind:18}{size_mb:6.0f}{wall_s:9.1f}{cpu_s:8.1f}{rate:10.1f}{peak_mb:9.0f}", flush=True
                )
                missed |= megabytes <= 100 and (wall_s > GOAL_S or peak_mb > GOAL_MB)
    sys.exit("The goal is missed." if missed else 0)


if __name__ == "__main__":
    main()
