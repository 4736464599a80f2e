"""Changes the sizes that an export wrote into a layer, as a new export at another input size would."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from npuscope.graph.model import Operator, Shape, Tensor
from npuscope.graph.operators import BINARY, POOLS, RESIZES, Role, position_of
from npuscope.graph.schema import VALID
from npuscope.graph.shapes import ShapeError
from npuscope.graph.values import constant, value_of
from npuscope.graph.weights import require_room


class Refitter:
    """With `new_weights`, weights that depend on the size are replaced too, by ones that only fill the space."""

    def __init__(self, *, new_weights: bool) -> None:
        self._new_weights = new_weights
        self._images: dict[Shape, Shape] = {}
        self._sides: dict[int, int] = {}

    def note(self, old: Shape, new: Shape) -> None:
        """Remembers what became of a feature map, since a decoder must come back to the encoder's sizes."""
        if len(old) == len(new) == 4 and old != new:
            self._images.setdefault(old[1:3], new[1:3])
            for before, after in zip(old, new, strict=True):
                if before != after:
                    self._sides.setdefault(before, after)

    def refit(self, old: Operator, new: Operator) -> Operator:
        """`new` is `old` with resized inputs. It is returned as it is if nothing in it fixes a size."""
        at = position_of(old.op, Role.DATA) or 0
        before, after = old.input(at), new.input(at)
        if before is None or after is None or not old.outputs:
            return new
        source, resized, result = before.shape, after.shape, old.outputs[0].shape
        is_image = len(source) == len(resized) == len(result) == 4 and 0 not in source
        if old.op in POOLS and is_image and result[1:3] == (1, 1) and source[1:3] != resized[1:3]:
            window = {"filterHeight": resized[1], "filterWidth": resized[2], "padding": VALID}
            return replace(new, options=new.options | window)
        if old.op in RESIZES and is_image:
            return with_numbers(new, 1, self._image(source, resized, result))
        if old.op == "TRANSPOSE_CONV" and is_image:
            return with_numbers(new, 0, (resized[0], *self._image(source, resized, result), result[3]))
        # A shape that the model computes often takes only its batch size from the input.
        if old.op == "RESHAPE" and source != resized and (self._new_weights or len(new.data_inputs) == 1):
            return self._reshape(new, source, resized, result)
        if old.op in ("SLICE", "STRIDED_SLICE") and (ends := value_of(new.input(2))) is not None:
            spans = zip(ends.ravel().tolist(), source, resized, strict=False)
            return with_numbers(new, 2, [now if end == was else end for end, was, now in spans])
        if old.op in ("UNIDIRECTIONAL_SEQUENCE_LSTM", "UNIDIRECTIONAL_SEQUENCE_RNN", "RNN", "SVDF"):
            return _with_batch(new, resized[bool(old.options.get("timeMajor")) % max(len(resized), 1)])
        if self._new_weights:
            return self._reweighted(old, new)
        # LiteRT would read a longer vector as a larger batch, which no export does.
        if old.op == "FULLY_CONNECTED" and source[:1] == result[:-1]:
            features, given = math.prod(source[1:]), math.prod(resized[1:])
            if features != given:
                raise ShapeError(f"its weights are for {features:,} values, not {given:,}")
        return new

    def _image(self, source: Shape, resized: Shape, result: Shape) -> Shape:
        scaled = tuple(max(1, round(result[axis] * resized[axis] / source[axis])) for axis in (1, 2))
        return self._images.get(result[1:3], scaled)

    def _reshape(self, operator: Operator, source: Shape, resized: Shape, result: Shape) -> Operator:
        if 0 in source or len(source) != len(resized) or math.prod(source) != math.prod(result):
            return operator
        shape: list[int] = []
        for inputs, outputs in _matching_runs(source, result):
            shape += self._rescaled(result[outputs], math.prod(resized[inputs]))
        stated = value_of(operator.input(1))
        sizes = operator.options.get("newShape") or () if stated is None else stated.ravel().tolist()
        if len(sizes) == len(shape) and all(
            size in (-1, now) for size, now in zip(sizes, shape, strict=True)
        ):
            return operator
        options = operator.options | {"newShape": tuple(shape)} if "newShape" in operator.options else {}
        return replace(operator, inputs=(operator.inputs[0], constant(shape)), options=options)

    def _rescaled(self, sizes: Shape, elements: int) -> Shape:
        """`sizes`, changed so that they hold `elements`."""
        whole = math.prod(sizes)
        stretched = [
            (*sizes[:at], size * elements // whole, *sizes[at + 1 :]) for at, size in enumerate(sizes)
        ]
        choices = (sizes, tuple(self._sides.get(size, size) for size in sizes), *stretched)
        return next((choice for choice in choices if math.prod(choice) == elements), sizes)

    def _reweighted(self, old: Operator, new: Operator) -> Operator:
        before, after, weights = old.data_inputs[:1], new.data_inputs[:1], new.input(1)
        if not before or not before[0].elements or len(before[0].shape) != len(after[0].shape):
            return new
        source, resized = before[0].shape, after[0].shape
        if old.op == "FULLY_CONNECTED" and weights and weights.shape[1:] == (before[0].elements,):
            return _with_input(new, 1, stretch(weights, (weights.shape[0], after[0].elements)))
        if old.op in ("CONV_2D", "DEPTHWISE_CONV_2D") and weights and weights.is_constant:
            is_global = old.options.get("padding") == VALID and weights.shape[1:3] == source[1:3] != (1, 1)
            shape = (weights.shape[0], *resized[1:3], weights.shape[3]) if is_global else weights.shape
            return _with_input(new, 1, stretch(weights, shape))
        if old.op in BINARY and len(new.constants) == 1:
            grid = new.constants[0]
            shape = self._grid(grid.shape, source, resized)
            return _with_input(new, new.inputs.index(grid), stretch(grid, shape))
        return new

    def _grid(self, grid: Shape, source: Shape, resized: Shape) -> Shape:
        """The new shape of a constant of anchors or positions, which a tensor of shape `source` meets."""
        if len(grid) >= 3 and source == resized:  # one row is compared with every position of a feature map
            is_broadcast = math.prod(source[-3:-1]) == 1
            return (
                (*grid[:-3], *self._images.get(grid[-3:-1], grid[-3:-1]), grid[-1]) if is_broadcast else grid
            )
        pairs = zip(grid[::-1], source[::-1], resized[::-1], strict=False)
        shape = tuple(now if size == was != 1 else size for size, was, now in pairs)[::-1]
        return shape if len(shape) == len(grid) else grid


def stretch(tensor: Tensor, shape: Shape) -> Tensor:
    """A new tensor of another shape. A constant's values are repeated, so that they compress as before."""
    if shape == tensor.shape:
        return tensor
    quantisation = tensor.quantisation
    if tensor.data is not None:
        require_room(replace(tensor, shape=shape).size_bytes)
    if quantisation and quantisation.per_channel:
        count = shape[quantisation.axis if len(shape) > 1 else 0]
        quantisation = replace(
            quantisation,
            scales=tuple(np.resize(quantisation.scales, count).tolist()),
            zero_points=quantisation.zero_points[:1] * count,
        )
    resized = replace(tensor, index=-1, shape=shape, quantisation=quantisation, buffer=0, signature=None)
    if tensor.data is None:
        return resized
    content = np.resize(np.frombuffer(tensor.data, np.uint8), resized.size_bytes)
    return replace(resized, data=content.tobytes() or None, sparsity=None)


def _matching_runs(source: Shape, result: Shape) -> list[tuple[slice, slice]]:
    """Splits two shapes of equal size into the shortest runs of dimensions that hold the same elements."""
    runs, left, right = [], 0, 0
    while left < len(source) or right < len(result):
        ours, theirs = source[left : left + 1], result[right : right + 1]
        taken, given = int(ours == theirs or theirs != (1,)), int(ours == theirs or ours != (1,))
        while (held := math.prod(source[left : left + taken])) != math.prod(result[right : right + given]):
            if held < math.prod(result[right : right + given]):
                taken += 1
            else:
                given += 1
        runs.append((slice(left, left + taken), slice(right, right + given)))
        left, right = left + taken, right + given
    return runs


def _with_input(operator: Operator, position: int, tensor: Tensor) -> Operator:
    if tensor is operator.inputs[position]:
        return operator
    return replace(operator, inputs=(*operator.inputs[:position], tensor, *operator.inputs[position + 1 :]))


def with_numbers(operator: Operator, position: int, numbers: ArrayLike) -> Operator:
    stated = value_of(operator.input(position))
    if stated is None or np.shape(numbers) != stated.shape or np.array_equal(stated, numbers):
        return operator
    return _with_input(operator, position, constant(numbers, stated.dtype.name))


def _with_batch(operator: Operator, batch: int) -> Operator:
    for position, state in enumerate(operator.inputs):
        if state and state.is_variable and len(state.shape) == 2:
            operator = _with_input(operator, position, stretch(state, (batch, state.shape[1])))
    return operator
