"""The memory that TFLite Micro's reference kernels ask for, beside their tensors."""

from flatbuffers import flexbuffers

from npuscope.graph.model import TYPE_BITS, Operator
from npuscope.graph.operators import REDUCTIONS
from npuscope.graph.planner import align

_INT_BYTES = 4
_WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV")
# A kernel's own state and its parsed options, on a 32-bit core.
_STATE_BYTES = 80
_LARGER_STATE_BYTES = {"UNIDIRECTIONAL_SEQUENCE_LSTM": 720, "BATCH_MATMUL": 160}
_STATELESS = frozenset({"RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "SLICE", "SPLIT", "PACK", "UNPACK"})
_INT16_SOFTMAX_TABLES_BYTES = 2 * 513 * 2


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
    if op in _WEIGHTED:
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
    if op == "TFLite_Detection_PostProcess" and len(first.shape) == 3:
        return _detection_scratch(operator, first.shape[1], second.elements)
    return []


def _detection_scratch(operator: Operator, boxes: int, scores: int) -> list[int]:
    try:
        options = flexbuffers.GetRoot(operator.custom_options).AsMap
        detections, classes = (max(options[key].AsInt, 0) for key in ("max_detections", "num_classes"))
    except Exception:  # the FlexBuffers reader checks nothing, so damaged options can raise anything
        return []
    per_box = (
        4,
        1,
        1,
        detections,
        detections,
        1,
        detections,
        max(classes, detections),
        min(boxes, detections),
    )
    return [boxes, 4 * scores, *(4 * boxes * count for count in per_box)]


def persistent_bytes(operator: Operator) -> int:
    """An estimate of what the operator keeps for as long as the model is loaded."""
    op, first, second = operator.op, operator.input(0), operator.input(1)
    size = 0 if op in _STATELESS else _LARGER_STATE_BYTES.get(op, _STATE_BYTES)
    if first is None or not operator.outputs:
        return size
    output = operator.outputs[0]
    if op in _WEIGHTED and second and output.shape:
        if op != "FULLY_CONNECTED" or (second.quantisation and second.quantisation.per_channel):
            size += 2 * align(_INT_BYTES * output.shape[-1])  # a multiplier and a shift for each channel
    elif op == "BATCH_MATMUL" and second:  # transposed copies of the operands
        size += first.size_bytes * bool(operator.options.get("adjX"))
        size += second.size_bytes * (not operator.options.get("adjY"))
    elif op == "SOFTMAX" and TYPE_BITS[first.dtype] == 16:
        size += _INT16_SOFTMAX_TABLES_BYTES
    return size
