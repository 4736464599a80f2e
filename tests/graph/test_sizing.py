import pytest

from npuscope.errors import InputError
from npuscope.graph.load import load_graph
from npuscope.graph.reader import read_graph
from npuscope.graph.sizing import reexported
from tests.graph import litert, zoo


def open_image(b):
    return b.conv(b.conv(b.input((1, -1, -1, 3), name="serving_default_image:0"), 8, 3, 2), 4)


def two_inputs(b):
    return [b.conv(b.input((1, 8, 8, 3), name="fixed"), 4), b.conv(b.input((1, -1, 8, 3), name="open"), 4)]


def classifier(b):
    x = b.global_average_pool(b.conv(b.input((1, 16, 16, 3)), 8, 3, 2))
    return b.dense(b.reshape(x, (1, 8)), 5)


def segmenter(b):
    skip = b.conv(b.input((1, 16, 16, 3)), 8)
    x = b.add(skip, b.resize(b.conv(skip, 8, 3, 2), 16))
    return b.reshape(b.transpose_conv(x, 2), (1, 32 * 32, 2))


def flattener(b):
    return b.dense(b.conv(b.input((1, 16, 16, 3)), 4), 5)


def codes(graph):
    return [warning.code for warning in graph.warnings]


def test_an_open_size_is_assumed_with_a_warning_that_names_it():
    (warning,) = zoo.graph_of(open_image).warnings
    assert warning.code == "guessed_size"
    assert all(part in warning.message for part in ("1x?x?x3", "assumes 1x1x1x3", "--input-shape"))


def test_an_open_batch_gets_a_milder_warning():
    (warning,) = zoo.graph_of(lambda b: b.conv(b.input((-1, 8, 8, 3)), 4)).warnings
    assert "batch size" in warning.message and "1x8x8x3 is assumed" in warning.message


@pytest.mark.parametrize(
    "text",
    ["1x20x30x3", "1,20,30,3", "[1, 20, 30, 3]", "(1,20,30,3)", "1X20X30X3", "1\u00d720\u00d730\u00d73",
     "image=1x20x30x3", "serving_default_image:0=1x20x30x3"],
)  # fmt: skip
def test_a_given_size_settles_every_shape_as_litert_would(text):
    graph = zoo.graph_of(open_image, text)
    expected = litert.output_shapes(zoo.model_bytes(open_image), resized=[1, 20, 30, 3])
    assert [graph.main.outputs[0].shape] == litert.output_shapes(graph.data) == expected
    assert graph.warnings == ()


def test_a_resized_graph_keeps_the_identity_of_the_users_file():
    original = zoo.graph_of(open_image)
    resized = load_graph(original, ["1x20x30x3"])
    assert resized.info == original.info and resized.data != original.data


def test_an_unnamed_shape_goes_to_the_only_open_input():
    graph = zoo.graph_of(two_inputs, "1x20x8x3")
    assert [tensor.shape for tensor in graph.main.outputs] == [(1, 8, 8, 4), (1, 20, 8, 4)]


def test_an_unnamed_shape_goes_to_the_only_input_of_its_rank():
    graph = zoo.graph_of(lambda b: [b.dense(b.input((1, 8)), 4), classifier(b)], "1x20x20x3")
    assert [tensor.shape for tensor in graph.main.inputs] == [(1, 8), (1, 20, 20, 3)]


def test_anchors_of_the_old_size_leave_no_file_to_write():
    assert zoo.graph_of(zoo.detector, "1x50x4", "1x50x6").needs_export


def test_shapes_that_the_model_computes_are_followed():
    graph = zoo.graph_of(lambda b: zoo.self_flattening(b, (-1, -1, -1, 3)), "2x5x7x3")
    assert graph.main.outputs[0].shape == (2, 35, 4)


@pytest.mark.parametrize("name", ["if", "while"])
def test_a_new_size_reaches_into_subgraphs(name):
    graph = zoo.graph_of(name, ("input_1" if name == "if" else "input") + "=1x20x20x8")
    assert graph.main.outputs[0].shape == graph.subgraphs[-1].outputs[-1].shape == (1, 20, 20, 8)


@pytest.mark.parametrize(("layers", "expected"), [(classifier, (1, 5)), (segmenter, (1, 48 * 80, 2))])
def test_a_fixed_size_is_changed_as_a_new_export_would_and_says_so(layers, expected):
    graph = zoo.graph_of(layers, "1x24x40x3")
    assert [graph.main.outputs[0].shape] == litert.output_shapes(graph.data) == [expected]
    assert codes(graph) == ["resized_model"]


@pytest.mark.parametrize(
    ("layers", "texts", "cause"),
    [
        (open_image, ["224"], "has 4 dimensions"),
        (open_image, ["1x0x8x3"], "Write it like"),
        (open_image, ["1x-1x8x3"], "Write it like"),
        (open_image, ["large"], "Write it like"),
        (open_image, ["1x999999999x999999999x3"], "Write it like"),
        (open_image, ["picture=1x8x8x3"], "no input 'picture'.*serving_default_image:0"),
        (open_image, ["image=1x8x8x3", "image=1x9x9x3"], "two shapes"),
        (open_image, ["1x8x8x3", "1x9x9x3"], "Cannot tell which input"),
        (open_image, ["1x8x8x4"], "cannot take 1x8x8x4, because operator 0"),
        (lambda b: b.custom("NeutronGraph", [b.input((1, 8))]), ["2x8"], "compiled for one input size"),
        (lambda b: b.op("MATRIX_DIAG", [b.input((3,))], shape=(3, 3)), ["4"], "cannot be worked out"),
    ],
)
def test_a_shape_that_cannot_be_used_is_refused_with_the_cause(layers, texts, cause):
    with pytest.raises(InputError, match=cause):
        zoo.graph_of(layers, *texts)


def test_a_size_that_depends_on_the_data_is_named():
    def mark_open(model):
        model.subgraphs[0].tensors[1].shapeSignature = [-1, 1]

    data = zoo.model_bytes(
        lambda b: b.op("WHERE", [b.input((9,), dtype="bool")], shape=(1, 1), dtype="int64")
    )
    (warning,) = read_graph(zoo.repacked(data, mark_open), "m").warnings
    assert "WHERE" in warning.message and "known only at run time" in warning.message


def whole_image_filter(b):
    return b.conv(b.conv(b.input((1, 16, 16, 3)), 4, 3, 2), 5, 8, padding="valid")


def distances_to_a_grid(b):
    x = b.conv(b.input((1, 16, 16, 3)), 4, 3, 2)
    return b.mul(x, b.op("SUB", [b.mean(x), b.random_constant((8, 8, 4))]))


def fixed_anchors(b):
    x = b.reshape(b.conv(b.input((1, 16, 16, 3)), 4, 3, 2), (1, 64, 4))
    return b.add(x, b.random_constant((64, 4)))


@pytest.mark.parametrize(
    ("layers", "expected"),
    [
        (flattener, (1, 5)),
        (whole_image_filter, (1, 1, 1, 5)),
        (distances_to_a_grid, (1, 16, 16, 4)),
        (fixed_anchors, (1, 256, 4)),
    ],
)
def test_a_re_export_also_replaces_weights_that_depend_on_the_size(layers, expected):
    graph = zoo.graph_of(layers)
    assert reexported(graph, {graph.main.inputs[0]: (1, 32, 32, 3)}).main.outputs[0].shape == expected
