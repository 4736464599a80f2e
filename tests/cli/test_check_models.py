import json

import pytest

from npuscope import ModelBuilder
from tests.importers.logs import small_model


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, size in (("old.tflite", 16), ("new.tflite", 24)):
        (tmp_path / name).write_bytes(small_model(size=size).data)


@pytest.mark.parametrize(
    ("line", "code", "said"),
    [
        ("new.tflite -t imxrt1060", 0, "fits"),
        ("new.tflite -t imxrt1060 --reserve 1MiB", 1, "does not fit"),
        ("new.tflite -t mcxn94x --engine cpu --budget 1us", 1, "Cortex-M33"),
        ("new.tflite -t imxrt1060 --baseline old.tflite --max-regression 5%", 1, "against the baseline"),
        ("old.tflite -t imxrt1060 --baseline new.tflite --max-regression 0%", 0, "against the baseline"),
        ("new.tflite --budget 1s", 2, "Add --target"),
        ("new.tflite -t imxrt1060 -t imx93", 2, "one --target"),
        ("run.json --engine cpu --budget 1s", 2, "--engine is for estimating a model"),
    ],
)
def test_a_model_is_estimated_and_gated_in_one_step(cli, line, code, said):
    outcome = cli("check", *line.split())
    assert outcome.code == code and said in outcome.out + outcome.err
    assert cli("history", "--json").json["total"] == 0


def test_a_models_baseline_can_be_a_saved_run(cli):
    cli("estimate", "old.tflite", "-t", "imxrt1060", "--name", "base")
    gate = "--target imxrt1060 --baseline base --max-regression 5%"
    assert [cli("check", model, *gate.split()).code for model in ("old.tflite", "new.tflite")] == [0, 1]


@pytest.mark.parametrize("choice", ["--arena sdram", "--weights ram"])
def test_a_baseline_with_its_data_elsewhere_is_no_baseline(cli, choice):
    cli("estimate", "old.tflite", "-t", "imxrt1170", "--name", "base", *choice.split())
    outcome = cli(
        "check", "old.tflite", "-t", "imxrt1170", "--baseline", "base", "--max-regression", "50%", "--json"
    )
    assert outcome.code == 4 and choice.split()[0][2:] in outcome.json["gates"][0]["message"]


def test_the_same_interface_is_the_same_names_shapes_types_and_scales(cli, tmp_path):
    for name, filters, dtype in (("a", 8, "int8"), ("b", 16, "int8"), ("c", 8, "float32")):
        b = ModelBuilder(dtype=dtype)
        hidden = b.conv(b.input((1, 8, 8, 3), name="image"), filters, 3)
        b.save(tmp_path / f"{name}.tflite", b.softmax(b.dense(hidden, 5), name="scores"))
    gate = ["-t", "imxrt1060", "--same-interface", "--json", "--baseline"]
    assert cli("check", "b.tflite", *gate, "a.tflite").code == 0
    for model, baseline, said in (("c", "a", "type from int8 to float32"), ("new", "old", "to 1x24x24x3")):
        outcome = cli("check", f"{model}.tflite", *gate, f"{baseline}.tflite")
        assert outcome.code == 1 and said in outcome.json["gates"][0]["message"]


def test_diff_reports_a_changed_input_and_a_run_with_no_model_cannot_pass(cli, tmp_path):
    for name in ("old", "new"):
        profile = cli("estimate", f"{name}.tflite", "-t", "imxrt1060", "--name", name, "--json").json
    shown = cli("diff", "old", "new", "--html", "diff.html", "--markdown", "diff.md").out
    for text in (
        shown,
        *((tmp_path / name).read_text(encoding="utf-8") for name in ("diff.html", "diff.md")),
    ):
        assert "shape from 1x16x16x3 to 1x24x24x3" in " ".join(text.split())
    (tmp_path / "bare.json").write_text(json.dumps(profile | {"interface": None}))
    assert cli("check", "new", "--baseline", "bare.json", "--same-interface").code == 4
    assert cli("check", "new", "--same-interface").code == 2
