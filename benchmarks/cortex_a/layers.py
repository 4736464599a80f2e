"""Models of one operator each, in enough shapes to tell a kernel's loops apart."""

import math
from collections.abc import Iterator

import numpy as np

from npuscope import ModelBuilder
from npuscope.graph.model import Graph, Quantisation
from npuscope.graph.operators import ARG_REDUCTIONS, BINARY, POOLS, REDUCTIONS, RESIZES, UNARY

TYPES = ("float32", "int8", "uint8", "int16", "int32", "bool")
# Heights, widths and channels.
IMAGES = ((48, 48, 4), (32, 32, 16), (16, 16, 96), (24, 24, 20), (10, 10, 256))
_COMPARISONS = ("EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL")
_NOT_PLAIN = {
    "CAST", "COMPLEX_ABS", "CUMSUM", "DENSIFY", "DEQUANTIZE", "DYNAMIC_UPDATE_SLICE", "FAKE_QUANT", "IMAG",
    "MATRIX_SET_DIAG", "QUANTIZE", "REAL", "REVERSE_SEQUENCE", "REVERSE_V2", "LOCAL_RESPONSE_NORMALIZATION",
}  # fmt: skip
_OPTIONS = {"LEAKY_RELU": {"alpha": 0.1}, "SOFTMAX": {"beta": 1.0}, "ADD": {"potScaleInt16": False}}
_OPTIONS["SUB"] = _OPTIONS["ADD"]
# The scale and the int8 zero point that some kernels demand of their output.
_FIXED = {"TANH": (1 / 128, 0), "L2_NORMALIZATION": (1 / 128, 0), "LOG_SOFTMAX": (1 / 16, 127)}
_BORDER = [[0, 0], [1, 1], [1, 1], [0, 0]]


def _plain(op):
    def layer(b, x):
        quantisation = None
        if op in _FIXED and x.quantisation:
            scale, zero = _FIXED[op]
            wide = x.dtype == "int16"
            quantisation = Quantisation(
                (scale / 256 if wide else scale,), (zero + 128 * (x.dtype == "uint8"),)
            )
        return b.op(op, [x], quantisation=quantisation, **_OPTIONS.get(op, {}))

    return layer


def _binary(op, shape_of):
    if op == "PRELU":
        return lambda b, x: b.op(op, [x, b.random_constant(shape_of(x.shape))])
    dtype = "bool" if op in _COMPARISONS else None
    return lambda b, x: b.op(op, [x, b.input(shape_of(x.shape))], dtype=dtype, **_OPTIONS.get(op, {}))


def _several(b, op, inputs, x, shapes, **options):
    outputs = [b.tensor(shape, quantisation=x.quantisation) for shape in shapes]
    b.operator(op, inputs, outputs, **options)
    return outputs[0]


def _half(x):
    return (*x.shape[:3], x.shape[3] // 2)


def _top(b, x, count):
    shape = (*x.shape[:3], count)
    outputs = [b.tensor(shape, quantisation=x.quantisation), b.tensor(shape, "int32")]
    b.operator("TOPK_V2", [x, count], outputs)
    return outputs[0]


def _hybrid(b, x, op, shape, **options):
    weights = b.random_constant(shape, "int8")
    return b.op(op, [x, weights, b.constant(np.zeros(shape[0]), "float32")], **options)


def _recurrent(b, x, op, units):
    steps, size = x.shape[2:]

    def weights(*shape):
        return b.random_constant(shape)

    def state(width):
        return b.tensor((1, width), is_variable=True)

    if op == "SVDF":
        return b.op(
            op,
            [
                b.input((1, size)),
                weights(units, size),
                weights(units, steps),
                weights(units),
                state(units * steps),
            ],
            rank=1,
        )
    x = b.input((1, steps, size))
    if op == "UNIDIRECTIONAL_SEQUENCE_RNN":
        return b.op(
            op,
            [x, weights(units, size), weights(units, units), weights(units), state(units)],
            fusedActivationFunction=4,
        )
    gates = [weights(units, width) for width in (size, units) for _ in range(4)]
    biases = [weights(units) for _ in range(4)]
    inputs = [x, *gates, *[None] * 3, *biases, None, None, state(units), state(units), *[None] * 4]
    return b.op(op, inputs, fusedActivationFunction=4)


def _simple_layers():
    yield from (_plain(op) for op in sorted(UNARY - _NOT_PLAIN))
    for op in sorted(BINARY):
        for shape_of in (lambda s: s, lambda s: s[3:], lambda s: (*s[:3], 1), lambda _: (1,)):
            yield _binary(op, shape_of)
    for op in sorted(REDUCTIONS):
        for axes, keeps in (([1, 2], True), ([1, 2], False), ([1], False), ([3], True)):
            yield lambda b, x, op=op, axes=axes, keeps=keeps: b.op(op, [x, axes], keepDims=keeps)
    for op in sorted(ARG_REDUCTIONS):
        for axis in (1, 3):
            yield lambda b, x, op=op, axis=axis: b.op(op, [x, axis], dtype="int32", outputType=2)
    for op in sorted(POOLS):
        for size, stride in ((2, 2), (3, 2), (5, 2), (10, 10)):
            window = {"filterHeight": size, "filterWidth": size, "strideH": stride, "strideW": stride}
            yield lambda b, x, op=op, window=window: b.op(op, [x], padding=1, **window)
    for op in sorted(RESIZES):
        yield lambda b, x, op=op: b.op(op, [x, [2 * x.shape[1]] * 2], halfPixelCenters=True)
    for dtype in ("float32", "int8", "uint8", "int16", "int32"):
        yield lambda b, x, dtype=dtype: b.op("CAST", [x], dtype=dtype)
        if dtype != "float32":
            yield lambda b, x, dtype=dtype: b.quantize(x, dtype)
    for order in ((0, 3, 1, 2), (0, 2, 1, 3), (0, 1, 3, 2)):
        yield lambda b, x, order=order: b.transpose(x, order)
    for number in (1, 2, 4):
        yield lambda b, x, n=number: _top(b, x, n)
        yield lambda b, x, n=number: b.op(
            "LOCAL_RESPONSE_NORMALIZATION", [x], radius=n, bias=1.0, alpha=1e-4, beta=0.75
        )
    for op in ("SELECT", "SELECT_V2"):
        yield lambda b, x, op=op: b.op(
            op, [b.input(x.shape, dtype="bool"), x, x], dtype=x.dtype, quantisation=x.quantisation
        )
    yield from (
        lambda b, x: b.dequantize(x),
        lambda b, x: b.op("ADD_N", [x, x, x]),
        lambda b, x: b.op("CUMSUM", [x, 3]),
        lambda b, x: b.op("REVERSE_V2", [x, [2]]),
        lambda b, x: b.op("PAD", [x, _BORDER]),
        lambda b, x: b.op("PADV2", [x, _BORDER, b.constant(0, x.dtype, quantisation=x.quantisation)]),
        lambda b, x: b.op("MIRROR_PAD", [x, _BORDER]),
        lambda b, x: b.concat([x, x]),
        lambda b, x: b.op("CONCATENATION", [x, x], axis=3, quantisation=x.quantisation and Quantisation((0.1,), (3,))),
        lambda b, x: b.op("PACK", [x, x], axis=3, valuesCount=2),
        lambda b, x: _several(b, "UNPACK", [x], x, [(1, x.shape[1], x.shape[3])] * x.shape[2], axis=2, num=x.shape[2]),
        lambda b, x: _several(b, "SPLIT", [3, x], x, [_half(x)] * 2, numSplits=2),
        lambda b, x: _several(b, "SPLIT_V", [x, [x.shape[3] // 2] * 2, 3], x, [_half(x)] * 2, numSplits=2),
        lambda b, x: b.op("SLICE", [x, [0] * 4, _half(x)]),
        lambda b, x: b.op("STRIDED_SLICE", [x, [0] * 4, _half(x), [1] * 4]),
        lambda b, x: b.op("STRIDED_SLICE", [x, [0] * 4, x.shape, [1, 1, 1, 2]]),
        lambda b, x: b.op("DEPTH_TO_SPACE", [x], blockSize=2),
        lambda b, x: b.op("SPACE_TO_DEPTH", [x], blockSize=2),
        lambda b, x: b.op("SPACE_TO_BATCH_ND", [x, [2, 2], [[0, 0], [0, 0]]]),
        lambda b, x: b.op("BATCH_TO_SPACE_ND", [b.input((4, *x.shape[1:])), [2, 2], [[0, 0], [0, 0]]]),
        lambda b, x: b.op("TILE", [x, [1, 1, 1, 2]]),
        lambda b, x: b.op("BROADCAST_TO", [b.input(x.shape[3:]), x.shape]),
        lambda b, x: b.op("GATHER", [x, list(range(x.shape[2]))], axis=2),
        lambda b, x: b.op("GATHER_ND", [x, [[0, row, column] for row in range(10) for column in range(10)]]),
    )  # fmt: skip


def _weighted_layers(dtype):
    for filters, size in ((16, 1), (96, 1), (16, 3), (48, 3)):
        window = {"strideH": 1, "strideW": 1}
        yield lambda b, x, n=filters, k=size: b.conv(x, n, k)
        yield lambda b, x, n=filters, k=size: b.conv(x, n, k, groups=2)
        yield lambda b, x, n=filters, k=size: b.transpose_conv(b.input((1, 8, 8, x.shape[3])), n, k + 1)
        yield lambda b, x, n=filters: b.dense(b.input((math.prod(x.shape[1:3]), x.shape[3])), n)
        yield lambda b, x, n=filters: b.op(
            "BATCH_MATMUL", [b.input((4, 64, x.shape[3])), b.input((4, x.shape[3], n))]
        )
        if dtype == "float32":
            yield lambda b, x, n=filters, k=size, w=window: _hybrid(
                b, x, "CONV_2D", (n, k, k, x.shape[3]), **w
            )
            yield lambda b, x, n=filters: _hybrid(b, x, "FULLY_CONNECTED", (n, x.shape[3]))
            yield lambda b, x, n=filters, k=size, w=window: b.op(
                "CONV_3D",
                [b.input((1, 4, 8, 8, x.shape[3])), b.random_constant((k, k, k, x.shape[3], n)), None],
                strideD=1,
                **w,
            )
            for op in ("SVDF", "UNIDIRECTIONAL_SEQUENCE_LSTM", "UNIDIRECTIONAL_SEQUENCE_RNN"):
                yield lambda b, x, op=op, n=filters * size: _recurrent(b, x, op, n)
    for size, stride, padding in (
        (3, 1, "same"),
        (3, 2, "valid"),
        (3, 2, "same"),
        (5, 1, "same"),
        (5, 2, "same"),
    ):
        yield lambda b, x, k=size, s=stride, p=padding: b.depthwise(x, k, s, padding=p)


def models(images=IMAGES) -> Iterator[Graph]:
    """Some are of a type that no kernel takes."""
    for dtype in TYPES:
        weighted = _weighted_layers(dtype) if dtype not in ("int32", "bool") else ()
        for layer in (*_simple_layers(), *weighted):
            for image in images:
                builder = ModelBuilder(dtype=dtype)
                yield builder.build(layer(builder, builder.input((1, *image))))
