"""The shipped coefficients and the command that refits them, against the real measurements."""

import csv
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import mean, median

import pytest

from npuscope.graph.load import load_graph
from tests.estimators.test_rules import modelled

REFIT = Path(__file__).parents[2] / "benchmarks" / "accuracy.py"


def rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_the_shipped_coefficients_still_match_the_cost_models(shared):
    """A change to a cost model that is not followed by `make refit` shows here."""
    errors, held = defaultdict(list), []
    for row in rows(shared / "calibration" / "measurements.csv"):
        engine = row["target"], row["engine"]
        if row["match"] == "exact" and "Not for fitting" not in row["note"] and engine != ("imx93", "npu"):
            graph, ms = load_graph(shared / "models" / row["model_file"]), float(row["latency_ms"])
            latency = modelled(graph, *engine, threads=int(row["threads"] or 1)).latency
            errors[engine].append(abs(latency.ms / ms - 1))
            held.append(latency.low_ms <= ms <= latency.high_ms)
    assert len(held) > 70
    assert mean(held) >= 0.8
    missed = {engine for engine, own in errors.items() if median(own) > 0.2}
    assert missed <= {("imxrt1060", "cpu")}
    if missed:
        pytest.xfail("float kernels on the RT1060 have no cost model of their own")


def test_the_refit_command_scores_each_engine_on_left_out_families(shared, tmp_path):
    kept = (
        "kws_ref_model.tflite",
        "pretrainedResnet_quant.tflite",
        "mobilenet_v1_0.25_128_quant_tf2018.tflite",
    )
    (tmp_path / "calibration").mkdir()
    (tmp_path / "models").symlink_to(shared / "models")
    for name in ("measurements.csv", "layers.csv"):
        every = rows(shared / "calibration" / name)
        with (tmp_path / "calibration" / name).open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, every[0].keys())
            writer.writeheader()
            writer.writerows(row for row in every if row["model_file"] in kept and row["target"] == "imx93")
    printed = subprocess.run(
        [sys.executable, REFIT, tmp_path / "calibration"], capture_output=True, text=True
    )
    assert printed.stderr == ""
    assert [line.split(" | ")[:3] for line in printed.stdout.splitlines() if line.startswith("| imx")] == [
        ["| imx93", "cpu", "3"],
        ["| imx93", "npu", "2"],
    ]
