"""Small models that NXP's TFLite Micro refuses or gets wrong, each with a twin that runs.

A case is a function of a builder and of whether to make the faulty twin. Each pair was run on the real library.
"""

from dataclasses import replace

import numpy as np

from npuscope.graph.model import Quantisation
from tests.graph import zoo

CASES = {}
IMAGE = (1, 6, 8, 4)
OFFSET = Quantisation((0.01,), (-20,))


def case(code, words):
    def add(layers):
        CASES[layers.__name__] = layers, f"unsupported_{code}", words
        return layers

    return add


def floats(b, *shape):
    return b.input(shape or IMAGE, dtype="float32")


def rescaled(b, x, quantisation=OFFSET):
    return b.op("QUANTIZE", [x], quantisation=quantisation)


def dense(b, x, weights, bias=None):
    return b.op("FULLY_CONNECTED", [x, weights, bias])


@case("operator", "no kernel for TILE")
def tile(b, bad):
    return b.op("TILE", [floats(b, 1, 3), [2, 1]]) if bad else b.op("BROADCAST_TO", [floats(b, 1, 3), [2, 3]])


@case("type", "uint8")
def uint8_conv(b, bad):
    return b.conv(b.input(IMAGE, dtype="uint8") if bad else b.quantize(b.input(IMAGE, dtype="uint8")), 4)


@case("type", "Leave it in float32")
def int8_exp(b, bad):
    return b.op("EXP", [b.input(IMAGE) if bad else b.dequantize(b.input(IMAGE))])


@case("type", "int8 instead of int16")
def int16_greater(b, bad):
    x, y = (b.input(IMAGE, dtype="int16" if bad else "int8") for _ in range(2))
    return b.op("GREATER", [x, y], dtype="bool")


@case("type", "hybrid")
def hybrid(b, bad):
    return dense(b, floats(b, 1, 8), b.random_constant((4, 8), "int8" if bad else "float32"))


@case("type", "float16")
def float16_weights(b, bad):
    return dense(b, floats(b, 1, 8), b.dequantize(b.random_constant((4, 8), "float16" if bad else "int8")))


@case("type", "the bias is int32")
def narrow_bias(b, bad):
    x, weights = b.input((1, 8), dtype="int16"), b.random_constant((4, 8), "int8")
    scale = Quantisation((x.quantisation.scales[0] / 128,), (0,))
    return dense(b, x, weights, b.constant([900_000] * 4, "int32" if bad else "int64", quantisation=scale))


@case("type", "Set its output type to int32")
def int64_arg_max(b, bad):
    return b.op("ARG_MAX", [floats(b), 3], dtype="int64" if bad else "int32", outputType=4 if bad else 2)


@case("type", "second QUANTIZE")
def float_to_uint8(b, bad):
    return b.quantize(floats(b) if bad else b.quantize(floats(b)), "uint8")


@case("type", "Export them as int32")
def int64_indices(b, bad):
    return b.op("GATHER", [floats(b), b.constant([1, 0], "int64" if bad else "int32")], axis=1)


@case("use", "computed")
def computed_size(b, bad):
    size = b.op("SHAPE", [floats(b, 12, 16)], dtype="int32", outType=2) if bad else [12, 16]
    return b.op("RESIZE_BILINEAR", [floats(b), size], shape=(1, 12, 16, 4))


@case("use", "a new axis")
def new_axis(b, bad):
    bounds = [0] * (2 + bad), [0] * (2 + bad), [1] * (2 + bad)
    return b.op("STRIDED_SLICE", [floats(b, 2, 5), *bounds], beginMask=3, endMask=3, newAxisMask=4 * bad)


@case("use", "an ellipsis")
def ellipsis(b, bad):
    masks = {"ellipsisMask": 1} if bad else {"beginMask": 1, "endMask": 1}
    return b.op("STRIDED_SLICE", [floats(b, 2, 5), [0, 1], [0, 3], [1, 1]], **masks)


@case("use", "5 dimensions")
def slice_of_rank_5(b, bad):
    rank = 4 + bad
    return b.op("STRIDED_SLICE", [floats(b, *[2] * rank), [0] * rank, [1] * rank, [1] * rank])


@case("use", "broadcasts over 5")
def comparison_of_rank_5(b, bad):
    shape = (2, 2, 3, 2, 3)
    return b.op("LESS", [floats(b, *shape), floats(b, *shape[-1 if bad else 0 :])], dtype="bool")


@case("use", "11 inputs")
def many_inputs(b, bad):
    return b.concat([floats(b)] * (10 + bad))


@case("use", "3 axes")
def sum_of_three_axes(b, bad):
    return b.op("SUM", [floats(b, 2, 3, 4, 5), [1, 2, 3][: 2 + bad]])


@case("use", "half_pixel_centers")
def nearest_half_pixels(b, bad):
    return b.op("RESIZE_NEAREST_NEIGHBOR", [floats(b), [9 if bad else 12, 16]], halfPixelCenters=True)


@case("use", "instead of the zero point")
def padded_blocks(b, bad):
    return b.op("SPACE_TO_BATCH_ND", [rescaled(b, b.input(IMAGE)), [2, 2], [[2 * bad, 0], [0, 0]]])


@case("use", "rank 2")
def padded_matrix(b, bad):
    return b.op("PAD", [b.input((5, 8), dtype="int8" if bad else "int16"), [[1, 0], [2, 2]]])


@case("use", "rank 1")
def maximum_by_channel(b, bad):
    x = b.input(IMAGE)
    return b.op("MAXIMUM", [x, b.constant([0, 50 * bad, 0, 0], "int8", quantisation=x.quantisation)])


@case("use", "whatever the order")
def identity_transpose(b, bad):
    return b.transpose(b.input((3, 5)), (0, 1) if bad else (1, 0))


@case("use", "a single value")
def softmax_of_one(b, bad):
    return b.softmax(b.input((3, 1 if bad else 2), dtype="int16"))


@case("use", "only the first image")
def pooled_batch(b, bad):
    return b.max_pool(b.input((1 + bad, 6, 8, 4)))


@case("use", "ignores the groups")
def int16_groups(b, bad):
    return b.conv(b.input(IMAGE, dtype="int16" if bad else "int8"), 4, groups=2)


@case("use", "grouped 1x1")
def pointwise_groups(b, bad):
    return b.conv(b.input(IMAGE), 4, 1 if bad else 3, groups=2)


@case("use", "kernel size, stride and padding")
def transposed_4x4(b, bad):
    return b.transpose_conv(b.input((1, 6, 8, 16 if bad else 17)), 4, 4)


@case("use", "ignores the fused RELU")
def transposed_relu(b, bad):
    inputs = [[1, 12, 16, 4], b.random_constant((4, 2, 2, 4)), b.input(IMAGE)]
    scale = Quantisation((0.02,), (0 if bad else -128,))
    return b.op("TRANSPOSE_CONV", inputs, quantisation=scale, strideH=2, strideW=2, fusedActivationFunction=1)


@case("use", "a scale for each channel")
def int16_dense_by_channel(b, bad):
    scales = Quantisation((0.01, 0.02)[: 1 + bad], (0,) * (1 + bad))
    return dense(b, b.input((1, 8), dtype="int16"), b.constant(np.ones((2, 8)), "int8", quantisation=scales))


@case("use", "a projection")
def projecting_lstm(b, bad):
    gates = [b.random_constant((8, size), "float32") for size in (4, 8) for _ in range(4)]
    biases = [b.random_constant((8,), "float32") for _ in range(4)]
    states = [b.tensor((1, 8), "float32", is_variable=True) for _ in range(2)]
    projection = b.random_constant((8, 8), "float32") if bad else None
    inputs = [floats(b, 1, 3, 4), *gates, *[None] * 3, *biases, projection, None, *states, *[None] * 4]
    return b.op("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, fusedActivationFunction=4)


@case("use", "cannot rescale")
def rescaling_concatenation(b, bad):
    x = b.input(IMAGE)
    return b.op("CONCATENATION", [x, rescaled(b, x) if bad else x], axis=3)


@case("use", "the scale 1/256")
def softmax_scale(b, bad):
    return b.op("SOFTMAX", [b.input((1, 10))], quantisation=OFFSET if bad else None, beta=1.0)


@case("use", "has a zero point")
def int16_zero_point(b, bad):
    x = b.input(IMAGE, dtype="int16")
    return b.op("RELU", [x], quantisation=replace(x.quantisation, zero_points=(5 * bad,)))


@case("use", "reads only the first")
def dequantised_by_channel(b, bad):
    scales = Quantisation((0.01, 0.1)[: 1 + bad], (0,) * (1 + bad))
    return b.add(floats(b, 2, 8), b.dequantize(b.constant(np.full((2, 8), 50), "int8", quantisation=scales)))


@case("use", "must be under 1")
def coarse_comparison(b, bad):
    x, y = (rescaled(b, b.input(IMAGE), Quantisation((2.0 if bad else 0.01,), (0,))) for _ in range(2))
    return b.op("LESS", [x, y], dtype="bool")


def model_bytes(name, bad):
    return zoo.model_bytes(CASES[name][0], bad=bad)
