"""From the model's output tensors to classes or boxes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .images import ImageArea

if TYPE_CHECKING:
    from .resample import Array

TOP_CLASSES = 5
# COCO's metrics look at no more than 100 detections.
MAX_DETECTIONS = 100
MAX_CANDIDATES = 3000


class Decoder:
    """Gives a classifier's best classes, or a detector's rows of class, score, left, top, right and bottom.

    Box edges are shares of the upright image's width and height.
    """

    def __init__(
        self, spec: dict[str, Any], outputs: Sequence[dict[str, Any]], input_size: tuple[int, int]
    ) -> None:
        self._spec, self._outputs = spec, outputs
        self._input_size = np.array(input_size * 2, np.float32)

    def __call__(self, data: Sequence[bytes], area: ImageArea) -> list[Any]:
        kind = self._spec["kind"]
        if kind == "none":
            return []
        if kind == "classifier":
            best: list[int] = np.argsort(-self._real(data, "scores"), kind="stable")[:TOP_CLASSES].tolist()
            return best
        classes, scores, boxes = self._ssd(data) if kind == "ssd" else self._yolo(data)
        left, top, width, height, _ = area
        boxes = np.clip((boxes - [left, top] * 2) / ([width, height] * 2), 0, 1)
        rows = np.column_stack([classes, scores, boxes])
        found: list[Any] = rows[np.isfinite(rows).all(axis=1)].round(5).tolist()
        return found

    def _stored(self, data: Sequence[bytes], role: str) -> tuple[Array, float, int]:
        """An output as the model wrote it, with its scale and zero point."""
        position = self._spec[role]
        output = self._outputs[position]
        return np.frombuffer(data[position], output["dtype"]), output["scale"], output["zero_point"]

    def _real(self, data: Sequence[bytes], role: str) -> Array:
        return _dequantise(*self._stored(data, role))

    def _ssd(self, data: Sequence[bytes]) -> tuple[Array, Array, Array]:
        # The rows past the count hold whatever was there before.
        count = int(np.clip(np.nan_to_num(np.rint(self._real(data, "count")[0])), 0, MAX_DETECTIONS))
        scores = self._real(data, "scores")[:count]
        kept = np.flatnonzero(scores >= self._spec["score_threshold"])
        boxes = self._real(data, "boxes").reshape(-1, 4)[kept][:, [1, 0, 3, 2]]
        return np.rint(self._real(data, "classes")[kept]), scores[kept], boxes * self._input_size

    def _yolo(self, data: Sequence[bytes]) -> tuple[Array, Array, Array]:
        spec = self._spec
        stored, scale, zero_point = self._stored(data, "boxes")
        anchors = spec["anchors"]
        table = stored.reshape(-1, anchors) if spec["features_first"] else stored.reshape(anchors, -1).T
        first_class = 5 if spec["kind"] == "yolov5" else 4
        class_rows = slice(first_class, first_class + spec["class_count"])

        # Few anchors hold anything, so they are picked before the rest is turned into floats.
        ceiling = table[4] if spec["kind"] == "yolov5" else table[class_rows].max(axis=0)
        picked = _dequantise(ceiling, scale, zero_point) >= spec["score_threshold"]
        table = _dequantise(table[:, picked], scale, zero_point)
        class_scores = table[class_rows] * table[4] if spec["kind"] == "yolov5" else table[class_rows]
        classes, anchor = np.nonzero(class_scores >= spec["score_threshold"])
        order = np.argsort(-class_scores[classes, anchor], kind="stable")[:MAX_CANDIDATES]
        classes, anchor = classes[order], anchor[order]

        centres, halves = table[0:2, anchor].T, table[2:4, anchor].T / 2
        boxes = np.hstack([centres - halves, centres + halves])
        # Ultralytics' TFLite export gives shares of the input; a model that came through ONNX gives pixels.
        if not (boxes > 4).any():
            boxes *= self._input_size
        kept = _suppress(classes, boxes, spec["iou_threshold"])
        return classes[kept], class_scores[classes[kept], anchor[kept]], boxes[kept]


def _dequantise(stored: Array, scale: float, zero_point: int) -> Array:
    return (stored.astype(np.float32) - np.float32(zero_point)) * np.float32(scale)


def _suppress(classes: Array, boxes: Array, iou_threshold: float) -> list[int]:
    """Greedy non-maximum suppression within each class, over boxes that come best first."""
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    alive = np.ones(len(boxes), bool)
    kept: list[int] = []
    while len(kept) < MAX_DETECTIONS and alive.any():
        best = int(alive.argmax())
        kept.append(best)
        alive[best] = False
        rivals = np.flatnonzero(alive & (classes == classes[best]))
        starts = np.maximum(boxes[rivals, :2], boxes[best, :2])
        ends = np.minimum(boxes[rivals, 2:], boxes[best, 2:])
        shared = (ends - starts).clip(0).prod(axis=1)
        alive[rivals[shared > iou_threshold * (areas[rivals] + areas[best] - shared)]] = False
    return kept
