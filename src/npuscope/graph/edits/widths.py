"""Changes how many channels layers have, and how many weights."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

from npuscope.graph.edits.rewrite import Edit, new_operator, new_weights, replaced, rewrite
from npuscope.graph.model import Graph, Operator, Shape
from npuscope.graph.propagate import propagate
from npuscope.graph.refit import Refitter, stretch, with_numbers
from npuscope.graph.shapes import ShapeError
from npuscope.graph.values import value_of

_RANK_STEP = 16
_KEPT_OPTIONS = ("fusedActivationFunction", "keepNumDims")


def has_filters(operator: Operator) -> bool:
    """Whether it is a layer whose number of output channels is a free choice."""
    source, taps = operator.input(0), operator.input(1)
    if operator.op not in ("CONV_2D", "FULLY_CONNECTED") or not (source and taps and taps.is_constant):
        return False
    return operator.op == "FULLY_CONNECTED" or source.shape[3] == taps.shape[3]


def with_filters(graph: Graph, filters: Mapping[Operator, int]) -> Edit | None:
    """The graph with other filter counts. `None` if branches then disagree, or the model's outputs change."""
    try:
        result = propagate(graph, {}, _Rewidener(filters))
    except ShapeError:
        return None
    main = result.subgraphs[0]
    keeps_outputs = [each.shape for each in main.outputs] == [each.shape for each in graph.main.outputs]
    if result.unfollowed or not keeps_outputs:
        return None
    return rewrite(graph, main.operators, inputs=main.inputs, outputs=main.outputs)


class _Rewidener(Refitter):
    def __init__(self, filters: Mapping[Operator, int]) -> None:
        super().__init__(new_weights=True)
        self._filters = filters

    def refit(self, old: Operator, new: Operator) -> Operator:
        before, source, taps = old.input(0), new.input(0), new.input(1)
        if before and source and before.elements and old.op in ("SLICE", "STRIDED_SLICE"):
            return _sliced_alike(new, before.shape, source.shape)
        is_layer = has_filters(old) or old.op == "DEPTHWISE_CONV_2D"
        if not (is_layer and before and source and taps and before.elements):
            return super().refit(old, new)
        depth = taps.shape[-1] * source.elements // before.elements
        count = self._filters.get(old, taps.shape[0]) if has_filters(old) else depth
        shape = (count if has_filters(old) else 1, *taps.shape[1:-1], depth)
        if shape == taps.shape:
            return new
        bias = new.input(2)
        return replace(new, inputs=(source, stretch(taps, shape), bias and stretch(bias, (count,))))


def _sliced_alike(operator: Operator, before: Shape, after: Shape) -> Operator:
    """A slice that takes the same share of each dimension as it did."""
    for position in (1, 2):
        if (bounds := value_of(operator.input(position))) is not None:
            spans = zip(bounds.ravel().tolist(), before, after, strict=False)
            operator = with_numbers(
                operator, position, [max(at, 0) * now // was + min(at, 0) for at, was, now in spans]
            )
    return operator


def halving_rank(operator: Operator) -> int | None:
    """The width of a bottleneck that leaves a layer at most half of its weights, if there is room for one."""
    taps = operator.input(1)
    if taps is None or not has_filters(operator):
        return None
    rank = taps.elements // (2 * (taps.shape[0] + math.prod(taps.shape[1:])))
    return rank // _RANK_STEP * _RANK_STEP or None


def factorised(graph: Graph, layers: Iterable[Operator]) -> Edit:
    """Each layer as two, with a bottleneck of its `halving_rank` between them."""
    return replaced(graph, {layer: _factors(layer) for layer in layers})


def _factors(layer: Operator) -> list[Operator]:
    source, taps, output, rank = layer.input(0), layer.input(1), layer.outputs[0], halving_rank(layer)
    if source is None or taps is None or rank is None:
        return [layer]
    narrow = stretch(replace(output, name=f"{layer.name}/bottleneck"), (*output.shape[:-1], rank))
    first = replace(
        layer,
        index=-1,
        inputs=(source, *new_weights((rank, *taps.shape[1:]), source)),
        outputs=(narrow,),
        options=layer.options and layer.options | {"fusedActivationFunction": 0},
    )
    options = {key: value for key, value in layer.options.items() if key in _KEPT_OPTIONS}
    if layer.op == "CONV_2D":
        options |= {"strideH": 1, "strideW": 1}
    shape = (taps.shape[0], *[1] * (len(taps.shape) - 2), rank)
    return [first, new_operator(layer.op, (narrow, *new_weights(shape, narrow)), [output], **options)]
