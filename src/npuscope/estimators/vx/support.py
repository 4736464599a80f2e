"""Which operators the VX delegate takes. It asks the same of the NPU and of a GPU.

The rules are those of op_map.cc in nxp-imx/tflite-vx-delegate-imx at 44aab8a, of November 2023.
"""

from npuscope.estimators.rules import Rules, computed_parameter, largest, over_limit, unsupported
from npuscope.graph.model import Operator, Subgraph, Tensor
from npuscope.graph.operators import (
    ARG_REDUCTIONS,
    REDUCTIONS,
    RESIZES,
    Role,
    fused_activation,
    operand,
    operands,
)
from npuscope.graph.precision import dtype_of, is_8_bit
from npuscope.targets.schema import Accelerator

_NAMES = """
    ABS ADD ADD_N ARG_MAX ARG_MIN AVERAGE_POOL_2D BATCH_MATMUL BATCH_TO_SPACE_ND BIDIRECTIONAL_SEQUENCE_LSTM
    BIDIRECTIONAL_SEQUENCE_RNN BROADCAST_TO CAST CONCATENATION CONV_2D CONV_3D DEPTHWISE_CONV_2D DEPTH_TO_SPACE
    DEQUANTIZE DIV ELU EMBEDDING_LOOKUP EQUAL EXP EXPAND_DIMS FLOOR FLOOR_DIV FULLY_CONNECTED GATHER GATHER_ND
    GELU GREATER GREATER_EQUAL HARD_SWISH HASHTABLE_LOOKUP L2_NORMALIZATION LEAKY_RELU LESS LESS_EQUAL
    LOCAL_RESPONSE_NORMALIZATION LOG LOGICAL_AND LOGICAL_NOT LOGICAL_OR LOGISTIC MAXIMUM MAX_POOL_2D MEAN MINIMUM
    MIRROR_PAD MUL NEG NOT_EQUAL ONE_HOT PACK PAD POW PRELU QUANTIZE REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD
    RELU RELU6 RELU_N1_TO_1 RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR REVERSE_V2 RNN RSQRT SCATTER_ND SELECT
    SELECT_V2 SHAPE SIN SLICE SOFTMAX SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT SPLIT_V SQRT SQUARE
    SQUARED_DIFFERENCE SQUEEZE STRIDED_SLICE SUB SUM TANH TRANSPOSE TRANSPOSE_CONV UNIDIRECTIONAL_SEQUENCE_LSTM
    UNIDIRECTIONAL_SEQUENCE_RNN UNPACK
"""
_OPERATORS = frozenset(_NAMES.split())
_MAX_RANK, _MAX_AXIS = 6, 65_535
_RULES = Rules[Accelerator]()


def fallback_reasons(subgraph: Subgraph, accelerator: Accelerator) -> list[str | None]:
    return [_RULES.reason(operator, accelerator) for operator in subgraph.operators]


def _source(operator: Operator) -> Tensor:
    return operand(operator, Role.DATA) or operator.outputs[0]


@_RULES.on()
def _known(operator: Operator, accelerator: Accelerator) -> str | None:
    return unsupported(operator, accelerator, _OPERATORS)


@_RULES.on()
def _types(operator: Operator, _: Accelerator) -> str | None:
    for tensor in operator.outputs:
        if tensor.dtype in ("int16", "int64"):
            return f"the output is {tensor.dtype}, which the VX delegate does not take"
    for tensor in operator.given_inputs:
        if tensor.dtype == "string" or (tensor.dtype == "int64" and operator.op != "BROADCAST_TO"):
            return f"an input is {tensor.dtype}, which the VX delegate does not take"
    return None


@_RULES.on()
def _sizes(operator: Operator, _: Accelerator) -> str | None:
    inputs = operator.given_inputs
    if not all(tensor.elements for tensor in operator.tensors):
        return "a tensor is empty"
    rank = max(len(tensor.shape) for tensor in inputs)
    longest = max((size for tensor in inputs for size in tensor.shape[1:]), default=1)
    return over_limit("the rank", rank, _MAX_RANK) or over_limit("an input's axis", longest, _MAX_AXIS)


# The delegate tests some of these directly, and knows the rest by an output that has no size yet.
@_RULES.on(
    *ARG_REDUCTIONS, *REDUCTIONS, *RESIZES, "BATCH_TO_SPACE_ND", "EXPAND_DIMS", "MIRROR_PAD", "ONE_HOT", "PAD",
    "RESHAPE", "REVERSE_V2", "SCATTER_ND", "SLICE", "SPACE_TO_BATCH_ND", "SPLIT", "SPLIT_V", "STRIDED_SLICE",
    "TRANSPOSE",
)  # fmt: skip
def _constant_parameters(operator: Operator, _: Accelerator) -> str | None:
    return computed_parameter(operator)


@_RULES.on(*ARG_REDUCTIONS, "RESHAPE")
def _no_scalar_output(operator: Operator, _: Accelerator) -> str | None:
    is_scalar = not operator.outputs[0].shape
    return "the output is a scalar, which the VX delegate takes for dynamic" if is_scalar else None


@_RULES.on("CONV_2D", "CONV_3D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
def _no_hybrid(operator: Operator, _: Accelerator) -> str | None:
    source, weights = operator.given_inputs[:2]
    if source.dtype != weights.dtype:
        return f"the input is {source.dtype} and the weights are {weights.dtype}; they must be of one type"
    return None


@_RULES.on("FULLY_CONNECTED")
def _plain_weights(operator: Operator, _: Accelerator) -> str | None:
    return "the weights are stored shuffled" if operator.options.get("weightsFormat") else None


@_RULES.on("CONV_2D")
def _groups(operator: Operator, _: Accelerator) -> str | None:
    source, weights = operator.given_inputs[:2]
    is_grouped = source.shape[3] != weights.shape[3]
    return over_limit("the batch size of a grouped convolution", source.shape[0], 1) if is_grouped else None


@_RULES.on("CONV_3D")
def _three_dimensions(operator: Operator, _: Accelerator) -> str | None:
    if not operator.given_inputs[1].is_constant:
        return "the weights are computed; they must be constant"
    dilation = largest(operator, "dilationDFactor", "dilationHFactor", "dilationWFactor")
    return over_limit("the dilation", dilation, 1)


@_RULES.on("BATCH_MATMUL")
def _matrix_product(operator: Operator, _: Accelerator) -> str | None:
    if operator.outputs[0].dtype == "int32":
        return "the output is int32, which the VX delegate does not take from a matrix product"
    if [tensor.dtype for tensor in operator.given_inputs] == ["int8", "float32"]:
        return "the operands are int8 and float32; they must be of one type"
    both = operator.options.get("adjX") and operator.options.get("adjY")
    return "both operands are transposed; at most one may be" if both else None


@_RULES.on("ADD", "DEQUANTIZE", "DIV", "MUL", "QUANTIZE", "SUB")
def _no_wide_input(operator: Operator, _: Accelerator) -> str | None:
    source, output = _source(operator), operator.outputs[0]
    if source.quantisation and source.dtype in ("int16", "int32") and output.dtype != source.dtype:
        return f"it converts {source.dtype} to {output.dtype}, which the VX delegate does not"
    return None


@_RULES.on("DEQUANTIZE", "QUANTIZE")
def _one_scale(operator: Operator, _: Accelerator) -> str | None:
    if any(tensor.is_per_channel for tensor in (_source(operator), *operator.outputs)):
        return "it has a scale for each channel; it must have one"
    return None


@_RULES.on("ADD", "DIV", "MUL", "SUB")
def _integer_clamp(operator: Operator, _: Accelerator) -> str | None:
    clamps = fused_activation(operator) == "RELU_N1_TO_1"
    return "it clamps int32 values to -1..1" if clamps and dtype_of(operator) == "int32" else None


@_RULES.on("DEPTH_TO_SPACE", "PACK", "POW", "SPACE_TO_DEPTH", "SQUARED_DIFFERENCE")
def _no_int32(operator: Operator, _: Accelerator) -> str | None:
    return f"the VX delegate has no int32 {operator.op}" if dtype_of(operator) == "int32" else None


@_RULES.on("PACK")
def _no_8_bit_vectors(operator: Operator, _: Accelerator) -> str | None:
    if len(_source(operator).shape) == 1 and is_8_bit(operator):
        return "it packs 8-bit vectors; they must have two dimensions"
    return None


@_RULES.on(*RESIZES, "DEPTH_TO_SPACE", "SPACE_TO_DEPTH", "SPLIT", "SPLIT_V")
def _quantised(operator: Operator, _: Accelerator) -> str | None:
    is_raw = is_8_bit(operator) and _source(operator).quantisation is None
    return "its 8-bit input has no scale; it must be quantised" if is_raw else None


@_RULES.on("STRIDED_SLICE")
def _masks(operator: Operator, _: Accelerator) -> str | None:
    for option, name in (("newAxisMask", "a new-axis"), ("ellipsisMask", "an ellipsis")):
        if operator.options.get(option):
            return f"it has {name} mask, which the VX delegate does not take"
    return None


@_RULES.on("SLICE")
def _whole_batch(operator: Operator, _: Accelerator) -> str | None:
    before, after = _source(operator).shape, operator.outputs[0].shape
    return "it slices the batch" if len(before) > 3 and before[:1] != after[:1] else None


@_RULES.on("BATCH_TO_SPACE_ND", "SPACE_TO_BATCH_ND")
def _images_only(operator: Operator, _: Accelerator) -> str | None:
    source, block = operator.given_inputs[:2]
    is_image = len(source.shape) == 4 and block.elements == 2
    return None if is_image else "it must move blocks of an image's height and width"


@_RULES.on("SELECT", "SELECT_V2")
def _selection(operator: Operator, _: Accelerator) -> str | None:
    condition, source = operator.given_inputs[:2]
    if source.dtype in ("bool", "int8", "uint8"):
        return f"the VX delegate has no {source.dtype} {operator.op}"
    if len(condition.shape) != len(source.shape):
        return "the condition and the values differ in rank"
    return None


@_RULES.on("ONE_HOT")
def _no_bool_output(operator: Operator, _: Accelerator) -> str | None:
    return "the VX delegate has no bool ONE_HOT" if operator.outputs[0].dtype == "bool" else None


@_RULES.on("EMBEDDING_LOOKUP")
def _same_sign(operator: Operator, _: Accelerator) -> str | None:
    mixed = (dtype_of(operator), operator.outputs[0].dtype) == ("uint8", "int8")
    return "the table is uint8 and the output int8" if mixed else None


@_RULES.on("UNIDIRECTIONAL_SEQUENCE_LSTM")
def _quantised_lstm(operator: Operator, _: Accelerator) -> str | None:
    if not is_8_bit(operator):
        return f"the type is {dtype_of(operator)}; the VX delegate takes only an 8-bit LSTM"
    hidden, cell = operator.input(18), operator.input(19)
    if not (
        hidden and cell and hidden.dtype == operator.outputs[0].dtype and cell.dtype in ("int16", "float16")
    ):
        return "its hidden state must be of the output's type, and its cell state of 16 bits"
    return None


@_RULES.on("BIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_RNN", "UNIDIRECTIONAL_SEQUENCE_RNN")
def _float_weights(operator: Operator, _: Accelerator) -> str | None:
    dtype = operands(operator, Role.WEIGHTS)[0].dtype
    return None if dtype == "float32" else f"the weights are {dtype}; they must be float32"


@_RULES.on("BIDIRECTIONAL_SEQUENCE_LSTM")
def _plain_lstm(operator: Operator, _: Accelerator) -> str | None:
    return "it has a projection or auxiliary weights" if operator.input(16) or operator.input(42) else None


@_RULES.on("BIDIRECTIONAL_SEQUENCE_RNN")
def _auxiliary_weights(operator: Operator, _: Accelerator) -> str | None:
    if operator.input(9) and not operator.input(10):
        return "it has an auxiliary input with no weights"
    return None
