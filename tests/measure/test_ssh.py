"""Runs on a board, which is a real OpenSSH server on a loopback port."""

import contextlib
import getpass
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from npuscope.api.devices import add_device, check_device
from npuscope.api.running import run_side_by_side
from npuscope.api.runs import history, raw_log
from npuscope.errors import CancelledError, InputError, ToolError
from npuscope.measure.device_file import find_device
from npuscope.measure.locks import UNWATCHED, Watcher
from npuscope.measure.transports import connect, ssh
from tests.support.measuring import quick_run, small_model, warnings_of
from tests.support.needs import program
from tests.support.sshd import wait_until
from tests.support.vision import colour_classifier, save_images

QUICK = ("--runs", "3", "--warmup", "0", "--no-layers")
CODE = "a b'c\"d;$(touch MARK)`touch MARK`&*>MARK\\"
"""Text that would leave a file if a shell read it."""


def wait_for_the_model(board):
    wait_until(lambda: board.is_running("import work"))


def assert_fault(cli, outcome, words, log_words):
    """Exit 3, the cause in at most two lines, and the raw log in the history."""
    assert (outcome.code, outcome.out) == (3, "")
    error = outcome.err[outcome.err.index("error: ") :]
    assert words in error
    assert len(error.splitlines()) <= 2
    (failed,) = cli("history", "--json").json["runs"]
    assert failed["id"] in error
    assert log_words in cli("show", failed["id"], "--raw").out


def test_an_address_needs_no_set_up_and_the_run_records_the_board(cli, board, monkeypatch):
    monkeypatch.setenv("NPUSCOPE_SSH_CONFIG", str(board.ssh_config))
    board.root.write("/sys/class/thermal/thermal_zone0/type", "soc-thermal\n")
    board.root.write("/sys/class/thermal/thermal_zone0/temp", "51500\n")
    board.root.write("/sys/devices/system/cpu/cpufreq/policy0/scaling_governor", "ondemand\n")
    flags = ("--backend", "cpu", "--image", "2026 Q1", "--runs", "5", "--json")

    profile = cli("run", "sample:kws", "--device", board.address, *flags).json

    assert (profile["target"], profile["engine"], len(profile["latency"]["samples_ms"])) == (
        "imx8mp",
        "cpu",
        5,
    )
    assert profile["settings"]["runtime"] == "TFLite 2.17.1"
    device = profile["device"]
    assert (device["name"], device["board"], device["image"]) == (
        board.address,
        "NXP imx8mp EVK board",
        "2026 Q1",
    )
    recorded = {"release": "LF6.18.2_1.0.0", "governor": "ondemand", "temperature_c": 51.5}
    assert device["details"].items() >= recorded.items()
    assert sorted(index for node in profile["nodes"] for index in node["operators"]) == list(range(13))
    assert not list(board.temp.iterdir())
    board.wait_until_clean()


def test_another_image_is_refused_before_anything_is_sent(cli, board):
    outcome = cli("run", "sample:kws", "--device", "evk", "--image", "2025 Q4")
    assert outcome.code == 3
    assert "evk runs 2026 Q1 (LF6.18.2_1.0.0), not 2025 Q4" in outcome.err
    assert "Sending" not in outcome.err


def test_a_login_scripts_greeting_does_no_harm(board):
    board.greet_with('Welcome! {"result": 1}')
    assert quick_run(small_model(), device="evk", layers=False).latency.runs == 3


def test_names_and_options_reach_the_board_as_text(cli, board, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, data = tmp_path / f"{CODE}.tflite", tmp_path / f"{CODE}.bin"
    model.write_bytes(small_model().data)
    data.write_bytes(bytes(768))
    library = shutil.copy(board.root.at("/usr/lib/libvx_delegate.so"), board.folder / f"{CODE}.so")
    board.temp.joinpath(CODE).mkdir()
    board.add_to(None, "odd", check=False, env={"STAND_IN_SAY": CODE, "TMPDIR": str(board.temp / CODE)})
    flags = ("--input", data, "--delegate", library, "--delegate-option", f"{CODE}={CODE}", "--name", CODE)

    profile = cli("run", model, "--device", "odd", *flags, *QUICK, "--json").json

    assert (profile["name"], profile["model"]["name"]) == (CODE, model.name)
    log = cli("show", profile["id"], "--raw").json["latency"]["log"].splitlines()
    assert {CODE, f"stand-in option {CODE} is {CODE}"} <= set(log)
    assert not list(tmp_path.rglob("MARK"))
    assert not list(board.temp.joinpath(CODE).iterdir())


def test_a_pipeline_runs_on_the_board_with_images_of_any_name(cli, board, tmp_path):
    (tmp_path / "colours.tflite").write_bytes(colour_classifier().data)
    save_images(tmp_path / "images", {f"{CODE}.png": "red", "-é 2.jpg": "blue"})
    flags = ("--images", tmp_path / "images", "--depth", "2", "--frames", "6", "--backend", "cpu", *QUICK)
    pipeline = cli("run", tmp_path / "colours.tflite", "--device", "evk", *flags, "--json").json["pipeline"]
    assert (pipeline["depth"], pipeline["frames"]) == (2, 6)
    assert not list(tmp_path.rglob("MARK"))
    board.wait_until_clean()


def test_an_unreachable_board_is_a_fault(cli, board, closed_port):
    add_device("gone", f"root@127.0.0.1:{closed_port}", ssh_config=board.ssh_config, check=False)
    assert_fault(cli, cli("run", "sample:kws", "--device", "gone"), "Cannot reach gone", "Connection refused")


def test_a_refused_key_is_a_fault(cli, board):
    board.authorized_keys.write_text("")
    assert_fault(cli, cli("run", "sample:kws", "--device", "evk"), "ssh-copy-id", "Permission denied")


def test_a_new_host_key_is_accepted_and_a_changed_one_is_not(board):
    check_device("evk")
    host = board.known_hosts.read_text().split()[0]
    board.known_hosts.write_text(f"{host} {board.authorized_keys.read_text()}")
    with pytest.raises(ToolError, match="host key of evk has changed"):
        check_device("evk")


def test_a_strict_ssh_configuration_is_obeyed(board):
    board.ssh_config.write_text(board.ssh_config.read_text() + "\nStrictHostKeyChecking yes\n")
    with pytest.raises(ToolError, match="host key of evk is not known"):
        check_device("evk")


def test_an_alias_of_the_ssh_configuration_is_an_address(board):
    alias = f"\nHost lab\nHostName 127.0.0.1\nPort {board.port}\nUser {getpass.getuser()}\n"
    board.ssh_config.write_text(board.ssh_config.read_text() + alias)
    assert add_device("alias", "lab", ssh_config=board.ssh_config).target == "imx8mp"


def test_a_full_disk_is_a_fault(cli, board):
    """The real tar runs out of room, at a limit on the size of files."""
    script = f'#!/bin/sh\ntrap "" XFSZ; ulimit -f 8; exec {program("tar")} "$@"\n'
    board.root.write("/bin/tar", script, executable=True)
    assert_fault(cli, cli("run", "sample:kws", "--device", "evk"), "folder of evk is full", "model.tflite")
    board.wait_until_clean()


def test_a_missing_temporary_folder_is_named(cli, board):
    board.add_to(None, "odd", check=False, env={"TMPDIR": "/absent"})
    assert_fault(
        cli, cli("run", "sample:kws", "--device", "odd"), "could not make a temporary folder", "/absent"
    )


def test_a_crashing_delegate_is_a_fault(cli, board):
    board.add_to(None, "odd", check=False, env={"STAND_IN_FAULT": "crash"})
    outcome = cli("run", "sample:kws", "--device", "odd")
    assert_fault(cli, outcome, "The VX delegate crashed with SIGSEGV", "internal fault 442")
    board.wait_until_clean()


def test_a_model_that_never_returns_is_a_fault(cli, board, endless):
    outcome = cli("run", endless, "--device", "evk", "--backend", "cpu", "--timeout", "1")
    assert_fault(cli, outcome, "did not return within 1 s", "did not return")
    board.wait_until_clean()


def test_a_lost_connection_is_a_fault_and_the_board_cleans_up_alone(cli, board, endless):
    with ThreadPoolExecutor() as pool:
        pool.submit(lambda: (wait_for_the_model(board), board.drop_connections()))
        outcome = cli("run", endless, "--device", "evk", "--backend", "cpu")
    assert_fault(cli, outcome, "The connection to evk was lost", "was lost")
    board.wait_until_clean()


def test_a_board_that_hears_nothing_more_ends_the_run_and_frees_itself(board, monkeypatch):
    """As after a pulled cable, no connection closes: the board expects beats sooner than they come."""
    monkeypatch.setattr(ssh, "SILENCE_S", 1)
    transport = connect(find_device("evk", None), UNWATCHED)
    transport.survey({})
    with transport.workspace() as folder:
        with contextlib.suppress(ToolError):
            assert transport.run(folder, ["sleep", "600"], timeout_s=60).exceeded is None
        board.wait_until_clean()


@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_nothing_is_left_on_the_board_when_the_command_is_interrupted_or_killed(board, endless, name):
    command = [sys.executable, "-m", "npuscope", "run", endless, "--device", "evk", "--backend", "cpu"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as child:
        wait_for_the_model(board)
        os.killpg(child.pid, signal.SIGINT) if name == "SIGINT" else child.kill()
        error = child.stderr.read()
    if name == "SIGINT":
        (kept,) = history(status="cancelled").runs
        assert (child.returncode, error.splitlines()[-2]) == (3, "error: Cancelled.")
        assert (kept.id in error, raw_log(kept.id).endswith("Cancelled.\n")) == (True, True)
        assert not list(board.temp.iterdir())
    board.wait_until_clean()


def test_a_board_is_shared_by_nobody_even_under_another_name(board, endless, tmp_path):
    board.add_to(tmp_path / "theirs.toml", "theirs", check=False)
    cancel, steps = threading.Event(), []
    with ThreadPoolExecutor() as pool:
        first = pool.submit(quick_run, endless, device="evk", backend="cpu", cancel=cancel)
        try:
            wait_for_the_model(board)
            options = {"device_file": tmp_path / "theirs.toml", "layers": False, "progress": steps.append}
            second = pool.submit(quick_run, small_model(), device="theirs", **options)
            wait_until(lambda: len(steps) > 1)
            assert steps[1:] == ["Waiting for theirs, which another run is using"]
            assert check_device("evk").online
            assert len(list(board.temp.iterdir())) == 1
        finally:
            cancel.set()
        with pytest.raises(CancelledError):
            first.result()
        assert second.result().latency.runs == 3
    board.wait_until_clean()


def test_on_a_board_without_flock_this_users_runs_still_take_turns(board):
    for name in ("tr", "grep", "mktemp", "rm", "sleep", "tar"):
        board.root.at(f"/bin/{name}").symlink_to(program(name))
    board.add_to(None, "bare", check=False, env={"PATH": str(board.root.at("/bin"))})
    device = find_device("bare", None)
    first, second = connect(device, UNWATCHED), connect(device, Watcher(impatient=True))
    first.survey({})
    second.survey({})
    with first.workspace(), pytest.raises(CancelledError, match="bare is busy"), second.workspace():
        pass


def test_a_run_that_waits_for_a_board_can_be_cancelled(board):
    cancel = threading.Event()
    transport = connect(find_device("evk", None), UNWATCHED)
    transport.survey({})
    with transport.workspace(), pytest.raises(CancelledError):
        quick_run(small_model(), device="evk", cancel=cancel, progress=lambda s: "Wait" in s and cancel.set())
    board.wait_until_clean()


def test_several_devices_run_at_the_same_time(board):
    both_measuring = threading.Barrier(2, timeout=60)
    comparison = run_side_by_side(
        small_model(),
        ["evk", "local"],
        progress=lambda step: "Loading the model" in step and both_measuring.wait(),
        runs=3,
        warmup=0,
        save=False,
    )
    assert [(run.device.name, run.target, run.engine) for run in comparison.runs] == [
        ("evk", "imx8mp", "npu"),
        ("local", "host", "cpu"),
    ]
    assert "untried_on_hardware" in warnings_of(comparison.runs[0])
    assert "untried_on_hardware" not in warnings_of(comparison.runs[1])


def test_several_devices_end_in_one_table_and_a_failure_stops_no_other(cli, board, closed_port):
    add_device("gone", f"root@127.0.0.1:{closed_port}", ssh_config=board.ssh_config, check=False)
    outcome = cli("run", "sample:kws", "-d", "evk", "-d", "gone", "-d", "local", "--backend", "cpu", *QUICK)
    assert outcome.code == 3
    rows = [line.split()[:3] for line in outcome.out.splitlines()]
    assert ["evk", "imx8mp", "CPU"] in rows
    assert ["local", "host", "CPU"] in rows
    assert "1.00x" in outcome.out
    assert "error: gone: Cannot reach" in outcome.err
    assert sorted(run["status"] for run in cli("history", "--json").json["runs"]) == [
        "failed",
        "succeeded",
        "succeeded",
    ]


@pytest.mark.parametrize(
    ("devices", "words"), [(["local", "local"], "twice"), (["local", "evj"], "mean evk")]
)
def test_a_mistake_among_several_devices_starts_none(board, devices, words):
    steps = []
    with pytest.raises(InputError, match=words):
        run_side_by_side(small_model(), devices, progress=steps.append)
    assert steps == []
