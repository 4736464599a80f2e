"""Counts the instructions of TFLite's Arm kernels under QEMU, and rewrites the table that estimates read.

python -m benchmarks.cortex_a.count QEMU ROOT SITE

QEMU is a qemu-aarch64 with plugin support, such as conda-forge's qemu-execve-aarch64 10.2. ROOT holds Debian's
arm64 python3.11 and libstdc++6, unpacked. SITE holds the aarch64 wheels of numpy 1.26, tflite-runtime 2.14.0
and ai-edge-litert 2.3.0.
"""

import argparse
import csv
import os
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

import numpy as np
from scipy.optimize import nnls

from benchmarks.cortex_a.layers import models
from npuscope.estimators.xnnpack.kernels import TABLE, Loops, kernel_of
from npuscope.graph.precision import dtype_of

HERE = Path(__file__).parent
PACKAGES = {"old": "tflite_runtime", "new": "ai_edge_litert"}
A53_DEPTH_LANES = 16
# The runtimes choose their kernels by this file.
A53 = "Features\t: fp asimd\nCPU implementer\t: 0x41\nCPU architecture: 8\nCPU part\t: 0xd03\n\n"


def counted(arguments, package, folder):
    """The instructions of each model that runs, and whether XNNPACK ran it, by the model's number."""
    python = arguments.root / "usr/bin/python3.11"
    emulator = [arguments.qemu, "-cpu", "cortex-a53", "-plugin", folder / "counter.so", "-L", arguments.root]
    printed = subprocess.run(
        [*emulator, python, HERE / "guest.py", package, folder],
        env={"PYTHONPATH": arguments.site, "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        check=True,
    )
    rows = (map(int, line.split()) for line in printed.stdout.splitlines())
    return {number: (end - start, delegated) for start, end, delegated, number in rows}


def fitted(samples, call):
    """The instructions for each loop that best give the counts, less those of the `call`, and the errors left."""
    loops = np.array([each for each, _ in samples], float)
    counts = np.array([count for _, count in samples], float)
    each, _ = nnls(loops / counts[:, None], np.maximum(0, 1 - call / counts))
    return each, np.abs((loops @ each + call) / counts - 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("qemu", "root", "site"):
        parser.add_argument(name, type=lambda path: Path(path).resolve())
    arguments = parser.parse_args()
    (arguments.root / "proc").mkdir(exist_ok=True)
    (arguments.root / "proc/cpuinfo").write_text(
        "".join(f"processor\t: {n}\n{A53}" for n in range(os.cpu_count()))
    )
    rows, errors, operators = [], [], []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run(
            ["cc", "-shared", "-fPIC", "-O2", HERE / "counter.c", "-o", folder / "counter.so"], check=True
        )
        for number, graph in enumerate(models()):
            (folder / f"{number}.tflite").write_bytes(graph.data)
            operators.append(graph.main.operators[0])
        for runtime, package in PACKAGES.items():
            counts, groups = counted(arguments, package, folder), defaultdict(lambda: defaultdict(list))
            call = min(count for count, _ in counts.values())
            for number, (count, delegated) in counts.items():
                kernel, loops = kernel_of(operators[number], runtime, A53_DEPTH_LANES)
                groups[kernel, dtype_of(operators[number])][delegated].append((loops, count))
            for key, sides in groups.items():
                delegated = max(sides, key=lambda side: len(sides[side]))
                each, misses = fitted(sides[delegated], call)
                rows.append([*key, runtime, delegated, *(f"{value:.3g}" for value in each)])
                errors.extend(misses)
    with TABLE.open("w", encoding="utf-8", newline="") as file:
        header = ["kernel", "type", "runtime", "xnnpack", *Loops._fields]
        csv.writer(file, lineterminator="\n").writerows([header, *sorted(rows)])
    print(
        f"{len(rows)} kernels from {len(errors)} counts. The median error of the fit is {median(errors):.1%},"
    )
    print(f"and {np.mean(np.array(errors) > 0.3):.1%} of the counts are missed by over 30%.")


if __name__ == "__main__":
    main()
