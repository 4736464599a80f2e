"""Which operators Vela puts on an Ethos-U65.

Vela itself decides when it runs. These rules, from the report of supported operators of its release 5.2, serve
when it does not, and put some of its reasons more briefly.
"""

import math
import re

from npuscope.estimators.offload import precomputed
from npuscope.estimators.rules import Rules, computed_parameter, largest, over_limit, shape_of, unsupported
from npuscope.graph.model import Operator, Subgraph
from npuscope.graph.operators import LAYERS, RESIZES, Role, operand
from npuscope.graph.schema import VALID
from npuscope.graph.values import value_of
from npuscope.targets.schema import Accelerator

_NAMES = """
    ABS ADD ARG_MAX AVERAGE_POOL_2D BATCH_MATMUL CONCATENATION CONV_2D DEPTHWISE_CONV_2D ELU EXP EXPAND_DIMS
    FULLY_CONNECTED GELU HARD_SWISH LEAKY_RELU LOG LOGISTIC MAXIMUM MAX_POOL_2D MEAN MINIMUM MIRROR_PAD MUL NEG
    PACK PAD PADV2 PRELU QUANTIZE REDUCE_MAX REDUCE_MIN RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 RESHAPE
    RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR REVERSE_V2 RSQRT SLICE SOFTMAX SPLIT SPLIT_V SQUARED_DIFFERENCE
    SQUEEZE STRIDED_SLICE SUB SUM TANH TILE TRANSPOSE TRANSPOSE_CONV UNIDIRECTIONAL_SEQUENCE_LSTM UNPACK
"""
_OPERATORS = frozenset(_NAMES.split())
_ONLY_TYPES = {"BATCH_MATMUL": ("int8",), "ELU": ("int8",), "GELU": ("int8", "uint8")}
_MAX_STRIDE = 3
_RULES = Rules[Accelerator]()


def fallback_reasons(subgraph: Subgraph, npu: Accelerator) -> list[str | None]:
    free = precomputed(subgraph)
    return [None if operator in free else _RULES.reason(operator, npu) for operator in subgraph.operators]


def explained(reason: str | None, operator: Operator, npu: Accelerator) -> str:
    """The reason for an operator that Vela left on the CPU, given its own words, if it had any."""
    if not reason:
        return _RULES.reason(operator, npu) or "Vela left it on the CPU, with no reason given"
    if reason.startswith("Unsupported opType"):
        return _known(operator, npu) or f"{npu.name} has no {operator.op} operator"
    if scale := re.search(r"unsupported scale-factor=(\d+(?:\.\d+)?)", reason):  # a page of rules follows
        return _wrong_scale(operator, float(scale[1]))
    # Vela's sentence for a wrong type is long, and differs for each tensor.
    return ("unsupported DataType" in reason and _known(operator, npu)) or f"Vela: {reason}"


def _scales(operator: Operator) -> tuple[int, ...]:
    return (2,) if "BILINEAR" in operator.op and operator.options.get("halfPixelCenters") else (2, 4, 8)


def _wrong_scale(operator: Operator, scale: float) -> str:
    allowed = "2" if _scales(operator) == (2,) else "2, 4 or 8"
    return f"the scale is {scale:.3g}; it must be {allowed}, the same in both directions"


@_RULES.on()
def _known(operator: Operator, npu: Accelerator) -> str | None:
    return unsupported(operator, npu, _OPERATORS)


@_RULES.on()
def _has_activations(operator: Operator, _: Accelerator) -> str | None:
    return None if operator.data_inputs and operator.outputs else "it has no activation to work on"


@_RULES.on(*_ONLY_TYPES)
def _narrower_types(operator: Operator, _: Accelerator) -> str | None:
    dtype, allowed = operator.outputs[0].dtype, _ONLY_TYPES[operator.op]
    return None if dtype in allowed else f"the type is {dtype}; it must be {' or '.join(allowed)}"


@_RULES.on("MEAN", "MIRROR_PAD", "PAD", "PADV2", "SLICE", "STRIDED_SLICE", "TRANSPOSE")
def _constant_parameters(operator: Operator, _: Accelerator) -> str | None:
    return computed_parameter(operator)


@_RULES.on(*LAYERS)
def _8_bit_weights(operator: Operator, _: Accelerator) -> str | None:
    weights = operand(operator, Role.WEIGHTS)
    if weights and weights.dtype not in ("int8", "uint8"):
        return f"the weights are {weights.dtype}; they must have 8 bits"
    return None


@_RULES.on("AVERAGE_POOL_2D", "CONV_2D", "DEPTHWISE_CONV_2D", "MAX_POOL_2D")
def _stride(operator: Operator, _: Accelerator) -> str | None:
    is_plain = (
        operator.options["padding"] == VALID and largest(operator, "dilationHFactor", "dilationWFactor") == 1
    )
    # A stride means nothing along an axis with one result.
    strides = zip(("strideH", "strideW"), operator.outputs[0].shape[1:3], strict=True)
    stride = max((operator.options[name] for name, size in strides if size > 1), default=1)
    if is_plain and operator.op != "DEPTHWISE_CONV_2D":
        return None
    return over_limit("the stride", stride, _MAX_STRIDE)


@_RULES.on("AVERAGE_POOL_2D")
def _padded_window(operator: Operator, _: Accelerator) -> str | None:
    if operator.options["padding"] == VALID or operator.outputs[0].shape[1:3] == (1, 1):
        return over_limit("the window's height", operator.options["filterHeight"], 256)
    return over_limit("the size of a padded window", largest(operator, "filterHeight", "filterWidth"), 8)


@_RULES.on("TRANSPOSE_CONV")
def _upscaling(operator: Operator, _: Accelerator) -> str | None:
    return over_limit("the stride", largest(operator, "strideH", "strideW"), 2)


@_RULES.on(*RESIZES)
def _scale(operator: Operator, _: Accelerator) -> str | None:
    before, after = shape_of(operator)[1:3], operator.outputs[0].shape[1:3]
    if before in ((1, 1), after):
        return None
    corner = int(bool(operator.options.get("alignCorners")))
    sides = zip(before, after, strict=True)
    scales = {(new - corner) / max(1, old - corner) for old, new in sides if (old, new) != (1, 1)}
    is_allowed = len(scales) == 1 and scales <= set(_scales(operator))
    return None if is_allowed else _wrong_scale(operator, max(scales))


@_RULES.on("ARG_MAX")
def _last_axis(operator: Operator, _: Accelerator) -> str | None:
    shape = shape_of(operator)
    if operator.outputs[0].shape != shape[:-1]:
        return f"the axis is not the last of {len(shape)}; only the last is supported"
    return over_limit("the axis's length", max(shape[-1:], default=1), 127)


@_RULES.on("MAXIMUM", "MINIMUM")
def _same_scale(operator: Operator, _: Accelerator) -> str | None:
    scales = {tensor.quantisation for tensor in operator.tensors}
    return "its inputs differ in quantisation; they must share the output's" if len(scales) > 1 else None


@_RULES.on("MEAN")
def _reduced_axes(operator: Operator, _: Accelerator) -> str | None:
    shape, axes = shape_of(operator), value_of(operator.input(1))
    if axes is None or not shape:
        return None
    reduced = {int(axis) % len(shape) for axis in axes.ravel()}
    if len(shape) > 2 and len(shape) - 1 in reduced and min(shape[-3:]) > 1:
        return "it averages over the channels, which needs a height or width of 1"
    return over_limit("the averaged axis", max((shape[axis] for axis in reduced), default=1), 4096)


@_RULES.on("SOFTMAX")
def _rows(operator: Operator, _: Accelerator) -> str | None:
    return over_limit("the row count", math.prod(shape_of(operator)[:-1]), 65_536)


@_RULES.on("STRIDED_SLICE")
def _forward_steps(operator: Operator, _: Accelerator) -> str | None:
    steps = value_of(operator.input(3))
    return "it steps backwards" if steps is not None and (steps < 0).any() else None


@_RULES.on("UNIDIRECTIONAL_SEQUENCE_LSTM")
def _plain_lstm(operator: Operator, _: Accelerator) -> str | None:
    is_plain = operator.input(1) and not any(map(operator.input, (10, 16, 21)))
    return None if is_plain else "it has peepholes, a projection, normalisation or a coupled input gate"
