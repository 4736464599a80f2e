"""What makes a range wider."""

import pytest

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
