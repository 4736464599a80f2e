"""The probe on the architecture that boards have, under qemu-user. Its times mean nothing."""

import os
import subprocess

import pytest

from npuscope.api.importing import import_profile
from npuscope.api.pipelines import run_pipeline
from npuscope.graph.load import load_graph
from npuscope.graph.reader import read_graph
from npuscope.importers.tie import tie_coverage
from npuscope.measure.zipapp import build_zipapp
from tests.graph import zoo
from tests.importers.logs import ethos_u_record
from tests.support import arm64
from tests.support.measuring import small_model, warnings_of
from tests.support.sshd import ssh_board
from tests.support.vision import BLUE, GREEN, RED, colour_classifier, save_images

RUNTIMES = ("TFLite", "LiteRT")


@pytest.fixture(params=RUNTIMES)
def by_hand(request, tmp_path):
    """Runs the exported probe, and imports what it prints."""
    (python := tmp_path / "python3").write_text(arm64.python_script(), encoding="utf-8")
    python.chmod(0o755)
    (tmp_path / "probe.pyz").write_bytes(build_zipapp())
    library = str(arm64.c_library()) if request.param == "TFLite" else ""

    def measure(graph, *flags):
        (tmp_path / "model.tflite").write_bytes(graph.data)
        command = [python, "probe.pyz", "model.tflite", "--runs", "1", "--warmup", "0", *flags]
        output = subprocess.check_output(
            command, cwd=tmp_path, env=os.environ | {"TFLITE_LIBRARY_PATH": library}
        )
        profile = import_profile(output, model=graph, save=False)
        assert profile.settings["runtime"].startswith(request.param)
        return profile

    return measure


def test_xnnpacks_arm_kernels_are_tied_to_every_layer(by_hand):
    graph = load_graph("sample:kws")
    profile = by_hand(graph, "--threads", "2")
    assert (profile.settings["delegate"], warnings_of(profile)) == ("xnnpack", {})
    assert tie_coverage(profile, graph) == (10, 10)
    assert all(node.ms and node.hardware_op for node in profile.nodes[:9])


def test_tflites_own_kernels_are_timed_one_by_one(by_hand):
    profile = by_hand(small_model(), "--delegate", "none")
    assert [(node.operators, node.hardware_op) for node in profile.nodes] == [([n], None) for n in range(4)]


def test_an_lstm_has_its_layer_time(by_hand):
    (node,) = by_hand(read_graph(zoo.model_bytes("lstm"), "lstm.tflite")).nodes
    assert (node.op, node.ms > 0) == ("UNIDIRECTIONAL_SEQUENCE_LSTM", True)


def test_a_whole_run_on_an_arm64_imx93_over_ssh(cli, tmp_path):
    (tmp_path / "small.tflite").write_bytes(small_model().data)
    (tmp_path / "counters").write_text(ethos_u_record(5000, (100, 20, 7, 3)), encoding="utf-8")
    with ssh_board(tmp_path / "board", "imx93", on_arm64=True) as board:
        found = board.add_to(None, "evk", env={"STAND_IN_PRINT": str(tmp_path / "counters")})
        outcome = cli("run", tmp_path / "small.tflite", "--device", "evk", "--runs", 3, "--json")
        board.wait_until_clean()
    assert (found.target, found.backends, outcome.code) == ("imx93", ["npu", "cpu"], 0)
    profile = outcome.json
    assert (profile["target"], profile["engine"], profile["latency"]["runs"]) == ("imx93", "npu", 3)
    assert [(node["operators"], node["cycles"]) for node in profile["nodes"]] == [([0, 1, 2, 3], 5000)]


def test_images_are_classified_and_verified_on_an_arm64_board(tmp_path):
    images = save_images(tmp_path / "images", {"red.jpg": RED, "green.png": GREEN, "blue.png": BLUE})
    (truth := tmp_path / "truth.csv").write_text("red.jpg,0\ngreen.png,1\nblue.png,2\n", encoding="utf-8")
    with ssh_board(tmp_path / "board", "imx8mm", on_arm64=True) as board:
        board.add_to(None, "evk", check=False)
        profile = run_pipeline(
            colour_classifier(),
            device="evk",
            images=images,
            ground_truth=truth,
            verify=True,
            runs=1,
            layers=False,
        )
    assert (profile.accuracy["top1"], profile.accuracy["verify_passed"]) == (1, 1)
