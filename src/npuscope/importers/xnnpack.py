"""Ties the kernels of one XNNPACK partition to the model's operators.

XNNPACK keeps the operators' order, but reports only kernel names, and it folds, merges and adds kernels.
Convolutions and fully connected layers always give one kernel each, so they anchor the rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from npuscope.graph.model import Operator, Subgraph
from npuscope.graph.operators import RELUS, UNPACKERS, VIEWS
from npuscope.graph.schema import OPERATOR_CODES

_ANCHORS: dict[str, tuple[str, ...]] = {
    "CONVOLUTION": ("CONV_2D", "DEPTHWISE_CONV_2D"),
    "FULLYCONNECTED": ("FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D", "BATCH_MATMUL"),
    "DYNAMICFULLYCONNECTED": ("FULLY_CONNECTED", "BATCH_MATMUL"),
    "DECONVOLUTION": ("TRANSPOSE_CONV", "Convolution2DTransposeBias"),
    "BATCHMATRIXMULTIPLY": ("BATCH_MATMUL",),
}
_ANCHOR_OPS = {op for ops in _ANCHORS.values() for op in ops}
# Most kernels have their operator's name, apart from case and spacing.
_KERNELS: dict[str, tuple[str, ...]] = {op.replace("_", ""): (op,) for op in OPERATOR_CODES}
_KERNELS |= _ANCHORS | {
    "AVERAGEPOOLING": ("AVERAGE_POOL_2D",),
    "CEILING": ("CEIL",),
    "CLAMP": (*RELUS, "MAXIMUM", "MINIMUM"),
    "CONSTANTPAD": ("PAD", "PADV2"),
    "CONVERT": ("QUANTIZE", "DEQUANTIZE", "CAST"),
    "COPY": (*VIEWS, "CONCATENATION", "SPLIT", "READ_VARIABLE", "ASSIGN_VARIABLE"),
    "DIVIDE": ("DIV",),
    "GLOBALAVERAGEPOOLING": ("MEAN", "AVERAGE_POOL_2D"),
    "GLOBALSUMPOOLING": ("SUM",),
    "MAXPOOLING": ("MAX_POOL_2D",),
    "MULTIPLY": ("MUL",),
    "NEGATE": ("NEG",),
    "RECIPROCALSQUAREROOT": ("RSQRT",),
    "SIGMOID": ("LOGISTIC",),
    "SLICE": ("SLICE", "STRIDED_SLICE"),
    "SQUARE": ("SQUARE", "MUL"),
    "SQUAREROOT": ("SQRT",),
    "STATICRESHAPE": tuple(VIEWS),
    "SUBTRACT": ("SUB",),
}
_LARGEST_ALIGNMENT = 250_000


class Event(NamedTuple):
    """A node or a kernel that ran, from the probe or from benchmark_model's table."""

    kind: Literal["operator", "kernel"]
    name: str
    number: int
    """An operator's index, or a kernel's position in its partition."""
    subgraph: int
    ns: Annotated[int, Field(ge=0, lt=2**63)]


@dataclass
class Layer:
    """Events and the operators that they ran. The first operator names the layer."""

    events: list[Event]
    operators: list[Operator] = field(default_factory=list)
    merged: bool = False
    """Whether the operators share the time as equals, and are not just folded into the first."""


def tie_partition(kernels: Sequence[Event], operators: Sequence[Operator], subgraph: Subgraph) -> list[Layer]:
    live = _live(operators, subgraph)
    kernel_anchors = [at for at, kernel in enumerate(kernels) if _kind(kernel) in _ANCHORS]
    operator_anchors = [at for at, operator in enumerate(live) if operator.op in _ANCHOR_OPS]
    anchors = list(zip(kernel_anchors, operator_anchors, strict=False))
    agree = all(_runs(kernels[k], live[o]) for k, o in anchors)
    if len(kernel_anchors) != len(operator_anchors) or not agree:
        return [Layer([kernel]) for kernel in kernels]
    layers: list[Layer] = []
    kernel_from = operator_from = 0
    for kernel_at, operator_at in anchors:
        between, others = list(kernels[kernel_from:kernel_at]), live[operator_from:operator_at]
        anchor = Layer([kernels[kernel_at]], [live[operator_at]])
        while between and _prepares(between, others, live[operator_at]):
            anchor.events.insert(0, between.pop())
        _tie_between(between, others, layers)
        layers.append(anchor)
        kernel_from, operator_from = kernel_at + 1, operator_at + 1
    _tie_between(kernels[kernel_from:], live[operator_from:], layers)
    _add_folded(layers, live, subgraph)
    return layers


def tflite_name(kernel: Event) -> str:
    """The operator that a kernel's name alone implies, or else that name."""
    if "DWConv" in kernel.name:
        return "DEPTHWISE_CONV_2D"
    ops = _KERNELS.get(_kind(kernel), ())
    return ops[0] if len(ops) == 1 else kernel.name.partition(" (")[0]


def _kind(kernel: Event) -> str:
    """`Fully Connected (NC, QS8) GEMM` is FULLYCONNECTED."""
    return kernel.name.partition(" (")[0].replace(" ", "").upper()


def _runs(kernel: Event, operator: Operator) -> bool:
    kind = _kind(kernel)
    if operator.op not in _KERNELS.get(kind, ()):
        return False
    weights = operator.input(1)
    if kind not in _ANCHORS or "CONV_2D" not in operator.op or weights is None or len(weights.shape) != 4:
        return True
    if kind == "FULLYCONNECTED":
        return weights.shape[1:3] == (1, 1)
    return "DWConv" not in kernel.name or operator.op == "DEPTHWISE_CONV_2D" or weights.shape[3] == 1


def _live(operators: Sequence[Operator], subgraph: Subgraph) -> list[Operator]:
    """XNNPACK drops an operator whose result nothing reads, and unpacks constant weights beforehand."""
    inside = {operator.index for operator in operators}
    needed = {tensor.index for tensor in subgraph.outputs}
    live = []
    for operator in reversed(operators):
        readers = subgraph.consumers_of(operator)
        used = any(tensor.index in needed for tensor in operator.outputs) or not operator.outputs
        unpacks = operator.op in UNPACKERS and not operator.data_inputs
        if (used or any(reader.index not in inside for reader in readers)) and not unpacks:
            live.append(operator)
            needed.update(tensor.index for tensor in operator.data_inputs)
    return live[::-1]


def _prepares(kernels: Sequence[Event], operators: Sequence[Operator], anchor: Operator) -> bool:
    """Whether the last kernel is one that XNNPACK added, to reshape, quantise or pack the anchor's input."""
    kind = _kind(kernels[-1])
    if kind.startswith("PACK"):
        return True
    if kind != "CONVERT" and (kind != "STATICRESHAPE" or anchor.op != "FULLY_CONNECTED"):
        return False
    alike = sum(_kind(kernel) == kind for kernel in kernels)
    return alike > sum(_runs(kernels[-1], operator) for operator in operators)


def _tie_between(kernels: Sequence[Event], operators: Sequence[Operator], layers: list[Layer]) -> None:
    kernel_from = operator_from = 0
    for kernel_at, operator_at in _certain_pairs(kernels, operators):
        _tie_rest(kernels[kernel_from:kernel_at], operators[operator_from:operator_at], layers)
        layers.append(Layer([kernels[kernel_at]], [operators[operator_at]]))
        kernel_from, operator_from = kernel_at + 1, operator_at + 1
    _tie_rest(kernels[kernel_from:], operators[operator_from:], layers)


def _tie_rest(kernels: Sequence[Event], operators: Sequence[Operator], layers: list[Layer]) -> None:
    """What no name tells apart becomes one layer."""
    rest = list(kernels)
    before = layers[-1].operators if layers else []
    if rest and _kind(rest[0]) == "CLAMP" and before and before[0].options.get("fusedActivationFunction"):
        layers[-1].events.append(rest.pop(0))
    foldable = ("PAD", *VIEWS)
    run = [op for op in operators if op.op not in foldable or any(_runs(kernel, op) for kernel in rest)]
    if rest and run:
        layers.append(Layer(rest, run, merged=len(run) > 1))
    else:
        layers += (Layer([kernel]) for kernel in rest)


def _certain_pairs(kernels: Sequence[Event], operators: Sequence[Operator]) -> list[tuple[int, int]]:
    """The positions on which the best alignment from the front and that from the back agree."""
    if len(kernels) == len(operators) and all(map(_runs, kernels, operators)):
        return [(at, at) for at in range(len(kernels))]
    if len(kernels) * len(operators) > _LARGEST_ALIGNMENT:
        return []
    backward = _align(kernels[::-1], operators[::-1])
    mirrored = {(len(kernels) - 1 - k, len(operators) - 1 - o) for k, o in backward}
    return [pair for pair in _align(kernels, operators) if pair in mirrored]


def _align(kernels: Sequence[Event], operators: Sequence[Operator]) -> list[tuple[int, int]]:
    """A heaviest common subsequence, with each pair as early as it can be."""
    # XNNPACK both adds and folds clamps and reshapes, so they are the weaker evidence.
    weights = [1 if operator.op in (*RELUS, *VIEWS) else 2 for operator in operators]
    fits = [
        [weight * _runs(kernel, operator) for weight, operator in zip(weights, operators, strict=True)]
        for kernel in kernels
    ]
    best = [[0] * (len(operators) + 1) for _ in range(len(kernels) + 1)]
    for k in reversed(range(len(kernels))):
        for o in reversed(range(len(operators))):
            best[k][o] = max(best[k + 1][o], best[k][o + 1], best[k + 1][o + 1] + fits[k][o])
    pairs, k, o = [], 0, 0
    while best[k][o]:
        if fits[k][o] and best[k][o] == best[k + 1][o + 1] + fits[k][o]:
            pairs.append((k, o))
            k, o = k + 1, o + 1
        elif best[k][o + 1] == best[k][o]:
            o += 1
        else:
            k += 1
    return pairs


def _add_folded(layers: list[Layer], operators: Sequence[Operator], subgraph: Subgraph) -> None:
    """An activation with no kernel is part of the layer before it, and padding part of the one after."""
    layer_of = {operator.index: layer for layer in layers for operator in layer.operators}
    for operator in operators:
        if operator.index in layer_of or not operator.data_inputs or not operator.outputs:
            continue
        hosts: Sequence[Operator | None] = ()
        if operator.op in RELUS:
            hosts = [subgraph.producers.get(operator.data_inputs[0].index)]
        elif operator.op in ("PAD", *VIEWS):
            hosts = subgraph.consumers.get(operator.outputs[0].index, ())
        if len(hosts) == 1 and hosts[0] and hosts[0].index in layer_of:
            layer_of[hosts[0].index].operators.append(operator)
