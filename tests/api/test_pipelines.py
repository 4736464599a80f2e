import json
import os
import shutil
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import skimage.data
from PIL import Image

from npuscope.api.pipelines import run_pipeline
from npuscope.errors import CancelledError
from npuscope.graph.builder import ModelBuilder
from tests.support.sshd import ssh_board
from tests.support.tflite import c_library
from tests.support.vision import (
    BLUE,
    GREEN,
    RANKINGS,
    RED,
    coco,
    colour_classifier,
    fixed_outputs,
    save_images,
    save_json,
    yolo_table,
)

QUICK = {"runs": 3, "warmup": 0, "layers": False, "save": False}
STAGES = ["read", "decode", "preprocess", "inference", "postprocess"]
COLOURS = {"red.jpg": RED, "green.png": GREEN, "more/blue.png": BLUE, "it's $(red).jpg": RED}
# Two best classes, one second best, and one that comes sixth.
TRUTH = "red.jpg,0\ngreen.png,1\nblue.png,4\nit's $(red).jpg,1\n"


@pytest.fixture
def images(tmp_path):
    return save_images(tmp_path / "images", COLOURS)


@pytest.fixture
def truth(tmp_path):
    (tmp_path / "truth.csv").write_text(TRUTH, encoding="utf-8")
    return tmp_path / "truth.csv"


@pytest.fixture
def model(tmp_path):
    (tmp_path / "colours.tflite").write_bytes(colour_classifier().data)
    return tmp_path / "colours.tflite"


def warning(profile, code):
    return next(each.message for each in profile.warnings if each.code == code)


def test_a_runs_accuracy_can_be_gated(cli, model, images, truth):
    flags = ["--images", images, "--ground-truth", truth, "--normalise", "0..1", "--verify"]
    cli("run", model, *flags, "--runs", 3, "--name", "whole")
    assert cli("check", "whole", "--min-accuracy", "top1=0.5", "--verified").code == 0
    assert cli("check", "whole", "--min-accuracy", "top5=0.8").code == 1


def test_classes_named_by_ultralytics_yaml_are_scored(shared):
    cases = shared / "cases"
    files = {"ground_truth": cases / "truth_names.csv", "labels": cases / "labels_ultralytics.yaml"}
    profile = run_pipeline(cases / "rgb.tflite", images=cases / "images", **files, **QUICK)
    assert profile.accuracy["top1"] == 0.8


def test_fewer_frames_than_images_score_the_first_that_are_sound(model, images, truth):
    (images / "cut.jpg").write_bytes((images / "red.jpg").read_bytes()[:-20])
    profile = run_pipeline(model, images=images, ground_truth=truth, frames=2, verify=True, **QUICK)
    assert (profile.settings["scored_images"], profile.pipeline.skipped) == (2, ["cut.jpg"])
    assert "more/blue.png, red.jpg" in warning(profile, "images_not_reached")


def test_a_run_gives_stages_accuracy_and_a_trace(cli, model, images, truth, tmp_path):
    (images / "cut.jpg").write_bytes((images / "red.jpg").read_bytes()[:-20])
    (images / "empty.png").touch()
    flags = ["--images", images, "--ground-truth", truth, "--depth", 2, "--frames", 200, "--verify"]
    outcome = cli("run", model, *flags, "--normalise", "0..1", "--runs", 7, "--name", "piped", "--json")
    profile, pipeline = outcome.json, outcome.json["pipeline"]
    assert (pipeline["frames"], pipeline["depth"], pipeline["skipped"]) == (200, 2, ["cut.jpg", "empty.png"])
    assert "Skipped 2 damaged images: cut.jpg (" in outcome.err
    assert [stage["name"] for stage in pipeline["stages"]] == STAGES
    assert all(0 < stage["p50_ms"] <= stage["p95_ms"] <= stage["p99_ms"] for stage in pipeline["stages"])
    busy_ms = sum(stage["mean_ms"] for stage in pipeline["stages"])
    assert pipeline["end_to_end"]["mean_ms"] == pytest.approx(
        busy_ms + pipeline["end_to_end"]["wait_ms"], rel=1e-3
    )
    assert len(pipeline["spans"]) == 64 * len(STAGES)
    assert len(profile["latency"]["samples_ms"]) == 7
    assert profile["accuracy"].items() >= {"top1": 0.5, "top5": 0.75, "verify_passed": 1}.items()
    # The skipped images might have changed the accuracy.
    assert cli("check", "piped", "--min-accuracy", "top1=0.5").code == 4
    assert cli("export", "piped", "--format", "perfetto", "-o", tmp_path / "trace").code == 0
    assert all(stage.encode() in (tmp_path / "trace").read_bytes() for stage in STAGES)


def test_large_images_and_a_small_model_are_limited_by_the_images(model, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (1000, 1000, 3), np.uint8)
    Image.fromarray(noise).save(tmp_path / "large.png", compress_level=1)
    profile = run_pipeline(model, images=tmp_path, frames=6, workers=1, **QUICK)
    assert profile.pipeline.limit == "decode"
    assert "a faster model would not" in profile.findings[0].message


def test_a_sweep_without_images_measures_the_model_alone():
    profile = run_pipeline("sample:kws", depth="sweep", budget="60s", frames=40, **QUICK)
    assert [(trial.depth, trial.within_budget) for trial in profile.pipeline.sweep[:4]] == [
        (n, True) for n in (1, 2, 3, 4)
    ]
    assert [stage.name for stage in profile.pipeline.stages] == ["inference"]
    assert profile.findings[0].message.startswith(f"Use --depth {profile.pipeline.depth}:")


@pytest.mark.parametrize("kind", ["yolov5", "yolov8", "ssd"])
def test_a_detector_that_finds_one_of_two_classes_scores_a_half(kind, tmp_path):
    # Both put class 0 at 50,25, sized 100 by 50, in an image of 200 by 100; YOLO sees it letterboxed.
    if kind == "ssd":
        graph = fixed_outputs([[[0.25, 0.25, 0.75, 0.75], [0] * 4]], [[0, 0]], [[0.9, 0]], [1])
    else:
        graph = fixed_outputs(yolo_table(kind, [(0, 0.9, 0.5, 0.5, 0.5, 0.25)], classes=2))
    save_images(tmp_path, {"a.png": RED}, size=(200, 100))
    document = coco({"a.png": [(1, 50, 25, 100, 50), (2, 0, 0, 40, 40)]}, {1: "nut", 2: "bolt"})
    profile = run_pipeline(
        graph, images=tmp_path, ground_truth=save_json(tmp_path / "t.json", document), **QUICK
    )
    assert (profile.settings["decoder"], profile.accuracy["map"], profile.accuracy["map75"]) == (
        kind,
        0.5,
        0.5,
    )


@pytest.mark.parametrize("name", ["ssd_mobilenet_v1_1_default_1.tflite", "yolov8n-int8.tflite"])
def test_real_detectors_find_the_astronaut(shared, name, tmp_path):
    shutil.copy(Path(skimage.data.__file__).with_name("astronaut.png"), tmp_path)
    # The box is model-labelled.
    document = coco({"astronaut.png": [(1, 20, 15, 345, 497)]}, {1: "person", 18: "dog"}, size=(512, 512))
    truth = save_json(tmp_path / "t.json", document)
    profile = run_pipeline(
        shared / "models" / name, images=tmp_path, ground_truth=truth, score_threshold=0.5, **QUICK
    )
    assert profile.accuracy["map50"] == 1


def test_a_real_classifier_knows_the_espresso_by_its_own_labels(shared, tmp_path):
    shutil.copy(Path(skimage.data.__file__).with_name("coffee.png"), tmp_path)
    (tmp_path / "t.txt").write_text("coffee.png espresso\n", encoding="utf-8")
    model = shared / "models" / "tf2_mobilenet_v2_1.0_224_ptq.tflite"
    assert (
        run_pipeline(model, images=tmp_path, ground_truth=tmp_path / "t.txt", **QUICK).accuracy["top1"] == 1
    )


def test_other_answers_than_the_references_fail_verification(cli, model, images, tmp_path):
    other = tmp_path / "other.tflite"
    other.write_bytes(colour_classifier({colour: order[::-1] for colour, order in RANKINGS.items()}).data)
    outcome = cli(
        "run", model, "--images", images, "--reference", other, "--runs", 3, "--name", "wrong", "--json"
    )
    assert outcome.json["accuracy"].items() >= {"verify_passed": 0, "verify_agreement": 0}.items()
    assert "The outputs differ from the CPU's" in outcome.err
    assert cli("check", "wrong", "--verified").code == 1


def test_an_npu_that_is_fast_and_wrong_is_caught_over_ssh(model, images, truth, tmp_path):
    with ssh_board(tmp_path / "board", "imx8mp") as board:
        board.add_to(None, "evk")
        profile = run_pipeline(
            model, device="evk", backend="npu", images=images, ground_truth=truth, verify=True, runs=3
        )
        board.wait_until_clean()
    assert (profile.engine, profile.pipeline.depth, profile.pipeline.frames) == ("npu", 1, 4)
    assert (profile.accuracy["verify_passed"], profile.accuracy["verify_similarity"]) == (0, 0)
    assert profile.warnings[0].code == "outputs_differ"
    assert "untried_on_hardware" in [each.code for each in profile.warnings]


def test_the_c_library_gives_the_same_accuracy(model, images, truth, monkeypatch):
    monkeypatch.setenv("TFLITE_LIBRARY_PATH", str(c_library()))
    profile = run_pipeline(model, images=images, ground_truth=truth, verify=True, **QUICK)
    assert profile.accuracy.items() >= {"top1": 0.5, "top5": 0.75, "verify_passed": 1}.items()


def test_verifying_alone_uses_seeded_inputs_and_runs_no_pipeline():
    profile = run_pipeline("sample:kws", verify=True, **QUICK)
    assert (profile.pipeline, profile.accuracy["verify_passed"], profile.settings["verified_inputs"]) == (
        None,
        1,
        4,
    )


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_damaged_image_with_a_name_that_is_not_utf8_is_named(model, images):
    (images / os.fsdecode(b"caf\xe9.jpg")).write_bytes(b"<html>")
    profile = run_pipeline(model, images=images, **QUICK)
    assert json.loads(profile.model_dump_json())["pipeline"]["skipped"] == ["caf\\udce9.jpg"]
    assert "not a JPEG, PNG or BMP file" in warning(profile, "images_skipped")


def test_a_run_is_cancelled_from_its_live_events(cli, model, images):
    cancel, events = threading.Event(), []

    def watch(event):
        if "stages" in event:
            events.append(event)
            cancel.set()

    with pytest.raises(CancelledError):
        run_pipeline(model, images=images, frames=10_000_000, runs=3, on_event=watch, cancel=cancel)
    assert list(events[0]["stages"]) == STAGES
    assert cli("history", "--json").json["runs"] == []


def test_a_folder_of_damaged_images_is_refused(cli, model, tmp_path):
    (tmp_path / "a.jpg").write_bytes(b"not an image")
    outcome = cli("run", model, "--images", tmp_path, "--runs", 3, "--no-layers")
    assert outcome.code == 2
    assert "could be decoded: a.jpg (" in outcome.err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--depth", "0"], "Cannot use '0' for --depth"),
        (["--depth", "deep"], "from 1 to 64, auto or sweep"),
        (["--depth", "1", "--frames", "0"], "--frames"),
        (["--ground-truth", "t.csv"], "--ground-truth has no effect by itself. Add --images DIR"),
        (["--images", "."], "holds no JPEG, PNG or BMP file"),
        (["--images", "absent"], "absent is not a folder"),
        (["--images", ".", "--resize", "fit"], "Choose from auto, stretch, letterbox, crop"),
        (["--budget", "10ms"], "--budget has no effect by itself"),
        (["--reference", "sample:resnet8"], "Give --reference the very model that was compiled"),
        (["--depth", "2", "--device", "serial:/dev/absent"], "is an MCU"),
    ],
)
def test_a_wrong_request_is_refused_before_anything_runs(cli, flags, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = cli("run", "sample:kws", *flags)
    assert (outcome.code, outcome.out) == (2, "")
    assert message in outcome.err


def test_a_compiled_model_needs_a_reference(cli, tmp_path):
    builder = ModelBuilder()
    path = builder.save(tmp_path / "npu.tflite", builder.custom("NeutronGraph", [builder.input((1, 8))]))
    outcome = cli("run", path, "--verify")
    assert outcome.code == 2
    assert "--reference MODEL" in outcome.err
