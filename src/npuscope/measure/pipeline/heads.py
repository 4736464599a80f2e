"""Recognises a model's outputs as a classifier's, an SSD's or a YOLO's."""

import math
from dataclasses import dataclass, field

from npuscope.errors import InputError
from npuscope.graph.model import Graph, Tensor
from npuscope.measure.pipeline.inputs import ImageTensor, describe
from npuscope.options import DECODER

DETECTORS = ("ssd", "yolov5", "yolov8")
_SSD_ROLES = ("boxes", "classes", "scores", "count")
_SSD_TF2_ROLES = ("scores", "boxes", "count", "classes")
_YOLO_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32))
_COCO_CLASSES = 80


@dataclass(frozen=True)
class Head:
    kind: str
    class_count: int | None = None
    positions: dict[str, int] = field(default_factory=dict)
    """Which output holds what."""
    anchors: int = 0
    features_first: bool = False


def find_head(graph: Graph, image: ImageTensor | None, wanted: str) -> Head:
    """The head of kind `wanted`. With "auto", outputs of no known shape give the kind "none"."""
    if wanted == "none":
        return Head("none")
    for head in (_ssd(graph), _yolo(graph, image, wanted) if image else None, _classifier(graph)):
        if head and wanted in ("auto", head.kind):
            return head
    if wanted == "auto":
        return Head("none")
    raise InputError(
        f"The outputs of {graph.name} ({describe(graph.main.outputs)}) do not suit {DECODER.at(wanted)}. "
        "Leave it out, or choose another."
    )


def _classifier(graph: Graph) -> Head | None:
    outputs = graph.main.outputs
    if len(outputs) == 1 and outputs[0].elements > 1 and outputs[0].elements in outputs[0].shape:
        return Head("classifier", outputs[0].elements, {"scores": 0})
    return None


def _ssd(graph: Graph) -> Head | None:
    outputs = graph.main.outputs
    if len(outputs) != len(_SSD_ROLES):
        return None
    sources = [_before_conversion(graph, tensor) for tensor in outputs]
    for operator in graph.main.operators:
        if operator.op == "TFLite_Detection_PostProcess" and set(operator.outputs) == set(sources):
            positions = dict(zip(_SSD_ROLES, map(sources.index, operator.outputs), strict=True))
            scores = operator.input(1)
            # The operator's scores start with a background class, which its output leaves out.
            return Head("ssd", scores.shape[-1] - 1 if scores and scores.shape else None, positions)
    # Classes and scores have one shape, so only the two orders that TensorFlow writes can be told apart.
    for roles in (_SSD_ROLES, _SSD_TF2_ROLES):
        boxes, classes, scores, count = (outputs[roles.index(role)] for role in _SSD_ROLES)
        if count.elements == 1 and boxes.elements == 4 * classes.elements == 4 * scores.elements:
            return Head("ssd", None, {role: position for position, role in enumerate(roles)})
    return None


def _before_conversion(graph: Graph, tensor: Tensor) -> Tensor:
    producer = graph.main.producers.get(tensor.index)
    if producer and producer.op in ("QUANTIZE", "DEQUANTIZE"):
        return producer.input(0) or tensor
    return tensor


def _yolo(graph: Graph, image: ImageTensor, wanted: str) -> Head | None:
    outputs = graph.main.outputs
    tables = [at for at, tensor in enumerate(outputs) if len(tensor.shape) == 3 and tensor.shape[0] == 1]
    prototypes = [tensor for tensor in outputs if len(tensor.shape) == 4]
    if len(tables) != 1 or len(outputs) > 1 + len(prototypes[:1]):
        return None
    # A segmentation model adds one coefficient for each mask prototype. Its boxes are scored; masks are not.
    coefficients = sum(min(tensor.shape[1:]) for tensor in prototypes)
    _, rows, columns = outputs[tables[0]].shape
    readings = [
        Head(kind, features - box_features - coefficients, {"boxes": tables[0]}, anchors, features_first)
        for kind, box_features in (("yolov8", 4), ("yolov5", 5))
        for features_first, features, anchors in ((True, rows, columns), (False, columns, rows))
        if wanted in ("auto", kind) and features > box_features + coefficients
    ]
    grids = [
        sum(math.ceil(image.height / stride) * math.ceil(image.width / stride) for stride in strides)
        for strides in _YOLO_STRIDES
    ]
    # YOLOv8 has one anchor for each cell of its grids, and YOLOv5 has three.
    on_grid = [head for head in readings if head.anchors / (3 if head.kind == "yolov5" else 1) in grids]
    as_exported = [head for head in readings if head.features_first == (head.kind == "yolov8")]
    for_coco = [head for head in as_exported if head.class_count == _COCO_CLASSES]
    likely = for_coco or on_grid or (as_exported if wanted != "auto" else [])
    return max(likely, key=lambda head: head.anchors, default=None)
