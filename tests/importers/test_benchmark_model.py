import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from npuscope.errors import InputError
from npuscope.importers.detect import read_log
from npuscope.targets.catalog import get_target
from tests.importers.logs import ETHOS_U, NEUTRON, ROWS, VX, VX_ROWS, benchmark_log, codes, content, op_table

KERNELS = (
    ("Copy (NC, X32)", "Delegate/Copy (NC, X32):0", 0.5),
    ("Softmax (NC, F32)", "Delegate/Softmax:1", 0.25),
)
names = st.text("abc/;:_[], %1.", min_size=1, max_size=30).map(lambda name: f"x{name}x")


@given(
    st.lists(st.tuples(names, st.integers(0, 10**6)), min_size=1, max_size=6),
    st.integers(1, 10**8),
    st.booleans(),
)
def test_rows_and_the_mean_are_read_from_old_and_new_releases(layers, mean_us, old):
    rows = [("ADD", f"[{name}]:{index}", us / 1000) for index, (name, us) in enumerate(layers)]
    profile = read_log(benchmark_log(rows, mean_us=mean_us, old=old))
    assert profile.latency.ms == pytest.approx(mean_us / 1000, rel=1e-5)
    assert [(node.name, round(node.ms * 1000)) for node in profile.nodes] == layers


def test_the_summary_is_in_milliseconds_and_no_footprint_is_an_arena():
    profile = read_log(benchmark_log())
    latency = profile.latency
    assert (latency.init_ms, latency.first_ms, latency.p50_ms, latency.p95_ms, latency.runs) == (
        4,
        70,
        0.99,
        1.01,
        2,
    )
    assert (profile.type, profile.engine, profile.model.name) == ("on_device", "cpu", "small.tflite")
    assert (profile.memory.peak_rss_bytes, profile.memory.arena_bytes) == (2.5 * 2**20, None)
    assert (profile.settings["threads"], profile.fallbacks, profile.warnings) == (2, [], [])


@pytest.mark.parametrize(
    "saved",
    [
        lambda log: log.expandtabs(),
        lambda log: re.sub(r"(?m)^\t *(.*)", lambda row: re.sub(r"\t *", ", ", row[1]), log),
        lambda log: re.sub(r"(?m)^(\t.*0\.000\t.*\t.{4})(.+)", r"\1\n\2", log),
        lambda log: log + "Subgraph (index: 1) profile:\n" + op_table([("ADD", "[sum]:0", 9)]),
        lambda log: re.sub(r"(?m)^", "    ", log),
    ],
    ids=["spaces", "csv", "wrapped", "subgraph", "indented"],
)
def test_the_table_is_read_in_other_forms(saved):
    log = benchmark_log([*ROWS, *KERNELS])
    assert content(read_log(saved(log))) == content(read_log(log))


def test_xnnpack_kernels_get_their_tflite_names_where_one_applies():
    nodes = read_log(benchmark_log(KERNELS)).nodes
    assert [(node.op, node.hardware_op) for node in nodes] == [
        ("Copy", KERNELS[0][0]),
        ("SOFTMAX", KERNELS[1][0]),
    ]


def test_a_rows_time_is_for_all_its_calls():
    assert read_log(benchmark_log([("ADD", "[sum]:0", 0.5, 3)])).nodes[0].ms == 1.5


def test_a_delegates_node_is_on_the_npu_and_the_rest_fall_back():
    profile = read_log(benchmark_log(VX_ROWS, before=VX))
    assert (profile.engine, [node.unit for node in profile.nodes]) == ("npu", ["npu", "cpu"])
    assert (profile.settings["delegation"], profile.settings["partitions"]) == ("partial", 1)
    assert profile.nodes[1].fallback_reason


@pytest.mark.parametrize(
    ("evidence", "chip"), [(["W [caps:71]Unsupported evis version"], None), ([], "imx8mq")]
)
def test_the_vx_delegate_is_on_the_gpu_where_the_log_or_chip_shows_it(evidence, chip):
    profile = read_log(benchmark_log(VX_ROWS, before=[*VX, *evidence]), target=chip and get_target(chip))
    assert (profile.engine, profile.nodes[0].unit) == ("gpu", "gpu")


@pytest.mark.parametrize(
    "line",
    [
        "NeutronDelegate delegate: 0 nodes delegated out of 3 nodes with 0 partitions.",
        "Though EXTERNAL delegate is explicitly applied, the model graph will not be executed.",
    ],
)
def test_a_delegate_that_took_nothing_is_the_first_warning(line):
    profile = read_log(benchmark_log(before=["Unconsumed cmdline flags: --fast", line]))
    assert (profile.engine, profile.accelerator) == ("cpu", None)
    assert (codes(profile), len(profile.fallbacks)) == (["fell_back_to_cpu", "ignored_flags"], 3)


@pytest.mark.parametrize(
    ("ending", "variable", "mode"),
    [
        ("non-zerocp.", "0", "staging"),
        ("zerocp enabled.", "1", "staging"),
        ("zerocp enabled.\ndmabuf discovery mapped 2 tensors across 1 buffer(s)", "1", "zero-copy"),
    ],
)
def test_only_shared_dma_bufs_are_zero_copy(ending, variable, mode):
    settings = read_log(benchmark_log(before=[f"Neutron delegate version: v1.0.0, {ending}"])).settings
    assert (settings["NEUTRON_ENABLE_ZERO_COPY"], settings["neutron_mode"]) == (variable, mode)


def test_a_delegate_that_the_tool_never_loaded_proves_nothing():
    flags = "Unconsumed cmdline flags: --external_delegate_path=/usr/lib/libvx_delegate.so"
    profile = read_log(benchmark_log((), before=[flags]))
    assert profile.engine != "npu" and "ignored_flags" in codes(profile)


def test_without_op_profiling_there_is_a_total_and_a_hint():
    profile = read_log(benchmark_log((), before=ETHOS_U))
    assert (profile.latency.ms, profile.engine, profile.nodes, codes(profile)) == (
        1,
        "npu",
        [],
        ["no_layers"],
    )


def test_a_wide_spread_gets_a_warning():
    assert codes(read_log(benchmark_log().replace("avg=1000 std=0", "avg=1000 std=600"))) == ["outliers"]


def test_of_two_runs_of_a_model_the_last_is_used():
    profile = read_log(benchmark_log(VX_ROWS, before=VX) + benchmark_log(mean_us=2000))
    assert (profile.latency.ms, profile.engine, codes(profile)) == (2, "cpu", ["several_runs"])


def test_a_last_run_that_is_cut_off_gives_way_to_the_one_before():
    profile = read_log(benchmark_log() + benchmark_log(mean_us=2000)[:200])
    assert (profile.latency.ms, codes(profile)) == (1, ["partial_inference"])


def test_the_end_of_an_earlier_run_does_not_lend_its_delegate():
    tail = benchmark_log(VX_ROWS, before=VX).partition("Operator-wise")[2]
    assert content(read_log(tail + benchmark_log())) == content(read_log(benchmark_log()))


def test_a_log_that_ends_in_its_table_still_has_its_own_total():
    profile = read_log(benchmark_log().partition("[logits]")[0])
    assert (profile.latency.ms, profile.nodes, codes(profile)) == (1, [], ["layers_missing"])


@pytest.mark.parametrize(
    "lines",
    [
        [
            "NNAPI accelerator name: [nnapi-reference]",
            "NNAPI accelerators available: [vsi-npu,nnapi-reference]",
        ],
        ["NNAPI accelerators available: [nnapi-reference]"],
    ],
)
def test_nnapis_reference_device_is_the_cpu(lines):
    applied = (
        "Explicitly applied NNAPI delegate, and the model graph will be completely executed by the delegate."
    )
    profile = read_log(benchmark_log((), before=[*lines, applied]))
    assert (profile.engine, codes(profile)[0]) == ("cpu", "fell_back_to_cpu")
    assert (
        read_log(benchmark_log((), before=["NNAPI accelerators available: [vsi-npu]", applied])).engine
        == "npu"
    )


@pytest.mark.parametrize("flag", ["--extern_delgate=/usr/lib/libethosu_delegate.so", "--usennapi=true"])
def test_a_mistyped_flag_for_a_delegate_leaves_the_model_on_the_cpu(flag):
    profile = read_log(benchmark_log((), before=[f"Unconsumed cmdline flags: {flag}"]))
    assert (profile.engine, codes(profile)[0]) == ("cpu", "fell_back_to_cpu")
    assert flag in profile.warnings[0].message


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            benchmark_log(before=["ERROR: Out of CMA."]) + "ERROR: Benchmarking failed.\n",
            "failed: Out of CMA.",
        ),
        (
            benchmark_log(before=NEUTRON, during="Node number 2 (NeutronDelegate) failed to invoke.\n"),
            "Node number 2",
        ),
        ("STARTING!\nSegmentation fault\n", "Segmentation fault"),
        (benchmark_log() + benchmark_log().replace("small", "large"), "different models"),
        (benchmark_log() + benchmark_log().partition("Graph")[2], "several runs"),
        (benchmark_log().replace("      0.080", "   ?"), "Cannot read this row"),
        (benchmark_log(rows=(), before=NEUTRON).partition("curr=70000")[2], "its beginning"),
        (re.sub(r".*logits.*\n", "", benchmark_log()), "truncated"),
    ],
)
def test_a_failed_or_damaged_run_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        read_log(text)


def test_an_mcu_cannot_have_run_the_tool():
    with pytest.raises(InputError, match="is an MCU"):
        read_log(benchmark_log(), target=get_target("mcxn94x"))


def test_a_chip_without_that_npu_is_refused():
    with pytest.raises(InputError, match=r"VeriSilicon, which the i\.MX 93 does not have"):
        read_log(benchmark_log(VX_ROWS, before=VX), target=get_target("imx93"))
