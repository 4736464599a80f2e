import pytest

from npuscope.graph.control import loop_trips
from npuscope.graph.summary import summarise
from npuscope.graph.work import macs, weight_bytes
from tests.graph import zoo

ONE_BY_ONE = 9 * 12 * 8 * 8


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("conv", 5 * 6 * 6 * (3 * 3 * 8)),
        ("conv_dilated", 3 * 9 * 6 * (3 * 2 * 8)),
        ("conv_grouped", 9 * 12 * 6 * (3 * 3 * 4)),
        ("conv_3d", 4 * 2 * 5 * 4 * (2 * 3 * 3 * 3)),
        ("depthwise", 5 * 12 * 16 * (5 * 5)),
        ("transpose_conv", 9 * 12 * 8 * (3 * 3 * 4)),
        ("dense", 9 * 12 * 8 * 10),
        ("dense_on_rows", 2 * 5 * 8 * 3),
        ("batch_matmul", 3 * 5 * 7 * 4),
        ("batch_matmul_adjoint", 3 * 5 * 7 * 4),
        ("lstm", 7 * 4 * 16 * (10 + 16)),
        ("sequence_rnn", 7 * 16 * (10 + 16)),
        ("svdf", 12 * (10 + 5)),
        ("max_pool", 0),
        ("add", 0),
        ("detector", None),
        ("while", None),
    ],
)
def test_macs_are_counted_as_data_sheets_count_them(name, expected):
    assert macs(zoo.graph_of(name).main.operators[-1]) == expected


def test_weight_bytes_include_the_bias_at_its_own_width():
    assert weight_bytes(zoo.graph_of("conv_int16").main.operators[0]) == 6 * 3 * 3 * 8 + 6 * 8


@pytest.mark.parametrize(
    ("counter", "trips"),
    [
        ({}, 10),
        ({"start": 1, "step": 4}, 3),
        ({"test": "LESS_EQUAL"}, 11),
        ({"start": 15, "step": -2, "test": "GREATER"}, 3),
        ({"start": 10}, 0),
        ({"step": 0}, None),
        ({"step": -1}, None),
        ({"bound": None}, None),
    ],
)
def test_a_loop_counts_its_body_only_when_constants_prove_its_trips(counter, trips):
    graph = zoo.graph_of(zoo.loop, **counter)
    assert loop_trips(graph, graph.main.operators[0]) == trips
    assert summarise(graph).macs == (None if trips is None else trips * ONE_BY_ONE)


def test_a_choice_counts_its_larger_branch():
    assert summarise(zoo.graph_of("if")).macs == 2 * 4 * ONE_BY_ONE
