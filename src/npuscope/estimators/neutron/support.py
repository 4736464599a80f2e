"""Which operators NXP's compiler puts on a Neutron.

The limits are those that NXP's ExecuTorch backend states for SDK 3.2.0 on the RT700. No others are public, so
they stand for the whole family. Each chip's file lists its operators, and those on which NXP's sources disagree.
"""

import math
from collections.abc import Sequence

from npuscope.estimators import kinds
from npuscope.estimators.offload import precomputed
from npuscope.estimators.rules import Rules, largest, over_limit, shape_of, unsupported
from npuscope.graph.model import Operator, Subgraph
from npuscope.graph.operators import LAYERS, POOLS, RESIZES, VIEWS, Kind, Role, kind_of, operand
from npuscope.graph.partitions import partitions
from npuscope.graph.precision import activation, dtype_of
from npuscope.targets.schema import Accelerator

_MAX_WINDOW = 4096
_MAX_DOT_LENGTH = 65535
_RESIZE_SCALES = (1, 2, 4, 8)
_INT8_ONLY = ("MAXIMUM", "PRELU", "STRIDED_SLICE", "UNIDIRECTIONAL_SEQUENCE_LSTM")
_RULES = Rules[Accelerator]()
_STRICTER_RULES = Rules[Accelerator]()
"""The further limits of some releases: those of NXP's table, and of its ExecuTorch backend's release 1.2.0."""

Reasons = list[str | None]
"""For each operator, why it is on the CPU, if it is."""


def fallback_reasons(subgraph: Subgraph, npu: Accelerator) -> Reasons:
    """With the release that the chip's file assumes."""
    return _settled(subgraph, [_RULES.reason(operator, npu) for operator in subgraph.operators])


def most_fallbacks(subgraph: Subgraph, npu: Accelerator, reasons: Sequence[str | None]) -> Reasons:
    """`reasons`, with every operator on the CPU that some release may leave there."""
    most = [reasons[each.index] or _STRICTER_RULES.reason(each, npu) for each in subgraph.operators]
    return most if most == reasons else _settled(subgraph, most)


def fewest_fallbacks(subgraph: Subgraph, npu: Accelerator, reasons: Sequence[str | None]) -> Reasons:
    """`reasons`, with every operator on the NPU that some release may take."""
    wider = npu.model_copy(update={"operators": (*npu.operators, *npu.disputed), "constant_operand_only": ()})
    with_int16 = wider.model_copy(update={"types": (*npu.types, "int16")})
    int16_ops = {*npu.disputed_int16, *VIEWS}
    fewest = [
        reasons[each.index] and _RULES.reason(each, with_int16 if each.op in int16_ops else wider)
        for each in subgraph.operators
    ]
    return fewest if fewest == reasons else _settled(subgraph, fewest)


def _settled(subgraph: Subgraph, reasons: Reasons) -> Reasons:
    """A compiler folds arithmetic on shapes, and makes no call for reshapes alone."""
    free = precomputed(subgraph)
    for operator in free:
        reasons[operator.index] = None
    for partition in partitions(subgraph, [reason is None for reason in reasons]):
        if all(operator in free or kind_of(operator) is Kind.VIEW for operator in partition.operators):
            for operator in partition.operators:
                reasons[operator.index] = "it only reshapes, and its neighbours run on the CPU"
    return reasons


@_RULES.on()
def _known(operator: Operator, npu: Accelerator) -> str | None:
    return unsupported(operator, npu) or (None if operator.outputs else "it has no activation to work on")


@_RULES.on()
def _one_computed_operand(operator: Operator, npu: Accelerator) -> str | None:
    if operator.op in npu.constant_operand_only and len(operator.data_inputs) > 1:
        return f"{len(operator.data_inputs)} operands are computed; the limit on this Neutron is 1"
    return None


@_RULES.on()
def _sizes(operator: Operator, npu: Accelerator) -> str | None:
    if operator.op in VIEWS or operator.op == "GATHER":  # only NXP's table lists GATHER, and with no limit
        return None
    shapes = [tensor.shape for tensor in (activation(operator), operator.outputs[0]) if tensor]
    reason = over_limit("the rank", max(map(len, shapes)), 4)
    if reason or not npu.max_dimension or operator.op == "FULLY_CONNECTED":
        return reason
    longest = max((size for shape in shapes for size in shape), default=1)
    return over_limit("a dimension", longest, npu.max_dimension)


@_RULES.on("BATCH_MATMUL")
def _equal_zero_points(operator: Operator, _: Accelerator) -> str | None:
    scales = (tensor.quantisation for tensor in operator.given_inputs)
    zeros = [zero for each in scales if each for zero in each.zero_points[:1]]
    if len(set(zeros)) > 1:
        return f"the zero points are {zeros[0]} and {zeros[1]}; they must be equal"
    return None


@_RULES.on(*LAYERS)
def _constant_8_bit_weights(operator: Operator, npu: Accelerator) -> str | None:
    weights = operand(operator, Role.WEIGHTS)
    if weights is None or not weights.is_constant:
        return "the weights are computed; they must be constant"
    if weights.dtype not in ("int8", "uint8"):
        return f"the weights are {weights.dtype}; {npu.name} takes 8-bit weights"
    return None


@_RULES.on(*LAYERS - {"FULLY_CONNECTED"})
def _dot_length(operator: Operator, npu: Accelerator) -> str | None:
    _, height, width, channels = shape_of(operator, Role.WEIGHTS)
    depth = 1 if operator.op == "DEPTHWISE_CONV_2D" else kinds.round_up(channels, npu.input_lanes)
    return over_limit("kernel area times input channels", height * width * depth, _MAX_DOT_LENGTH)


@_RULES.on("TRANSPOSE_CONV")
def _upscaling(operator: Operator, _: Accelerator) -> str | None:
    limit = min(2, max(shape_of(operator, Role.WEIGHTS)[1:3]))
    return over_limit("the stride", largest(operator, "strideH", "strideW"), limit)


@_RULES.on("CONV_2D")
def _one_group(operator: Operator, _: Accelerator) -> str | None:
    return over_limit("the group count", shape_of(operator)[3] // shape_of(operator, Role.WEIGHTS)[3], 1)


@_RULES.on("CONV_2D", "DEPTHWISE_CONV_2D", *POOLS)
def _window(operator: Operator, _: Accelerator) -> str | None:
    kernel = max((*shape_of(operator, Role.WEIGHTS)[1:3], largest(operator, "filterHeight", "filterWidth")))
    return (
        over_limit("the kernel size", kernel, _MAX_WINDOW)
        or over_limit("the stride", largest(operator, "strideH", "strideW"), _MAX_WINDOW)
        or over_limit("the dilation", largest(operator, "dilationHFactor", "dilationWFactor"), _MAX_WINDOW)
    )


@_RULES.on("SOFTMAX")
def _softmax_size(operator: Operator, _: Accelerator) -> str | None:
    shape = shape_of(operator)
    return (
        over_limit("the channel count", math.prod(shape[-1:]), 2040)
        or over_limit("the row count", math.prod(shape[:-1]), 4096)
        or over_limit("the element count", math.prod(shape), 524288)
    )


@_RULES.on(*RESIZES)
def _scale(operator: Operator, _: Accelerator) -> str | None:
    for before, after in zip(shape_of(operator)[1:3], operator.outputs[0].shape[1:3], strict=True):
        if after not in [before * scale for scale in _RESIZE_SCALES]:
            return f"the scale is {after / before:.3g}; it must be 1, 2, 4 or 8"
    return None


@_RULES.on("CONCATENATION")
def _same_scale(operator: Operator, _: Accelerator) -> str | None:
    differ = kinds.requantises(operator)
    return "its inputs differ in quantisation; they must share the output's" if differ else None


@_RULES.on("PAD")
def _padded_axes(operator: Operator, npu: Accelerator) -> str | None:
    before, after = shape_of(operator), operator.outputs[0].shape
    if npu.pads_channels or len(before) != 4 or before[::3] == after[::3]:
        return None
    return f"it pads the batch or channels, from {before[::3]} to {after[::3]}; only height and width may be padded"


@_RULES.on("MEAN")
def _image_mean(operator: Operator, _: Accelerator) -> str | None:
    rank = len(shape_of(operator))
    return None if rank == 4 else f"the rank is {rank}; it must be 4"


@_STRICTER_RULES.on()
def _disputed(operator: Operator, npu: Accelerator) -> str | None:
    return f"some releases have no {operator.op}" if operator.op in npu.disputed else None


@_STRICTER_RULES.on(*_INT8_ONLY)
def _signed(operator: Operator, _: Accelerator) -> str | None:
    return "NXP's table lists it without uint8" if dtype_of(operator) == "uint8" else None


@_STRICTER_RULES.on("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", *POOLS)
def _one_image(operator: Operator, _: Accelerator) -> str | None:
    return over_limit("the batch size", shape_of(operator)[0], 1)


@_STRICTER_RULES.on("CONCATENATION", "PRELU", *RESIZES)
def _whole_lanes(operator: Operator, npu: Accelerator) -> str | None:
    """Seen on the MCUs. The i.MX 95's compiler pads the channels."""
    counts = (math.prod(tensor.shape[-1:]) for tensor in operator.data_inputs)
    if npu.pads_channels or not any(count % npu.output_lanes for count in counts):
        return None
    return f"some releases need a multiple of {npu.output_lanes} channels"


@_STRICTER_RULES.on(*RESIZES)
def _small_scale(operator: Operator, _: Accelerator) -> str | None:
    before, after = shape_of(operator)[1], operator.outputs[0].shape[1]
    return None if after in (2 * before, 4 * before) else "some releases scale only by 2 or 4"


@_STRICTER_RULES.on("QUANTIZE")
def _whole_rows(operator: Operator, npu: Accelerator) -> str | None:
    """Release 1.2.0 left those of a single channel."""
    is_narrow = not npu.pads_channels and shape_of(operator)[-1:] == (1,)
    return "some releases need more than one channel" if is_narrow else None
