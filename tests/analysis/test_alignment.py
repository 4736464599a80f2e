import pytest
from hypothesis import given
from hypothesis import strategies as st

from npuscope.analysis import alignment
from npuscope.analysis.diff import diff_profiles
from npuscope.profile import Latency
from tests.support.profiles import delegated, estimate, measured, network, node


def layers(a, b):
    """Each layer as its change, then the ids of its nodes in each run."""
    return [
        (layer.change, layer.a.nodes if layer.a else [], layer.b.nodes if layer.b else [])
        for layer in diff_profiles(a, b).layers
    ]


def chain(*specs, sha256="a" * 64, side=8):
    """Layers of (operator, channels), named by their number as a converter would."""
    nodes, before = [], 3
    for index, (op, channels) in enumerate(specs):
        shapes = {"input_shapes": [[1, side, side, before]], "output_shapes": [[1, side, side, channels]]}
        nodes.append(node(index, op, **shapes))
        before = channels
    return estimate(nodes, sha256=sha256)


def upload(*nodes):
    """An MCU's profile, which names neither its model nor the model's operators."""
    untied = [each.model_copy(update={"operators": [], "name": f"t{each.id}"}) for each in nodes]
    return measured([1.0], untied, sha256=None, type="mcu")


def test_one_model_on_two_chips_lines_up_by_operator_whatever_the_order():
    a = estimate([node(0), node(1), node(2)])
    b = estimate([node(0, operators=[2]), node(1, operators=[0], unit="cpu"), node(2, operators=[1])])
    assert layers(a, b) == [("moved_to_cpu", [0], [1]), ("matched", [1], [2]), ("matched", [2], [0])]
    assert layers(b, a)[1] == ("moved_from_cpu", [1], [0])


def test_groups_that_overlap_become_one_layer():
    a = estimate([node(0, operators=[0, 1]), node(1, operators=[2]), node(2, operators=[3])])
    b = estimate([node(0, operators=[0]), node(1, operators=[1, 2], ms=3.0), node(2, operators=[3])])
    assert layers(a, b) == [("matched", [0, 1], [0, 1]), ("matched", [2], [2])]
    assert diff_profiles(a, b).layers[0].delta_ms == 2.0


def test_an_estimate_lines_up_with_the_layers_inside_a_delegate():
    a = estimate([node(0), node(1, "ADD"), node(2, "SOFTMAX")])
    assert layers(a, delegated()) == [
        ("matched", [0], [1]),
        ("matched", [1], [2]),
        ("unmatched", [], [0]),
        ("moved_to_cpu", [2], [3]),
    ]
    assert diff_profiles(a, delegated()).layers[2].b.ms == 1.0


def test_an_operator_that_a_delegate_optimised_away_is_not_called_removed():
    a = estimate([node(0), node(1, "RESHAPE")])
    b = measured([1.0], [node(0, "DELEGATE", operators=[0, 1]), node(1, parent=0, operators=[0])])
    assert layers(a, b) == [("matched", [0], [1]), ("matched", [1], [0])]


def test_ticks_line_up_with_ticks_but_stay_inside_their_delegate_against_an_estimate():
    ticks = [node(n, "TICK", 1.0, parent=0, operators=[]) for n in (1, 2)]
    run = measured([3.0], [node(0, "NeutronGraph", 3.0, operators=[0, 1]), *ticks])
    assert layers(run, run) == [("matched", [1], [1]), ("matched", [2], [2]), ("matched", [0], [0])]
    assert layers(estimate([node(0), node(1)]), run) == [("matched", [0, 1], [0])]


def test_an_opaque_node_of_an_upload_stands_for_the_layers_between_its_neighbours():
    a = estimate([node(0, "RESHAPE", unit="cpu"), node(1), node(2, "RESHAPE"), node(3), node(4, "SOFTMAX")])
    b = upload(node(0, "RESHAPE", unit="cpu"), node(1, "NeutronGraph"), node(2, "SOFTMAX", unit="cpu"))
    assert layers(a, b) == [("matched", [0], [0]), ("matched", [1, 2, 3], [1]), ("moved_to_cpu", [4], [2])]


def test_a_new_layer_is_found_although_it_renames_all_that_follow():
    old = chain(("CONV_2D", 8), ("CONV_2D", 16), ("CONV_2D", 32), ("CONV_2D", 64))
    new = chain(("CONV_2D", 8), ("CONV_2D", 8), ("CONV_2D", 16), ("CONV_2D", 32), ("CONV_2D", 64), sha256="b")
    assert [layer for layer in layers(old, new) if layer[0] != "matched"] == [("added", [], [1])]
    removed = diff_profiles(new, old).layers[1]
    assert (removed.change, removed.delta_ms) == ("removed", -1.0)


def test_a_resized_model_keeps_all_its_layers():
    specs = [("CONV_2D", 8), ("ADD", 8), ("CONV_2D", 8), ("CONV_2D", 16)]
    assert layers(chain(*specs), chain(*specs, sha256="b", side=4)) == [
        ("matched", [n], [n]) for n in range(4)
    ]


def test_a_fused_node_of_another_model_version_takes_in_its_padding():
    a = estimate([node(0, "PAD"), node(1), node(2, "ADD")])
    b = estimate([node(0, operators=[0, 1]), node(1, "ADD", operators=[2])], sha256="b")
    assert layers(a, b) == [("matched", [0, 1], [0]), ("matched", [2], [1])]


def test_the_delegate_of_an_npu_only_run_does_not_take_in_cpu_layers():
    whole = estimate([node(0), node(1, "ADD"), node(2, "SOFTMAX", unit="cpu")])
    latency = Latency(ms=1, basis="vendor", scope="npu_only")
    part = estimate([node(0, "NeutronGraph", operators=[])], sha256=None, latency=latency)
    assert layers(whole, part) == [("matched", [0, 1], [0]), ("unmatched", [2], [])]
    assert layers(part, whole) == [("matched", [0], [0, 1]), ("unmatched", [], [2])]


def test_layers_missing_from_a_partial_run_are_not_called_removed():
    a = estimate([node(0), node(1, "SOFTMAX", unit="cpu")])
    b = estimate([node(0)], sha256=None, latency=Latency(ms=1, basis="vendor", scope="npu_only"))
    assert layers(a, b) == [("matched", [0], [0]), ("unmatched", [1], [])]


@pytest.mark.parametrize(
    ("other", "code"),
    [(measured([1.0]), "no_layers"), (upload(node(0, "LSTM"), node(1, "SVDF")), "few_layers_match")],
)
def test_runs_that_do_not_line_up_get_a_warning(other, code):
    assert [warning.code for warning in diff_profiles(network(4), other).warnings] == [code]


def test_a_band_around_the_diagonal_finds_the_edits_in_a_long_model(monkeypatch):
    monkeypatch.setattr(alignment, "_MOST_CELLS", 1)
    a = network(2000)
    kept = [each for each in a.nodes if not 700 <= each.id < 740]
    b = estimate([*kept, node(5000, "TANH", order=1500)], sha256="b")
    changed = [layer for layer in layers(a, b) if layer[0] != "matched" or layer[1] != layer[2]]
    assert changed == [*(("removed", [n], []) for n in range(700, 740)), ("added", [], [5000])]


@st.composite
def runs(draw):
    nodes = []
    for index in range(draw(st.integers(1, 8))):
        op = draw(st.sampled_from(["CONV_2D", "ADD", "NeutronGraph"]))
        operators = draw(st.lists(st.integers(0, 6), max_size=3, unique=True))
        nodes.append(
            node(len(nodes), op, 4.0 + index, draw(st.sampled_from(["npu", "cpu"])), operators=operators)
        )
        parent = nodes[-1].id
        for _ in range(draw(st.integers(0, 2))):
            nodes.append(
                node(len(nodes), "ADD", parent=parent, operators=operators[: draw(st.integers(0, 1))])
            )
    return measured([1.0], nodes, sha256=draw(st.sampled_from(["a", "b", None])))


@given(runs(), runs())
def test_the_layers_hold_all_of_each_runs_time_once(a, b):
    result = diff_profiles(a, b)
    for run, side in ((a, "a"), (b, "b")):
        sides = [found for layer in result.layers if (found := getattr(layer, side))]
        ids = [index for found in sides for index in found.nodes]
        assert len(ids) == len(set(ids))
        assert sum(found.ms for found in sides) == pytest.approx(sum(each.ms for each in run.top_nodes))


@given(runs())
def test_a_run_differs_from_itself_nowhere(run):
    assert {(layer.change, layer.delta_ms) for layer in diff_profiles(run, run).layers} == {("matched", 0)}
