"""Small valid models, one for each kind of operator and each unusual structure that the reader knows."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated
from flatbuffers import flexbuffers

from npuscope.graph.builder import ModelBuilder
from npuscope.graph.operators import BINARY, UNARY
from npuscope.graph.reader import read_graph

IMAGE = (1, 9, 12, 8)


def _image(b, dtype=None):
    return b.input(IMAGE, dtype=dtype)


def _floats(b, *shape):
    return b.input(shape or IMAGE, dtype="float32")


def _several(b, op, inputs, shapes, **options):
    outputs = [b.tensor(shape, "float32") for shape in shapes]
    b.operator(op, inputs, outputs, **options)
    return outputs


def _state(b, *shape):
    return b.tensor(shape, "float32", is_variable=True)


def _weights(b, *shape):
    return b.random_constant(shape, "float32")


def _lstm(b):
    gates = [_weights(b, 16, size) for size in (10, 16) for _ in range(4)]
    biases = [_weights(b, 16) for _ in range(4)]
    states = [_state(b, 1, 16), _state(b, 1, 16)]
    inputs = [_floats(b, 1, 7, 10), *gates, *[None] * 3, *biases, None, None, *states, *[None] * 4]
    return b.op("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, fusedActivationFunction=4)


def _rnn(b, op, *shape):
    weights = [_weights(b, 16, 10), _weights(b, 16, 16), _weights(b, 16)]
    return b.op(op, [_floats(b, *shape), *weights, _state(b, 1, 16)])


def _svdf(b):
    weights = [_weights(b, 12, 10), _weights(b, 12, 5), _weights(b, 6)]
    return b.op("SVDF", [_floats(b, 1, 10), *weights, _state(b, 1, 60)], rank=2)


def _conv_3d(b):
    inputs = [_floats(b, 1, 5, 6, 7, 3), _weights(b, 2, 3, 3, 3, 4), _weights(b, 4)]
    return b.op("CONV_3D", inputs, strideD=1, strideH=2, strideW=1, padding=1)


def detector(b, boxes=100, classes=5):
    options = {
        "max_detections": 10, "max_classes_per_detection": 1, "num_classes": classes, "y_scale": 10.0,
        "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0, "nms_score_threshold": 0.5, "nms_iou_threshold": 0.5,
    }  # fmt: skip
    anchors = b.constant(np.ones((boxes, 4)), "float32")
    inputs = [_floats(b, 1, boxes, 4), _floats(b, 1, boxes, classes + 1), anchors]
    outputs = [b.tensor(shape, "float32") for shape in ((1, 10, 4), (1, 10), (1, 10), (1,))]
    b.custom_operator("TFLite_Detection_PostProcess", inputs, outputs, bytes(flexbuffers.Dumps(options)))
    return outputs


def loop(b, *, start=0, step=1, bound=10, test="LESS"):
    """A WHILE round a convolution. With no `bound` the limit is an input of the model."""
    condition, body = ModelBuilder(), ModelBuilder()
    counter, limit, _ = (
        condition.input((), dtype="int32"),
        condition.input((), dtype="int32"),
        _image(condition),
    )
    verdict = condition.op(test, [counter, limit], dtype="bool")
    counter, limit, x = body.input((), dtype="int32"), body.input((), dtype="int32"), _image(body)
    results = body.op("ADD", [counter, step]), body.op("ADD", [limit, 0]), body.conv(x, 8, 1)
    outputs = [b.tensor((), "int32"), b.tensor((), "int32"), b.tensor(IMAGE)]
    b.operator(
        "WHILE",
        [start, b.input((), dtype="int32") if bound is None else bound, _image(b)],
        outputs,
        condSubgraphIndex=b.subgraph(condition, verdict),
        bodySubgraphIndex=b.subgraph(body, *results),
    )
    return outputs[2]


def choice(b):
    """An IF between a 1x1 convolution and a wider pair."""
    small, large = ModelBuilder(), ModelBuilder()
    return b.op(
        "IF",
        [b.input((1,), dtype="bool"), _image(b)],
        shape=IMAGE,
        dtype="int8",
        thenSubgraphIndex=b.subgraph(small, small.conv(_image(small), 8, 1)),
        elseSubgraphIndex=b.subgraph(large, large.conv(large.conv(_image(large), 32, 1), 8, 1)),
    )


def _handle(b):
    return b.op("VAR_HANDLE", [], shape=(), dtype="resource", sharedName="total", container="")


def _accumulator(b):
    start = ModelBuilder()
    start.operator("ASSIGN_VARIABLE", [_handle(start), _weights(start, 1, 40)], [])
    b.operator("CALL_ONCE", [], [], initSubgraphIndex=b.subgraph(start))
    handle = _handle(b)
    total = b.op("ADD", [b.op("READ_VARIABLE", [handle], shape=(1, 40), dtype="float32"), _floats(b, 1, 40)])
    b.operator("ASSIGN_VARIABLE", [handle, total], [])
    return b.op("NEG", [total])


def self_flattening(b, shape=IMAGE):
    """Flattens to a size that it computes, as Keras exports do when a dimension is open."""
    x = b.conv(b.input(shape), 4)
    sizes = b.op("SHAPE", [x], dtype="int32", outType=2)
    batch = b.op("STRIDED_SLICE", [sizes, [0], [1], [1]], shrinkAxisMask=1)
    wanted = b.op("PACK", [batch, -1, 4], valuesCount=3)
    return b.op("RESHAPE", [x, wanted], shape=(x.shape[0], x.shape[1] * x.shape[2], 4))


def _branches(b):
    x = b.conv(_image(b), 16)
    return b.concat([b.add(x, b.depthwise(x)), b.conv(x, 5, 1), b.max_pool(x, 3, 1, padding="same")])


def _indices(b, *shape):
    return b.constant(np.zeros(shape, int))


_OWN_OPERANDS = {
    "CAST", "COMPLEX_ABS", "CUMSUM", "DENSIFY", "DEQUANTIZE", "DYNAMIC_UPDATE_SLICE", "FAKE_QUANT", "IMAG",
    "LOGICAL_NOT", "MATRIX_SET_DIAG", "QUANTIZE", "REAL", "REVERSE_SEQUENCE", "REVERSE_V2", "ATAN2",
    "BITWISE_XOR", "LOGICAL_AND", "LOGICAL_OR", "PRELU", "RIGHT_SHIFT",
}  # fmt: skip
_COMPARISONS = {"EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"}

LAYERS = {
    **{op.lower(): lambda b, op=op: b.op(op, [_floats(b)]) for op in sorted(UNARY - _OWN_OPERANDS)},
    **{
        op.lower(): lambda b, op=op: b.op(
            op, [_floats(b, 1, 9, 1, 8), _floats(b, 12, 1)], dtype="bool" if op in _COMPARISONS else None
        )
        for op in sorted(BINARY - _OWN_OPERANDS)
    },
    **{
        op.lower(): lambda b, op=op: b.op(op, [_floats(b), [1, -1]], keepDims=op == "SUM")
        for op in ("SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD")
    },
    "add_n": lambda b: b.op("ADD_N", [_floats(b), _floats(b), _floats(b)]),
    "arg_max": lambda b: b.op("ARG_MAX", [_image(b), -1], dtype="int32", outputType=2),
    "average_pool": lambda b: b.average_pool(_image(b), (3, 2), 2, padding="same"),
    "batch_matmul": lambda b: b.op("BATCH_MATMUL", [_floats(b, 3, 5, 7), _floats(b, 1, 7, 4)]),
    "batch_matmul_adjoint": lambda b: b.op(
        "BATCH_MATMUL", [_floats(b, 3, 7, 5), _floats(b, 3, 4, 7)], adjX=True, adjY=True
    ),
    "batch_to_space": lambda b: b.op("BATCH_TO_SPACE_ND", [_floats(b, 4, 3, 5, 2), [2, 2], [[0, 0], [0, 0]]]),
    "branches": _branches,
    "broadcast_to": lambda b: b.op("BROADCAST_TO", [_floats(b, 1, 8), [3, 5, 8]]),
    "conv": lambda b: b.conv(_image(b), 6, 3, 2),
    "conv_3d": _conv_3d,
    "conv_dilated": lambda b: b.conv(_image(b), 6, (3, 2), padding="valid", dilation=3),
    "conv_grouped": lambda b: b.conv(_image(b), 6, groups=2),
    "conv_int16": lambda b: b.conv(_image(b, "int16"), 6),
    "conv_uint8": lambda b: b.conv(_image(b, "uint8"), 6),
    "cumsum": lambda b: b.op("CUMSUM", [_floats(b), 1]),
    "dense": lambda b: b.dense(_image(b), 10),
    "dense_on_rows": lambda b: b.op(
        "FULLY_CONNECTED", [_floats(b, 2, 5, 8), _weights(b, 3, 8), None], keepNumDims=True
    ),
    "depth_to_space": lambda b: b.op("DEPTH_TO_SPACE", [_image(b)], blockSize=2),
    "depthwise": lambda b: b.depthwise(_image(b), 5, (2, 1), multiplier=2),
    "detector": detector,
    "embedding_lookup": lambda b: b.op(
        "EMBEDDING_LOOKUP", [b.input((6,), dtype="int32"), _weights(b, 20, 4)], dtype="float32"
    ),
    "expand_dims": lambda b: b.op("EXPAND_DIMS", [_floats(b, 5, 8), [-1]]),
    "fill": lambda b: b.op("FILL", [[3, 4], b.input((), dtype="float32")]),
    "float_edges": lambda b: b.dequantize(b.conv(b.quantize(_floats(b)), 4)),
    "gather": lambda b: b.op("GATHER", [_floats(b), _indices(b, 5)], axis=2),
    "gather_nd": lambda b: b.op("GATHER_ND", [_floats(b), _indices(b, 5, 2)]),
    "if": choice,
    "lstm": _lstm,
    "max_pool": lambda b: b.max_pool(_image(b), 3, 2),
    "mean": lambda b: b.mean(_image(b)),
    "mean_float": lambda b: b.mean(_floats(b), keep_dims=True),
    "mirror_pad": lambda b: b.op("MIRROR_PAD", [_image(b), [[0, 0], [1, 2], [2, 1], [0, 0]]]),
    "one_hot": lambda b: b.op(
        "ONE_HOT", [b.input((6,), dtype="int32"), 5, _weights(b), _weights(b)], dtype="float32", axis=-1
    ),
    "pack": lambda b: b.op("PACK", [_floats(b, 5, 8), _floats(b, 5, 8)], axis=1, valuesCount=2),
    "pad": lambda b: b.op("PAD", [_image(b), [[0, 0], [1, 2], [0, 3], [0, 0]]]),
    "prelu": lambda b: b.op("PRELU", [_floats(b), _weights(b, 1, 1, 8)]),
    "reshape": lambda b: b.reshape(_image(b), (1, -1, 4)),
    "resize_bilinear": lambda b: b.resize(_image(b), (20, 7)),
    "resize_nearest": lambda b: b.resize(_image(b), (18, 24), nearest=True),
    "rfft2d": lambda b: b.op("RFFT2D", [_floats(b, 2, 8, 16), [8, 16]], dtype="complex64"),
    "rnn": lambda b: _rnn(b, "RNN", 1, 10),
    "scatter_nd": lambda b: b.op("SCATTER_ND", [_indices(b, 3, 1), _floats(b, 3, 4), [6, 4]]),
    "select": lambda b: b.op(
        "SELECT_V2", [b.input((12, 1), dtype="bool"), _floats(b), _floats(b)], dtype="float32"
    ),
    "self_flattening": self_flattening,
    "sequence_rnn": lambda b: _rnn(b, "UNIDIRECTIONAL_SEQUENCE_RNN", 1, 7, 10),
    "slice": lambda b: b.op("SLICE", [_image(b), [0, 2, 1, 0], [1, -1, 5, 4]]),
    "space_to_batch": lambda b: b.op("SPACE_TO_BATCH_ND", [_floats(b), [2, 2], [[1, 0], [0, 0]]]),
    "space_to_depth": lambda b: b.op("SPACE_TO_DEPTH", [_image(b)], blockSize=3),
    "split": lambda b: _several(b, "SPLIT", [3, _floats(b)], [(1, 9, 12, 4)] * 2, numSplits=2),
    "split_v": lambda b: _several(
        b, "SPLIT_V", [_floats(b), [2, -1], 1], [(1, 2, 12, 8), (1, 7, 12, 8)], numSplits=2
    ),
    "squeeze": lambda b: b.op("SQUEEZE", [_floats(b, 1, 5, 1, 3)], squeezeDims=(2,)),
    "strided_slice": lambda b: b.op(
        "STRIDED_SLICE", [_image(b), [0, 1, -2, 3], [1, 8, 0, 4], [1, 3, -2, 1]], endMask=2, shrinkAxisMask=8
    ),
    "svdf": _svdf,
    "tile": lambda b: b.op("TILE", [_floats(b, 2, 3), [3, 2]]),
    "transpose": lambda b: b.transpose(_image(b), (0, 3, 1, 2)),
    "transpose_conv": lambda b: b.transpose_conv(_image(b), 4, 3),
    "transpose_conv_int16": lambda b: b.transpose_conv(_image(b, "int16"), 4),
    "unpack": lambda b: _several(b, "UNPACK", [_floats(b, 5, 3)], [(5,)] * 3, axis=1, num=3),
    "variable": _accumulator,
    "while": loop,
}


def model_bytes(layers, **arguments):
    """The file of one of `LAYERS`, given by name or as a function."""
    builder = ModelBuilder()
    outputs = LAYERS.get(layers, layers)(builder, **arguments)
    return builder.to_bytes(*(outputs if isinstance(outputs, list) else [outputs]))


def graph_of(layers, *input_shapes, **arguments):
    return read_graph(model_bytes(layers, **arguments), "model.tflite", input_shapes)


def repacked(data, change):
    """The file after `change` has worked on its tables, through the schema's own classes and not our writer."""
    model = schema_py_generated.ModelT.InitFromPackedBuf(data)
    change(model)
    builder = flatbuffers.Builder(1024)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())
