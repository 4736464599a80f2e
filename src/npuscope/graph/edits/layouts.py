"""Substitutes for operators that move data, or that have more dimensions than a kernel takes."""

import math
from collections.abc import Hashable, Sequence
from itertools import groupby

import numpy as np

from npuscope.graph import schema
from npuscope.graph.edits.steps import Recipes, Steps
from npuscope.graph.model import Tensor
from npuscope.graph.operators import BINARY, REDUCTIONS, Role, operands
from npuscope.graph.shapes import Call, slice_index
from npuscope.graph.values import constant, real_values, value_of
from npuscope.graph.weights import require_room

RECIPES = Recipes()

_MOST_JOINED = 10
_MOST_IMAGES = 256
_RANK = 4


def sliced(steps: Steps, tensor: Tensor, spans: Sequence[range]) -> Tensor:
    """One span for each axis. The result has the right elements, but perhaps not their shape."""
    shape = list(tensor.shape)
    cut = [axis for axis, span in enumerate(spans) if span != range(shape[axis])]
    if len(shape) > _RANK:
        for axis in cut:
            tensor = steps.around(tensor, axis, shape)
            whole = [range(size) for size in tensor.shape]
            tensor = sliced(steps, tensor, [*whole[:2], spans[axis], whole[3]])
            shape[axis] = len(spans[axis])
    elif cut:
        starts, stops, strides = zip(*((each.start, each.stop, each.step) for each in spans), strict=True)
        # A stop of -1 would count from the end.
        to_the_start = sum(1 << axis for axis, stop in enumerate(stops) if stop < 0)
        tensor = steps.op("STRIDED_SLICE", [tensor, starts, stops, strides], endMask=to_the_start)
    return tensor


def joined(steps: Steps, parts: Sequence[Tensor], axis: int) -> Tensor:
    while len(parts) > 1:
        groups = [parts[at : at + _MOST_JOINED] for at in range(0, len(parts), _MOST_JOINED)]
        parts = [steps.op("CONCATENATION", group, axis=axis) if group[1:] else group[0] for group in groups]
    return parts[0]


def _runs(shape: Sequence[int], kinds: Sequence[Hashable]) -> list[list[int]]:
    """The axes longer than 1, with neighbours of one kind together."""
    axes = [axis for axis, size in enumerate(shape) if size > 1]
    return [list(run) for _, run in groupby(axes, kinds.__getitem__)]


def _merged(shape: Sequence[int], runs: Sequence[Sequence[int]]) -> list[int]:
    return [math.prod(shape[axis] for axis in run) for run in runs]


@RECIPES.on(
    "SLICE", "STRIDED_SLICE", what="a plain STRIDED_SLICE, with a bound for every axis, instead of {op}"
)
def plain_slice(steps: Steps) -> Tensor | None:
    options, shape = steps.operator.options, steps.source.shape
    index = [each for each in slice_index(Call(steps.operator, value_of)) if each is not None]
    has_masks = any(options.get(name) for name in ("newAxisMask", "ellipsisMask", "offset"))
    cuts_batch = steps.operator.op == "SLICE" and len(shape) == _RANK and steps.output.shape[0] < shape[0]
    if not (has_masks or cuts_batch or len(index) < len(shape) or len(shape) > _RANK):
        return None
    at = index.index(...) if ... in index else len(index)
    rest = index[at + 1 :]
    index = [*index[:at], *[slice(None)] * (len(shape) - at - len(rest)), *rest]
    spans = [
        range(size)[each] if isinstance(each, slice) else range(each % size, each % size + 1)
        for each, size in zip(index, shape, strict=True)
    ]
    return sliced(steps, steps.source, spans)


@RECIPES.on("REVERSE_V2", what="a STRIDED_SLICE with a stride of -1 instead of {op}")
def reversing_slice(steps: Steps) -> Tensor:
    shape = steps.source.shape
    axes = set((steps.values(1).ravel() % len(shape)).tolist())
    spans = [range(size)[:: -1 if axis in axes else 1] for axis, size in enumerate(shape)]
    return sliced(steps, steps.source, spans)


@RECIPES.on("CONCATENATION", what="a QUANTIZE for each input that {op} would rescale", fidelity="close")
def rescaled_parts(steps: Steps) -> Tensor | None:
    parts, output = operands(steps.operator, Role.DATA), steps.output
    rescales = any(part.quantisation != output.quantisation for part in parts)
    if output.is_float or not output.quantisation or not rescales:
        return None
    return steps.again(*(steps.converted(part, output.dtype, output.quantisation) for part in parts))


@RECIPES.on("CONCATENATION", what="several steps of at most 10 inputs instead of one long {op}")
def split_concatenation(steps: Steps) -> Tensor | None:
    parts = operands(steps.operator, Role.DATA)
    if len(parts) <= _MOST_JOINED or any(part.quantisation != steps.output.quantisation for part in parts):
        return None
    return joined(steps, parts, steps.operator.options.get("axis", 0))


@RECIPES.on("PACK", what="RESHAPE and CONCATENATION instead of {op}")
def concatenated_pack(steps: Steps) -> Tensor:
    shape = steps.output.shape
    axis = steps.operator.options.get("axis", 0) % len(shape)
    one = (*shape[:axis], 1, *shape[axis + 1 :])
    return joined(steps, [steps.view(part, one) for part in operands(steps.operator, Role.DATA)], axis)


@RECIPES.on("TILE", what="CONCATENATION or BROADCAST_TO instead of {op}")
def repeated_tile(steps: Steps) -> Tensor:
    tensor, shape = steps.source, list(steps.source.shape)
    for axis, times in enumerate(steps.values(1).tolist()):
        if times > _MOST_JOINED:
            outer, inner = math.prod(shape[:axis]), math.prod(shape[axis:])
            tensor = steps.op("BROADCAST_TO", [steps.view(tensor, (outer, 1, inner)), [outer, times, inner]])
        elif times > 1:
            tensor = joined(steps, [steps.view(tensor, shape)] * times, axis)
        shape[axis] *= times
    return tensor


@RECIPES.on("PADV2", what="PAD instead of a {op} that pads with zero")
def plain_pad(steps: Steps) -> Tensor | None:
    if real_values(steps.values(2), steps.source.quantisation).any():
        return None
    return steps.op("PAD", steps.operator.inputs[:2])


@RECIPES.on("PAD", "PADV2", what="{op} in four dimensions")
def pad_as_image(steps: Steps) -> Tensor | None:
    tensor, shape, pads = steps.source, list(steps.source.shape), steps.values(1).tolist()
    if len(shape) == _RANK:
        return None
    if (missing := _RANK - len(shape)) > 0:
        return steps.again(steps.view(tensor, [1] * missing + shape), constant([[0, 0]] * missing + pads))
    for axis, pad in enumerate(pads):
        if any(pad):
            tensor = steps.again(steps.around(tensor, axis, shape), constant([[0, 0], [0, 0], pad, [0, 0]]))
            shape[axis] += sum(pad)
    return tensor


@RECIPES.on("TRANSPOSE", what="RESHAPE for the axes that {op} leaves in order")
def simpler_transpose(steps: Steps) -> Tensor | None:
    shape, given = steps.source.shape, steps.values(1)
    long = [axis for axis, size in enumerate(shape) if size > 1]
    order = [long.index(axis) for axis in (given % len(shape)).tolist() if axis in long]
    neighbours = groupby(enumerate(order), lambda pair: pair[1] - pair[0])
    runs = [[long[axis] for _, axis in run] for _, run in neighbours]
    if len(runs) <= 1:
        return steps.source
    if given.min() >= 0 and (len(shape) <= _RANK or len(runs) == len(shape)):
        return None
    merged = steps.view(steps.source, _merged(shape, sorted(runs)))
    return steps.again(merged, constant([sorted(runs).index(run) for run in runs]))


@RECIPES.on(*BINARY, "SELECT_V2", what="{op} in four dimensions")
def elementwise_as_image(steps: Steps) -> Tensor | None:
    inputs, shape = steps.operator.given_inputs, steps.output.shape
    ranks = {len(tensor.shape) for tensor in inputs}
    if max(ranks) <= _RANK and not (steps.operator.op in ("MAXIMUM", "MINIMUM") and min(ranks) < 2):
        return None
    shapes = [(1,) * (len(shape) - len(tensor.shape)) + tensor.shape for tensor in inputs]
    runs = _runs(shape, [tuple(size == 1 for size in sizes) for sizes in zip(*shapes, strict=True)])
    if len(runs) > _RANK:
        return None
    ones = [1] * (_RANK - len(runs))
    return steps.again(
        *(steps.view(x, ones + _merged(own, runs)) for x, own in zip(inputs, shapes, strict=True))
    )


@RECIPES.on(*REDUCTIONS, what="{op} over merged axes", fidelity="close")
def merged_reduction(steps: Steps) -> Tensor | None:
    shape = steps.source.shape
    axes = set((steps.values(1).ravel() % max(len(shape), 1)).tolist())
    runs = _runs(shape, [axis in axes for axis in range(len(shape))])
    reduced = [at for at, run in enumerate(runs) if run[0] in axes]
    if not reduced or len(runs) > _RANK or (len(shape) <= _RANK and steps.values(1).size <= 2):
        return None
    return steps.again(steps.view(steps.source, _merged(shape, runs)), constant(reduced))


@RECIPES.on("RESIZE_NEAREST_NEIGHBOR", what="GATHER of rows and columns instead of {op}", is_repair=True)
def gathered_resize(steps: Steps) -> Tensor | None:
    options, tensor = steps.operator.options, steps.source
    if options.get("alignCorners") or not options.get("halfPixelCenters"):
        return None
    for axis, size in enumerate(steps.values(1).tolist(), 1):
        require_room(8 * size)
        step = np.float32(tensor.shape[axis]) / np.float32(size)
        places = np.floor((np.arange(size, dtype=np.float32) + np.float32(0.5)) * step)
        tensor = steps.op("GATHER", [tensor, np.minimum(places, tensor.shape[axis] - 1)], axis=axis)
    return tensor


@RECIPES.on("SPACE_TO_BATCH_ND", what="a PAD before {op} instead of its own padding", is_repair=True)
def padded_first(steps: Steps) -> Tensor | None:
    pads = steps.values(2)
    if not pads.any():
        return None
    others = [[0, 0]] * (len(steps.source.shape) - len(pads) - 1)
    padded = steps.op("PAD", [steps.source, [[0, 0], *pads.tolist(), *others]])
    return steps.again(padded, steps.operator.input(1), constant(np.zeros_like(pads)))


@RECIPES.on("AVERAGE_POOL_2D", "MAX_POOL_2D", what="one {op} for each image of the batch", is_repair=True)
def pooled_singly(steps: Steps) -> Tensor | None:
    batch, *others = map(range, steps.source.shape)
    if not 1 < len(batch) <= _MOST_IMAGES:
        return None
    images = [sliced(steps, steps.source, [batch[at : at + 1], *others]) for at in batch]
    return joined(steps, [steps.again(image) for image in images], 0)


@RECIPES.on("MEAN", "REDUCE_MAX", what="a pool over the whole image instead of {op}", fidelity="close")
def global_pool(steps: Steps) -> Tensor | None:
    source, output = steps.source, steps.output
    if len(source.shape) != _RANK or sorted(steps.values(1).ravel() % _RANK) != [1, 2]:
        return None
    op = "AVERAGE_POOL_2D" if steps.operator.op == "MEAN" else "MAX_POOL_2D"
    if op == "MAX_POOL_2D" and source.quantisation == output.quantisation:
        steps.fidelity = "exact"
    window = {"filterHeight": source.shape[1], "filterWidth": source.shape[2], "strideH": 1, "strideW": 1}
    pooled = steps.op(op, [source], source, padding=schema.VALID, **window)
    return steps.converted(pooled, output.dtype, output.quantisation)
