"""Whether NXP's TFLite Micro runs an operator, and gives the right result.

Many kernels check a type only at Invoke, and some return a wrong result where they should refuse. Both count.
"""

from npuscope.estimators.refusal import Problem
from npuscope.estimators.tflite_micro import limits, scale_limits
from npuscope.estimators.tflite_micro.kernels import KERNELS, data_type, lacks_operands
from npuscope.graph.model import Graph, Operator
from npuscope.graph.operators import BINARY, Kind, Role, kind_of, operand, operands

_TO_INT8 = "Convert the model again with full int8 quantisation, from a representative data set."
_OUTSIDE = "End the model before it, and do that step in the application."
_AS_LSTM = "Export the layer with a fixed batch size as UNIDIRECTIONAL_SEQUENCE_LSTM, or unroll it."
_AS_CLAMP = "Use MAXIMUM and MINIMUM, or fuse it into the layer before."
_REPLACEMENTS = {
    "BIDIRECTIONAL_SEQUENCE_LSTM": _AS_LSTM,
    "LSTM": _AS_LSTM,
    "CONV_3D": "Rebuild it from CONV_2D layers.",
    "DENSIFY": "Convert the model again without EXPERIMENTAL_SPARSITY.",
    "GELU": "Write it as x * sigmoid(1.702 * x), or retrain with RELU or HARD_SWISH.",
    "NON_MAX_SUPPRESSION_V4": _OUTSIDE,
    "NON_MAX_SUPPRESSION_V5": _OUTSIDE,
    "POW": "Write a whole power with MUL, and a root with SQRT.",
    "REDUCE_MIN": "Write it as the negative of REDUCE_MAX of the negative.",
    "RELU_0_TO_1": _AS_CLAMP,
    "RELU_N1_TO_1": _AS_CLAMP,
    "REVERSE_V2": "Use STRIDED_SLICE with a stride of -1.",
    "SELECT": "Use SELECT_V2.",
    "TILE": "Use BROADCAST_TO or CONCATENATION.",
    "TOPK_V2": _OUTSIDE,
}
_UNSIZED_TYPES = frozenset({"string", "variant", "int2", "uint4", "float8_e4m3fn", "float8_e5m2"})
_MOST_DIMENSIONS = 6

_CAST_OUTPUTS = ("float32", "int8", "int16", "int32", "uint32")
_QUANTIZE_OUTPUTS = {
    "float32": ("int8", "int16"),
    "int8": ("int8", "uint8", "int16", "int32"),
    "int16": ("int8", "int16", "int32"),
    "int32": ("int8", "int16"),
    "uint8": ("int8",),
}
_BIAS_TYPES = {"float32": ("float32",), "int8": ("int32",), "int16": ("int64",)}
_TAKES_INT64_PARAMETERS = frozenset(
    {"BROADCAST_ARGS", "BROADCAST_TO", "FILL", "MIRROR_PAD", "RESHAPE", "SLICE", "SPLIT_V"}
)


def problem(operator: Operator, graph: Graph) -> Problem | None:
    if operator.op not in KERNELS:
        remedy = _REPLACEMENTS.get(operator.op, "Rebuild it from operators that TFLite Micro has.")
        return Problem("unsupported_operator", f"TFLite Micro has no kernel for {operator.op}", remedy)
    if lacks_operands(operator):
        return Problem("unsupported_use", "it has no input or no output", "Convert the model again.")
    checks = [_wrong_data]
    if not operator.is_custom:
        checks += [_wrong_weights, _wrong_operand, _wrong_output]
    for check in checks:
        if found := check(operator):
            return Problem("unsupported_type", *found)
    found = (
        _unreadable(operator, graph) or limits.LIMITS.broken(operator) or scale_limits.LIMITS.broken(operator)
    )
    return Problem("unsupported_use", *found) if found else None


def _wrong_data(operator: Operator) -> tuple[str, str] | None:
    for tensor in operator.tensors:
        if tensor.dtype in _UNSIZED_TYPES:
            return f"TFLite Micro has no {tensor.dtype} tensors", "Rebuild the model without them."
    dtype, taken = data_type(operator), KERNELS[operator.op].types
    if not taken or dtype in taken:
        return None
    cause = f"the type is {dtype}, and TFLite Micro's kernel takes only {', '.join(taken)}"
    source = operand(operator, Role.DATA)
    is_quantised = source is not None and source.quantisation is not None
    if dtype in ("float16", "bfloat16", "int4") or (dtype == "uint8" and is_quantised and "int8" in taken):
        return cause, _TO_INT8
    if dtype == "int16" and is_quantised and "int8" in taken:
        return cause, "Quantise these activations to int8 instead of int16, and check the accuracy."
    if is_quantised and "float32" in taken:
        return cause, "Leave it in float32, between DEQUANTIZE and QUANTIZE."
    if operator.op == "CAST" and dtype == "uint8":
        return cause, "Give the model an int8 or float32 input, and convert the values in the application."
    return cause, f"Compute it in {'int32' if 'int32' in taken else taken[0]}, or in the application."


def _wrong_weights(operator: Operator) -> tuple[str, str] | None:
    dtype, op = data_type(operator), operator.op
    taken = ["float32" if dtype == "float32" else "int8"]
    if op in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED") and dtype == "int8":
        taken.append("int4")
    if op == "SVDF" and dtype == "int8":
        taken.append("int16")
    for weights in operands(operator, Role.WEIGHTS):
        if weights.dtype not in taken:
            hybrid = " (a hybrid layer)" if dtype == "float32" else ""
            cause = f"TFLite Micro has no kernel for {dtype} data with {weights.dtype} weights{hybrid}"
            return cause, _TO_INT8
    taken = list(_BIAS_TYPES.get(dtype, ()))
    if dtype == "int16":
        taken += {"CONV_2D": ["int32"], "TRANSPOSE_CONV": ["int16"]}.get(op, [])
    for bias in operands(operator, Role.BIAS):
        if bias.dtype not in taken:
            cause = f"the bias is {bias.dtype}, and TFLite Micro's {dtype} kernel reads it as {taken[0]}"
            return cause, f"Convert the model again with {taken[0]} biases."
    return None


def _wrong_operand(operator: Operator) -> tuple[str, str] | None:
    dtype, op = data_type(operator), operator.op
    if op in BINARY or op in ("ADD_N", "BATCH_MATMUL", "CONCATENATION", "PACK"):
        other = next((each.dtype for each in operands(operator, Role.DATA) if each.dtype != dtype), None)
        if other:
            return f"it mixes {dtype} and {other}, and TFLite Micro's kernel takes one type", _TO_INT8
    if op != "SELECT_V2" and op not in _TAKES_INT64_PARAMETERS:
        for tensor in operands(operator, Role.PARAMETER) + operands(operator, Role.INDICES):
            if tensor.dtype != "int32":
                cause = f"its indices or sizes are {tensor.dtype}, and TFLite Micro's kernel reads only int32"
                return cause, "Export them as int32."
    return None


def _wrong_output(operator: Operator) -> tuple[str, str] | None:
    taken = _output_types(operator)
    if not taken or not operator.outputs or (dtype := operator.outputs[0].dtype) in taken:
        return None
    cause = f"its output is {dtype}, and from {data_type(operator)} TFLite Micro's kernel gives only {', '.join(taken)}"
    if taken == ("int32",):
        return cause, "Set its output type to int32."
    if operator.op == "QUANTIZE":
        return cause, "Quantise to int8 first, and from there with a second QUANTIZE."
    return cause, f"Make its output {'int32' if dtype == 'int64' and 'int32' in taken else taken[0]}."


def _output_types(operator: Operator) -> tuple[str, ...]:
    """Empty where the file cannot get it wrong."""
    dtype = data_type(operator)
    match operator.op:
        case "ARG_MAX" | "ARG_MIN" | "SHAPE":
            return ("int32",)
        case "CAST":
            return _CAST_OUTPUTS
        case "QUANTIZE":
            return _QUANTIZE_OUTPUTS[dtype]
        case "DEQUANTIZE":
            return ("float32",)
        case "SOFTMAX" if dtype == "int8":
            return "int8", "int16"
        case "EMBEDDING_LOOKUP" if dtype == "int8":
            return "int8", "float32"
    return () if kind_of(operator) is Kind.COMPARE or not KERNELS[operator.op].types else (dtype,)


def _unreadable(operator: Operator, graph: Graph) -> tuple[str, str] | None:
    """Ways to store a tensor that LiteRT knows, and TFLite Micro does not."""
    for tensor in operator.constants:
        if tensor.sparsity:
            return "its weights are sparse, and TFLite Micro reads them as dense", _REPLACEMENTS["DENSIFY"]
        if tensor.is_appended:
            cause = "its constants are stored after the flatbuffer, where TFLite Micro does not look"
            return cause, "Save the model with its buffers inside the flatbuffer."
        if "COMPRESSION_METADATA" in graph.metadata and len(tensor.data or b"") < tensor.size_bytes:
            cause = "its weights are compressed, and NXP's library is built without USE_TFLM_COMPRESSION"
            return cause, "Use the model from before the compression."
    if any(tensor.size_bytes for tensor in operator.intermediates):
        cause = "its intermediate tensors have a size, and TFLite Micro allows only empty ones"
        return cause, "Convert the model again with a current converter."
    rank = max((len(tensor.shape) for tensor in operator.tensors), default=0)
    if rank > _MOST_DIMENSIONS and operator.op != "RESHAPE":
        cause = f"a tensor has {rank} dimensions, and TFLite Micro takes {_MOST_DIMENSIONS}"
        return cause, limits.FEWER_DIMENSIONS
    return None
