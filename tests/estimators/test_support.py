"""Which operators each Linux engine takes, against the real runtime where there is one."""

from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import npuscope
from benchmarks.cortex_a import layers
from npuscope import ModelBuilder
from npuscope.estimators.xnnpack import support
from npuscope.graph.load import load_graph
from npuscope.graph.model import Quantisation
from npuscope.graph.precision import dtype_of
from tests.estimators.test_rules import codes, modelled
from tests.graph import zoo
from tests.support import models


def in_litert(graph):
    """`None` if it refuses the model, else whether XNNPACK takes part."""
    try:
        interpreter = Interpreter(model_content=graph.data)
        interpreter.allocate_tensors()
        for entry in interpreter.get_input_details():
            value = min(127, entry["quantization"][1] + 100) if entry["quantization"][0] else 1
            interpreter.set_tensor(entry["index"], np.full(entry["shape"], value, entry["dtype"]))
        interpreter.invoke()
    except (RuntimeError, ValueError):
        return None
    return any(node["op_name"] == "DELEGATE" for node in interpreter._get_ops_details())


def test_refusals_and_xnnpacks_coverage_are_those_of_the_real_runtime():
    wrong, checked = set(), 0
    for graph in layers.models([(10, 10, 4)]):
        operator = graph.main.operators[0]
        problem, delegated = support.problem(operator), in_litert(graph)
        refused = problem is not None and problem.code != "needs_newer_runtime"
        if refused != (delegated is None) or (not refused and support.takes(operator) != delegated):
            wrong.add((operator.op, dtype_of(operator), operator.outputs[0].dtype, delegated))
        checked += 1
    assert (sorted(wrong, key=str), checked > 1000) == ([], True)


@pytest.mark.parametrize("name", sorted(zoo.LAYERS))
def test_no_valid_layer_is_refused(name):
    assert modelled(zoo.graph_of(name), "imx8mm").runnable


def _one(op, dtype="int8", shape=(1, 8, 8, 8), **options):
    builder = ModelBuilder(dtype=dtype)
    return builder.build(builder.op(op, [builder.input(shape)], **options))


@pytest.mark.parametrize(
    ("graph", "code"),
    [
        (_one("HARD_SWISH", "int16"), "unsupported_type"),
        (_one("STABLEHLO_ABS", "float32"), "unsupported_operator"),
        (_one("SOFTMAX", quantisation=Quantisation((0.3,), (5,)), beta=1.0), "unsupported_use"),
        (_one("L2_NORMALIZATION", shape=(2,) * 5), "unsupported_use"),
    ],
)
def test_what_tflite_refuses_cannot_run_on_a_linux_cpu(graph, code):
    profile = modelled(graph, "imx93", "cpu")
    assert (in_litert(graph), profile.runnable, codes(profile)[0]) == (None, False, code)


def test_a_kernel_that_only_a_newer_runtime_has_is_in_doubt():
    profile = modelled(_one("SQRT"), "imx8mm")
    assert (profile.runnable, codes(profile)[0]) == (None, "needs_newer_runtime")


def test_an_npu_that_takes_a_layer_needs_no_cpu_kernel_for_it():
    assert npuscope.estimate(_one("HARD_SWISH", "int16"), "imx93", save=False).runnable


def test_a_file_that_tflite_cannot_open_runs_only_after_a_compiler():
    builder = ModelBuilder()
    data = builder.to_bytes(builder.depthwise(builder.input((1, 8, 8, 8))))

    def give_the_bias_its_filters_axis(model):
        bias = model.subgraphs[0].operators[0].inputs[2]
        model.subgraphs[0].tensors[bias].quantization.quantizedDimension = 3

    graph = zoo.read_graph(zoo.repacked(data, give_the_bias_its_filters_axis), "old.tflite")
    assert in_litert(graph) is None
    runnable = [modelled(graph, *engine).runnable for engine in (("imx8mp", "cpu"), ("imx8mp",), ("imx93",))]
    assert runnable == [False, False, True]


def test_an_operator_with_no_cost_model_gives_a_lower_bound_on_every_unit():
    for engine, unit in (("cpu", "cpu"), ("npu", "npu")):
        profile = modelled(zoo.graph_of("scatter_nd"), "imx8mp", engine)
        assert (profile.latency.ms, profile.nodes[0].unit) == (None, unit)
        assert "SCATTER_ND has no cost model" in profile.warnings[-1].message


def test_unlike_kernels_get_unlike_times():
    shape = (1, 128, 128, 32)
    sign = _one("SIGN", "float32", shape)
    normalisation = _one("LOCAL_RESPONSE_NORMALIZATION", "float32", shape, radius=2, beta=0.75)
    assert modelled(normalisation, "imx8mm").latency.ms > 10 * modelled(sign, "imx8mm").latency.ms


def _select(builder, x):
    condition = builder.op("GREATER", [x, x], dtype="bool")
    return builder.op("SELECT", [condition, x, x], dtype="int8", quantisation=x.quantisation)


def _new_axis(builder, x):
    sliced = builder.op("STRIDED_SLICE", [x, [0, 0], [0, 1], [1, 1]], newAxisMask=1)
    return builder.reshape(sliced, x.shape)


def _long_axis(builder, x):
    return builder.reshape(builder.reshape(builder.resize(x, 64), (1, 65_536)), (1, 64, 64, 16))


@pytest.mark.parametrize("engine", ["npu", "gpu"])
@pytest.mark.parametrize(
    ("graph", "fallbacks"),
    [
        (models.convolutions(dtype="int16"), {"CONV_2D": "the output is int16"}),
        (zoo.graph_of("self_flattening"), {"PACK": "no int32 PACK", "RESHAPE": "computed"}),
        (models.around(_new_axis), {"STRIDED_SLICE": "new-axis mask"}),
        (models.around(_long_axis), {"RESHAPE": "axis is 65536; the limit is 65535"}),
        (models.around(_select), {"SELECT": "no int8 SELECT"}),
        (zoo.graph_of("lstm"), {"UNIDIRECTIONAL_SEQUENCE_LSTM": "only an 8-bit LSTM"}),
        (zoo.graph_of("batch_matmul_adjoint"), {"BATCH_MATMUL": "both operands are transposed"}),
        (zoo.graph_of("greater"), {}),
    ],
)
def test_the_vx_delegate_leaves_these_to_the_cpu(graph, fallbacks, engine):
    found = {node.op: node.fallback_reason for node in modelled(graph, "imx8mp", engine).fallbacks}
    assert found.keys() == fallbacks.keys()
    assert all(words in found[op] for op, words in fallbacks.items())


def test_the_vx_npu_takes_float_layers_slowly_and_says_to_use_the_cpu():
    graph = models.convolutions(dtype="float32")
    on_npu, on_cpu = modelled(graph, "imx8mp"), modelled(graph, "imx8mp", "cpu", threads=4)
    assert (on_npu.engine, on_npu.fallbacks) == ("npu", [])
    assert on_npu.latency.ms > 10 * on_cpu.latency.ms
    assert (codes(on_npu)[0], "--engine cpu and --threads 4" in on_npu.warnings[0].message) == (
        "float_model",
        True,
    )


@pytest.mark.parametrize(
    "middle",
    [
        lambda builder, x: builder.resize(x, 48),
        lambda builder, x: builder.resize(x, 32),
        lambda builder, x: builder.depthwise(x, 5, 4),
        lambda builder, x: builder.transpose_conv(x, 8, 4, 4),
        lambda builder, x: builder.average_pool(x, 9, 1, padding="same"),
        lambda builder, x: builder.op("MAXIMUM", [x, builder.conv(x, 16, activation=None)]),
    ],
)
def test_the_rules_for_the_ethos_u_agree_with_vela(middle):
    graph = models.around(middle)
    by_vela = npuscope.estimate(graph, "imx93", save=False)
    assert by_vela.latency.basis == "vendor"
    assert [node.unit for node in modelled(graph, "imx93").nodes] == [
        node.unit for node in by_vela.nodes if node.operators
    ]


def test_the_verdicts_on_real_models_are_those_of_the_real_runtime(shared):
    for path in sorted([*shared.glob("models/*.tflite"), *shared.glob("cases/*.tflite")]):
        graph = load_graph(path)
        # The transposed convolution's size is an input, which made-up data would get wrong.
        if graph.size_bytes < 1_000_000 and not graph.compilation and "seanet_transpose" not in path.name:
            runnable = modelled(graph, "imx8mm").runnable
            runs = in_litert(replace(graph, data=path.read_bytes())) is not None
            assert runnable in (runs, None), path.name
