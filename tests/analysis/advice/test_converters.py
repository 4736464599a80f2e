import pytest

import npuscope
from npuscope import ModelBuilder


def around(layer, side=48, channels=8):
    model = ModelBuilder()
    features = model.conv(model.input([1, side, side, 8]), channels, 1)
    return model.build(model.conv(layer(model, features), 8, 1))


def retraining(advice):
    return [
        each.code
        for each in advice.findings
        if each.needs_retraining and each.code in ("cpu_fallback", "input_size")
    ]


@pytest.mark.parametrize(("op", "is_disputed"), [("TANH", True), ("LEAKY_RELU", True), ("HARD_SWISH", False)])
def test_a_fallback_on_which_releases_disagree_is_no_ground_for_retraining(op, is_disputed):
    options = {"alpha": 0.1} if op == "LEAKY_RELU" else {}
    advice = npuscope.advise(around(lambda model, x: model.op(op, [x], **options)), "mcxn94x")
    assert bool(retraining(advice)) != is_disputed
    if op == "TANH":
        assert [each.nodes for each in advice.findings if each.code == "converter_release"] == [[1]]


def test_a_budget_that_only_another_release_misses_is_no_ground_for_a_smaller_input():
    graph = around(lambda model, x: model.op("HARD_SWISH", [x]))
    latency = npuscope.estimate(graph, "imxrt700", save=False).latency
    advice = npuscope.advise(graph, "imxrt700", budget=latency.high_ms / 2)
    assert (advice.verdict, retraining(advice)) == ("close", []) and advice.sweep.largest_passing
    agreed = around(lambda model, x: model.op("LOGISTIC", [x]))
    assert retraining(npuscope.advise(agreed, "imxrt700", budget=latency.ms)) == ["input_size"]


def test_a_larger_input_that_may_cross_a_converters_limit_is_not_called_safe():
    graph = around(lambda model, x: model.conv(x, 24, 3), side=224, channels=24)
    larger = npuscope.estimate(graph, "imx95", input_shapes=["1x256x256x8"], save=False)
    sweep = npuscope.advise(graph, "imx95", budget=larger.latency.high_ms * 1.5).sweep
    assert sweep.largest_passing == [1, 224, 224, 8]
    assert [(point.shape[1], point.cliff) for point in sweep.points if point.cliff] == [
        (256, "may cross a converter's limit")
    ]
