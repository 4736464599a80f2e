import numpy as np
import pytest

from npuscope.probe.pipeline.decoders import Decoder
from npuscope.probe.pipeline.images import ImageArea
from tests.support.vision import yolo_table

FLOAT = {"dtype": "float32", "scale": 1.0, "zero_point": 0}
WHOLE = ImageArea(0, 0, 64, 64, (640, 640))


def detect(kind, found, area=WHOLE, output=FLOAT):
    table = yolo_table(kind, found, classes=3)
    stored = table / output["scale"] + output["zero_point"]
    spec = {"kind": kind, "boxes": 0, "class_count": 3, "score_threshold": 0.25, "iou_threshold": 0.5}
    spec |= {"anchors": max(table.shape), "features_first": kind == "yolov8"}
    rows = Decoder(spec, [output], (64, 64))([stored.astype(output["dtype"]).tobytes()], area)
    return [pytest.approx(row, abs=0.01) for row in rows]


def test_unsigned_scores_are_ranked_best_first():
    decoder = Decoder({"kind": "classifier", "scores": 0}, [{**FLOAT, "dtype": "uint8"}], (8, 8))
    assert decoder([bytes([0, 9, 255, 1, 200, 3, 2])], WHOLE) == [2, 4, 1, 5, 6]


@pytest.mark.parametrize("kind", ["yolov5", "yolov8"])
@pytest.mark.parametrize("output", [FLOAT, {"dtype": "int8", "scale": 1 / 255, "zero_point": -128}])
def test_overlapping_boxes_of_one_class_and_weak_boxes_are_dropped(kind, output):
    found = [
        (0, 0.6, 0.52, 0.5, 0.4, 0.2),
        (0, 0.9, 0.5, 0.5, 0.4, 0.2),
        (2, 0.8, 0.5, 0.5, 0.4, 0.2),
        (1, 0.1, 0.2, 0.2, 0.1, 0.1),
    ]
    assert detect(kind, found, output=output) == [[0, 0.9, 0.3, 0.4, 0.7, 0.6], [2, 0.8, 0.3, 0.4, 0.7, 0.6]]


def test_boxes_in_pixels_are_taken_out_of_the_letterbox():
    letterbox = ImageArea(0, 16, 64, 32, (200, 100))
    assert detect("yolov8", [(1, 0.9, 32, 24, 32, 16)], letterbox) == [[1, 0.9, 0.25, 0, 0.75, 0.5]]


def test_an_empty_scene_has_no_boxes():
    assert detect("yolov8", []) == []


def test_ssd_rows_past_the_count_are_ignored():
    spec = {"kind": "ssd", "boxes": 0, "classes": 1, "scores": 2, "count": 3, "score_threshold": 0.25}
    outputs = [[[0.1, 0.2, 0.3, 0.4], [0, 0, 1, 1]], [17, 5], [0.5, 0.9], [1]]
    rows = Decoder(spec, [FLOAT] * 4, (64, 64))([np.float32(each).tobytes() for each in outputs], WHOLE)
    assert rows == [pytest.approx([17, 0.5, 0.2, 0.1, 0.4, 0.3])]
