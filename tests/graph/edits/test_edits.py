"""An edited graph is handed to compilers, so it must be a model that LiteRT runs."""

import pytest

from npuscope.graph.edits.quantisable import can_quantise, quantisable
from npuscope.graph.edits.quantise import in_int8, quantised
from npuscope.graph.edits.substitutes import substituted, substitutes_for
from npuscope.graph.edits.trim import without
from npuscope.graph.edits.widths import factorised, with_filters
from npuscope.graph.reader import read_graph
from npuscope.graph.writer import write_graph
from tests.graph import litert, zoo


def written(edit):
    graph = read_graph(write_graph(edit.graph), "edited")
    assert graph.warnings == ()
    assert litert.output_shapes(graph.data) == [tensor.shape for tensor in graph.main.outputs]
    return graph


def ops(graph):
    return [operator.op for operator in graph.main.operators]


def residual(b, dtype="int8"):
    x = b.conv(b.input(zoo.IMAGE, dtype=dtype), 16)
    return b.softmax(b.dense(b.max_pool(b.add(x, b.conv(b.depthwise(x), 16))), 10))


def test_quantising_a_whole_model_leaves_float_only_at_its_ends():
    graph = zoo.graph_of(residual, dtype="float32")
    edit = in_int8(graph, "float32")
    edited = written(edit)
    assert edit.has_stand_ins and ops(edited) == ["QUANTIZE", *ops(graph), "DEQUANTIZE"]
    assert [each for each in edited.main.tensors if each.is_float] == [
        *edited.main.inputs,
        *edited.main.outputs,
    ]
    assert edited.weights_bytes == zoo.graph_of(residual).weights_bytes
    assert edit.graph.size_bytes == pytest.approx(edited.size_bytes, rel=0.05)


def test_quantising_an_island_removes_the_conversions_around_it():
    graph = zoo.graph_of(lambda b: b.conv(b.quantize(b.op("ABS", [b.dequantize(b.input(zoo.IMAGE))])), 4))
    edit = quantised(graph, quantisable(graph.main))
    assert not edit.has_stand_ins
    assert ops(written(edit)) == ["ABS", "CONV_2D"]
    assert list(edit.origins) == [1, 3]


def test_an_operator_with_no_int8_kernel_stays_in_float_between_conversions():
    graph = zoo.graph_of(lambda b: b.conv(b.op("SIN", [b.conv(b.input(zoo.IMAGE, dtype="float32"), 4)]), 4))
    edit = in_int8(graph, "float32")
    assert ops(written(edit))[1:-1] == ["CONV_2D", "DEQUANTIZE", "SIN", "QUANTIZE", "CONV_2D"]


def test_a_layer_is_not_quantised_for_a_float_bias_alone():
    def layers(b):
        bias = b.input((3,), dtype="float32")
        return b.op("FULLY_CONNECTED", [b.input((1, 8), dtype="int16"), b.random_constant((3, 8)), bias])

    main = zoo.graph_of(layers).main
    assert not can_quantise(main.operators[0], main)


def test_int16_layers_become_int8_with_int32_biases():
    _, conv, _ = written(in_int8(zoo.graph_of("conv_int16"), "int16")).main.operators
    assert [tensor.dtype for tensor in conv.inputs + conv.outputs] == ["int8", "int8", "int32", "int8"]


def test_removed_operators_leave_new_inputs_and_outputs():
    graph = zoo.graph_of("float_edges")
    first, conv, last = graph.main.operators
    edited = written(without(graph, [first, last]))
    assert [tensor.dtype for tensor in edited.main.inputs + edited.main.outputs] == ["int8", "int8"]
    assert without(graph, [first, conv, last]) is None


def test_new_filter_counts_reach_the_layers_that_follow():
    graph = zoo.graph_of(residual)
    stem, _, second, *_ = graph.main.operators
    edited = written(with_filters(graph, {stem: 8, second: 8}))
    assert [operator.outputs[0].shape[-1] for operator in edited.main.operators] == [8, 8, 8, 8, 8, 10, 10]


def test_filter_counts_may_not_break_a_sum_or_change_an_output():
    graph = zoo.graph_of(residual)
    assert with_filters(graph, {graph.main.operators[0]: 8}) is None
    assert with_filters(graph, {graph.main.operators[-2]: 5}) is None


@pytest.mark.parametrize(
    "layers", [lambda b: b.dense(b.input((1, 256)), 256), lambda b: b.conv(b.input((1, 8, 8, 64)), 128, 3, 2)]
)
def test_a_factorised_layer_has_at_most_about_half_its_weights(layers):
    graph = zoo.graph_of(layers)
    edited = written(factorised(graph, graph.main.operators))
    assert edited.main.outputs[0].shape == graph.main.outputs[0].shape
    assert 0.3 < edited.weights_bytes / graph.weights_bytes < 0.52


def linear(b):
    return b.conv(b.input(zoo.IMAGE), 8, activation=None)


def silu(b):
    x = linear(b)
    return b.mul(x, b.op("LOGISTIC", [x]))


def shared_activation(b):
    x = linear(b)
    return [x, b.op("HARD_SWISH", [x])]


def atrous(b):
    x = b.op("SPACE_TO_BATCH_ND", [b.input((1, 8, 8, 4)), [2, 2], [[2, 2], [2, 2]]])
    return b.op("BATCH_TO_SPACE_ND", [b.depthwise(x, padding="valid"), [2, 2], [[0, 0], [0, 0]]])


def substituted_last(layers):
    graph = zoo.graph_of(layers)
    substitute = next(substitutes_for(graph.main.operators[-1], graph.main, retraining=True))
    return graph, substitute, written(substituted(graph, [substitute]))


@pytest.mark.parametrize(
    ("layers", "expected", "is_exact"),
    [
        (lambda b: b.op("HARD_SWISH", [linear(b)]), ["CONV_2D"], False),
        (lambda b: b.op("RELU6", [linear(b)]), ["CONV_2D"], True),
        (silu, ["CONV_2D"], False),
        (shared_activation, ["CONV_2D", "RELU"], False),
        (atrous, ["DEPTHWISE_CONV_2D"], True),
        (lambda b: b.op("PAD", [linear(b), [[0, 0], [0, 0], [0, 0], [0, 8]]]), ["CONV_2D", "CONV_2D"], True),
        ("resize_bilinear", ["RESIZE_NEAREST_NEIGHBOR"], False),
        ("mirror_pad", ["PAD"], False),
        ("conv_grouped", ["CONV_2D"], True),
        ("transpose_conv", ["RESIZE_NEAREST_NEIGHBOR", "CONV_2D"], False),
        ("mean", ["AVERAGE_POOL_2D", "RESHAPE"], True),
    ],
)
def test_a_substitute_keeps_the_models_shape(layers, expected, is_exact):
    graph, substitute, edited = substituted_last(layers)
    assert (ops(edited), substitute.fidelity != "retrained") == (expected, is_exact)
    assert edited.main.outputs[-1].shape == graph.main.outputs[-1].shape


@pytest.mark.parametrize("name", ["batch_to_space", "transpose", "sum", "lstm"])
def test_most_operators_have_no_substitute(name):
    graph = zoo.graph_of(name)
    assert not list(substitutes_for(graph.main.operators[-1], graph.main, retraining=True))
