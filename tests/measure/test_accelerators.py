"""The NPU paths, through the real TFLite library, with a stand-in for each delegate and its driver's output."""

import json
import struct

import pytest

from npuscope.api.decisions import check
from npuscope.api.pipelines import run_pipeline
from npuscope.compilers.vela import compile_for_board
from npuscope.errors import InputError, ToolError
from npuscope.graph.builder import ModelBuilder
from npuscope.graph.schema import OPERATOR_CODES
from npuscope.targets.catalog import get_target
from tests.importers.logs import compiler_log, driver_run, ethos_u_record, tick_table
from tests.support import models
from tests.support.measuring import neutron_model, quick_run, small_model, warnings_of
from tests.support.neutron_compiler import install_compiler  # noqa: F401

DRIVER = "/usr/lib/libNeutronDriver.so"


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Steers the delegate. `prints` and `profile` are the content of its files."""

    def steer(*, prints=None, profile=None, **variables):
        for name, content in {"print": prints and prints.encode(), "profile": profile}.items():
            if content:
                (variables.setdefault(name, tmp_path / name)).write_bytes(content)
        for name, value in variables.items():
            monkeypatch.setenv(f"STAND_IN_{name.upper()}", str(value))

    return steer


def logs_of(profile):
    """What the delegate printed in the clean pass, and in the layer pass."""
    report = json.loads(profile.raw_log)
    return report["latency"]["log"], (report["layers"] or {}).get("log")


def placed(profile):
    return [(node.unit, node.operators) for node in profile.top_nodes]


def ticks(*cycles):
    """A profile buffer whose tick n has function n, and ends with the record of its own dump."""
    spans = enumerate((*cycles, 1))
    return b"".join(struct.pack("<BBBBIBBBBI", 1, 0, n, 0, 100, 2, 6, 0, 0, 100 + each) for n, each in spans)


def test_vx_gives_the_drivers_layers_from_the_second_pass_alone(become, stand_in):
    become("imx8mp")
    stand_in(prints=driver_run(), leave=OPERATOR_CODES["SOFTMAX"])

    profile = quick_run(small_model())

    assert (profile.target, profile.engine, profile.settings["delegate"]) == ("imx8mp", "npu", "vx")
    assert placed(profile) == [("npu", [0, 1, 2]), ("cpu", [3])]
    assert profile.top_nodes[1].fallback_reason
    inside = [node for node in profile.nodes if node.parent is not None]
    assert [node.ms for node in inside] == [0.04, 0.25]
    counters = (
        inside[1].ddr_read_bytes,
        inside[1].ddr_write_bytes,
        inside[1].idle_cycles,
        inside[1].total_cycles,
    )
    assert counters == (3 << 19, 1 << 18, 2000, 9000)
    clean_log, layer_log = logs_of(profile)
    assert ("CNN_PERF is 0" in clean_log, "CNN_PERF is 1" in layer_log) == (True, True)
    assert list(warnings_of(profile)) == ["instrumented_layers", "untried_on_hardware"]


def test_a_float_model_skips_the_vx_npu_unless_it_is_asked_for(become):
    become("imx8mp")
    graph = models.convolutions(dtype="float32")
    chosen, asked = quick_run(graph), quick_run(graph, backend="npu")
    assert (chosen.engine, chosen.settings["delegate"], chosen.fell_back) == ("cpu", "xnnpack", False)
    assert "--backend npu" in warnings_of(chosen)["float_model"]
    assert check(chosen, no_new_fallbacks=True).verdict == "fail"
    assert (asked.engine, asked.settings["delegate"]) == ("npu", "vx")


def test_vx_counters_of_a_real_board_are_read(become, stand_in, shared):
    """The log has 51 inferences of 75 operations. Its README gives the sums of the last."""
    become("imx8mp")
    lines = (
        (shared / "logs/linux/imx8mp_yolov3tiny_npu_counters_only.log").read_text().splitlines(keepends=True)
    )
    starts = [number for number, line in enumerate(lines) if "TOTAL_READ_BANDWIDTH" in line]
    last = lines[starts[-75] : starts[-1] + starts[-1] - starts[-2]]
    stand_in(prints="".join(last))
    inside = [node for node in quick_run(small_model()).nodes if node.parent is not None]
    assert len(inside) == 75
    assert sum(node.total_cycles for node in inside) == 40_873_007
    assert sum(node.idle_cycles for node in inside) == 29_216_339
    assert sum(node.ddr_read_bytes for node in inside) == pytest.approx(27.17168 * 2**20, rel=1e-4)


@pytest.mark.parametrize("chip", ["imx8mp", "imx8mn"])
def test_the_gpu_runs_through_the_same_delegate(become, chip):
    become(chip)
    profile = quick_run(small_model(), backend="gpu")
    assert (profile.engine, placed(profile)) == ("gpu", [("gpu", [0, 1, 2, 3])])
    assert "USE_GPU_INFERENCE is 1" in logs_of(profile)[0]
    assert "galcore.gpuProfiler=1" in warnings_of(profile)["no_counters"]


def test_a_delegate_that_takes_nothing_is_a_cpu_run_and_says_so_first(become, stand_in):
    become("imx8mp")
    stand_in(fault="idle")
    profile = quick_run(small_model(), backend="npu")
    assert (profile.engine, profile.warnings[0].code) == ("cpu", "fell_back_to_cpu")
    assert all(node.unit == "cpu" and node.fallback_reason for node in profile.nodes)
    assert (profile.accelerator, profile.settings["delegate"]) == ("Cortex-A53", "xnnpack")
    assert "vx" not in str(profile.settings)


def test_a_crash_in_the_layer_pass_keeps_the_latency_but_claims_no_npu(become, stand_in):
    become("imx8mp")
    stand_in(fault="crash_when_profiled")
    profile = quick_run(small_model())
    assert (profile.latency.runs, profile.nodes, profile.engine) == (3, [], None)
    assert "SIGSEGV" in warnings_of(profile)["no_layers"]


@pytest.mark.parametrize(
    ("fault", "options", "words"),
    [("fail", {}, "fail to create inference job"), ("", {"refuse": "1"}, "this option is not known")],
)
def test_a_delegates_own_complaint_is_the_cause(become, stand_in, fault, options, words):
    become("imx8mp")
    stand_in(fault=fault)
    with pytest.raises(ToolError, match=words):
        quick_run(small_model(), delegate_options=options)


def test_imx93_compiles_with_vela_and_names_the_plain_models_operators(become, stand_in):
    become("imx93")
    stand_in(prints=ethos_u_record(5000, (100, 20, 7, 3)))
    graph = small_model()

    profile = quick_run(graph)

    assert (profile.engine, profile.accelerator, profile.model.sha256) == ("npu", "Ethos-U65", graph.sha256)
    assert profile.settings["compiler"].startswith("vela")
    (node,) = profile.nodes
    assert (node.operators, node.cycles, node.ddr_read_bytes, node.ddr_write_bytes) == (
        [0, 1, 2, 3],
        5000,
        1600,
        320,
    )
    assert (
        profile.settings["ethos_u_counters"].items()
        >= {"sram_read_bytes": 112, "sram_write_bytes": 48}.items()
    )
    assert ["enable_cycle_counter" in log for log in logs_of(profile)] == [False, True]


def test_a_model_that_vela_cannot_compile_runs_on_the_cpu_unless_the_npu_is_asked_for(become, shared):
    become("imx93")
    profile = quick_run(shared / "models/trained_lstm.tflite")
    assert (profile.engine, "Vela exited" in warnings_of(profile)["fell_back_to_cpu"]) == ("cpu", True)
    with pytest.raises(ToolError, match="Vela exited"):
        quick_run(shared / "models/trained_lstm.tflite", backend="npu")


def test_vela_nodes_that_write_parts_of_one_tensor_are_inspected_and_run(become, cli, tmp_path):
    builder = ModelBuilder()
    early = builder.conv(builder.input((1, 8, 8, 8)), 16)
    late = builder.conv(models.float_island(builder, early), 16)
    graph = builder.build(builder.concat([builder.conv(early, 16), late], axis=1))
    (tmp_path / "vela.tflite").write_bytes(compile_for_board(graph, get_target("imx93")))
    operators = cli("inspect", tmp_path / "vela.tflite", "--json").json["subgraphs"][0]["operators"]
    assert set(operators[0]["outputs"]) & set(operators[-1]["outputs"])
    become("imx93")
    profile = quick_run(graph)
    assert placed(profile) == [("npu", []), ("cpu", [1]), ("cpu", [2]), ("cpu", [3]), ("npu", [])]
    assert "untied_layers" in warnings_of(profile)


@pytest.mark.parametrize(("chip", "target"), [("imx95", "imx95"), ("imx94", "imx943"), ("imx952", "imx952")])
def test_a_neutron_model_selects_neutron(become, chip, target):
    become(chip)
    profile = quick_run(neutron_model(target))
    assert (profile.target, profile.engine, profile.settings["neutron_mode"]) == (target, "npu", "staging")
    assert placed(profile) == [("npu", [0]), ("cpu", [1])]
    assert "compiled without profiling" in warnings_of(profile)["no_ticks"]


@pytest.mark.parametrize(
    ("chip", "kernel", "model", "words"),
    [
        ("imx95", "6.18.2", {"target": "mcxn94x"}, "converted for mcxn94x"),
        ("imx95", "6.12.34", {"version": "3.0.1"}, "the board's driver is 2.x"),
    ],
)
def test_a_model_for_other_hardware_is_refused_before_it_is_sent(become, chip, kernel, model, words):
    become(chip, kernel)
    steps = []
    with pytest.raises(InputError, match=words):
        quick_run(neutron_model(**model), progress=steps.append)
    assert steps == []


def test_a_gap_between_converter_and_driver_is_a_warning(become):
    become("imx95").write(DRIVER, b"\0\x7fELF\x003.1.2-0X1234abcd\0")
    profile = quick_run(neutron_model(version="3.1.3"), layers=False)
    assert "3.1.3, and the board's driver is 3.1.2" in warnings_of(profile)["version_mismatch"]


def test_a_plain_model_with_no_compiler_explains_what_is_needed(become, monkeypatch):
    become("imx95")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="neutron-compiler --target imx95"):
        quick_run(small_model(), backend="npu")
    profile = quick_run(small_model(), layers=False)
    assert (profile.engine, profile.warnings[0].code) == ("cpu", "fell_back_to_cpu")
    assert "eIQ Neutron SDK" in profile.warnings[0].message


def test_a_plain_model_is_converted_when_the_compiler_is_installed(become, install_compiler):  # noqa: F811
    become("imx95")
    compiler = install_compiler(compiler_log(target="imx95"), neutron_model().data)
    graph = small_model()
    profile = quick_run(graph)
    assert (profile.engine, profile.model.sha256) == ("npu", graph.sha256)
    assert placed(profile) == [("npu", [0, 1, 2]), ("cpu", [3])]
    assert ["--use-profiling" in call for call in compiler.calls] == [False, True]


def test_ticks_are_read_from_the_models_buffer_and_named_from_the_file(become, stand_in, cli, tmp_path):
    become("imx95")
    stand_in(profile=ticks(300, 4000))
    model, statistics = tmp_path / "model.tflite", tmp_path / "statistics.txt"
    model.write_bytes(neutron_model(profile_bytes=64).data)
    statistics.write_text(tick_table(((1, "WFETCH"), (2, "Conv2DPointwiseTT"))))
    for flags, ops in (
        ((), ["id 0", "id 1"]),
        (("--neutron-statistics", statistics), ["WFETCH", "Conv2DPointwiseTT"]),
    ):
        nodes = cli("run", model, "--runs", "3", "--warmup", "0", *flags, "--json").json["nodes"]
        inside = [(node["op"], node["cycles"]) for node in nodes if node["parent"] is not None]
        assert inside == list(zip(ops, (300, 4000), strict=True))


def test_on_a_2x_driver_all_but_the_ticks_works(become, stand_in):
    become("imx95", "6.12.34")
    stand_in(profile=ticks(300))
    profile = quick_run(neutron_model(version="2.0.2", profile_bytes=64))
    assert (profile.engine, len(profile.nodes)) == ("npu", 2)
    assert "the board has 2.x" in warnings_of(profile)["no_ticks"]


@pytest.mark.parametrize(
    ("variable", "option", "given", "mode"),
    [
        (None, None, None, "zero-copy"),
        ("0", None, "0", "staging"),
        ("0", True, "1", "zero-copy"),
        ("true", None, "0", "staging"),
    ],
)
def test_the_zero_copy_variable_is_honoured_and_the_option_goes_first(
    become, monkeypatch, variable, option, given, mode
):
    become("imx95").write("/proc/self/fdinfo/7", "size:\t4096\nexp_name:\tneutron\n")
    if variable:
        monkeypatch.setenv("NEUTRON_ENABLE_ZERO_COPY", variable)
    profile = quick_run(neutron_model(), zero_copy=option, layers=False)
    assert (profile.settings["neutron_mode"], profile.settings.get("NEUTRON_ENABLE_ZERO_COPY")) == (
        mode,
        given,
    )
    assert (f"NEUTRON_ENABLE_ZERO_COPY is {given}" in logs_of(profile)[0]) == (given is not None)
    assert ("zero_copy_variable" in warnings_of(profile)) == (variable == "true")


def test_a_crash_with_zero_copy_falls_back_to_staging(become, stand_in):
    become("imx95").write("/proc/self/fdinfo/7", "exp_name:\tneutron\n")
    stand_in(fault="crash_with_zero_copy")
    profile = quick_run(neutron_model())
    assert (profile.engine, profile.settings["neutron_mode"]) == ("npu", "staging")
    assert "crashed with SIGSEGV" in warnings_of(profile)["zero_copy_failed"]


def test_a_pipeline_that_loses_zero_copy_says_so(become):
    exported = become("imx95").write("/proc/self/fdinfo/7", "exp_name:\tneutron\n")

    def lose(event):
        if event["phase"] == "layers":
            exported.unlink(missing_ok=True)

    profile = run_pipeline(neutron_model(), depth=1, frames=3, runs=1, on_event=lose, save=False)
    assert "in staging mode" in warnings_of(profile)["neutron_mode_changed"]


def test_a_real_converted_model_is_checked_and_runs(become, shared):
    become("imx95").write(DRIVER, b"3.0.1-0Xd5d7918e")
    profile = quick_run(shared / "models/yolov8n-int8_neutron_imx95.tflite", runs=1)
    assert (profile.engine, profile.settings["compiler"]) == ("npu", "neutron 3.0.1+0Xd5d7918e")
    assert all(node.operators for node in profile.nodes)
    assert "version_mismatch" not in warnings_of(profile)


@pytest.mark.parametrize(
    ("options", "fell_back"), [({}, True), ({"backend": "cpu"}, False), ({"delegate": "xnnpack"}, False)]
)
def test_an_npu_with_no_delegate_library_is_a_fallback_unless_the_cpu_was_asked_for(
    become, options, fell_back
):
    become("imx8mp").at("/usr/lib/libvx_delegate.so").unlink()
    profile = quick_run(small_model(), layers=False, **options)
    first = profile.warnings[0]
    assert (profile.engine, first.code == "fell_back_to_cpu") == ("cpu", fell_back)
    assert ("libvx_delegate.so" in first.message) == fell_back
