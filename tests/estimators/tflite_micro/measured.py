"""What NXP's library did under QEMU, as a Cortex-M33."""

import csv
import functools

from npuscope.graph.load import load_graph
from tests.support.needs import shared_path

ZOO = {
    "add_n": (14224, 21089), "average_pool": (1552, 15708), "batch_matmul": (1312, 4568),
    "branches": (9568, 901249), "conv": (1856, 52217), "conv_int16": (3824, 191145), "dense": (1328, 17215),
    "dense_on_rows": (832, 2453), "depthwise": (2400, 379005), "detector": (30224, 618824), "if": (7360, 49809),
    "lstm": (2528, 153332), "mean": (1312, 107940), "self_flattening": (2464, 152875), "svdf": (1008, 2292),
    "transpose_conv": (4288, 220443), "transpose_conv_int16": (19504, 861009), "variable": (1392, 2037),
    "while": (4560, 523345),
}  # fmt: skip
"""For models of `zoo.LAYERS`: the smallest arena that starts, and the instructions of one inference."""


def rows(name):
    with shared_path("cortex-m", name).open(encoding="utf-8", newline="") as file:
        return [row for row in csv.DictReader(file) if row["core"] == "m33"]


@functools.cache
def model(name):
    return load_graph(shared_path("models", name))


@functools.cache
def small_models():
    return [(load_graph(shared_path("cortex-m", "kernels", row["file"])), row) for row in rows("kernels.csv")]


def real_models():
    return [(model(row["file"]), row) for row in rows("models.csv")]
