import pytest

from npuscope.compilers.vela import compile_for_board
from npuscope.targets.catalog import get_target
from tests.support import models

PROFILE_KEYS = {
    "schema", "id", "name", "created", "type", "target", "engine", "accelerator", "model", "settings", "device",
    "runnable", "latency", "memory", "energy", "nodes", "pipeline", "accuracy", "findings", "warnings",
    "interface", "graph", "arena_map",
}  # fmt: skip


def test_estimate_prints_the_header_and_a_node_table_within_80_columns(cli):
    outcome = cli("estimate", "sample:kws", "--target", "i.MX RT700")
    assert outcome.code == 0
    for part in (
        "simulated",
        "imxrt700",
        "NPU (Neutron)",
        "Model size",
        "Arena size",
        "Total time",
        "\u2588",
    ):
        assert part in outcome.out
    assert max(map(len, outcome.out.splitlines())) <= 80


def test_estimate_is_saved_under_its_name_unless_told_not_to(cli):
    cli("estimate", "sample:kws", "-t", "mcxn947", "--no-save")
    printed = cli("estimate", "sample:kws", "-t", "mcxn947", "--name", "first", "--json").json
    assert printed.keys() == PROFILE_KEYS
    assert [run["id"] for run in cli("history", "--json").json["runs"]] == [printed["id"]]
    assert cli("show", "first", "--json").json == printed


@pytest.mark.parametrize(("chip", "alias"), [("imx95", "neutron"), ("imx8mp", "vsi"), ("imx93", "ethos-u")])
def test_an_npu_is_also_known_by_its_own_name(cli, chip, alias):
    assert cli("estimate", "sample:kws", "-t", chip, "--engine", alias, "--json").json["engine"] == "npu"


def test_estimate_ends_with_at_most_three_findings(cli, tmp_path):
    path = tmp_path / "split.tflite"
    path.write_bytes(models.around(models.float_island, 64).data)
    findings = cli("estimate", path, "-t", "imxrt700", "--json").json["findings"]
    assert 1 <= len(findings) <= 3
    assert findings[0]["gain_ms"] > 0


def test_fit_lists_every_chip_under_the_smallest_that_passes_and_saves_nothing(cli):
    rows = cli("fit", "sample:resnet8", "--budget", "5ms", "--json").json["targets"]
    assert [row["target"] for row in rows] == [
        each["id"] for each in cli("targets", "--json").json["targets"]
    ]
    smallest = next(row["target"] for row in rows if row["verdict"] == "pass")
    assert (rows[0]["verdict"] != "pass", smallest) == (True, "imxrt700")
    lines = cli("fit", "sample:resnet8", "--budget", "5ms").out.splitlines()
    assert lines[0].startswith("Smallest chip that passes: imxrt700")
    assert max(map(len, lines)) <= 80
    assert cli("fit", "sample:resnet8", "--budget", "1us").out.startswith("No chip passes.\n")
    assert cli("history", "--json").json["runs"] == []


@pytest.mark.parametrize("command", [("fit",), ("estimate", "-t", "imx8mp")])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (models.convolutions().data[:900], "truncated"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:12\nsize 5\n", "LFS"),
        (b"<!DOCTYPE html><html></html>", "HTML"),
        (b"\x89HDF\r\n\x1a\n" + bytes(64), "Keras"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_model_gets_exit_2_its_cause_and_nothing_saved(cli, tmp_path, command, content, cause):
    (tmp_path / "m.tflite").write_bytes(content)
    outcome = cli(*command, tmp_path / "m.tflite", "--json")
    assert (outcome.code, outcome.out, cause in outcome.err.replace(str(tmp_path), "")) == (2, "", True)
    assert len(outcome.err.splitlines()) <= 2
    assert cli("history", "--json").json["runs"] == []


def test_a_compiled_model_is_refused_and_the_original_asked_for(cli, tmp_path):
    (tmp_path / "m.tflite").write_bytes(compile_for_board(models.convolutions(), get_target("imx93")))
    outcome = cli("estimate", tmp_path / "m.tflite", "-t", "imx93")
    assert (outcome.code, "compiled by Vela" in outcome.err, "original" in outcome.err) == (2, True, True)
    assert cli("fit", tmp_path / "m.tflite", "--json").json["smallest"] == "imx93"


def test_the_real_models_of_the_headline_commands(cli, shared):
    mobilenet = shared / "models" / "tf2_mobilenet_v2_1.0_224_ptq.tflite"
    assert cli("fit", mobilenet, "--budget", "10ms", "--json").json["smallest"] == "imx93"
    keyword = cli("estimate", shared / "models" / "kws_ref_model.tflite", "-t", "imxrt700", "--json").json
    assert (
        keyword["latency"]["low_ms"] < 0.502 < keyword["latency"]["high_ms"]
    )  # its row of the calibration set
