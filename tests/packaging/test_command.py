import shlex

import pytest

from npuscope.graph.builder import ModelBuilder
from npuscope.packaging.templating import identifier
from tests.importers.logs import compiler_log, small_model
from tests.support.conversions import converted
from tests.support.neutron_compiler import install_compiler  # noqa: F401

# ruff: noqa: F811

MODEL = small_model()


def saved(folder, graph=MODEL, name="my model.tflite"):
    (folder / name).write_bytes(graph.data)
    return folder / name


def built(layers, shape=(1, 8, 8, 4), dtype="int8"):
    model = ModelBuilder(dtype=dtype)
    return model.build(layers(model, model.input(shape)))


def test_a_projects_own_files_are_left_alone_and_ours_are_replaced(cli, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    arguments = ("package", saved(tmp_path), "-t", "imxrt1060", "-o", tmp_path)
    result = cli(*arguments, "--json").json
    assert result["files"][0] == str(tmp_path / "my_README.md") and len(result["files"]) == 6
    assert result["operators"] == ["CONV_2D", "FULLY_CONNECTED", "SOFTMAX"]
    assert result["flash_bytes"] == result["code_bytes"] + len(MODEL.data)

    saved(tmp_path, small_model(size=16))
    assert "Wrote 6 files" in cli(*arguments).out
    assert "{1, 16, 16, 3}" in (tmp_path / "my_model.h").read_text()

    saved(tmp_path)
    (tmp_path / "my_self_test.c").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    refused = cli(*arguments)
    assert refused.code == 2 and "my_self_test.c exists" in refused.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    assert (tmp_path / "README.md").read_text() == "mine"


def test_neutron_without_a_conversion_gives_the_command_and_writes_nothing(cli, tmp_path):
    path = saved(tmp_path)
    outcome = cli("package", path, "-t", "mcxn54x", "-o", tmp_path / "out")
    assert outcome.code == 3 and not (tmp_path / "out").exists()
    assert shlex.split(outcome.err.splitlines()[-1]) == [
        *(
            "neutron-compiler",
            "--input",
            str(path),
            "--output",
            "my model_neutron.tflite",
            "--target",
            "mcxn54x",
        )
    ]


@pytest.mark.parametrize(("model", "status"), [(None, 1), (None, 0), (MODEL.data, 0)])
def test_a_compiler_that_gives_no_conversion_gives_no_npu_package(
    cli, tmp_path, install_compiler, model, status
):
    install_compiler(compiler_log(), model, status=status)
    assert cli("package", saved(tmp_path), "-t", "mcxn94x", "-o", tmp_path / "out").code == 3


def test_a_float_model_is_packaged_for_the_cpu_by_name(cli, tmp_path):
    path = saved(tmp_path, built(lambda model, x: model.conv(x, 4), dtype="float32"))
    arguments = ("package", path, "-t", "mcxn94x", "-o", tmp_path / "out")
    assert cli(*arguments, "--engine", "npu").code == 2
    outcome = cli(*arguments)
    assert "CPU (Cortex-M33)" in outcome.out and "float model" in outcome.err
    assert "#define MY_USES_NPU 0" in (tmp_path / "out/my_model.h").read_text()


@pytest.mark.parametrize(
    ("graph", "flags", "cause"),
    [
        (built(lambda model, x: model.op("NEG", [x])), "-t imxrt1170", "It cannot run"),
        (built(lambda model, x: model.conv(x, 8), (1, 400, 400, 4)), "-t imxrt1060", "does not fit"),
        (built(lambda model, x: model.conv(x, 8), (1, 400, 400, 4)), "-t mcxn94x", "does not fit"),
        (built(lambda model, x: model.conv(x, 8), (1, -1, -1, 4)), "-t imx8mp", "--input-shape"),
        (
            built(lambda model, x: model.custom("Mine", [x], shape=x.shape)),
            "-t imx8mm",
            "no kernel for 'Mine'",
        ),
        (converted(MODEL, 2), "-t imxrt700", "It cannot run"),
        (converted(MODEL, 2), "-t mcxn94x --engine cpu", "only on the NPU"),
        (MODEL, "-t imxrt1060 --name ../x", "package's name"),
    ],
)
def test_what_would_not_run_is_refused(cli, tmp_path, graph, flags, cause):
    outcome = cli("package", saved(tmp_path, graph), *flags.split(), "-o", tmp_path / "out")
    assert outcome.code == 2 and cause in outcome.err and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("file_name", "name"),
    [
        ("KWS-v1.2 (int8).TFLITE", "kws_v1_2_int8"),
        ("3d_model.onnx", "model_3d"),
        ("模型.tflite", "model"),
        ("__übung", "ubung"),
        ("x" * 300, "x" * 40),
    ],
)
def test_any_file_name_gives_an_identifier(file_name, name):
    assert identifier(None, file_name) == name
