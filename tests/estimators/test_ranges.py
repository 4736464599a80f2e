"""What makes a range wider."""

import pytest

import npuscope
from npuscope import ModelBuilder
from npuscope.graph.load import load_graph
from npuscope.targets.catalog import built_in_targets
from tests.estimators.test_rules import NPUS, codes, modelled
from tests.graph import zoo
from tests.support import models

DERIVED = [
    (target.id, target.based_on or engine.like, unit)
    for target in built_in_targets()
    for unit, engine in target.engines.items()
    if not engine.evidence.models
]


def width(profile):
    return profile.latency.high_ms / profile.latency.ms


def attention():
    builder = ModelBuilder()
    x = builder.input((1, 64, 1, 64))
    query, key, value = (builder.reshape(builder.conv(x, 64, 1), (1, 64, 64)) for _ in range(3))
    weights = builder.softmax(builder.op("BATCH_MATMUL", [query, key], adjY=True))
    return builder.build(builder.op("BATCH_MATMUL", [weights, value]))


@pytest.mark.parametrize(("chip", "sibling", "engine"), DERIVED)
def test_a_chip_with_no_data_is_never_narrower_than_its_sibling(chip, sibling, engine):
    graphs = [load_graph("sample:kws"), models.convolutions(96, 32), models.around(models.float_island, 64)]
    for graph in graphs:
        assert width(modelled(graph, chip, engine)) > width(modelled(graph, sibling, engine))


@pytest.mark.parametrize("chip", NPUS)
def test_a_transformer_has_a_wider_range_than_a_cnn_and_says_why(chip):
    transformer, cnn = modelled(attention(), chip), modelled(load_graph("sample:resnet8"), chip)
    assert width(transformer) > width(cnn)
    assert "unmeasured_work" not in codes(cnn)
    assert any(
        "transformers" in each.message for each in transformer.warnings if each.code == "unmeasured_work"
    )


@pytest.mark.parametrize(
    ("graph", "words"), [(models.convolutions(dtype="int16"), "int16"), (zoo.graph_of("lstm"), "recurrent")]
)
def test_int16_and_recurrent_layers_widen_the_range(graph, words):
    profile = modelled(graph, "imx95", "cpu")
    assert width(profile) > 1.3 * width(modelled(models.convolutions(), "imx95", "cpu"))
    assert any(words in each.message for each in profile.warnings if each.code == "unmeasured_work")


def test_the_range_covers_xnnpack_taking_8_bit_layers_and_not():
    graph = models.around(
        lambda builder, x: builder.op("LEAKY_RELU", [builder.resize(x, 128)], alpha=0.1), 64
    )
    older, newer = modelled(graph, "imx93", "cpu"), modelled(graph, "imx95", "cpu")
    assert "older_runtime" in codes(older)
    assert newer.latency.high_ms > 0.75 * older.latency.ms
    assert older.latency.low_ms == pytest.approx(newer.latency.ms, rel=0.25)
    assert older.latency.ms > 1.5 * older.latency.low_ms


def test_a_split_model_on_the_imx93_has_a_higher_range_for_its_work_on_few_channels():
    def network(channels, *, is_split):
        model = ModelBuilder()
        x = model.conv(model.input([1, 64, 64, 16]), channels, 1)
        x = model.quantize(model.op("SIN", [model.dequantize(x)])) if is_split else x
        for _ in range(40):
            x = model.mul(x, x)
        return modelled(model.build(x), "imx93", "npu")

    split, wide, whole = network(2, is_split=True), network(16, is_split=True), network(2, is_split=False)
    lopsided = [width(each) * each.latency.low_ms / each.latency.ms for each in (split, wide, whole)]
    assert lopsided[0] > 1.1 and lopsided[1:] == pytest.approx([1, 1])
    assert "older_runtime" in codes(split)


@pytest.mark.parametrize(
    ("name", "measured_ms"), [("movenet_single_pose_lightning_ptq", 16.4), ("ultraface_slim", 6.66)]
)
def test_a_split_model_does_not_pass_a_budget_that_it_missed_on_the_imx93(shared, name, measured_ms):
    (row,) = npuscope.fit(shared / f"models/{name}.tflite", targets="imx93", budget=0.9 * measured_ms).targets
    assert (row.verdict, row.latency.high_ms > measured_ms) == ("close", True)
