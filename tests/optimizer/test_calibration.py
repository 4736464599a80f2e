"""The quantised model follows the float one, whatever its operators. Run here with no child, for speed."""

import numpy as np
import pytest

from npuscope.graph.builder import ModelBuilder
from npuscope.graph.edits.quantisable import quantisable
from npuscope.graph.edits.quantise import in_int8
from npuscope.graph.reader import read_graph
from npuscope.optimizer.calibration import Histogram, calibrate
from npuscope.optimizer.samples import Seeded
from tests.graph import litert

pytestmark = pytest.mark.filterwarnings("ignore:.*experimental_preserve_all_tensors")


def image(b):
    return b.conv(b.input((1, 10, 10, 3)), 8, activation=None)


def activations(b):
    x = b.op("PRELU", [image(b), b.random_constant((1, 1, 8))])
    x = b.op("LEAKY_RELU", [b.depthwise(x, multiplier=2, activation=None)], alpha=0.1)
    return b.op("HARD_SWISH", [b.op("RELU6", [b.transpose_conv(x, 4)])])


def branches(b):
    x = image(b)
    joined = b.concat([b.max_pool(x), b.conv(x, 4, 1, 2), b.op("LOGISTIC", [b.average_pool(x)])])
    return b.dense(b.mean(b.op("MINIMUM", [joined, b.constant(2, "float32")])), 6)


def padded_pool(b):
    """As PyTorch's max pooling arrives from ONNX."""
    lowest = b.constant(np.finfo("float32").min, "float32")
    return b.conv(b.max_pool(b.op("PADV2", [image(b), [[0, 0], [1, 1], [1, 1], [0, 0]], lowest]), 3, 2), 4)


def dead_channel(b):
    taps = np.random.default_rng(0).normal(0, 0.2, (4, 3, 3, 8)) * np.reshape([1, 1e-12, 0, 1], (4, 1, 1, 1))
    inputs = [image(b), b.constant(taps, "float32"), b.constant([0, 2, -1, 0], "float32")]
    return b.op("CONV_2D", inputs, strideH=1, strideW=1)


def narrow_weights(b):
    x = b.op("FULLY_CONNECTED", [b.input((1, 32)), b.dequantize(b.random_constant((16, 32), "float16"))])
    return b.op("FULLY_CONNECTED", [x, b.random_constant((8, 16), "int8")])


def shared_weights_and_two_inputs(b):
    taps = b.random_constant((8, 16))
    left, right = (b.op("FULLY_CONNECTED", [b.input((4, 16)), taps]) for _ in range(2))
    return b.op("BATCH_MATMUL", [left, b.op("SIN", [right])], adjY=True)


def boxes_and_scores(b):
    x = b.reshape(image(b), (1, 100, 8))
    return b.concat([b.op("MUL", [x, b.constant(300, "float32")]), b.op("LOGISTIC", [x])])


def lstm(b):
    gates = [b.random_constant((8, size)) for size in (4, 8) for _ in range(4)]
    biases = [b.random_constant((8,)) for _ in range(4)]
    states = [b.tensor((1, 8), is_variable=True) for _ in range(2)]
    inputs = [b.input((1, 5, 4)), *gates, *[None] * 3, *biases, None, None, *states, *[None] * 4]
    return b.op("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, fusedActivationFunction=4)


@pytest.mark.parametrize(
    "layers",
    [
        activations,
        branches,
        padded_pool,
        dead_channel,
        narrow_weights,
        shared_weights_and_two_inputs,
        boxes_and_scores,
        lstm,
    ],
)
def test_the_real_model_has_the_stand_ins_operators_and_the_float_ones_results(layers):
    builder = ModelBuilder(dtype="float32")
    graph = builder.build(layers(builder))
    samples, chosen = Seeded(list(graph.main.inputs)), [each.index for each in quantisable(graph.main)]
    real = read_graph(calibrate([graph.data], chosen, [samples], range(150)).model, "real")
    stand_in = in_int8(graph, "float32").graph
    forms = [
        [(op.op, [x and x.dtype for x in op.inputs]) for op in each.main.operators]
        for each in (real, stand_in)
    ]
    assert forms[0] == forms[1]
    before, after = (
        np.array([litert.outputs(each.data, samples.read(item).values)[0] for item in range(150, 160)])
        for each in (graph, real)
    )
    others = tuple(range(before.ndim - 1))
    sizes = np.sqrt(np.square(before).mean(others)) if layers is boxes_and_scores else before.std()
    assert (np.sqrt(np.square(after - before).mean(others)) / sizes).max() < 0.1


def test_a_range_leaves_out_a_rare_outlier_but_not_a_flat_spread():
    generator, tailed, flat = np.random.default_rng(0), Histogram(), Histogram()
    for scale in (1e-3, 1, 1):
        tailed.add(generator.normal(0, scale, 2_000_000).astype("float32"))
        flat.add(generator.uniform(-scale, 3 * scale, 100_000).astype("float32"))
    tailed.add(np.array([30, -np.inf], "float32"))
    assert tailed.high == 30 and 5 < tailed.best_range()[1] < 28
    assert flat.best_range() == pytest.approx((-1, 3), rel=0.01)
