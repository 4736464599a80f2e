"""The scratch memory that TFLite Micro's reference kernels ask for, beside their tensors."""

from npuscope.graph.model import Operator
from npuscope.graph.operators import DETECTION, LAYERS, REDUCTIONS
from npuscope.graph.values import custom_option

_INT_BYTES = 4


def scratch_bytes(operator: Operator) -> list[int]:
    """The buffers that live only while the operator runs, in the order of their requests."""
    op, first, second = operator.op, operator.input(0), operator.input(1)
    if first is None or not operator.outputs:
        return []
    output = operator.outputs[0]
    if op == "ADD_N":  # pointers, as wide as on the PC where TFLite Micro's figures are recorded
        return [8 * len(operator.inputs)]
    if second is None:
        return []
    if op == "TRANSPOSE_CONV":
        bias = operator.input(3)
        widened = [8 * bias.elements] if bias and bias.dtype == output.dtype == "int16" else []
        return [*widened, {"int8": 4, "int16": 8}.get(output.dtype, 0) * output.elements]
    if op in LAYERS:
        return [second.elements] if second.dtype == "int4" else []
    if op in REDUCTIONS:
        accumulates = op in ("MEAN", "SUM") and first.dtype in ("int8", "int16")
        return [
            _INT_BYTES * count for count in (output.elements * accumulates, len(first.shape), second.elements)
        ]
    if op == "MIRROR_PAD":
        return [_INT_BYTES * len(first.shape)] * 2
    if op == "SVDF":
        return [4 * first.shape[0] * second.shape[0], 4 * output.elements * (first.dtype == "int8")]
    if op == "UNIDIRECTIONAL_SEQUENCE_LSTM" and (cell := operator.input(19)):
        return [cell.size_bytes] * 4
    if op == DETECTION and len(first.shape) == 3:
        return _detection_scratch(operator, first.shape[1], second.elements)
    return []


def _detection_scratch(operator: Operator, boxes: int, scores: int) -> list[int]:
    detections, classes = custom_option(operator, "max_detections"), custom_option(operator, "num_classes")
    ranked, selected = max(classes, detections), min(boxes, detections)
    per_box = (4, 1, 1, detections, detections, 1, detections, ranked, selected)
    return [boxes, 4 * scores, *(4 * boxes * count for count in per_box)]
