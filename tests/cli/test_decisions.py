"""`diff`, `check` and `export` from end to end."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from npuscope.api.exporting import FORMATS, export
from tests.support.profiles import estimate, hostile, network, node
from tests.support.terminal import line_with, widest


@pytest.fixture
def saved(tmp_path):
    def save(profile):
        path = tmp_path / f"{profile.id}.json"
        path.write_bytes(export(profile, "json"))
        return path

    return save


def test_diff_shows_what_was_added_removed_and_moved(cli, saved, tmp_path):
    a = saved(estimate([node(0), node(1, "TANH"), node(2, "ADD")]))
    moved = node(1, "TANH", 4.0, "cpu", fallback_reason="too wide")
    b = saved(estimate([node(0), moved, node(2, "MUL", 0.5)], sha256="b"))
    outcome = cli("diff", a, b, "--html", tmp_path / "d.html", "--markdown", tmp_path / "d.md")
    assert outcome.code == 0
    assert line_with(outcome.out, "TANH") == "! layer_1 TANH NPU\u2192CPU 1.0 ms 4.0 ms +3.0 ms"
    assert line_with(outcome.out, "ADD") == "- layer_2 ADD NPU 1.0 ms -1.0 ms"
    assert line_with(outcome.out, "1 matched") == "Layers 1 matched, 1 added, 1 removed, 1 moved to CPU"
    assert line_with(outcome.out, "Time ") == "Time +2.5 ms (+83.3%)"
    assert "too wide" in outcome.out
    for name in ("d.html", "d.md"):
        assert "B is slower" in (tmp_path / name).read_text(encoding="utf-8")
    assert cli("diff", a, b, "--json").json["delta_ms"] == 2.5


@pytest.mark.parametrize(
    ("budget", "code", "word"), [("2ms", 0, "pass"), ("0.5ms", 1, "fail"), ("1ms", 4, "inconclusive")]
)
def test_check_exits_by_its_verdict_and_always_writes_its_reports(cli, saved, tmp_path, budget, code, word):
    run, markdown, junit = saved(estimate([node(0)])), tmp_path / "out/c.md", tmp_path / "out/c.xml"
    outcome = cli("check", run, "--budget", budget, "--markdown", markdown, "--junit", junit)
    assert outcome.code == code
    assert outcome.out.splitlines()[-1].startswith(word.upper())
    assert markdown.read_text(encoding="utf-8").startswith(f"# npuscope check: {word}\n")
    assert '<testcase name="budget"' in junit.read_text(encoding="utf-8")
    as_json = cli("check", run, "--budget", budget, "--json")
    assert (as_json.code, as_json.json["verdict"]) == (code, word)


def test_check_passes_every_flag_to_its_gate(cli, saved):
    run = saved(hostile())
    flags = (
        "--budget 1s --max-arena 1KiB --max-regression 5% --no-new-fallbacks --min-fps 30 --verified --json"
    )
    accuracy = ("--min-accuracy", "top1=70%", "--min-accuracy", "map=0.3")
    gates = cli("check", run, "--baseline", run, *accuracy, *flags.split()).json["gates"]
    assert {gate["name"]: gate["limit"] for gate in gates} == pytest.approx(
        {"budget": 1000, "arena": 1024, "regression": 0.05, "fallbacks": 0, "fps": 30, "verified": 1}
        | {"accuracy.top1": 0.7, "accuracy.map": 0.3}
    )


@pytest.mark.parametrize("flags", [(), ("--min-accuracy", "top1"), ("--budget", "-1ms")])
def test_check_without_a_usable_gate_is_a_usage_error(cli, saved, flags):
    outcome = cli("check", saved(network(2)), *flags)
    assert (outcome.code, outcome.out) == (2, "")


def test_check_keeps_its_exit_code_when_the_pipe_closes(saved):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "npuscope", "check", saved(estimate([node(0)])), "--budget", "1ms"]
    codes = [subprocess.run([*command, *flags], stdout=writer).returncode for flags in ([], ["--json"])]
    os.close(writer)
    assert codes == [4, 4]


def test_names_stay_text_in_diff_and_check(cli, saved):
    run, other = saved(hostile()), saved(network(3))
    for outcome in (cli("diff", other, run), cli("check", run, "--no-new-fallbacks")):
        assert "\x1b" not in outcome.out + outcome.err
        assert "[red]" in "".join(outcome.out.split())
        assert widest(outcome.out) <= 80


def test_a_saved_estimate_can_be_compared_checked_and_exported_by_name(cli, tmp_path):
    for name, engine in (("fast", "npu"), ("slow", "cpu")):
        assert (
            cli("estimate", "sample:kws", "--target", "mcxn94x", "--engine", engine, "--name", name).code == 0
        )
    result = cli("diff", "fast", "slow", "--json").json
    assert result["verdict"] == "slower"
    assert sum(layer["delta_ms"] for layer in result["layers"]) == pytest.approx(result["delta_ms"])
    assert cli("check", "slow", "--baseline", "fast", "--max-regression", "5%").code == 4
    assert cli("check", "slow", "--baseline", "fast", "--no-new-fallbacks").code == 1
    assert (
        cli("check", "fast", "--baseline", "fast", "--max-regression", "0%", "--no-new-fallbacks").code == 0
    )
    for name, description in FORMATS.items():
        path = tmp_path / f"run{description.suffix}"
        assert cli("export", "fast", "-o", path).code == 0
        assert path.read_bytes() == export("fast", name)


def test_the_commands_of_the_manuals_ci_job_work(cli, tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs" / "runs.md").read_text(encoding="utf-8")
    commands = re.findall(r"^ +npuscope (.*)", manual.replace("\\\n", ""), re.MULTILINE)
    monkeypatch.chdir(tmp_path)
    codes = [cli(*re.sub(r"\S+\.tflite", "sample:kws", command).split()).code for command in commands]
    assert codes == [0]
    assert sorted(os.listdir()) == ['"$GITHUB_STEP_SUMMARY"', "check.xml"]


def test_export_prints_json_by_default_and_any_format_on_request(cli, saved):
    profile = network(3)
    assert cli("export", saved(profile)).json["id"] == profile.id
    assert cli("export", saved(profile), "--format", "csv", "-o", "-").out.startswith("id,parent,order,")
    assert json.loads(cli("export", "--schema").out)["title"] == "Profile"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--format", "pdf"), "no format 'pdf'"),
        ((), "Cannot tell the format"),
        (("-f", "model-explorer"), "--model"),
    ],
)
def test_a_refused_export_leaves_the_old_file(cli, saved, tmp_path, flags, cause):
    old = tmp_path / "old.txt"
    old.write_bytes(b"old")
    outcome = cli("export", saved(estimate([node(0, operators=[])])), "-o", old, *flags)
    assert (outcome.code, old.read_bytes()) == (2, b"old")
    assert cause in outcome.err
