"""What a chip's file tells a run, and what a run says when the board lacks it."""

import json
import os
import re
import subprocess
import sys

import pytest

from npuscope.api.devices import add_device
from npuscope.errors import InputError
from tests.support.measuring import neutron_model, quick_run, small_model, warnings_of
from tests.support.tflite import stand_in_delegate

# Like an older kernel, it counts cycles for an event with no counter. Counter n otherwise reads 1000 * n * n.
PERF = r"""
    cat
    for word; do
        case $word in
        *counter=*) n=${word#*counter=}; n=${n%%[,/]*}; echo "$((1000 * n * n));;$word;1;100.00;;" >&2;;
        */) echo "$CYCLES;;$word;1;100.00;;" >&2;;
        esac
    done
"""
OWN_CHIP = """
    format = 2
    based_on = "imx8mp"
    compatible = ["acme,camera"]
    [npu]
    delegate = "{delegate}"
    [memory]
    read_counters = [{{ event = "acme_bus/reads,counter=1/", bytes = 8 }}]
    write_counters = [{{ event = "acme_bus/writes,counter=2/", bytes = 4 }}]
"""


@pytest.fixture
def perf(monkeypatch):
    def install(root, unit="imx9_ddr0", script=PERF, cycles=10**12):
        root.write(f"/sys/bus/event_source/devices/{unit}/type", "9")
        root.write("/bin/perf", f"#!/bin/sh\nCYCLES={cycles}\n{script}\n", executable=True)
        monkeypatch.setenv("PATH", f"{root.at('/bin')}{os.pathsep}{os.environ['PATH']}")

    return install


def on_cpu():
    return quick_run(small_model(), backend="cpu", layers=False)


def counted(report):
    return report["latency"]["ddr"]["read_bytes"], report["latency"]["ddr"]["write_bytes"]


@pytest.mark.parametrize(
    ("chip", "read_bytes", "write_bytes"),
    [
        ("imx93", 16_000, 32_000 * (9 + 25 + 49 + 81 - 4 - 16 - 36 - 64)),
        ("imx94", 32_000 * 25, 32_000 * 4),
        ("imx95", 32_000 * 25, 32_000 * 4),
    ],
)
def test_ddr_traffic_is_counted_in_bytes_on_nxps_counters(become, perf, chip, read_bytes, write_bytes):
    perf(become(chip))
    profile = on_cpu()
    loop = json.loads(profile.raw_log)["latency"]["ddr"]
    assert profile.settings["ddr"] == {
        "read_bytes_per_inference": read_bytes // loop["runs"],
        "write_bytes_per_inference": write_bytes // loop["runs"],
        "bytes_per_s": pytest.approx((read_bytes + write_bytes) / (loop["ns"] / 1e9), abs=1),
    }


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({}, "above the bus's peak of 16.0"),
        ({"cycles": 0}, "make no sense"),
        ({"script": "echo 'Access is limited' >&2; exit 255"}, "Access is limited"),
        ({"script": "cat; echo '<not supported>;;imx8_ddr0/read/;0' >&2"}, "perf could not count"),
    ],
)
def test_counts_that_cannot_be_right_cost_only_the_bandwidth(become, perf, changes, words):
    perf(become("imx8mp"), "imx8_ddr0", **changes)
    profile = on_cpu()
    assert (profile.latency.runs, "ddr" in profile.settings) == (3, False)
    assert words in warnings_of(profile)["no_ddr_bandwidth"]


def test_libraries_in_lib64_go_before_those_in_lib(board):
    board.root.at("/usr/lib").rename(board.root.at("/usr/lib64"))
    board.root.write("/usr/lib/libvx_delegate.so", "32-bit")
    profile = quick_run(small_model(), device="evk")
    assert (profile.engine, profile.settings["delegate_path"]) == (
        "npu",
        str(board.root.at("/usr/lib64/libvx_delegate.so")),
    )
    assert "/usr/lib64/" in profile.settings["library"]


@pytest.fixture
def own_chip(home, become, perf):
    def describe(delegate, path):
        (home / "targets").mkdir()
        (home / "targets/camera.toml").write_text(OWN_CHIP.format(delegate=delegate), encoding="utf-8")
        root = become(None)
        root.write("/sys/firmware/devicetree/base/compatible", "acme,camera\0")
        root.write(path, stand_in_delegate("vx"))
        perf(root, "acme_bus")
        return root

    return describe


@pytest.mark.parametrize(
    ("delegate", "path"), [("libacme.so", "/usr/lib64/libacme.so"), ("/opt/npu.so",) * 2]
)
def test_a_users_chip_names_its_delegate_and_counters(own_chip, delegate, path):
    root = own_chip(delegate, path)
    profile = quick_run(small_model())
    assert (profile.target, profile.engine, profile.settings["delegate_path"]) == (
        "camera",
        "npu",
        str(root.at(path)),
    )
    assert counted(json.loads(profile.raw_log)) == (8000, 16_000)


def test_the_probe_that_is_run_by_hand_knows_the_users_chips(own_chip, cli, tmp_path):
    own_chip("libacme.so", "/usr/lib/libacme.so")
    (tmp_path / "small.tflite").write_bytes(small_model().data)
    cli("probe", "-o", tmp_path)
    command = [sys.executable, "npuscope-probe.pyz", "small.tflite", "--runs", "2", "--no-layers"]
    report = json.loads(subprocess.check_output(command, cwd=tmp_path))
    assert (report["delegate"]["path"].endswith("libacme.so"), counted(report)) == (True, (8000, 16_000))


def test_a_calibrated_chip_of_format_1_runs_on_its_board(home, become, perf):
    (home / "targets").mkdir()
    (home / "targets/ours.toml").write_text('based_on = "imx95"\n[npu]\nclock_hz = 8e8\n', encoding="utf-8")
    (home / "targets/tuned.toml").write_text('based_on = "ours"\n', encoding="utf-8")
    perf(become("imx95"))
    profile = quick_run(neutron_model(), target="tuned")
    assert (profile.target, profile.engine, "ddr" in profile.settings) == ("tuned", "npu", True)


def test_a_chip_is_not_taken_for_the_sibling_whose_figures_it_borrows(become):
    become("imx95")
    with pytest.raises(InputError, match=re.escape("is an i.MX 95, not the i.MX 943")):
        quick_run(small_model(), target="imx943")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--backend", "gpu"], "no GPU backend"),
        (["--delegate", "neutron"], "no Neutron delegate"),
        (["--image", "2024 Q1"], "not 2024 Q1"),
        (["--image", "2024 Q1", "--depth", "1"], "not 2024 Q1"),
        (["--runner", "benchmark_model"], "has no benchmark_model"),
        (["--device", "evk"], "Cannot reach"),
    ],
)
def test_a_boards_fault_exits_3_and_the_failed_run_keeps_its_target(
    become, cli, closed_port, tmp_path, flags, words
):
    become("imx93")
    (tmp_path / "ssh_config").touch()
    add_device(
        "evk",
        f"root@127.0.0.1:{closed_port}",
        target="imx93",
        ssh_config=tmp_path / "ssh_config",
        check=False,
    )
    outcome = cli("run", "sample:kws", *flags)
    assert (outcome.code, words in outcome.err) == (3, True)
    (failed,) = cli("history", "--json").json["runs"]
    assert (failed["status"], failed["target"]) == ("failed", "imx93")
