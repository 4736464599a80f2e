import pytest
from hypothesis import given
from hypothesis import strategies as st

from npuscope.errors import InputError
from npuscope.importers.detect import read_log
from npuscope.targets.catalog import get_target
from tests.importers.logs import DROPPED, codes, compiler_log, tick_table

jobs = st.sampled_from(["V2P", "PUSH, PUSH", "AddTT, WFETCH", "DFETCH_UNP, MaxPoolDenseFF"])


@given(st.lists(st.tuples(st.integers(0, 10**6), jobs), max_size=8))
def test_each_tick_is_a_node_and_they_add_up_to_the_total(ticks):
    ticks = [(100_000, "WFETCH"), *ticks]
    profile = read_log(tick_table(ticks))
    assert [node.cycles for node in profile.top_nodes] == [cycles for cycles, _ in ticks]
    assert profile.latency.ms == pytest.approx(sum(cycles for cycles, _ in ticks) / 1e6)


def test_a_tick_is_named_after_its_kernel_wherever_that_stands():
    assert [node.op for node in read_log(tick_table()).nodes] == [
        "WFETCH",
        "V2P",
        "Conv2DPointwiseTT",
        "PUSH",
        "PUSH",
    ]


@pytest.mark.parametrize("text", [tick_table(), compiler_log()])
def test_the_result_says_that_it_is_simulated_and_of_the_npu_only(text):
    profile = read_log(text)
    assert (profile.type, profile.latency.basis, profile.latency.scope) == ("simulated", "vendor", "npu_only")
    assert "NPU only" in profile.warnings[0].message


@given(st.lists(st.integers(1, 10**9), min_size=1, max_size=4))
def test_each_graph_is_a_node_and_memory_is_the_overall_figure(cycles):
    profile = read_log(compiler_log({f"subgraph_{n}": each for n, each in enumerate(cycles)}, target="imx95"))
    assert ([node.cycles for node in profile.nodes], profile.latency.cycles) == (cycles, sum(cycles))
    assert (profile.target, profile.memory.arena_bytes, profile.memory.weights_bytes) == ("imx95", 2222, 3333)
    assert profile.latency.ms == pytest.approx(sum(cycles) / 1e6)


def test_where_the_compiler_has_no_clock_the_chips_is_used_unless_one_is_given():
    assert read_log(compiler_log({"g": 300_000})).latency.ms == 2
    assert read_log(compiler_log({"g": 300_000}), clock_hz=1e8).latency.ms == 3
    assert read_log(compiler_log({"g": 300_000}, target="imx95"), clock_hz=5e8).nodes[0].ms == 0.6


def test_a_chip_that_only_the_compiler_knows_keeps_its_cycles():
    profile = read_log(compiler_log(target="s32k5"))
    assert (profile.target, profile.settings["compiler_target"], profile.latency.ms) == (None, "s32k5", None)


def test_the_consoles_ticks_are_inside_their_graph():
    profile = read_log(compiler_log(middle=f"===== subgraph_007 =====\n{tick_table()}"))
    assert [node.parent for node in profile.nodes] == [None, 0, 0, 0, 0, 0]
    assert (profile.nodes[0].ddr_read_bytes, profile.nodes[0].ddr_write_bytes) == (42, 8)


def test_a_dropped_graph_and_the_ratio_are_warnings_and_each_is_given_once():
    profile = read_log(compiler_log(converted=2, total=50, middle=DROPPED) + DROPPED)
    assert codes(profile) == ["npu_only", "graph_dropped", "low_conversion", "compiler_warning"]
    assert "subgraph_009" in profile.warnings[1].message and "2 / 50" in profile.warnings[2].message
    assert profile.settings["conversion_ratio"] == 0.04


@pytest.mark.parametrize("text", [tick_table(), compiler_log(target="imx95")])
def test_a_doubled_file_is_counted_once(text):
    profile = read_log(text * 2)
    assert (profile.latency.ms, len(profile.nodes)) == (0.005, len(read_log(text).nodes))


def test_the_named_tables_of_one_console_add_up():
    text = f"===== subgraph_1 =====\n{tick_table()}===== subgraph_2 =====\n{tick_table()}"
    assert read_log(text).latency.cycles == 10_000


def test_an_old_compiler_gives_an_unknown_latency():
    profile = read_log(compiler_log({}))
    assert (profile.latency.ms, profile.latency.cycles, codes(profile)[-1]) == (None, None, "no_cycles")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (compiler_log() + compiler_log({"other": 9}), "2 runs"),
        (tick_table() + tick_table([(9, "V2P")]), "2 different tables"),
        (compiler_log()[:130] + "\nSegmentation fault (core dumped)\n", "aborted: Segmentation fault"),
        (compiler_log()[:90] + "\nERROR: no such target\n", "failed: no such target"),
        ("eIQ neutron-compiler version 9.1.0+0Xab\n", r"only .* version, 9\.1\.0\+0Xab"),
        (tick_table()[40:], "truncated"),
        (compiler_log().partition("Statistics for NeutronGraph")[2], "its beginning"),
    ],
)
def test_an_unusable_log_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        read_log(text)


def test_a_target_other_than_the_logs_is_refused():
    with pytest.raises(InputError, match="compiled for mcxn94x, not for imx95"):
        read_log(compiler_log(), target=get_target("imx95"))
