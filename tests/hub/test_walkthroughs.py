"""Runs the commands of docs/hub.md as they are written."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.importers.logs import runner_json, small_model
from tests.support.needs import program
from tests.support.sshd import ssh_board

PAGE = (Path(__file__).parents[2] / "docs" / "hub.md").read_text(encoding="utf-8")


def commands(heading):
    section = PAGE.partition(f"# {heading}\n")[2].partition("\n#")[0]
    return "".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL))


@pytest.fixture
def walk(hub, tmp_path):
    """Runs one walkthrough after the set-up, and gives the JSON that it prints."""
    program("curl"), program("jq")
    (tmp_path / "model.tflite").write_bytes(small_model().data)
    (tmp_path / "profile.json").write_text(runner_json(), encoding="utf-8")

    def run(heading):
        script = commands("Set-up").replace("http://localhost:8000", hub.url) + commands(heading)
        shell = [program("bash"), "-e", "-o", "pipefail", "-c", script]
        environment = hub.environment | {"no_proxy": "127.0.0.1"}
        output = subprocess.check_output(shell, cwd=tmp_path, env=environment, text=True, timeout=300)
        return [json.loads(line) for line in output.splitlines()]

    return run


def test_simulated_imx93(walk, tmp_path):
    summary, verdict = walk("Simulated i.MX 93")
    assert (summary["accelerator"], summary["basis"], verdict) == ("Ethos-U65", "vendor", "pass")
    assert summary["low_ms"] < summary["ms"] < summary["high_ms"]
    assert "Ethos-U65" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_simulated_neutron(walk):
    *nodes, smallest = walk("Simulated Neutron")
    assert [(node["op"], node["unit"]) for node in nodes[:2]] == [
        ("CONV_2D", "npu"),
        ("FULLY_CONNECTED", "npu"),
    ]
    assert nodes[0]["cycles"] > 0
    assert smallest == "mcxn546"


def test_mcu_analysis(walk):
    summary, *nodes = walk("MCU analysis")
    assert summary == {"type": "mcu", "latency_ms": 0.987, "arena_bytes": 4321}
    assert [node["ms"] for node in nodes] == [0.9, 0.08, 0.007]


def test_on_device_imx8mp(hub, walk, tmp_path):
    with ssh_board(tmp_path / "board", "imx8mp") as board:
        board.add_to(hub.home / "devices.toml", "evk")
        hub.await_status("online", "evk")
        device, summary = walk("On-device i.MX 8M Plus")
    assert (device["name"], device["image"]) == ("evk", "2026 Q1")
    assert (summary["status"], summary["device"], summary["engine"]) == ("succeeded", "evk", "npu")
    assert "untried_on_hardware" in summary["caveats"]
    assert "delegate" in (tmp_path / "board.log").read_text(encoding="utf-8").lower()
