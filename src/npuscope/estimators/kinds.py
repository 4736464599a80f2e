"""Measures the work of each kind of operator. Every cost model starts here."""

import math
from dataclasses import dataclass

from npuscope.graph.memo import remembered
from npuscope.graph.model import Operator
from npuscope.graph.operators import Kind, kind_of
from npuscope.graph.work import macs


def input_elements(operator: Operator) -> int:
    return max((tensor.elements for tensor in operator.data_inputs), default=0)


def output_elements(operator: Operator) -> int:
    return sum(tensor.elements for tensor in operator.outputs)


@remembered
def input_bytes(operator: Operator) -> int:
    """The activations read. An operator that only picks from its input reads no more than it writes."""
    size = sum(tensor.size_bytes for tensor in operator.data_inputs)
    kind = kind_of(operator)
    if kind in (Kind.COPY, Kind.SHUFFLE):
        return min(size, output_bytes(operator))
    return 0 if kind is Kind.METADATA else size


@remembered
def output_bytes(operator: Operator) -> int:
    return sum(tensor.size_bytes for tensor in operator.outputs or operator.data_inputs)


def activation_bytes(operator: Operator) -> int:
    return input_bytes(operator) + output_bytes(operator)


def touched_elements(operator: Operator) -> int:
    """The passes of a simple kernel's inner loop."""
    kind = kind_of(operator)
    if kind is Kind.POOL:
        window = operator.options.get("filterHeight", 1) * operator.options.get("filterWidth", 1)
        return int(output_elements(operator) * max(1, min(window, input_elements(operator))))
    if kind is Kind.DETECT:
        return max(tensor.elements for tensor in operator.given_inputs)
    if kind in (Kind.REDUCE, Kind.COMPARE):
        return max(input_elements(operator), output_elements(operator))
    return output_elements(operator)


def copied_runs(operator: Operator) -> int:
    """How many contiguous pieces a copy moves. Each costs a call, which dominates when they are short."""
    if not operator.outputs or not operator.outputs[0].shape:
        return 1
    shape = operator.outputs[0].shape
    axis = operator.options.get("axis", -1)
    if operator.op == "GATHER":
        return math.prod(shape[: axis % len(shape) + 1])
    pieces = len(operator.inputs) if operator.op in ("CONCATENATION", "PACK") else len(operator.outputs)
    return math.prod(shape[: axis % len(shape)]) * pieces


def requantises(operator: Operator) -> bool:
    """Whether a quantised operator's inputs differ in scale or zero point from its output."""
    wanted = operator.outputs[0].quantisation if operator.outputs else None
    return wanted is not None and any(
        tensor.quantisation not in (None, wanted) for tensor in operator.data_inputs
    )


def broadcasts(operator: Operator) -> bool:
    return len({tensor.shape for tensor in operator.given_inputs}) > 1


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


@dataclass(frozen=True)
class Matmul:
    """A convolution or dense layer as `rows` dot products of `taps` x `depth` values for each of its `filters`."""

    rows: int
    filters: int
    taps: int
    depth: int
    depthwise: bool = False
    strided: bool = False
    per_channel: bool = False

    @property
    def outputs(self) -> int:
        return self.rows * self.filters

    @property
    def macs(self) -> int:
        return self.outputs * self.taps * self.depth

    def padded_macs(self, filter_lanes: int, depth_lanes: int) -> int:
        """The MACs spent when channels are rounded up to the hardware's lanes."""
        filters, depth = round_up(self.filters, filter_lanes), round_up(self.depth, depth_lanes)
        return self.rows * filters * self.taps * depth


@remembered
def matmul_of(operator: Operator) -> Matmul:
    output, weights, source = operator.outputs[0], operator.input(1), operator.input(0)
    rows = output.elements // output.channels
    length = -(-(macs(operator) or 0) // max(1, output.elements))
    taps = 1
    if weights and operator.op in ("CONV_2D", "DEPTHWISE_CONV_2D"):
        taps = max(1, math.prod(weights.shape[1:3]))
    # A depthwise layer on one channel is an ordinary convolution, and every runtime treats it as one.
    depthwise = operator.op == "DEPTHWISE_CONV_2D" and not (source and source.shape[-1:] == (1,))
    strided = max(operator.options.get("strideH", 1), operator.options.get("strideW", 1)) > 1
    per_channel = bool(weights and weights.is_per_channel)
    return Matmul(rows, output.channels, taps, max(1, length // taps), depthwise, strided, per_channel)
