"""The i.MX 93, with the real Vela."""

import csv
import re
import subprocess
import sys

import pytest

import npuscope
from npuscope.compilers import vela, vela_process
from npuscope.graph.load import load_graph
from tests.estimators.test_rules import assert_sound, codes
from tests.support import models

NXP_FLAGS = (
    "--accelerator-config ethos-u65-256 --config Arm/vela.ini --system-config Ethos_U65_High_End "
    "--memory-mode Dedicated_Sram --arena-cache-size 393216"
)


def estimate(graph, **options):
    steps = []
    return npuscope.estimate(graph, "imx93", save=False, progress=steps.append, **options), steps


def test_the_cycles_are_those_of_vela_run_by_hand_with_nxps_configuration(tmp_path):
    graph = load_graph("sample:resnet8")
    (tmp_path / "model.tflite").write_bytes(graph.data)
    command = [sys.executable, "-m", "ethosu.vela", "model.tflite", *NXP_FLAGS.split()]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    summary = next(csv.DictReader(next(tmp_path.glob("output/*summary*.csv")).read_text().splitlines()))
    profile, _ = estimate(graph)
    assert_sound(profile, graph)
    assert (profile.latency.basis, profile.accelerator) == ("vendor", "Ethos-U65")
    assert profile.settings["vela_cycles"] == int(summary["cycles_total"])
    assert "Ethos_U65_256" in profile.raw_log


def test_what_vela_leaves_on_the_cpu_is_named_and_costed():
    graph = models.around(models.float_island, 64)
    profile, _ = estimate(graph)
    assert_sound(profile, graph)
    assert [node.op for node in profile.fallbacks] == ["DEQUANTIZE", "FLOOR", "QUANTIZE"]
    assert (
        profile.fallbacks[2].fallback_reason
        == "the type is float32, and Ethos-U65 takes only int8, uint8, int16"
    )
    assert all(node.ms > 0 for node in profile.fallbacks)
    assert profile.latency.ms > profile.settings["vela_cycles"] / 1e6 + sum(
        node.ms for node in profile.fallbacks
    )


def test_a_refused_resize_gives_its_scale_and_the_limit():
    profile, _ = estimate(models.around(lambda builder, x: builder.resize(x, 24)))
    assert profile.fallbacks[0].fallback_reason.startswith("the scale is 1.5; it must be 2, 4 or 8")


def test_the_parts_that_vela_builds_an_arg_max_from_count_as_that_operator():
    builder = npuscope.ModelBuilder()
    scores = builder.conv(builder.input((1, 32, 32, 8)), 16, 1)
    profile, _ = estimate(builder.build(builder.op("ARG_MAX", [scores, 3], dtype="int32", outputType=2)))
    assert [(node.op, node.unit) for node in profile.nodes] == [("CONV_2D", "npu"), ("ARG_MAX", "npu")]


def test_vela_runs_once_for_each_model_and_configuration():
    graph = models.convolutions(96, 32)
    first, compiled = estimate(graph)
    assert compiled == ["Compiling with Vela"]
    again, compiled = estimate(graph)
    assert (compiled, again.nodes) == ([], first.nodes)
    slower, compiled = estimate(graph, clock="500MHz")
    assert (compiled, slower.latency.ms > 1.5 * first.latency.ms) == ([], True)
    smaller, compiled = estimate(graph, sram="96KiB")
    assert (compiled, smaller.settings["sram_used_bytes"] <= 96 << 10) == (["Compiling with Vela"], True)


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import os; os.abort()", "Vela (crashed|exited)"),
        ("import time; time.sleep(600)", "stopped at its time limit"),
        ("print('done')", "no usable output"),
    ],
)
def test_a_failed_vela_gives_a_modelled_estimate_with_a_warning(monkeypatch, code, cause):
    monkeypatch.setattr(vela_process, "COMMAND", (sys.executable, "-c", code))
    monkeypatch.setattr(vela, "TIME_LIMIT_S", 0.2 if "sleep" in code else 60)
    graph = models.convolutions()
    profile, _ = estimate(graph)
    assert_sound(profile, graph)
    assert (profile.latency.basis, profile.engine, codes(profile)) == ("modelled", "npu", ["vela_failed"])
    assert re.search(cause, profile.warnings[0].message)
