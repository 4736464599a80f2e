import base64
import json
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from npuscope.api.importing import import_profile
from npuscope.errors import InputError
from npuscope.importers.neutron_log import read_tick_tables
from npuscope.measure.readings.board import image_of, neutron_driver, release_of, target_id
from npuscope.measure.readings.reader import parse_report, read_probe_output, read_report
from npuscope.measure.readings.report import BoardFacts
from npuscope.targets.catalog import get_target
from tests.importers.logs import tick_table
from tests.support.measuring import neutron_model, small_model

COOL = {"temperature_c": 40.0, "governor": "performance", "cpu_mhz": 1800.0, "throttled": False}
NXP = {"system": "NXP i.MX Release Distro", "kernel": "6.18.2-1.0.0-gf49f45233f7b"}
KERNELS = [
    "Convolution (NHWC, QC8) IGEMM",
    "Convolution (NHWC, QC8) DWConv",
    "Fully Connected (NC, QS8) GEMM",
]
CPU_EVENTS = [["kernel", name, 0, 0, 300_000] for name in KERNELS] + [["operator", "SOFTMAX", 3, 0, 100_000]]
NPU_EVENTS = [["operator", "NeutronDelegate", 2, 0, 900_000], ["operator", "SOFTMAX", 1, 0, 100_000]]


def report(graph=None, *, latency=(), layers=(), **changes):
    """The probe's output, as format 1 has it."""
    clean_pass = {
        "runtime": {"name": "TFLite", "version": "2.19.0", "library": "/usr/lib/libtensorflow-lite.so.2.19.0"},
        "init_ns": 7_000_000, "first_ns": 3_000_000, "warmup": 5, "samples_ns": [1_000_000] * 40,
        "idle_rss_bytes": 9 << 20, "peak_rss_bytes": 20 << 20, "arena_bytes": 4096, "conditions": [COOL, COOL],
        "neutron_mode": None, "can_profile": True, "ddr": None, "log": "",
    }  # fmt: skip
    return {
        "npuscope_probe": 1,
        "model": (graph or small_model()).info.model_dump(),
        "board": {},
        "delegate": {"kind": "xnnpack", "unit": "cpu", "path": None, "options": {}},
        "threads": 1,
        "seed": 0,
        "zero_copy_variable": None,
        "zero_copy_failure": None,
        "layers_wanted": True,
        "latency": clean_pass | dict(latency),
        "layers": None if layers is None else {"events": CPU_EVENTS, "warmup": 1, "runs": 5} | dict(layers),
    } | changes


def read(content, graph=None, **options):
    return read_probe_output(json.dumps(content), graph=graph or small_model(), **options)


def codes(profile):
    return [warning.code for warning in profile.warnings]


def on_neutron(graph, *, records=None, tables="", board=(), **changes):
    """Each record is a function code, an op code, a start and a stop."""
    buffer = b"".join(
        struct.pack("<BBBBIBBBBI", 1, 0, f, 0, t0, 2, op, 0, 0, t1) for f, op, t0, t1 in records or ()
    )
    profiles = [base64.b64encode(buffer + bytes(32)).decode()] if records else []
    content = report(
        graph,
        board={"compatible": ["fsl,imx95"], **NXP, **dict(board)},
        delegate={"kind": "neutron", "unit": "npu", "path": "/usr/lib/libneutron_delegate.so", "options": {}},
        **{"layers": {"events": NPU_EVENTS, "neutron_profiles": profiles}} | changes,
    )
    tick_tables = read_tick_tables(tables)
    return read_report(
        parse_report(content), graph=graph, original=graph, target=None, tick_tables=tick_tables
    )


def test_the_figures_are_those_of_the_samples():
    profile = read(report(latency={"samples_ns": [ms * 10**6 for ms in range(1, 102)]}))
    latency = profile.latency
    assert (latency.ms, latency.p50_ms, latency.p95_ms, latency.p99_ms) == pytest.approx((51, 51, 96, 100))
    assert (latency.init_ms, latency.first_ms, latency.runs, latency.basis) == (7, 3, 101, "measured")
    assert latency.std_ms == pytest.approx(29.3, abs=0.01)


def test_a_steady_run_has_no_warning_and_records_its_conditions():
    profile = read(report())
    assert codes(profile) == []
    assert (profile.type, profile.target, profile.engine) == ("on_device", "host", "cpu")
    assert profile.device.details.items() >= {"governor": "performance", "temperature_c": 40}.items()
    assert [node.start_ms for node in profile.nodes] == pytest.approx([0, 0.3, 0.6, 0.9])
    assert profile.memory.peak_rss_bytes == 20 << 20


@pytest.mark.parametrize(
    ("latency", "code", "words"),
    [
        ({"samples_ns": [1_000_000] * 19 + [9_000_000] + [1_000_000] * 20}, "noisy", "vary"),
        ({"samples_ns": [910_000] * 20 + [1_090_000] * 20}, "noisy", "drifted"),
        ({"conditions": [COOL, COOL | {"throttled": True, "temperature_c": 95}]}, "throttled", "95"),
        ({"samples_ns": [2_000_000] * 40}, "layer_sum", "1.000 ms"),
        ({"ddr": {"error": "Access to performance monitoring is limited."}}, "no_ddr_bandwidth", "limited"),
    ],
)
def test_a_doubtful_run_says_why(latency, code, words):
    (warning,) = read(report(latency=latency)).warnings
    assert warning.code == code
    assert words in warning.message


def test_the_arena_is_measured_only_where_no_delegate_hides_tensors():
    none = {"kind": "none", "unit": "cpu", "path": None, "options": {}}
    measured, planned = read(report(delegate=none, layers=None)), read(report())
    assert (measured.memory.arena_bytes, measured.memory.arena_planned) == (4096, False)
    assert (planned.memory.arena_bytes, planned.memory.arena_planned) == (2 * 16 * 16 * 8, True)


def test_layers_that_could_not_be_tied_are_counted_in_a_warning():
    profile = read(report(layers={"events": [[*CPU_EVENTS[0][:4], 900_000], CPU_EVENTS[3]]}))
    assert codes(profile) == ["untied_layers"]
    assert "3 of the model's 3" in profile.warnings[0].message


def test_without_the_model_the_kernels_are_kept_and_the_next_step_is_named():
    profile = read_probe_output(json.dumps(report()))
    assert [node.operators for node in profile.nodes] == [[], [], [], [3]]
    assert "--model" in profile.warnings[0].message
    assert profile.memory.arena_bytes is None


def test_output_with_sorted_keys_reads_the_same():
    profile = import_profile(json.dumps(report(), indent=2, sort_keys=True).encode(), model=small_model())
    assert (profile.latency, profile.nodes) == (read(report()).latency, read(report()).nodes)


def test_a_capture_with_a_prompt_around_it_reads_the_same():
    text = f"root@evk:~# python3 probe.pyz m.tflite\r\n{json.dumps(report(), indent=1)}\r\nroot@evk:~# "
    assert import_profile(text.encode(), model=small_model()).nodes == read(report()).nodes


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (report(npuscope_probe=2), "newer npuscope"),
        (report(latency={"samples_ns": []}), "latency.samples_ns"),
        (report(latency={"samples_ns": [0, 0]}), "Every time"),
        (report(neutron_model()), "another file"),
    ],
)
def test_output_that_cannot_be_trusted_is_refused(content, words):
    with pytest.raises(InputError, match=words):
        read(content)


def test_a_target_that_the_device_tree_contradicts_is_refused():
    with pytest.raises(InputError, match=r"i\.MX 95, not"):
        read(report(board={"compatible": ["fsl,imx95"]}), target=get_target("imx93"))


@given(st.data())
def test_damaged_output_gives_a_profile_or_an_input_error(data):
    content = json.loads(json.dumps(report()))
    holder, key = content, data.draw(st.sampled_from(["latency", "layers", "delegate", "model"]))
    while isinstance(holder[key], dict | list) and holder[key] and data.draw(st.integers(0, 5)):
        holder = holder[key]
        key = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder))))
    holder[key] = data.draw(st.sampled_from([None, -1, 99, 2**70, 1e400, "", "operator", [], {}]))
    try:
        outcome = read(content).type
    except InputError as error:
        outcome = "on_device" if "probe" in str(error) else str(error)
    assert outcome == "on_device"


def test_truncated_output_is_refused():
    with pytest.raises(InputError, match="truncated"):
        read_probe_output(json.dumps(report())[:-40])


@pytest.mark.parametrize(
    ("compatible", "facts", "expected"),
    [
        (["fsl,imx952-evk", "fsl,imx952"], NXP, ("imx952", "2026 Q1", "LF6.18.2_1.0.0")),
        (
            ["fsl,imx943-evk", "fsl,imx94"],
            {"kernel": "6.12.49-lts-next-g1"},
            ("imx943", "2025 Q4", "LF6.12.49_2.2.0"),
        ),
        (["fsl,imx93"], NXP | {"kernel": "6.18.21"}, ("imx93", "NXP i.MX Release Distro", None)),
        (["fsl,imx8mp"], {"system": "Debian", "kernel": "6.18.2-arm64"}, ("imx8mp", "Debian", None)),
        (["raspberrypi,5-model-b"], NXP, (None, "NXP i.MX Release Distro", None)),
        ([], {"system": "Debian"}, ("host", "Debian", None)),
    ],
)
def test_the_chip_and_image_are_named_only_on_evidence(compatible, facts, expected):
    board = BoardFacts(compatible=compatible, **facts)
    assert (target_id(board), image_of(board), release_of(board)) == expected


def test_an_old_release_implies_an_old_neutron_driver():
    old = BoardFacts(compatible=["fsl,imx95"], kernel="6.12.20-lts-next")
    assert neutron_driver(old) == "2.x"
    assert neutron_driver(old.model_copy(update={"neutron_driver": "3.0.1"})) == "3.0.1"


RECORDS = [(4, 1, 100, 400), (17, 6, 2**32 - 1000, 49_000), (0, 9, 50_000, 50_010)]


def test_ticks_have_opaque_ids_without_statistics():
    profile = on_neutron(neutron_model(profile_bytes=80), records=RECORDS)
    ticks = [(node.name, node.cycles, node.parent) for node in profile.nodes[2:]]
    assert ticks == [("tick 0: id 4", 300, 0), ("tick 1: id 17", 50_000, 0)]
    assert profile.nodes[3].ms == pytest.approx(50_000 / get_target("imx95").npu.clock_hz * 1e3)
    assert codes(profile) == ["untried_on_hardware"]


def test_ticks_are_named_from_the_statistics():
    tables = tick_table(((1, "WFETCH"), (2, "WFETCH, Conv2DPointwiseTT")))
    profile = on_neutron(neutron_model(profile_bytes=80), records=RECORDS, tables=tables)
    assert [(node.op, node.cycles) for node in profile.nodes[2:]] == [
        ("WFETCH", 300),
        ("Conv2DPointwiseTT", 50_000),
    ]


def test_statistics_with_another_count_of_ticks_name_nothing():
    profile = on_neutron(neutron_model(profile_bytes=80), records=RECORDS, tables=tick_table())
    assert [node.op for node in profile.nodes[2:]] == ["id 4", "id 17"]
    assert "ticks_unnamed" in codes(profile)


def test_ticks_that_outlast_their_inference_get_no_times():
    profile = on_neutron(neutron_model(profile_bytes=80), records=[(1, 6, 0, 10**9), RECORDS[-1]])
    assert (profile.nodes[2].cycles, profile.nodes[2].ms) == (10**9, None)
    assert "tick_unit" in codes(profile)


@pytest.mark.parametrize(
    ("profile_bytes", "driver", "words"),
    [
        (80, "2.2.3", "the board has 2.2.3"),
        (0, "3.0.1", "compiled without profiling"),
        (80, None, "wrote no profile"),
    ],
)
def test_missing_ticks_are_explained(profile_bytes, driver, words):
    profile = on_neutron(neutron_model(profile_bytes=profile_bytes), board={"neutron_driver": driver})
    assert profile.engine == "npu"
    assert words in next(warning.message for warning in profile.warnings if warning.code == "no_ticks")


@pytest.mark.parametrize(
    ("latency", "variable", "mode"),
    [
        ({"neutron_mode": "zero-copy"}, None, "zero-copy"),
        ({"log": "INFO: dmabuf discovery mapped 2 tensors across 1 buffer(s)\n"}, "1", "zero-copy"),
        ({"log": "INFO: Neutron delegate version: v1.0.0-a, zerocp enabled.\n"}, None, "staging"),
        ({"neutron_mode": "zero-copy"}, "0", "staging"),
    ],
)
def test_zero_copy_is_reported_only_with_dma_bufs(latency, variable, mode):
    assert (
        on_neutron(neutron_model(), latency=latency, zero_copy_variable=variable).settings["neutron_mode"]
        == mode
    )


@pytest.mark.parametrize(
    ("line", "engine", "first_warning"),
    [
        ("NeutronDelegate delegate: 1 nodes delegated out of 2 nodes", "npu", "untried_on_hardware"),
        ("NeutronDelegate delegate: 0 nodes delegated out of 2 nodes", "cpu", "fell_back_to_cpu"),
        ("Neutron delegate version: v1.0.0-a, non-zerocp.", None, "engine_unknown"),
    ],
)
def test_with_no_layers_only_the_delegates_own_count_proves_the_npu(line, engine, first_warning):
    profile = on_neutron(
        neutron_model(), layers=None, layers_wanted=False, latency={"log": f"INFO: {line}\n"}
    )
    assert (profile.engine, codes(profile)[0]) == (engine, first_warning)


@pytest.mark.parametrize(("threads", "cores", "warned"), [(5, 4, True), (4, 4, False), (5, None, False)])
def test_more_threads_than_cores_get_a_warning(threads, cores, warned):
    assert ("too_many_threads" in codes(read(report(threads=threads, board={"cores": cores})))) == warned
