"""What TFLite runs on Linux, and which part of that XNNPACK takes.

Both were found by running each operator in each type: on LiteRT 1.2, which is the TFLite 2.19 of NXP's images,
and on LiteRT 2.3. The tests hold them against the LiteRT that is installed.
"""

from npuscope.estimators import kinds
from npuscope.estimators.refusal import Problem
from npuscope.estimators.rules import Rules, computed_parameter, over_limit
from npuscope.graph.memo import remembered
from npuscope.graph.model import Operator
from npuscope.graph.operators import BINARY, BUILTINS, LAYERS, POOLS, Role, operand
from npuscope.graph.precision import activation, dtype_of, is_8_bit
from npuscope.graph.values import value_of


def _by_operator(groups: dict[str, str]) -> dict[str, list[str]]:
    return {op: types.split() for types, ops in groups.items() for op in ops.split()}


# The operators that take any type, or that are not listed, are not judged by type.
_TYPES = _by_operator({
    "float32": "ATAN2 CEIL CONV_3D CONV_3D_TRANSPOSE COS FLOOR L2_POOL_2D LOCAL_RESPONSE_NORMALIZATION RNN ROUND"
        " SIN SQRT SQUARE UNIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_RNN",
    "float32 int8": "ELU SVDF",
    "float32 int32": "ADD_N POW SIGN",
    "float32 int32 int64": "CUMSUM NEG ZEROS_LIKE",
    "float32 uint8 int32": "DIV",
    "float32 int8 int32": "SQUARED_DIFFERENCE",
    "float32 int8 int16": "BATCH_MATMUL EXP LOG RSQRT UNIDIRECTIONAL_SEQUENCE_LSTM",
    "float32 int8 int16 int32": "ABS FLOOR_DIV",
    "float32 int8 int16 int32 int64": "FLOOR_MOD REDUCE_PROD",
    "float32 float16 int8 int32 int64 bool": "DYNAMIC_UPDATE_SLICE",
    "float32 int8 uint8": "GELU HARD_SWISH L2_NORMALIZATION LOG_SOFTMAX PRELU RELU_0_TO_1 RELU_N1_TO_1",
    "float32 int8 uint8 int32 bool": "ARG_MAX ARG_MIN",
    "float32 int8 uint8 int32 int64": "DEPTH_TO_SPACE GREATER LESS_EQUAL SPACE_TO_DEPTH",
    "float32 int8 uint8 int32 int64 bool string": "NOT_EQUAL SCATTER_ND TILE",
    "float32 int8 uint8 int16": "AVERAGE_POOL_2D CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED LEAKY_RELU LOGISTIC"
        " MAX_POOL_2D RELU RELU6 RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR SOFTMAX TANH TRANSPOSE_CONV",
    "float32 int8 uint8 int16 int32": "QUANTIZE",
    "float32 int8 uint8 int16 int32 bool": "UNPACK",
    "float32 int8 uint8 int16 int32 int64": "ADD BATCH_TO_SPACE_ND GREATER_EQUAL LESS MAXIMUM MEAN MINIMUM"
        " MIRROR_PAD MUL PACK PAD PADV2 REDUCE_MAX REDUCE_MIN SPACE_TO_BATCH_ND SPLIT SPLIT_V SUB SUM TOPK_V2",
    "float32 int8 uint8 int16 int32 int64 bool string": "CONCATENATION EQUAL GATHER GATHER_ND REVERSE_V2 SELECT"
        " SELECT_V2 SLICE STRIDED_SLICE TRANSPOSE",
    "float16 int8 uint8 int16": "DEQUANTIZE",
    "int8 uint8 int16 int32": "BITWISE_XOR RIGHT_SHIFT",
    "bool": "LOGICAL_AND LOGICAL_NOT LOGICAL_OR REDUCE_ALL REDUCE_ANY",
})  # fmt: skip
# LiteRT 2.3 adds these, and float16 for most operators.
_NEWER_TYPES = _by_operator({
    "bool": "BATCH_TO_SPACE_ND MIRROR_PAD PAD PADV2 SPACE_TO_BATCH_ND",
    "int32 bool": "RESIZE_NEAREST_NEIGHBOR",
    "int16": "GELU GREATER LESS_EQUAL NOT_EQUAL PRELU TILE",
    "uint8 int16": "DYNAMIC_UPDATE_SLICE",
    "int8 int16": "DIV NEG SQRT",
})  # fmt: skip
_TRIED_TYPES = ("float32", "int8", "uint8", "int16", "int32", "int64", "bool")
_XNNPACK_TYPES = _by_operator({
    "float32 int8 uint8": "ADD CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE FULLY_CONNECTED LEAKY_RELU"
        " LOGISTIC MAX_POOL_2D MEAN MUL PAD REDUCE_MAX REDUCE_MIN RESHAPE RESIZE_BILINEAR SLICE SPACE_TO_DEPTH"
        " QUANTIZE SPLIT STRIDED_SLICE SUB SUM TANH TRANSPOSE TRANSPOSE_CONV",
    "float32 int8": "BATCH_MATMUL ELU",
    "float32": "ABS AVERAGE_POOL_2D CEIL COS DIV EXP FLOOR GELU HARD_SWISH LOG MAXIMUM MINIMUM NEG PRELU RELU"
        " RELU6 RELU_N1_TO_1 ROUND RSQRT SIN SOFTMAX SQRT SQUARE SQUARED_DIFFERENCE",
    "int8 uint8": "DEQUANTIZE",
})  # fmt: skip

_STABLEHLO_KERNELS = """
    ADD AND CASE COMPOSITE GATHER MAXIMUM MINIMUM MULTIPLY PAD REDUCE_WINDOW RNG_BIT_GENERATOR SCATTER SHIFT_LEFT WHILE
"""
_NO_KERNEL = {"CALL", "CONCAT_EMBEDDINGS", "DELEGATE", "PLACEHOLDER_FOR_GREATER_OP_CODES"} | (
    {name for name in BUILTINS if name.startswith("STABLEHLO_")}
    - {f"STABLEHLO_{name}" for name in _STABLEHLO_KERNELS.split()}
)
_MAX_RANKS = {"BATCH_MATMUL": 5, "L2_NORMALIZATION": 4, "PAD": 5, "PADV2": 5, "TRANSPOSE": 8}
_MAX_BROADCAST_RANK, _MAX_XNNPACK_RANK = 8, 6
# The scale and int8 zero point that a kernel demands of its output.
_FIXED_OUTPUTS = {"SOFTMAX": (1 / 256, -128), "LOG_SOFTMAX": (1 / 16, 127), "L2_NORMALIZATION": (1 / 128, 0)}
_CONVERT_AGAIN = "Convert the model again with a current converter."

_KERNEL_RULES = Rules[None]()
_XNNPACK_RULES = Rules[None]()


@remembered
def takes(operator: Operator) -> bool:
    """Whether XNNPACK runs it, given that the runtime lets it have 8-bit layers."""
    is_known = dtype_of(operator) in _XNNPACK_TYPES.get(operator.op, ())
    return is_known and _XNNPACK_RULES.reason(operator, None) is None


def load_problem(operator: Operator) -> Problem | None:
    """What stops the interpreter from opening the file, whichever delegate would take the operator."""
    for tensor in operator.given_inputs:
        scales = tensor.quantisation
        if scales and scales.per_channel and scales.axis >= len(tensor.shape):
            cause = (
                f"an input has scales along axis {scales.axis}, which it lacks, so TFLite refuses the file"
            )
            return Problem("unsupported_use", cause, _CONVERT_AGAIN)
    return None


@remembered
def problem(operator: Operator) -> Problem | None:
    """Why TFLite's CPU kernels do not run a builtin operator."""
    if operator.op in _NO_KERNEL or operator.op not in BUILTINS:
        remedy = "Convert with TFLITE_BUILTINS only, or rebuild it from other operators."
        return Problem("unsupported_operator", "TFLite has no kernel for it", remedy)
    if found := load_problem(operator) or _type_problem(operator):
        return found
    cause = None if takes(operator) else _KERNEL_RULES.reason(operator, None)
    return Problem("unsupported_use", cause, _CONVERT_AGAIN) if cause else None


def _type_problem(operator: Operator) -> Problem | None:
    dtype, types = dtype_of(operator), _TYPES.get(operator.op)
    if types is None or dtype in types:
        return None
    remedy = f"Keep such layers in {types[0]} when you convert the model."
    if dtype not in _TRIED_TYPES or dtype in _NEWER_TYPES.get(operator.op, ()):
        cause = f"TFLite 2.19 is not known to have a {dtype} kernel for it"
        return Problem("needs_newer_runtime", cause, f"{remedy} LiteRT 2.3 has more kernels.")
    return Problem("unsupported_type", f"it is {dtype}, and TFLite's kernel takes {', '.join(types)}", remedy)


def _rank(operator: Operator) -> int:
    return max((len(tensor.shape) for tensor in operator.tensors), default=0)


@_KERNEL_RULES.on(*_MAX_RANKS)
def _limited_rank(operator: Operator, _: None) -> str | None:
    return over_limit("the rank", _rank(operator), _MAX_RANKS[operator.op])


@_KERNEL_RULES.on(*BINARY)
def _matching_operands(operator: Operator, _: None) -> str | None:
    first, second = operator.given_inputs[:2]
    if first.dtype != second.dtype:
        return f"its operands are {first.dtype} and {second.dtype}; they must be of one type"
    if kinds.broadcasts(operator):
        return over_limit("the rank", _rank(operator), _MAX_BROADCAST_RANK)
    return None


@_KERNEL_RULES.on("ATAN2")
def _same_rank(operator: Operator, _: None) -> str | None:
    ranks = {len(tensor.shape) for tensor in operator.given_inputs}
    return "its operands differ in rank" if len(ranks) > 1 else None


@_KERNEL_RULES.on("QUANTIZE")
def _quantised_result(operator: Operator, _: None) -> str | None:
    source, output = dtype_of(operator), operator.outputs[0]
    if output.quantisation is None:
        return "its output has no scale"
    is_refused = source in ("int16", "int32") and output.dtype == "uint8"
    return f"it converts {source} to uint8, which TFLite does not" if is_refused else None


@_KERNEL_RULES.on(*LAYERS)
def _quantised_weights(operator: Operator, _: None) -> str | None:
    source, weights = activation(operator), operand(operator, Role.WEIGHTS)
    if source and weights and weights.is_float and not source.is_float:
        return f"the input is {source.dtype} and the weights are {weights.dtype}"
    return None


@_KERNEL_RULES.on("CONCATENATION")
def _same_scale(operator: Operator, _: None) -> str | None:
    differ = dtype_of(operator) == "int8" and kinds.requantises(operator)
    return "its int8 inputs differ in quantisation; they must share the output's" if differ else None


@_KERNEL_RULES.on(*_FIXED_OUTPUTS)
def _fixed_output(operator: Operator, _: None) -> str | None:
    output, (scale, zero) = operator.outputs[0], _FIXED_OUTPUTS[operator.op]
    if output.dtype != "int8" or output.quantisation is None:
        return None
    if output.quantisation.zero_points[0] == zero and abs(output.quantisation.scales[0] / scale - 1) < 1e-3:
        return None
    return f"its output must have the scale 1/{1 / scale:.0f} and the zero point {zero}"


@_KERNEL_RULES.on("ADD", "CONCATENATION", "LOGISTIC", "MUL", "SOFTMAX", "SUB", "TANH", *LAYERS)
def _symmetric_int16(operator: Operator, _: None) -> str | None:
    if dtype_of(operator) != "int16" or operator.outputs[0].dtype != "int16":
        return None
    scales = [tensor.quantisation for tensor in (activation(operator), *operator.outputs) if tensor]
    shifted = any(each and any(each.zero_points) for each in scales)
    return "an int16 tensor has a zero point; it must be 0" if shifted else None


@_XNNPACK_RULES.on()
def _static_and_small(operator: Operator, _: None) -> str | None:
    return computed_parameter(operator) or over_limit("the rank", _rank(operator), _MAX_XNNPACK_RANK)


@_XNNPACK_RULES.on("QUANTIZE")
def _8_bit_result(operator: Operator, _: None) -> str | None:
    source, result = dtype_of(operator), operator.outputs[0].dtype
    is_taken = result in ("int8", "uint8") and source in ("float32", result)
    return None if is_taken else "it converts between other types"


@_XNNPACK_RULES.on(*LAYERS)
def _constant_8_bit_weights(operator: Operator, _: None) -> str | None:
    weights = operand(operator, Role.WEIGHTS)
    return "the weights are computed" if is_8_bit(operator) and weights and not weights.is_constant else None


@_XNNPACK_RULES.on("PRELU")
def _constant_slopes(operator: Operator, _: None) -> str | None:
    return None if operator.constants else "the slopes are computed"


@_XNNPACK_RULES.on("CONCATENATION", *POOLS)
def _no_rescaling(operator: Operator, _: None) -> str | None:
    return "it rescales" if kinds.requantises(operator) else None


@_XNNPACK_RULES.on("STRIDED_SLICE")
def _plain_slice(operator: Operator, _: None) -> str | None:
    steps = value_of(operator.input(3))
    masks = (operator.options.get(name) for name in ("ellipsisMask", "newAxisMask", "shrinkAxisMask"))
    return "it steps or changes the rank" if steps is None or (steps != 1).any() or any(masks) else None
