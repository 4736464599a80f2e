import pytest
from hypothesis import given
from hypothesis import strategies as st

from npuscope.graph.builder import ModelBuilder
from npuscope.graph.load import load_graph
from npuscope.graph.model import Quantisation
from npuscope.graph.partitions import execution_plan
from npuscope.importers.tie import add_layers, tie_coverage
from npuscope.importers.xnnpack import Event, tflite_name
from npuscope.probe.delegates import Delegate
from npuscope.probe.runtimes import open_session
from npuscope.profile import Latency, Profile
from tests.support.measuring import neutron_model, quick_run, small_model, warnings_of
from tests.support.tflite import c_library

CONV, DEPTHWISE = "Convolution (NHWC, QC8) IGEMM", "Convolution (NHWC, QC8) DWConv"
DENSE = "Fully Connected (NC, QS8) GEMM"
UNIT_LENGTH = Quantisation((1 / 128,), (0,))


def kernel(name, us=1):
    return Event("kernel", name, 0, 0, us * 1000)


def operator(name, number, us=1, subgraph=0):
    return Event("operator", name, number, subgraph, us * 1000)


def tied(events, graph):
    profile = Profile(type="on_device", latency=Latency(basis="measured"))
    add_layers(profile, events, graph, "npu")
    return profile


def summary(profile):
    return [(node.op, node.operators, round(node.ms * 1000)) for node in profile.nodes]


def real_events(graph, library, folder):
    path = folder / "model.tflite"
    path.write_bytes(graph.data)
    xnnpack = Delegate("xnnpack", "cpu", None, {})
    with open_session(str(path), xnnpack, library=library, threads=1, profile=True, python=False) as session:
        session.fill(0)
        return [Event(*event) for event in session.profiled_invoke()]


@pytest.fixture(params=["LiteRT", "C library"])
def library(request, monkeypatch):
    path = None if request.param == "LiteRT" else str(c_library())
    monkeypatch.setenv("TFLITE_LIBRARY_PATH", path or "")
    return path


@pytest.mark.parametrize("slow_branch", [0, 2])
def test_the_one_slow_layer_of_a_branched_model_is_named(library, slow_branch):
    """All the convolutions give the same kernel, and the first branch runs last, behind a CPU operator."""
    builder = ModelBuilder()
    x = builder.input((1, 48, 48, 32))
    ends = []
    for branch in range(3):
        start = builder.op("L2_NORMALIZATION", [x], quantisation=UNIT_LENGTH) if branch == 0 else x
        size = 15 if branch == slow_branch else 2
        ends.append(builder.conv(start, 32, size, name="slow" if branch == slow_branch else f"quick{branch}"))
    graph = builder.build(builder.add(builder.add(ends[0], ends[1]), ends[2]))

    profile = quick_run(graph, runs=10)

    slowest = max(profile.nodes, key=lambda node: node.ms)
    slow = next(each for each in graph.main.operators if each.name == "slow")
    assert (slowest.name, slowest.op, slowest.operators) == ("slow", "CONV_2D", [slow.index])
    assert sorted(index for node in profile.nodes for index in node.operators) == list(range(6))
    assert "untied_layers" not in warnings_of(profile)


@given(
    st.lists(st.tuples(st.sampled_from(["conv", "cpu", "add"]), st.integers(0, 99)), min_size=1, max_size=12)
)
def test_every_operator_of_a_random_graph_is_tied_to_its_own_kind_of_event(tmp_path_factory, steps):
    builder = ModelBuilder(dtype="float32")
    tensors, unread = [builder.input((1, 4, 4, 4))], set()
    for kind, pick in steps:
        inputs = [tensors[pick % len(tensors)], *tensors[-1:] * (kind == "add")]
        if kind == "conv":
            made = builder.depthwise(inputs[0]) if pick % 2 else builder.conv(inputs[0], 4)
        else:
            made = builder.add(*inputs) if kind == "add" else builder.op("L2_NORMALIZATION", inputs)
        unread = unread - set(inputs) | {made}
        tensors.append(made)
    graph = builder.build(*sorted(unread, key=lambda tensor: tensor.index))

    profile = tied(real_events(graph, str(c_library()), tmp_path_factory.mktemp("tie")), graph)

    assert sorted(node.operators for node in profile.nodes) == [[index] for index in range(len(steps))]
    for node in profile.nodes:
        assert ("DWConv" in (node.hardware_op or "")) == (node.op == "DEPTHWISE_CONV_2D")


def test_folded_merged_and_dead_operators_do_not_shift_the_others(library, tmp_path):
    builder = ModelBuilder(dtype="float32")
    x = builder.input((1, 8, 8, 4))
    builder.conv(x, 4, name="dead")
    padded = builder.op("PAD", [x, [[0, 0], [1, 1], [1, 1], [0, 0]]])
    first = builder.op("RELU6", [builder.conv(padded, 4, padding="valid", activation=None, name="first")])
    summed = builder.add(first, x, activation="relu", name="sum")
    graph = builder.build(builder.dense(builder.reshape(summed, (1, 256)), 3, name="last"))

    nodes = {node.name: node for node in tied(real_events(graph, library, tmp_path), graph).nodes}

    assert "dead" not in nodes
    assert nodes["first"].operators == [1, 2, 3]
    assert nodes["sum"].operators == [4]
    assert 6 in nodes["last"].operators


def test_delegation_reorders_independent_branches():
    builder = ModelBuilder()
    x = builder.input((1, 4, 4, 4))
    long = builder.conv(builder.max_pool(builder.conv(x, 4), 1), 4)
    graph = builder.build(builder.add(long, builder.conv(x, 4)))
    plan = execution_plan(graph.main, accelerated=(), xnnpack={0, 2, 3, 4})
    steps = [(step.runner, [each.index for each in step.operators]) for step in plan]
    assert steps == [("xnnpack", [0, 3]), ("cpu", [1]), ("xnnpack", [2, 4])]


def test_kernels_that_xnnpack_adds_count_towards_the_operator_that_they_serve():
    events = [kernel("Convert (NC, F32, QD8)", 2), kernel(CONV, 10), kernel(DEPTHWISE, 5)]
    events += [kernel("Static Reshape (NC)", 1), kernel(DENSE, 7), operator("SOFTMAX", 3, 4)]
    assert summary(tied(events, small_model())) == [
        ("CONV_2D", [0], 12), ("DEPTHWISE_CONV_2D", [1], 5), ("FULLY_CONNECTED", [2], 8), ("SOFTMAX", [3], 4),
    ]  # fmt: skip


def test_operators_that_share_one_kernel_share_one_node():
    builder = ModelBuilder()
    x = builder.conv(builder.input((1, 4, 4, 4)), 4)
    graph = builder.build(builder.mul(x, builder.op("LOGISTIC", [x])))
    profile = tied([kernel(CONV, 9), kernel("Invalid Unary Op", 3)], graph)
    assert summary(profile) == [("CONV_2D", [0], 9), ("LOGISTIC+MUL", [1, 2], 3)]


@pytest.mark.parametrize("kernels", [(CONV, DENSE), (DEPTHWISE, CONV, DENSE), (DENSE, DEPTHWISE, DENSE)])
def test_kernels_that_do_not_fit_the_operators_are_left_untied(kernels):
    graph = small_model()
    profile = tied([*map(kernel, kernels), operator("SOFTMAX", 3)], graph)
    assert [node.operators for node in profile.nodes] == [[]] * len(kernels) + [[3]]
    assert tie_coverage(profile, graph) == (0, 3)


def test_events_in_an_order_that_the_graph_forbids_are_left_untied():
    events = [operator("SOFTMAX", 3), kernel(CONV), kernel(DEPTHWISE), kernel(DENSE)]
    assert [node.operators for node in tied(events, small_model()).nodes] == [[3], [], [], []]


def test_a_partition_that_is_reported_beside_its_kernels_is_counted_once():
    events = [operator("TfLiteXNNPackDelegate", 4, 50), kernel(CONV), kernel(DEPTHWISE), kernel(DENSE)]
    profile = tied([*events, operator("SOFTMAX", 3)], small_model())
    assert [ms for *_, ms in summary(profile)] == [1, 1, 1, 1]


def test_an_npu_and_xnnpack_each_get_their_own_operators():
    profile = tied([operator("NeutronDelegate", 2, 80), kernel("Softmax (NC, F32)")], neutron_model())
    assert summary(profile) == [("NeutronDelegate", [0], 80), ("SOFTMAX", [1], 1)]
    assert [node.unit for node in profile.nodes] == ["npu", "cpu"]


def test_a_split_between_two_delegates_that_the_model_does_not_show_is_not_guessed():
    profile = tied([operator("Vx Delegate", 4), kernel("Softmax (NC, F32)")], small_model())
    assert [node.operators for node in profile.nodes] == [[], []]


def test_a_loops_body_is_summed_under_the_loop():
    trip = [operator("LESS", 0, 1, subgraph=1), operator("ADD", 0, 2, subgraph=2)]
    profile = tied([operator("WHILE", 0, 12), *trip * 3], None)
    assert summary(profile) == [("WHILE", [0], 12), ("LESS", [], 3), ("ADD", [], 6)]
    assert [node.parent for node in profile.nodes] == [None, 0, 0]


def test_an_untied_kernel_has_the_tflite_name_only_where_that_is_certain():
    names = ["Transpose (ND, X32) Transpose", "Max Pooling (NHWC, S8)", DEPTHWISE, "Copy (NC, X8)"]
    assert [tflite_name(kernel(name)) for name in names] == [
        "TRANSPOSE",
        "MAX_POOL_2D",
        "DEPTHWISE_CONV_2D",
        "Copy",
    ]


@pytest.mark.parametrize(
    "name", ["movenet_single_pose_lightning_ptq", "ssd_mobilenet_v1_1_default_1", "yolo_face_detect"]
)
def test_all_weighted_layers_of_real_models_are_tied(library, shared, tmp_path, name):
    graph = load_graph(shared / "models" / f"{name}.tflite")
    profile = tied(real_events(graph, library, tmp_path), graph)
    count, total = tie_coverage(profile, graph)
    assert count == total > 20
    assert all(node.operators for node in profile.nodes)
