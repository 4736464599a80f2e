"""Fits the instructions of each loop of TFLite Micro's kernels, and scores them on shapes left out of the fit.

python benchmarks/instructions.py [--write] [--kernels]

instruction_counts.csv holds what single operators took in NXP's prebuilt library
(nxp-mcuxpresso/mcuxsdk-middleware-tensorflow@a242972, with the SDK's memcpy), counted for this project in QEMU 7.2
as a Cortex-M33 and a Cortex-M7, on seeded uniform inputs. A tensor is written TYPE:SHAPE, followed by `:c` for a
constant, `:v1,2` for a constant's values, `:p` for scales by channel, or `:s0.5` for a scale that matters.
"""

import argparse
import csv
import json
import math
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
from flatbuffers import flexbuffers
from scipy.optimize import nnls

from npuscope.estimators.tflite_micro.cost import CORES, TABLE_PATH, instructions
from npuscope.estimators.tflite_micro.loops import trips_of
from npuscope.estimators.tflite_micro.trips import Trips
from npuscope.graph.model import Operator, Quantisation, Tensor
from npuscope.graph.operators import BUILTINS

COUNTS_PATH = Path(__file__).with_name("instruction_counts.csv")
FOLDS = 5
# A loop that never takes this share of a count is left out, since the counts cannot show its cost.
LEAST_SHARE = 0.05


class Sample(NamedTuple):
    trips: Trips
    counts: dict[str, int]


def read_tensor(text):
    if text == "-":
        return None
    dtype, shape, *marks = text.split(":")
    data = quantisation = None
    for mark in marks:
        if mark[0] in "cv":
            data = np.array(mark[1:].split(",") if mark[1:] else [], "int32").tobytes()
        else:
            quantisation = Quantisation((1.0, 1.0) if mark == "p" else (float(mark[1:]),), (0,))
    return Tensor(0, "", tuple(int(size) for size in shape.split("x") if size), dtype, quantisation, data)


def read_operator(row):
    inputs, outputs = (tuple(map(read_tensor, row[side].split())) for side in ("inputs", "outputs"))
    options = {
        name: json.loads(value) for name, value in (each.split("=") for each in row["options"].split())
    }
    if row["op"] in BUILTINS:
        return Operator(0, row["op"], inputs, outputs, options)
    return Operator(
        0, row["op"], inputs, outputs, is_custom=True, custom_options=bytes(flexbuffers.Dumps(options))
    )


def load():
    """The samples of each kernel."""
    samples = defaultdict(list)
    with COUNTS_PATH.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            trips = trips_of(read_operator(row))
            samples[trips.kernel].append(Sample(trips, {core: int(row[core]) for core in CORES}))
    return samples


def fit_kernel(samples, core):
    """The instructions of each loop that give the least squared relative error, with none below zero."""
    loops = sorted({loop for sample in samples for loop in sample.trips.loops})
    shares = np.array(
        [[each.trips.loops.get(loop, 0) / each.counts[core] for loop in loops] for each in samples]
    )
    while True:
        scales = np.maximum(shares.max(axis=0), 1e-12)
        largest = nnls(shares / scales, np.ones(len(samples)))[0]
        least = int(largest.argmin())
        if largest[least] >= LEAST_SHARE:
            return {loop: float(f"{value:.4g}") for loop, value in zip(loops, largest / scales, strict=True)}
        del loops[least]
        shares = np.delete(shares, least, axis=1)


def fit(samples, core):
    return {kernel: fit_kernel(own, core) for kernel, own in samples.items()}


def error(sample, table, core):
    return instructions(sample.trips, table) / sample.counts[core] - 1


def left_out_errors(own, core):
    for fold in range(min(FOLDS, len(own)) if len(own) > 1 else 0):
        others = [sample for at, sample in enumerate(own) if at % FOLDS != fold]
        table = {own[0].trips.kernel: fit_kernel(others, core)}
        yield from (error(sample, table, core) for sample in own[fold::FOLDS])


def factor(relative_error):
    return math.exp(abs(math.log(max(1e-9, 1 + relative_error))))


def report(samples, show_kernels):
    print("| Core | Operators | Kernels | Median error | 95% are within | Off by over two times |")
    print("|---|---|---|---|---|---|")
    for core in CORES:
        by_kernel = {kernel: list(left_out_errors(own, core)) for kernel, own in sorted(samples.items())}
        errors = [each for own in by_kernel.values() for each in own]
        sizes, far = sorted(map(abs, errors)), sum(factor(each) > 2 for each in errors)
        print(
            f"| {core} | {len(errors)} | {len(samples)} | {median(sizes):.1%} "
            f"| {sizes[len(sizes) * 95 // 100]:.0%} | {far / len(errors):.1%} |"
        )
        for kernel, own in by_kernel.items() if show_kernels else ():
            sizes = list(map(abs, own)) or [math.nan]
            print(f"{core} {kernel:48}{len(samples[kernel]):4} {median(sizes):6.1%} {max(sizes):7.1%}")


def write(samples):
    tables = [fit(samples, core) for core in CORES]
    with TABLE_PATH.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["kernel", "loop", *CORES])
        for kernel in sorted(samples):
            for loop in sorted({loop for table in tables for loop in table[kernel]}):
                writer.writerow([kernel, loop, *(f"{table[kernel].get(loop, 0):g}" for table in tables)])


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--write", action="store_true", help="rewrite the package's table")
    parser.add_argument("--kernels", action="store_true", help="list each kernel's median and worst error")
    arguments = parser.parse_args()
    samples = load()
    report(samples, arguments.kernels)
    if arguments.write:
        write(samples)


if __name__ == "__main__":
    main()
