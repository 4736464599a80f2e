"""NXP's model runner protocol, against a stand-in for the firmware on a pty and on a loopback port."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from npuscope.api.decisions import check
from npuscope.api.devices import add_device, check_device
from npuscope.api.running import run
from npuscope.errors import CancelledError, ToolError
from npuscope.graph.builder import ModelBuilder
from npuscope.graph.reader import read_graph
from tests.support.endless import endless_model
from tests.support.firmware import ARENA_BYTES, Firmware, http_board, serial_board
from tests.support.measuring import neutron_model, quick_run, small_model, warnings_of
from tests.support.sshd import wait_until


@pytest.fixture(params=[serial_board, http_board], ids=["serial", "http"])
def connect(request):
    return request.param


@pytest.mark.parametrize("old", [False, True])
def test_a_run_uploads_runs_and_reads_the_warm_profile(cli, connect, old, tmp_path):
    graph, firmware = small_model(), Firmware(old=old)
    (tmp_path / "small.tflite").write_bytes(graph.data)
    with connect(firmware) as address:
        flags = ("--device", address, "--target", "imxrt1170", "--runs", "7", "--json")
        profile = cli("run", tmp_path / "small.tflite", *flags).json
    assert firmware.graph.sha256 == graph.sha256 == profile["model"]["sha256"]
    assert any(command.endswith("run=7") for command in firmware.commands)
    assert (profile["type"], profile["target"], profile["engine"]) == ("on_device", "imxrt1170", "cpu")
    latency = profile["latency"]
    assert (latency["ms"], latency["first_ms"], latency["p99_ms"]) == (1.0, 1.2, None)
    assert [(node["operators"], node["ms"]) for node in profile["nodes"]] == [
        ([n], (n + 1) / 10) for n in range(4)
    ]
    assert profile["memory"]["arena_bytes"] == ARENA_BYTES
    assert [warning["code"] for warning in profile["warnings"]] == ["untried_on_hardware"]
    assert "ktensor_arena_size" in cli("show", profile["id"], "--raw").out


def test_a_converted_model_runs_on_neutron_with_the_users_input(connect, tmp_path):
    graph, firmware, content = neutron_model("mcxn94x"), Firmware(), bytes(range(256)) * 3
    (tmp_path / "input.bin").write_bytes(content)
    with connect(firmware) as address:
        profile = quick_run(graph, device=address, target="mcxn947", inputs=[tmp_path / "input.bin"])
    assert (profile.engine, [node.unit for node in profile.nodes]) == ("npu", ["npu", "cpu"])
    assert firmware.inputs == {graph.main.inputs[0].name: content}


def test_a_plain_model_with_no_compiler_says_first_that_it_ran_on_the_cpu(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with http_board(Firmware()) as address:
        profile = quick_run(small_model(), device=address, target="mcxn94x")
    assert (profile.engine, profile.warnings[0].code) == ("cpu", "fell_back_to_cpu")


def test_layers_of_a_model_with_control_flow_are_not_tied():
    with http_board(Firmware()) as address:
        profile = quick_run(read_graph(endless_model(), "loop.tflite"), device=address)
    assert [node.operators for node in profile.nodes] == [[]]
    assert "control flow" in warnings_of(profile)["untied_layers"]


def test_a_loop_that_the_firmware_misnames_passes_no_budget():
    class Misnaming(Firmware):
        def profile(self):
            return super().profile().replace("WHILE", "ADD")

    with http_board(Misnaming()) as address:
        profile = quick_run(read_graph(endless_model(), "loop.tflite"), device=address)
    assert [node.op for node in profile.nodes] == ["ADD"]
    assert check(profile, budget="10s").verdict == "inconclusive"


def test_nxps_serial_bridge_is_reset_before_the_upload():
    firmware = Firmware()
    with http_board(firmware) as address:
        assert quick_run(small_model(), device=f"{address}/serial/COM3").latency.ms == 1.0
    assert firmware.commands[:3] == ["GET /serial/COM3/v1", "PUT /serial/COM3/v1", "PUT /serial/COM3/v1"]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("invoke", "failed"),
        ("set_up", "Model Not Uploaded"),
        ("reboots", "restarted|no reply"),
        ("silent", "no answer"),
    ],
)
def test_a_failure_that_looks_like_success_is_a_fault_with_its_log(cli, connect, fault, words):
    with connect(Firmware(fault=fault)) as address, pytest.raises(ToolError, match=words):
        run(small_model(), device=address, runs=1, timeout=1 if fault == "silent" else None)
    (failed,) = cli("history", "--json").json["runs"]
    assert "model" in cli("show", failed["id"], "--raw").out


def wider_model():
    """The operators and names of `small_model`, at another size."""
    builder = ModelBuilder()
    x = builder.depthwise(builder.conv(builder.input((1, 32, 32, 3)), 8))
    return builder.build(builder.softmax(builder.dense(x, 10)))


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize("earlier", [wider_model, neutron_model])
def test_the_profile_of_an_earlier_model_is_not_taken_for_this_ones(old, earlier):
    firmware = Firmware(old=old)
    firmware.load(earlier().data)
    firmware.fault = "keeps_old_model"
    with http_board(firmware) as address, pytest.raises(ToolError, match="did not set up the model"):
        quick_run(small_model(), device=address)


def test_a_damaged_upload_is_noticed():
    with serial_board(Firmware(fault="loses_byte")) as address, pytest.raises(ToolError, match="damaged"):
        quick_run(small_model(), device=address)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--threads", "2"], "--threads does not apply"),
        (["--delegate-option", "a=b"], "--delegate-option does not apply"),
        (["--backend", "gpu"], "only the CPU and Neutron"),
        (["--backend", "npu"], "Give --target"),
        (["--backend", "npu", "--target", "imxrt1060"], "has no NPU"),
        (["--target", "imx93"], "is no MCU"),
        (["--depth", "2"], "Use a Linux board"),
    ],
)
def test_what_an_mcu_cannot_do_is_refused_before_it_is_touched(cli, flags, words):
    firmware = Firmware()
    with http_board(firmware) as address:
        outcome = cli("run", "sample:kws", "--device", address, *flags)
    assert (outcome.code, firmware.commands) == (2, [])
    assert words in outcome.err


def test_an_absent_board_is_a_fault(cli, closed_port, tmp_path):
    for address, words in (
        (f"http://127.0.0.1:{closed_port}", "Cannot reach"),
        (f"serial:{tmp_path}/tty", "Cannot open"),
    ):
        outcome = cli("run", "sample:kws", "--device", address)
        assert outcome.code == 3
        assert words in outcome.err


def test_a_busy_mcu_is_online_is_waited_for_and_both_runs_can_be_cancelled(connect):
    firmware, cancel, steps = Firmware(fault="silent"), threading.Event(), []
    with connect(firmware) as address, ThreadPoolExecutor() as pool:
        assert add_device("mcu", address, target="mcxn947").backends == ["npu", "cpu"]
        options = {"backend": "cpu", "cancel": cancel}
        runs = [pool.submit(quick_run, small_model(), device="mcu", **options)]
        try:
            wait_until(lambda: "run=" in firmware.commands[-1])
            heard = len(firmware.commands)
            runs.append(
                pool.submit(quick_run, small_model(), device=address, progress=steps.append, **options)
            )
            wait_until(lambda: steps)
            assert steps == [f"Waiting for {address}, which another run is using"]
            assert (check_device("mcu").online, len(firmware.commands)) == (True, heard)
        finally:
            cancel.set()
        assert [type(each.exception()) for each in runs] == [CancelledError] * 2
