import ast
import io
import os
import subprocess
import sys
import tempfile
import venv
import zipfile

import pytest

from npuscope.measure.zipapp import build_zipapp
from tests.support.fake_root import FakeRoot
from tests.support.measuring import neutron_model, small_model
from tests.support.tflite import c_library


@pytest.fixture
def by_hand(cli, tmp_path):
    """Runs the exported probe in a Python that sees no installed package, as on a bare board."""
    assert cli("probe", "-o", tmp_path).code == 0
    (tmp_path / "small.tflite").write_bytes(small_model().data)
    venv.create(tmp_path / "bare", symlinks=True)

    def call(*arguments, library=True):
        env = {**os.environ, "TFLITE_LIBRARY_PATH": str(c_library()) if library else ""}
        command = [tmp_path / "bare/bin/python", "npuscope-probe.pyz", *arguments]
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, check=False)

    return call


def test_the_exported_probe_runs_on_the_standard_library_and_its_output_imports(by_hand, cli, tmp_path):
    assert by_hand("small.tflite", "--runs", "4", "--warmup", "0", "-o", "run.json").returncode == 0
    assert not os.listdir(tempfile.gettempdir())
    profile = cli("import", tmp_path / "run.json", "--model", tmp_path / "small.tflite", "--json").json
    assert (profile["type"], len(profile["latency"]["samples_ms"])) == ("on_device", 4)
    assert [node["operators"] for node in profile["nodes"]] == [[0], [1], [2], [3]]


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["absent.tflite"], 2, "absent.tflite"),
        (["npuscope-probe.pyz"], 2, "not a .tflite model"),
        (["neutron.tflite"], 3, "compiled for Neutron"),
        (["small.tflite", "--input", "small.tflite"], 2, "takes 768 bytes"),
        (["small.tflite", "-o", "./small.tflite"], 2, "would be lost"),
        (["small.tflite", "--input", "neutron.tflite", "-o", "neutron.tflite"], 2, "would be lost"),
        (["small.tflite", "--delegate", "/absent/libmine.so"], 3, "Cannot load the delegate"),
    ],
)
def test_by_hand_a_fault_is_one_line(by_hand, tmp_path, arguments, code, words):
    (tmp_path / "neutron.tflite").write_bytes(neutron_model().data)
    finished = by_hand(*arguments)
    assert (finished.returncode, finished.stdout) == (code, "")
    assert words in finished.stderr.splitlines()[-1]


def test_by_hand_an_npu_with_no_delegate_library_is_a_fallback(by_hand, cli, tmp_path, monkeypatch):
    root = FakeRoot(tmp_path / "root", "imx93")
    root.at("/usr/lib/libethosu_delegate.so").unlink()
    monkeypatch.setenv("NPUSCOPE_BOARD_ROOT", str(root.path))
    assert by_hand("small.tflite", "--runs", "2", "--no-layers", "-o", "run.json").returncode == 0
    first = cli("import", tmp_path / "run.json", "--json").json["warnings"][0]
    assert (first["code"], "libethosu_delegate.so" in first["message"]) == ("fell_back_to_cpu", True)


def test_a_board_with_no_runtime_is_told_what_to_install(by_hand):
    finished = by_hand("small.tflite", library=False)
    assert finished.returncode == 3
    assert "no TFLite runtime" in finished.stderr


def test_the_probe_has_python_3_9_syntax_and_imports_nothing_of_ours():
    archive = zipfile.ZipFile(io.BytesIO(build_zipapp()))
    for name in set(archive.namelist()) - {"__main__.py", "npuscope_probe/chips.json"}:
        nodes = list(ast.walk(ast.parse(archive.read(name), name, feature_version=(3, 9))))
        modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
        modules += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
        allowed = sys.stdlib_module_names | ({"numpy", "PIL"} if "/pipeline/" in name else set())
        assert {module.partition(".")[0] for module in modules} <= allowed, name
