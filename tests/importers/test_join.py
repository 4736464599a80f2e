import json

import pytest

from npuscope.errors import InputError
from npuscope.graph.builder import ModelBuilder
from npuscope.graph.matching import RunNode, match_operators
from npuscope.importers.detect import read_log
from tests.importers import logs
from tests.importers.logs import COMPILED_LAYERS, LAYERS, benchmark_log, codes, runner_json

SMALL, COMPILED = logs.small_model(), logs.compiled_model()
CONV_MACS, DENSE_MACS = 8 * 8 * 4 * 27, 256 * 5
NEUTRON_ROWS = (("NeutronDelegate", "[logits]:2", 0.06), ("SOFTMAX", "[scores]:1", 0.007))
PLAIN_LOGS = [runner_json(), logs.tflm_log(), json.dumps(logs.zephelin_events()), benchmark_log()]
COMPILED_LOGS = [
    runner_json(COMPILED_LAYERS),
    logs.tflm_csv(COMPILED_LAYERS),
    json.dumps(logs.zephelin_events(COMPILED_LAYERS)),
    benchmark_log(NEUTRON_ROWS, before=logs.NEUTRON),
]
FORMATS = ["modelrunner", "tflm", "zephelin", "benchmark"]


def operators(text, graph):
    return [node.operators for node in read_log(text, graph=graph).top_nodes]


def other_model():
    model = ModelBuilder("other.tflite")
    return model.build(model.mean(model.depthwise(model.input([1, 8, 8, 3]), 3, name="blur")))


@pytest.mark.parametrize("text", PLAIN_LOGS, ids=FORMATS)
def test_each_layer_gets_its_operator_shapes_and_macs(text):
    profile = read_log(text, graph=SMALL)
    assert [(node.operators, node.name) for node in profile.nodes] == [([n], LAYERS[n][1]) for n in range(3)]
    conv = profile.nodes[0]
    assert (conv.macs, conv.input_shapes[0], conv.output_shapes) == (CONV_MACS, [1, 8, 8, 3], [[1, 8, 8, 4]])
    assert (profile.model, profile.memory.weights_bytes) == (SMALL.info, SMALL.weights_bytes)
    assert profile.memory.activation_bytes == conv.live_bytes == 192 + 256


@pytest.mark.parametrize("text", PLAIN_LOGS + COMPILED_LOGS, ids=FORMATS * 2)
def test_without_a_model_no_node_names_an_operator(text):
    assert not any(operators(text, None))


@pytest.mark.parametrize("text", COMPILED_LOGS, ids=FORMATS)
def test_a_compiled_graph_lists_the_operators_that_it_replaced(text):
    graph, softmax = read_log(text, graph=SMALL).nodes
    assert (graph.operators, softmax.operators, graph.macs) == ([0, 1], [2], CONV_MACS + DENSE_MACS)
    assert (graph.input_shapes, graph.output_shapes) == ([[1, 8, 8, 3]], [[1, 5]])


@pytest.mark.parametrize("text", COMPILED_LOGS, ids=FORMATS)
def test_the_compiled_file_joins_too_but_gives_no_macs_or_plan(text):
    profile = read_log(text, graph=COMPILED)
    assert [node.operators for node in profile.nodes] == [[0], [1]]
    assert (profile.nodes[0].macs, profile.memory.activation_bytes) == (None, None)


@pytest.mark.parametrize(
    "text", [*PLAIN_LOGS, *COMPILED_LOGS, logs.compiler_log()], ids=[*FORMATS * 2, "compiler"]
)
def test_another_model_is_refused(text):
    with pytest.raises(InputError, match=r"other\.tflite does not match"):
        read_log(text, graph=other_model())


@pytest.mark.parametrize(
    ("text", "graph", "difference"),
    [
        (runner_json(), logs.small_model(size=16), "its inputs are"),
        (runner_json(model_size=SMALL.size_bytes + 1), SMALL, "bytes"),
        (runner_json().replace("logits", "outputs"), SMALL, "is called 'logits'"),
        (runner_json(), COMPILED, "2 operators"),
        (runner_json(COMPILED_LAYERS).replace("logits", "outputs"), SMALL, "no tensor 'outputs'"),
        (runner_json([("NeutronGraph", "features", 5)]), SMALL, "does not end with 'features'"),
        (benchmark_log(logs.VX_ROWS[:1], before=logs.VX), SMALL, "SOFTMAX, is in no layer"),
        (benchmark_log(before=["The input model file size (MB): 4.5"]), SMALL, "bytes"),
        (logs.example_console("5 ms", model="pets"), SMALL, "bytes"),
        (logs.compiler_log({"subgraph_999": 5}), COMPILED, "no subgraph_999"),
        (logs.tflm_tags({"CONV_2D": 9}), SMALL, "FULLY_CONNECTED"),
    ],
)
def test_a_model_that_differs_in_one_thing_is_refused(text, graph, difference):
    with pytest.raises(InputError, match=f"does not match.*{difference}"):
        read_log(text, graph=graph)


def test_operators_that_the_compiler_added_list_none():
    layers = [("NeutronGraph", "logits/conv/pad", 60), ("SLICE", "logits/conv", 1), ("RESHAPE", "logits", 1)]
    assert operators(runner_json([*layers, LAYERS[2]]), SMALL) == [[0, 1], [], [], [2]]


def test_a_delegate_covers_what_leads_to_its_outputs():
    assert operators(benchmark_log(logs.VX_ROWS, before=logs.VX), SMALL) == [[0, 1], [2]]


def test_xnnpack_kernels_are_tied_where_their_order_proves_it():
    kinds = ["Convolution (NHWC, QC8) IGEMM", "Fully Connected (NC, QS8) GEMM"]
    rows = [(kind, f"Delegate/{kind}:{n}", 0.1) for n, kind in enumerate(kinds)]
    assert operators(benchmark_log([*rows, logs.ROWS[2]]), SMALL) == [[0], [1], [2]]
    assert operators(benchmark_log([rows[0], logs.ROWS[2]]), SMALL) == [[], [2]]


def test_totals_by_type_list_every_operator_of_the_type():
    assert operators(logs.tflm_tags({op: ticks for op, _, ticks in LAYERS[::-1]}), SMALL) == [[2], [1], [0]]


def test_a_compilers_log_ties_only_what_it_shows():
    assert operators(logs.compiler_log(converted=5), SMALL) == [[0, 1, 2]]
    assert operators(logs.compiler_log(), COMPILED) == [[0]]
    assert "operators_unknown" in codes(read_log(logs.compiler_log(), graph=SMALL))


def test_unnamed_layers_around_two_compiled_graphs_are_not_guessed():
    profile = read_log(
        logs.tflm_log([("NeutronGraph", "", 900), ("NeutronGraph", "", 80), LAYERS[2]]), graph=SMALL
    )
    assert not any(node.operators for node in profile.nodes) and "operators_unknown" in codes(profile)


def test_a_model_that_cannot_be_checked_is_said_to_be_so():
    assert "model_unchecked" in codes(read_log(logs.kit_console().replace("NPU", "CPU"), graph=SMALL))


def test_a_branch_that_either_graph_could_hold_is_placed_only_if_all_outputs_are_known():
    model = ModelBuilder()
    stem = model.conv(model.input([1, 4, 4, 4]), 4, 1, name="stem")
    branch = model.conv(stem, 4, 1, name="branch")
    graph = model.build(model.add(model.softmax(stem, name="gate"), branch, name="sum"))
    steps = [
        RunNode("NeutronGraph", ("stem",), True),
        RunNode("SOFTMAX", ("gate",)),
        RunNode("NeutronGraph", ("sum",), True),
    ]
    assert match_operators(steps, graph, all_outputs=True).operators == [[0], [2], [1, 3]]
    assert match_operators(steps, graph, all_outputs=False).operators == [[], [2], []]


@pytest.mark.parametrize("key", ["datatype", "data_type"])
def test_the_float_twin_of_a_quantised_model_is_refused(key):
    def reply(dtype):
        return runner_json(inputs=[{key: dtype, "shape": [1, 8, 8, 3]}])

    with pytest.raises(InputError, match="its input is int8, not float32"):
        read_log(reply("FLOAT32"), graph=SMALL)
    for dtype in ("INT8", "UINT8", "NoType", ""):
        assert operators(reply(dtype), SMALL) == [[0], [1], [2]]


def test_an_original_must_be_near_the_size_of_the_compiled_file():
    near = read_log(runner_json(COMPILED_LAYERS, model_size=9000), graph=SMALL)
    assert (near.model.size_bytes, near.settings["compiled_size_bytes"]) == (SMALL.size_bytes, 9000)
    with pytest.raises(InputError, match="would not compile to 900000"):
        read_log(runner_json(COMPILED_LAYERS, model_size=900_000), graph=SMALL)
