"""Other people's real logs and models give their known values."""

import functools
import json

import pytest
from pytest import approx

from npuscope.errors import InputError
from npuscope.files import decode_text
from npuscope.graph.load import load_graph
from npuscope.graph.matching import match_converted
from npuscope.importers.detect import read_log
from tests.importers.logs import codes, runner_json
from tests.support.needs import shared_path

MIB = 2**20


@functools.cache
def model(name):
    return load_graph(shared_path("models", f"{name}.tflite"))


def text(pattern):
    (path,) = shared_path("logs").glob(f"*/*{pattern}*")
    return decode_text(path.read_bytes())


@functools.cache
def log(pattern):
    return read_log(text(pattern))


def total(profile, field, op=None):
    return sum(getattr(node, field) for node in profile.top_nodes if op in (None, node.op))


@pytest.mark.parametrize(
    ("name", "ms", "layers_ms", "count", "arena", "size"),
    [
        ("D_kws", 54.238, 54.238, 13, 22812, 53936),
        ("E_uart", 54.238, 54.238, 13, 22812, 53936),
        ("C_kws", 54.238, 54.238, 13, 22812, None),
        ("B_kws", 57.207, 57.202, 13, None, None),
        ("M_kws", 0.502, 0.502, 2, 17172, None),
        ("rt700_label_image", 2.759, 0, 0, 149184, 505696),
        ("cifar10", 64.5, 0, 0, None, None),
        ("generic_benchmark", 112.83096, 112.83096, 31, 84436, None),
        ("keyword_nested", 152.628, 152.628, 15, None, None),
        ("zephelin", 64.228934, 64.228934, 1, 15408, None),
        ("recording_allocator", None, 0, 0, 9568, None),
    ],
)
def test_mcu_profiles(name, ms, layers_ms, count, arena, size):
    profile = log(name)
    assert (profile.latency.ms, total(profile, "ms")) == approx((ms, layers_ms))
    assert (len(profile.nodes), profile.memory.arena_bytes, profile.model.size_bytes) == (count, arena, size)
    assert profile.type == "mcu"


@pytest.mark.parametrize(
    ("name", "field", "op", "expected"),
    [
        ("D_kws", "ms", "CONV_2D", 37.826),
        ("D_kws", "ms", "DEPTHWISE_CONV_2D", 16.004),
        ("B_kws", "ms", "CONV_2D", 39.242),
        ("M_kws", "ms", "NeutronGraph", 0.485),
        ("generic_benchmark", "cycles", "CONV_2D", 1808923),
        ("generic_benchmark", "cycles", "SOFTMAX", 163),
        ("logcsv", "cycles", "CONV_2D", 132624 * 1024),
        ("keyword_nested", "cycles", "SVDF", 139938),
        ("ssd_npu_partial", "ms", "Vx Delegate", 10.871),
        ("scrfd", "ms", "NeutronDelegate", 3.665),
        ("scrfd", "ms", "TRANSPOSE", 8.097),
    ],
)
def test_totals_by_operator(name, field, op, expected):
    assert total(log(name), field, op) == approx(expected)


@pytest.mark.parametrize(
    ("name", "cycles"), [("logcsv", 183328857), ("mlek_kws", 414172), ("mlek_inference", 34178)]
)
def test_counts_with_no_rate_stay_cycles(name, cycles):
    assert (log(name).latency.cycles, log(name).latency.ms) == (cycles, None)


@pytest.mark.parametrize(
    ("name", "engine", "init_us", "first_us", "mean_us", "runs", "rows"),
    [
        ("mobilenet_cpu", "cpu", 2409, 169816, 162980, 50, 31),
        ("mobilenet_npu", "npu", 12434, 4625131, 2525.59, 379, 1),
        ("mobilenet_gpu", "gpu", 12017, 1583707, 163347, 50, 1),
        ("ssd_npu_partial", "npu", 13718, 8468241, 12828.4, 77, 2),
        ("ssd_vx_outliers", "npu", 18085, 8416260, 154534, 50, 2),
        ("deeplab_cpu", "cpu", 108774, 1216820, 1.05037e6, 50, 43),
        ("yolov3tiny", "npu", 33147, 13049007, 38909.9, 50, 1),
        ("imx93_mobilenetv2", "npu", 705799, 8046, 6066.23, 164, 0),
        ("scrfd", "npu", 8068, 18621, 15239.4, 10, 35),
    ],
)
def test_benchmark_model_runs(name, engine, init_us, first_us, mean_us, runs, rows):
    profile, latency = log(name), log(name).latency
    assert [ms * 1000 for ms in (latency.init_ms, latency.first_ms, latency.ms)] == approx(
        [init_us, first_us, mean_us]
    )
    assert (profile.type, profile.engine, latency.runs, len(profile.top_nodes)) == (
        "on_device",
        engine,
        runs,
        rows,
    )
    assert not rows or total(profile, "ms") == approx(latency.ms, rel=0.02)


def test_the_last_inference_of_bare_counters():
    delegate, *operations = log("yolov3tiny").nodes
    assert (len(operations), delegate.total_cycles, delegate.idle_cycles) == (75, 40873007, 29216339)
    assert (delegate.ddr_read_bytes / MIB, delegate.ddr_write_bytes / MIB) == approx((27.171680, 19.750763))


@pytest.mark.parametrize(
    ("name", "figures"),
    [
        ("old_header", (20.845, 40.722075, 3.680220, 16697255, 296080)),
        ("new_header", (20.552, 36.829133, 3.015367, 94344921, 78109663)),
    ],
)
def test_a_precompiled_graph_is_one_record(name, figures):
    (node,) = log(name).nodes
    mib = (node.ddr_read_bytes / MIB, node.ddr_write_bytes / MIB)
    assert (node.ms, *mib, node.total_cycles, node.idle_cycles) == approx(figures)


@pytest.mark.parametrize(
    ("name", "sums_ms"),
    [
        ("recommended", (19.899, 20.5)),
        ("all_four", (42.867, 40.339)),
        ("time_only", (23.486, 23.316)),
        ("without_cnn_perf", (40.386, 34.633)),
    ],
)
def test_the_simulators_operations(name, sums_ms):
    profile = log(name)
    assert (profile.latency.first_ms, total(profile, "ms")) == approx(sums_ms)
    assert " ".join(node.processing for node in profile.nodes) == "TP TP NN NN NN NN TP NN SH"
    assert (profile.nodes[2].input_shapes, profile.nodes[2].output_shapes) == (
        [[17, 17, 12, 1]],
        [[16, 16, 8, 1]],
    )
    assert (profile.nodes[5].input_count, profile.nodes[0].total_cycles) == (2, None)
    assert "simulator" in codes(profile)


def test_counters_for_whole_graphs_have_no_layers():
    assert (log("per_graph").nodes, codes(log("per_graph"))[0]) == ([], "no_layers")


@pytest.mark.parametrize(
    ("name", "operators", "cycles", "scratch", "data", "weights"),
    [
        ("mcxn94x_kws", (12, 20, 3, 18, 20), 467002, 16000, 17984, 35488),
        ("mcxn94x_resnet8", (15, 25, 3, 23, 25), 851115, 49152, 53264, 81680),
        ("mcxn94x_ad", (10, 10, 1, 10, 10), 70691, 256, 1536, 268496),
        ("hand_recrop.log", (63, 122, 2, 121, 122), 774544, 1048576, 1245200, 231456),
        ("deextracted", (164, 213, 168, 7, 174), 188654, 0, 1572864, 1471248),
        ("yolov8s", (293, 338, 36, 303, 338), None, None, None, None),
    ],
)
def test_neutron_compiler_logs(name, operators, cycles, scratch, data, weights):
    profile = log(name)
    stages = ("imported", "optimised", "extracted", "converted", "total")
    assert tuple(profile.settings[f"operators_{stage}"] for stage in stages) == operators
    assert (profile.latency.cycles, profile.settings.get("scratch_bytes")) == (cycles, scratch)
    assert (profile.memory.arena_bytes, profile.memory.weights_bytes) == (data, weights)
    assert codes(profile).count("compiler_warning") == 3 * (name == "deextracted")


@pytest.mark.parametrize(
    ("name", "figures"),
    [
        ("subgraph_151", (55, 64, 15, 11, 3360, 111622, 188654)),
        ("subgraph_102", (266, 406, 213, 111, 125736, 262307, 774544)),
    ],
)
def test_neutron_statistics_files(name, figures):
    totals = log(name).settings["neutron_statistics"]
    keys = ("jobs", "tiles", "v2p", "weights_fetches_bytes", "dram_access_cycles")
    assert (len(log(name).nodes), *map(totals.get, keys), total(log(name), "cycles")) == figures


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("run_reply", "run reply"),
        ("console_elided", r"'\.\.\.'"),
        ("zero_ticks", "timer not implemented"),
        ("deeplab_npu_failed", "Unsupported vela compiled model."),
        ("2.0.2_version", r"2\.0\.2\+0X0cebb80a"),
    ],
)
def test_files_with_no_profile_are_refused(name, cause):
    with pytest.raises(InputError, match=cause):
        read_log(text(name))


@pytest.mark.parametrize(
    ("name", "model_name", "operators"),
    [
        ("B_kws", "kws_ref_model", [[n] for n in range(13)]),
        ("D_kws", "kws_ref_model", [[n] for n in range(13)]),
        ("M_kws", "kws_ref_model", [list(range(12)), [12]]),
        ("M_kws", "kws_ref_model_neutron_mcxn", [[0], [1]]),
        ("generic_benchmark", "person_detect", [[n] for n in range(31)]),
        ("keyword_nested", "keyword_scrambled", [[n] for n in range(15)]),
        ("mobilenet_cpu", "mobilenet_v1_1.0_224_quant", [[n] for n in range(31)]),
        ("mobilenet_npu", "mobilenet_v1_1.0_224_quant", [list(range(31))]),
        ("mcxn94x_ad", "ad01_int8", [list(range(10))]),
    ],
)
def test_a_log_joins_its_own_model_and_no_other(name, model_name, operators):
    assert [node.operators for node in read_log(text(name), graph=model(model_name)).top_nodes] == operators
    with pytest.raises(InputError, match="does not match"):
        read_log(text(name), graph=model("ds_cnn_s"))


@pytest.mark.parametrize(
    "name",
    [
        "ds_cnn_s_neutron_rt700",
        "pretrainedResnet_quant_neutron_mcxn",
        "nanodet_m_0.5x_nhwc_nopermute_neutron_rt700",
        "persondetect_220x220_neutron_rt700",
        "ultraface_slim_ultraslim_neutron_mcxn",
        "yolov8n-int8_neutron_imx95",
    ],
)
def test_a_converted_model_accounts_for_each_original_operator_once(name):
    converted, original = model(name), model(name.partition("_neutron")[0])
    covers = match_converted(converted, original).operators
    assert sorted(index for cover in covers for index in cover) == list(range(len(original.main.operators)))
    # The model runner shows only each layer's first output, which may settle less but must agree.
    reply = json.loads(runner_json([(op.op, op.name, 5) for op in converted.main.operators], "C", inputs=[]))
    nodes = read_log(json.dumps(reply), graph=original).nodes
    assert all(node.operators in ([], cover) for node, cover in zip(nodes, covers, strict=True))
    assert any(node.operators for node in nodes if node.unit == "npu")
