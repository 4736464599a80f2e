"""Models and images whose right answers are known by construction."""

import json

import numpy as np
from PIL import Image

from npuscope.graph.builder import ModelBuilder

RED, GREEN, BLUE = (250, 0, 0), (0, 250, 0), (0, 0, 250)
# Each colour's classes from best to worst, as `colour_classifier` ranks them.
RANKINGS = {RED: [0, 3, 4, 5, 6, 1, 2], GREEN: [1, 6, 5, 4, 3, 2, 0], BLUE: [2, 4, 3, 6, 5, 0, 1]}


def colour_classifier(rankings=RANKINGS, size=8):
    weights = np.array([[-ranking.index(each) for ranking in rankings.values()] for each in range(7)])
    builder = ModelBuilder("colours.tflite", dtype="float32")
    mean = builder.mean(builder.input((1, size, size, 3)))
    scores = builder.op("FULLY_CONNECTED", [mean, builder.constant(weights + 3, "float32"), None])
    return builder.build(scores)


def passthrough(shape, dtype="int8", quantisation=None):
    builder = ModelBuilder(dtype=dtype)
    image = builder.input(shape)
    if quantisation:
        object.__setattr__(image, "quantisation", quantisation)
    return builder.build(builder.reshape(image, (1, image.elements)))


def fixed_outputs(*outputs, size=64):
    """A model that gives these tensors for every image."""
    builder = ModelBuilder("detector.tflite", dtype="float32")
    mean = builder.mean(builder.input((1, size, size, 3)), (1, 2, 3))
    zero = builder.op("MUL", [mean, builder.constant([0], "float32")])
    return builder.build(*(builder.op("ADD", [zero, builder.constant(each, "float32")]) for each in outputs))


def yolo_table(kind, found, classes):
    """The output for a 64x64 input. `found` has rows of class, score, centre x and y, width and height."""
    first_class, anchors = (4, 84) if kind == "yolov8" else (5, 252)
    table = np.zeros((anchors, first_class + classes), np.float32)
    for row, (number, score, *box) in zip(table, found, strict=False):
        row[:4], row[4:first_class] = box, score
        row[first_class + number] = score if kind == "yolov8" else 1
    return (table.T if kind == "yolov8" else table)[None]


def save_images(folder, colours, size=(40, 30)):
    for name, colour in colours.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", size, colour).save(folder / name)
    return folder


def coco(boxes, categories, size=(200, 100)):
    """`boxes` gives each image's rows of category id, left, top, width and height."""
    rows = [(image, *row) for image, own in enumerate(boxes.values()) for row in own]
    return {
        "images": [
            {"id": image, "file_name": name, "width": size[0], "height": size[1]}
            for image, name in enumerate(boxes)
        ],
        "annotations": [
            {"id": number, "image_id": image, "category_id": category, "bbox": box}
            for number, (image, category, *box) in enumerate(rows)
        ],
        "categories": [{"id": id_, "name": name} for id_, name in categories.items()],
    }


def save_json(path, document):
    path.write_text(json.dumps(document), encoding="utf-8")
    return path
