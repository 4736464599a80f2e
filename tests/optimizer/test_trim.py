"""A trimmed model, with what was cut from it, is the original."""

import zipfile

import numpy as np
import pytest
import skimage.data
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

import npuscope
from npuscope.errors import InputError
from npuscope.graph.builder import ModelBuilder
from npuscope.graph.edits.trim import can_split, split
from npuscope.graph.writer import write_graph
from tests.graph import litert, zoo
from tests.optimizer import models
from tests.support.vision import BLUE, GREEN, RED, coco, save_images, save_json

QUICK = {"runs": 2, "warmup": 0, "layers": False, "save": False, "depth": 1}


def through(files, values):
    for data in files:
        values = litert.outputs(data, values)
    return values


@pytest.fixture
def wrapped(tmp_path):
    """A classifier that scales its own pixels, channels first, and ends in float."""
    b = ModelBuilder()
    x = b.op("MUL", [b.input((1, 3, 32, 32), dtype="float32", name="pixels"), b.constant(1 / 255, "float32")])
    x = b.conv(b.quantize(b.transpose(x, (0, 2, 3, 1))), 8, 3, 4)
    return models.packaged(b.build(b.softmax(b.dequantize(b.dense(x, 5)))), tmp_path / "model.tflite")


def test_advise_write_keeps_the_labels_and_the_signatures_names_and_loses_nothing(wrapped, tmp_path):
    advice = npuscope.advise(wrapped, "imxrt700", write=tmp_path / "cut.tflite")
    model, tail, head = paths = [tmp_path / f"cut{end}.tflite" for end in ("", ".tail", ".head")]
    assert advice.files == list(map(str, paths))
    assert Interpreter(str(model)).get_signature_list() == {
        "classify": {"inputs": ["image"], "outputs": ["scores"]}
    }
    assert zipfile.ZipFile(model).namelist() == ["labels.txt"]
    assert npuscope.trim(wrapped, advice.trimmable) == model.read_bytes()
    values = [models.samples(1, (3, 32, 32)) * 255]
    whole = through([each.read_bytes() for each in (head, model, tail)], values)
    assert np.array_equal(whole, through([wrapped.read_bytes()], values))


def test_run_finds_what_was_cut_and_scores_as_for_the_original(wrapped, tmp_path):
    images = save_images(
        tmp_path / "images", {"0.png": RED, "1.png": GREEN, "2.png": BLUE, "3.png": (99, 99, 99)}
    )
    colours = [
        np.full((1, 32, 32, 3), each, "float32").transpose(0, 3, 1, 2) for each in (RED, GREEN, BLUE, 99)
    ]
    best = [int(through([wrapped.read_bytes()], [each.copy()])[0].argmax()) for each in colours]
    (tmp_path / "truth.csv").write_text(
        "".join(f"{at}.png,{'abcde'[each]}\n" for at, each in enumerate(best))
    )
    result = npuscope.optimize(wrapped, "imxrt700", tmp_path / "cut.tflite", trim=True)
    assert result.agreement.identical and result.after.fallbacks == [] and len(set(best)) > 1
    scoring = {"images": images, "ground_truth": tmp_path / "truth.csv", "normalise": "0..255", **QUICK}
    for reference in (None, wrapped):
        run = npuscope.run_pipeline(tmp_path / "cut.tflite", verify=True, reference=reference, **scoring)
        assert (run.accuracy["top1"], run.accuracy["verify_passed"]) == (1, 1)

    moved = (tmp_path / "cut.tflite").rename(tmp_path / "moved.tflite")
    assert npuscope.run_pipeline(moved, tail=tmp_path / "cut.tail.tflite", **scoring).accuracy["top1"] == 1
    with pytest.raises(InputError, match="does not take what model"):
        npuscope.run_pipeline(wrapped, tail=tmp_path / "cut.tail.tflite", **scoring)
    # What is left from an earlier model of the same name is not its tail.
    stale = wrapped.rename(tmp_path / "cut.tflite")
    assert "tail_sha256" not in npuscope.run_pipeline(stale, **scoring).settings


def test_a_sidecar_never_replaces_the_input(wrapped, tmp_path):
    model = wrapped.rename(tmp_path / "cut.tail.tflite")
    with pytest.raises(InputError, match="would be lost"):
        npuscope.advise(model, "imxrt700", write=tmp_path / "cut.tflite")
    assert [each.name for each in tmp_path.iterdir()] == [model.name]


def test_an_end_that_is_not_cut_passes_through_in_its_place():
    def model(b):
        x = b.add(b.quantize(b.input(zoo.IMAGE, dtype="float32")), b.input(zoo.IMAGE))
        return [b.dequantize(b.conv(x, 4)), b.conv(x, 8)]

    graph = zoo.graph_of(model)
    parts = split(graph, [each for each in graph.main.operators if each.op.endswith("QUANTIZE")])
    assert [each.shape[-1] for each in parts.model.main.outputs] == [4, 8]
    values = litert.seeded_inputs(graph)
    for found, right in zip(
        through(map(write_graph, parts.chain), values), through([graph.data], values), strict=True
    ):
        np.testing.assert_array_equal(found, right, strict=True)


def test_an_end_that_needs_the_models_input_is_not_cut():
    def model(b):
        x = b.input(zoo.IMAGE)
        return b.add(x, b.conv(x, zoo.IMAGE[3]))

    main = zoo.graph_of(model).main
    assert not can_split(main, main.operators[1:])


@pytest.mark.parametrize(
    ("name", "target"), [("yolov8n-int8", "imx95"), ("ssd_mobilenet_v1_1_default_1", "imx8mp")]
)
def test_a_trimmed_detector_has_the_originals_map(shared, tmp_path, name, target):
    model, images = shared / "models" / f"{name}.tflite", tmp_path / "images"
    images.mkdir()
    for file in ("a.png", "b.png"):
        Image.fromarray(skimage.data.astronaut()).save(images / file)
    boxes = {file: [(1, 20, 15, 345, 497)] for file in ("a.png", "b.png")}
    truth = save_json(tmp_path / "truth.json", coco(boxes, {1: "person"}, size=(512, 512)))
    result = npuscope.optimize(
        model, target, tmp_path / "cut.tflite", trim=True, data=images, ground_truth=truth
    )
    assert result.agreement.identical and result.agreement.detections == 1 and result.after.fallbacks == []
    assert result.accuracy.before == result.accuracy.after and result.accuracy.after["map50"] > 0.99
    run = npuscope.run_pipeline(
        tmp_path / "cut.tflite", images=images, ground_truth=truth, reference=model, **QUICK
    )
    assert (run.accuracy["map50"], run.accuracy["verify_passed"]) == (result.accuracy.after["map50"], 1)
