import pytest
from hypothesis import given
from hypothesis import strategies as st

from npuscope.errors import InputError
from npuscope.importers.detect import read_log
from tests.importers.logs import (
    OPERATIONS,
    VX,
    VX_ROWS,
    benchmark_log,
    codes,
    content,
    driver_counters,
    driver_header,
    driver_run,
    driver_table,
)

MIB = 2**20
OTHER_GRAPH = (("Third Layer", "SOFTMAX", "SH", 10),)


@given(
    st.lists(st.integers(1, 10**7), min_size=1, max_size=6),
    st.integers(1, 4),
    st.sampled_from(["", "[    12] "]),
)
def test_operations_are_means_over_the_runs_after_the_warm_up(times, runs, prefix):
    operations = [(f"Layer {n}", "POOLING", "TP", us) for n, us in enumerate(times)]
    counters = driver_counters(prefix=prefix)
    log = (
        driver_run(operations, slower=50, counters=counters)
        + driver_run(operations, counters=counters) * runs
    )
    profile = read_log(log)
    assert [node.ms for node in profile.nodes] == pytest.approx([us / 1000 for us in times])
    assert (profile.latency.ms, profile.latency.first_ms) == pytest.approx(
        (sum(times) / 1000, sum(times) / 20)
    )
    assert {node.total_cycles for node in profile.nodes} == {9000}


def test_a_node_holds_all_that_the_driver_prints():
    profile = read_log(driver_table() * 2 + driver_run())
    first, second = profile.nodes
    assert (second.name, second.order, second.op, second.unit) == ("Second Layer", 1, "CONVOLUTION", "npu")
    assert (second.hardware_op, second.processing, second.ms) == ("VXNNE_OPERATOR_CONVOLUTION", "NN", 0.25)
    assert (second.input_shapes, second.output_shapes) == ([[8, 8, 4, 1]], [[8, 8, 5, 1]])
    assert (first.input_count, first.output_count, second.input_count, second.output_count) == (1, 2, 1, 1)
    assert (second.ddr_read_bytes, second.ddr_write_bytes) == (1.5 * MIB, 0.25 * MIB)
    assert (second.total_cycles, second.idle_cycles, second.cycles) == (9000, 2000, 7000)
    assert (profile.latency.scope, codes(profile)) == ("npu_only", ["npu_only", "instrumented"])


def test_older_spellings_give_the_same():
    old = (
        driver_run()
        .replace("layer_id", "layer id")
        .replace("abs_op_id", "op_abs_id")
        .replace("GPU", "VPC_GPU")
    )
    assert content(read_log(old)) == content(read_log(driver_run()))


def test_counters_that_follow_the_inference_join_their_operations():
    recap = "".join(
        f"************ per command profiler ************\n{driver_header(number, *named)}{driver_counters()}"
        for number, (*named, _) in enumerate(OPERATIONS)
    )
    assert content(read_log((driver_run(counters="") + recap) * 2)) == content(read_log(driver_run() * 2))


def test_zero_counters_are_unavailable_not_zero():
    profile = read_log(driver_run(counters=driver_counters(0, 0, 0, 0)))
    assert (profile.nodes[0].ddr_read_bytes, profile.nodes[0].total_cycles) == (None, None)
    assert "counters_unavailable" in codes(profile)


def test_busy_cycles_are_never_negative():
    assert read_log(driver_run(counters=driver_counters(total=100, idle=130))).nodes[0].cycles == 0


def test_a_software_operation_is_on_the_cpu():
    assert read_log(driver_run([("Sort", "TOPK", "SW", 5)])).fallbacks[0].name == "Sort"


def test_the_graphs_of_several_partitions_make_one_inference():
    profile = read_log((driver_run() + driver_run(OTHER_GRAPH)) * 3)
    assert (profile.latency.ms, profile.latency.runs, len(profile.nodes)) == (0.3, 2, 3)


def test_in_a_benchmark_each_partitions_operations_are_inside_its_delegate_node():
    run = driver_run() + driver_run(OTHER_GRAPH)
    rows = [*VX_ROWS, ("Vx Delegate", "[last]:4", 0.02)]
    profile = read_log(benchmark_log(rows, before=VX, warmup=run, during=run * 2))
    assert [node.parent for node in profile.nodes] == [None, None, None, 0, 0, 2]
    assert [node.total_cycles for node in profile.top_nodes] == [18_000, None, 9000]
    assert (profile.latency.ms, profile.latency.scope, profile.nodes[5].start_ms) == (1, "whole", 0.307)


def test_bare_counters_are_divided_by_the_count_of_runs_and_the_last_is_shown():
    def run(total):
        return driver_counters(total=total) + driver_counters(total=total + 1)

    profile = read_log(benchmark_log(VX_ROWS, before=VX, warmup=run(7000), during=run(8000) + run(9000)))
    assert [(node.total_cycles, node.ms) for node in profile.nodes[2:]] == [(9000, None), (9001, None)]
    assert "unnamed_layers" in codes(profile)


def test_bare_counters_that_do_not_divide_are_not_used():
    profile = read_log(benchmark_log(VX_ROWS, before=VX, during=driver_counters() * 7))
    assert (len(profile.nodes), codes(profile)) == (2, ["counters_unused"])


def test_counters_for_whole_graphs_give_a_time_and_no_layers():
    counters = "".join(f"{driver_counters()}VPC_ELAPSETIME: {us}\n" for us in (9000, 2000))
    profile = read_log(f"#productname=VIPNano-SI+, pid=0x9f\n{counters}")
    assert (profile.latency.ms, profile.nodes, codes(profile)[0]) == (2, [], "no_layers")


@pytest.mark.parametrize(
    "text",
    [
        driver_table() + driver_run(OPERATIONS[:1]),
        driver_run()[:-25],
        driver_table(),
        f"{driver_counters()}VPC_ELAPSETIME: 250\n",
    ],
)
def test_a_truncated_log_is_refused(text):
    with pytest.raises(InputError, match=r"truncated.*CNN_PERF=1"):
        read_log(text)


def test_bare_counters_alone_are_refused():
    with pytest.raises(InputError, match="no count of inferences"):
        read_log(driver_counters() * 4)


@pytest.mark.parametrize(
    "text",
    [
        driver_run() + driver_run(OPERATIONS[:1]),
        driver_run().partition("GPUCYCLES")[2] + driver_run(),
        driver_run() + driver_run()[:-25],
        driver_run() * 2 + driver_run()[:40],
    ],
)
def test_a_loop_that_is_cut_gives_its_whole_inferences(text):
    profile = read_log(text)
    assert (profile.latency.ms, len(profile.nodes), codes(profile)[0]) == (0.29, 2, "partial_inference")


def test_two_models_are_never_one_inference():
    with pytest.raises(InputError, match="several models"):
        read_log(driver_run() * 2 + driver_run(OTHER_GRAPH) * 2)
    start = "#productname=VIPNano-SI+, pid=0x9f\n"
    assert read_log(start + driver_run() + start + driver_run(OTHER_GRAPH)).latency.ms == 0.01


def test_the_drivers_layers_alone_do_not_show_that_nothing_fell_back():
    run = driver_run()
    assert "layers_missing" in codes(read_log(benchmark_log((), before=VX, warmup=run, during=run * 2)))
