"""What each quantised kernel asks of its scales and zero points."""

import math

from npuscope.estimators.tflite_micro.kernels import data_type, source_of
from npuscope.estimators.tflite_micro.rule import COMPARISONS, Limits, is_quantised, scale_of
from npuscope.graph.model import Operator
from npuscope.graph.operators import Role, operands

LIMITS = Limits()

_REQUANTISE = "Convert the model again with TensorFlow's converter, which gives it the scales that it needs."


@LIMITS.on("CONCATENATION", "AVERAGE_POOL_2D", "MAX_POOL_2D", "PADV2", "REDUCE_MAX", remedy=_REQUANTISE)
def _rescaling(operator: Operator) -> str | None:
    pools = operator.op.endswith("POOL_2D")
    if data_type(operator) not in (("int8", "int16") if pools else ("int8",)):
        return None
    scale, zero = scale_of(operator.outputs[0])
    for own_scale, own_zero in map(scale_of, operands(operator, Role.DATA)):
        if own_zero != zero or abs(own_scale - scale) > (1e-6 if pools else 0):
            return (
                "an input's scale or zero point is not the output's, and TFLite Micro's kernel cannot rescale"
            )
    return None


@LIMITS.on("ADD_N", remedy="Use ADD, which takes inputs of different scales.")
def _unlike_inputs(operator: Operator) -> str | None:
    scales = set(map(scale_of, operands(operator, Role.DATA)))
    return "its inputs differ in scale or zero point" if is_quantised(operator) and len(scales) > 1 else None


_FIXED_SCALES = {
    ("SOFTMAX", "int8", "int8"): (1 / 256, -128),
    ("SOFTMAX", "int8", "int16"): (1 / 65536, -32768),
    ("SOFTMAX", "int16", "int16"): (1 / 32768, 0),
    ("LOG_SOFTMAX", "int8", "int8"): (1 / 16, 127),
    ("LOGISTIC", "int8", "int8"): (1 / 256, -128),
    ("LOGISTIC", "int16", "int16"): (1 / 32768, 0),
    ("TANH", "int8", "int8"): (1 / 128, 0),
    ("TANH", "int16", "int16"): (1 / 32768, 0),
    ("L2_NORMALIZATION", "int8", "int8"): (1 / 128, 0),
}


@LIMITS.on(*{op for op, _, _ in _FIXED_SCALES}, remedy=_REQUANTISE)
def _fixed_scale(operator: Operator) -> str | None:
    output = operator.outputs[0]
    scale, zero = scale_of(output)
    wanted = _FIXED_SCALES.get((operator.op, data_type(operator), output.dtype))
    exact = operator.op.endswith("SOFTMAX") and output.dtype == "int8"
    if wanted and (zero != wanted[1] or not math.isclose(scale, wanted[0], rel_tol=0 if exact else 1e-3)):
        return f"its output must have the scale 1/{1 / wanted[0]:g} and the zero point {wanted[1]}"
    return None


@LIMITS.on(
    "ABS", "ADD", "BATCH_MATMUL", "CONCATENATION", "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "LOGISTIC",
    "MUL", "RELU", "RSQRT", "SOFTMAX", "SQUARED_DIFFERENCE", "TANH",
    remedy=_REQUANTISE,
)  # fmt: skip
def _int16_zero_point(operator: Operator) -> str | None:
    tensors = (*operands(operator, Role.DATA), *operator.outputs)
    if data_type(operator) == "int16" and any(scale_of(tensor)[1] for tensor in tensors):
        return "an int16 tensor has a zero point, and TFLite Micro's kernel takes only 0"
    return None


@LIMITS.on("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "QUANTIZE", remedy=_REQUANTISE)
def _no_scale(operator: Operator) -> str | None:
    tensors = list(operator.outputs)
    if operator.op != "QUANTIZE":
        tensors += [source_of(operator), *operands(operator, Role.WEIGHTS)]
    if any(not tensor.is_float and tensor.quantisation is None for tensor in tensors):
        return "an integer tensor has no scale"
    return None


@LIMITS.on("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", remedy=_REQUANTISE)
def _asymmetric_weights(operator: Operator) -> str | None:
    quantisation = operands(operator, Role.WEIGHTS)[0].quantisation
    if is_quantised(operator) and quantisation and any(quantisation.zero_points):
        return "its weights have a zero point, which CMSIS-NN ignores"
    return None


@LIMITS.on("QUANTIZE", "DEQUANTIZE", "EMBEDDING_LOOKUP", remedy="Quantise that tensor with one scale.")
def _many_scales(operator: Operator) -> str | None:
    source, output = source_of(operator), operator.outputs[0]
    converts = source.dtype != output.dtype or operator.op == "QUANTIZE"
    if converts and (source.is_per_channel or output.is_per_channel):
        return "a tensor has a scale for each channel, and TFLite Micro's kernel reads only the first"
    return None


@LIMITS.on("ADD", "SUB", "DIV", remedy="Remove the scales from its int32 tensors.")
def _scaled_int32(operator: Operator) -> str | None:
    is_scaled = any(tensor.quantisation for tensor in operands(operator, Role.DATA))
    if data_type(operator) == "int32" and is_scaled:
        return "TFLite Micro's kernel takes no quantised int32"
    return None


@LIMITS.on(*COMPARISONS, "HARD_SWISH", remedy="Leave it in float32, between DEQUANTIZE and QUANTIZE.")
def _scale_out_of_range(operator: Operator) -> str | None:
    if data_type(operator) != "int8":
        return None
    largest = max(scale_of(tensor)[0] for tensor in operands(operator, Role.DATA))
    limit = 128 * scale_of(operator.outputs[0])[0] if operator.op == "HARD_SWISH" else 1
    return f"an input's scale is {largest:.3g}, and must be under {limit:.3g}" if largest >= limit else None
