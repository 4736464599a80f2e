"""Which operators NXP's compiler puts on a Neutron.

The limits are those that NXP's ExecuTorch backend states for SDK 3.2.0 on the RT700. No others are public, so
they stand for the whole family. Each chip's file lists its operators.
"""

import math

from npuscope.estimators import kinds
from npuscope.estimators.offload import partitions, precomputed, unsupported
from npuscope.estimators.rules import over_limit
from npuscope.graph.model import Operator, Subgraph, Tensor
from npuscope.graph.operators import Kind, kind_of
from npuscope.targets.schema import Accelerator

_MAX_WINDOW = 4096
_MAX_DOT_LENGTH = 65535
_RESIZE_SCALES = (1, 2, 4, 8)


def fallback_reasons(subgraph: Subgraph, npu: Accelerator) -> list[str | None]:
    free = precomputed(subgraph)
    reasons = [None if operator in free else _refusal(operator, npu) for operator in subgraph.operators]
    for partition in partitions(subgraph, [reason is None for reason in reasons]):
        if all(operator in free or kind_of(operator) is Kind.VIEW for operator in partition.operators):
            for operator in partition.operators:
                reasons[operator.index] = "it only reshapes, and its neighbours run on the CPU"
    return reasons


def _refusal(operator: Operator, npu: Accelerator) -> str | None:
    if reason := unsupported(operator, npu):
        return reason
    source = kinds.activation(operator)
    if source is None or not operator.outputs:
        return "it has no activation to work on"
    kind = kind_of(operator)
    if kind is Kind.VIEW:
        return None
    output = operator.outputs[0]
    if operator.op in npu.constant_operand_only and len(operator.data_inputs) > 1:
        return f"{len(operator.data_inputs)} operands are computed; the limit on this Neutron is 1"
    reason = over_limit("the rank", max(len(source.shape), len(output.shape)), 4)
    if npu.max_dimension and operator.op != "FULLY_CONNECTED":
        reason = reason or over_limit(
            "a dimension", max((1, *source.shape, *output.shape)), npu.max_dimension
        )
    return reason or (
        _matmul(operator, npu) if kind is Kind.MATMUL else _other(operator, source, output, npu)
    )


def _largest(operator: Operator, *options: str) -> int:
    return int(max(operator.options.get(option, 1) for option in options))


def _matmul(operator: Operator, npu: Accelerator) -> str | None:
    source, weights = operator.input(0), operator.input(1)
    if source is None or weights is None:
        return "it has no weights"
    if operator.op == "BATCH_MATMUL":
        zeros = [tensor.quantisation.zero_points[:1] for tensor in (source, weights) if tensor.quantisation]
        differ = len(set(zeros)) > 1
        return f"the zero points are {zeros[0][0]} and {zeros[1][0]}; they must be equal" if differ else None
    if not weights.is_constant:
        return "the weights are computed; they must be constant"
    if weights.dtype not in ("int8", "uint8"):
        return f"the weights are {weights.dtype}; {npu.name} takes 8-bit weights"
    if operator.op == "FULLY_CONNECTED":
        return None
    kernel, stride = weights.shape[1:3], _largest(operator, "strideH", "strideW")
    depth = 1 if operator.op == "DEPTHWISE_CONV_2D" else kinds.round_up(weights.shape[-1], npu.input_lanes)
    if reason := over_limit("kernel area times input channels", math.prod(kernel) * depth, _MAX_DOT_LENGTH):
        return reason
    if operator.op == "TRANSPOSE_CONV":
        return over_limit("the stride", stride, min(2, max(kernel)))
    groups = source.shape[-1] // max(1, weights.shape[-1]) if operator.op == "CONV_2D" else 1
    return (
        over_limit("the group count", groups, 1)
        or over_limit("the kernel size", max(kernel), _MAX_WINDOW)
        or over_limit("the stride", stride, _MAX_WINDOW)
        or over_limit("the dilation", _largest(operator, "dilationHFactor", "dilationWFactor"), _MAX_WINDOW)
    )


def _other(operator: Operator, source: Tensor, output: Tensor, npu: Accelerator) -> str | None:
    match operator.op:
        case "AVERAGE_POOL_2D" | "MAX_POOL_2D":
            return over_limit(
                "the kernel size", _largest(operator, "filterHeight", "filterWidth"), _MAX_WINDOW
            ) or over_limit("the stride", _largest(operator, "strideH", "strideW"), _MAX_WINDOW)
        case "SOFTMAX":
            channels = max(1, *source.shape[-1:], 1)
            return (
                over_limit("the channel count", channels, 2040)
                or over_limit("the row count", source.elements // channels, 4096)
                or over_limit("the element count", source.elements, 524288)
            )
        case "RESIZE_BILINEAR" | "RESIZE_NEAREST_NEIGHBOR":
            for before, after in zip(source.shape[1:3], output.shape[1:3], strict=False):
                if after not in [before * scale for scale in _RESIZE_SCALES]:
                    return f"the scale is {after / max(1, before):.3g}; it must be 1, 2, 4 or 8"
        case "CONCATENATION" if kinds.requantises(operator):
            return "its inputs differ in quantisation; they must share the output's"
        case "PAD" if (
            not npu.pads_channels and len(source.shape) == 4 and source.shape[::3] != output.shape[::3]
        ):
            return (
                f"it pads the batch or channels, from {source.shape[::3]} to {output.shape[::3]}; "
                "only height and width may be padded"
            )
        case "MEAN" if len(source.shape) != 4:
            return f"the rank is {len(source.shape)}; it must be 4"
    return None
