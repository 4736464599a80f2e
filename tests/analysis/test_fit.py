import pytest

from npuscope import ModelBuilder
from npuscope.analysis.fit import fit_chips
from npuscope.graph.load import load_graph
from npuscope.targets.catalog import get_target
from tests.support import models


def fit(graph, chips, budget_ms=None, reserve_bytes=0):
    return fit_chips(graph, [get_target(chip) for chip in chips], budget_ms, reserve_bytes)


def test_the_verdict_turns_at_each_end_of_the_range():
    graph = load_graph("sample:kws")
    latency = fit(graph, ["imxrt1170"]).targets[0].latency
    budgets = (latency.low_ms * 0.999, latency.low_ms, latency.high_ms * 0.999, latency.high_ms)
    verdicts = [fit(graph, ["imxrt1170"], budget).targets[0].verdict for budget in budgets]
    assert verdicts == ["fail", "close", "close", "pass"]


def test_an_unknown_total_never_passes_and_fails_once_its_lower_bound_is_over():
    graph = models.around(models.custom)
    bound = fit(graph, ["imxrt1170"]).targets[0].latency.lower_bound_ms
    assert fit(graph, ["imxrt1170"], bound * 0.99).targets[0].verdict == "fail"
    generous = fit(graph, ["imxrt1170"], 1e9)
    assert (generous.targets[0].verdict, generous.smallest) == ("unknown", None)


def test_with_no_budget_the_verdict_is_about_memory_alone():
    graph = load_graph("sample:kws")
    assert fit(graph, ["mcxn94x", "imxrt700"]).smallest == "mcxn94x"
    squeezed = fit(graph, ["mcxn94x", "imxrt700"], reserve_bytes=500 << 10)
    assert ([row.verdict for row in squeezed.targets], squeezed.smallest) == (["fail", "pass"], "imxrt700")
    assert "12 KiB is free" in squeezed.targets[0].reason


def test_a_model_larger_than_the_flash_fails_whatever_its_speed():
    builder = ModelBuilder()
    (row,) = fit(builder.build(builder.dense(builder.input((1, 2048)), 1100)), ["mcxn94x"], 1e6).targets
    assert (row.verdict, "flash" in row.reason) == ("fail", True)


@pytest.mark.parametrize(("dtype", "engine", "threads"), [("int8", "npu", 1), ("float32", "cpu", 4)])
def test_each_chip_shows_its_best_engine_and_the_cpu_counts_on_all_cores(dtype, engine, threads):
    (row,) = fit(models.convolutions(96, 32, dtype=dtype), ["imx8mp"]).targets
    assert (row.engine, row.threads) == (engine, threads)
    assert [warning.code for warning in row.warnings] == ["float_model"] * (dtype == "float32")
