import shutil
import subprocess
from pathlib import Path

import pytest

import npuscope
from npuscope.compilers import onnx, onnx_tool
from npuscope.errors import InputError
from tests.support.needs import onnx_python

ONNX_START = b"\x08\x08\x12\x07pytorch\x1a\x052.1.0:\xb4\x01"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("onnx")
    subprocess.run([onnx_python(), Path(__file__).with_name("onnx_models.py"), folder], check=True)
    return folder


def test_an_onnx_model_is_converted_once_checked_and_then_treated_as_a_float_model(cli, models, monkeypatch):
    before = {path.name: path.read_bytes() for path in models.iterdir()}
    first = cli("inspect", models / "net.onnx", "--json")
    assert "The layout became NHWC, channels last, for input 'image' (1x12x10x3)" in first.err
    assert "Its outputs match onnxruntime's" in first.err
    assert first.json["macs"] == 12 * 10 * 16 * 27
    monkeypatch.setattr(onnx, "run_child", None)
    fit = cli("fit", models / "net.onnx", "--budget", "1s", "--json").json
    assert (fit["model"]["name"], fit["smallest"] is None) == ("net.onnx", False)
    assert npuscope.advise(models / "net.onnx", "imxrt1170").verdict == "pass"
    assert {path.name: path.read_bytes() for path in models.iterdir()} == before


def test_an_open_size_is_asked_for_and_taken_in_either_layout(models):
    with pytest.raises(InputError, match=r"'image' has an open size \(1x3x\?x\?\)"):
        npuscope.load_model(models / "open.onnx")
    for shape in ("1x3x20x8", "image=1x20x8x3"):
        assert npuscope.load_model(models / "open.onnx", input_shapes=[shape]).main.inputs[0].shape == (
            1,
            20,
            8,
            3,
        )


def test_missing_weights_and_a_cut_file_are_named(models, tmp_path):
    shutil.copy(models / "net.onnx", tmp_path)
    with pytest.raises(InputError, match=r"keeps its weights in 'net\.data', which is not beside it"):
        npuscope.load_model(tmp_path / "net.onnx")
    with pytest.raises(InputError, match=r"Cannot convert cut\.onnx: it is damaged"):
        npuscope.read_model((models / "open.onnx").read_bytes()[:900], "cut.onnx")


@pytest.mark.parametrize("outcome", [{"error": 0.07}, {"error": float("nan")}, {"unchecked": "It crashed."}])
def test_a_conversion_that_is_not_shown_to_be_right_is_doubtful(outcome):
    warnings = list(onnx._warnings({"moved_inputs": {}, **outcome}))
    assert [each.effect for each in warnings] == ["note", "doubtful"]
    assert "match" not in warnings[0].message


def test_without_the_converter_the_error_and_doctor_give_the_command(cli, tmp_path, monkeypatch):
    monkeypatch.delenv(onnx_tool.SETTING, raising=False)
    (path := tmp_path / "net.onnx").write_bytes(ONNX_START)
    outcome = cli("fit", path)
    assert (outcome.code, outcome.err.splitlines()[-1]) == (
        3,
        "Install it with: npuscope doctor --install-onnx",
    )
    (tool,) = (each for each in npuscope.doctor().tools if each.name == "onnx2tf")
    assert (tool.installed, tool.next_step) == (False, "npuscope doctor --install-onnx")


@pytest.mark.parametrize(
    ("start", "line"),
    [
        (b"\x80\x02}q\x00", "torch.onnx.export("),
        (b'\x10\x02\0\0\0\0\0\0{"fc.weight"', "torch.onnx.export("),
        (b"\x89HDF\r\n\x1a\n", "TFLiteConverter.from_keras_model("),
        (b"\x08\x01\x12\x10..tensorflow", "TFLiteConverter.from_saved_model("),
    ],
)
def test_other_frameworks_files_get_their_export_line(start, line):
    with pytest.raises(InputError) as refusal:
        npuscope.read_model(start + bytes(64), "model")
    assert line in str(refusal.value).splitlines()[1]
