"""The shapes of an operator's outputs, by the rules of LiteRT's kernels."""

import math
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from npuscope.graph.model import Operator, Shape, Tensor, format_shape
from npuscope.graph.operators import ARG_REDUCTIONS, BINARY, POOLS, REDUCTIONS, RESIZES, UNARY
from npuscope.graph.schema import SAME
from npuscope.graph.values import Array, value_of

Values = Callable[[Tensor], Array | None]

_MAX_LISTED = 4096


class ShapeError(Exception):
    """An operator's inputs do not fit it. The message is a clause that says why."""


class NotKnownError(Exception):
    """The answer depends on a value that exists only at run time."""


class Call:
    """An operator's operands, as the rules read them."""

    def __init__(self, operator: Operator, values: Values) -> None:
        self.operator, self._values = operator, values
        self.options = operator.options

    def tensor(self, position: int) -> Tensor:
        if (tensor := self.operator.input(position)) is None:
            raise ShapeError(f"it lacks input {position}")
        return tensor

    def shape(self, position: int = 0) -> Shape:
        return self.tensor(position).shape

    @property
    def shapes(self) -> list[Shape]:
        return [self.shape(position) for position in range(len(self.operator.inputs))]

    def value(self, position: int) -> Array:
        tensor = self.tensor(position)
        if tensor.elements == 0:
            return np.zeros(tensor.shape, np.int32)
        if tensor.elements > _MAX_LISTED or (value := self._values(tensor)) is None:
            raise NotKnownError
        return value

    def integers(self, position: int) -> list[int]:
        return [int(number) for number in self.value(position).ravel().tolist()]

    def option(self, name: str, default: int = 0) -> int:
        return int(self.options.get(name, default))


def output_shapes(operator: Operator, values: Values = value_of) -> list[Shape] | None:
    """`None` if there is no rule for the operator, or its shapes depend on values that `values` lacks."""
    if (rule := _RULES.get(operator.op)) is None:
        return None
    try:
        result = rule(Call(operator, values))
    except NotKnownError:
        return None
    except (ValueError, IndexError, ArithmeticError):
        given = ", ".join(format_shape(tensor.shape) for tensor in operator.inputs[:4] if tensor)
        raise ShapeError(f"its inputs ({given}) do not fit it") from None
    shapes = result if isinstance(result, list) else [result]
    if any(size < 0 for shape in shapes for size in shape):
        raise ShapeError("its output would have a negative size")
    return shapes


def _need(condition: bool) -> None:
    if not condition:
        raise ValueError


def _axis(axis: int, rank: int) -> int:
    return range(rank)[axis]


def _with(shape: Shape, axis: int, *sizes: int) -> Shape:
    """`shape` with one dimension replaced by any number of others."""
    axis = _axis(axis, len(shape))
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def _inserted(shape: Shape, axis: int, size: int) -> Shape:
    axis = _axis(axis, len(shape) + 1)
    return (*shape[:axis], size, *shape[axis:])


def _exactly(total: int, parts: int) -> int:
    _need(total % parts == 0)
    return total // parts


def broadcast(shapes: Sequence[Shape]) -> Shape:
    if all(shape == shapes[0] for shape in shapes):
        return shapes[0]
    sizes = [set(column) - {1} for column in zip_longest(*map(reversed, shapes), fillvalue=1)]
    _need(all(len(choices) <= 1 for choices in sizes))
    return tuple(min(choices, default=1) for choices in reversed(sizes))


def _windows(call: Call, sizes: Sequence[int], kernel: Sequence[int], axes: str = "HW") -> Shape:
    counts = []
    for size, taps, axis in zip(sizes, kernel, axes, strict=True):
        reach = (
            1 if call.option("padding") == SAME else (taps - 1) * call.option(f"dilation{axis}Factor", 1) + 1
        )
        if size < reach:
            raise ShapeError(f"its window of {reach} is larger than its input of {size}")
        counts.append((size - reach) // call.option(f"stride{axis}") + 1)
    return tuple(counts)


def _conv(call: Call) -> Shape:
    batch, *sizes, channels = call.shape()
    filters, *kernel, group_channels = call.shape(1)
    _exactly(filters, _exactly(channels, group_channels))
    return (batch, *_windows(call, sizes, kernel), filters)


def _depthwise(call: Call) -> Shape:
    batch, *sizes, channels = call.shape()
    _, *kernel, filters = call.shape(1)
    _exactly(filters, channels)
    return (batch, *_windows(call, sizes, kernel), filters)


def _conv_3d(call: Call) -> Shape:
    batch, *sizes, channels = call.shape()
    *kernel, filter_channels, filters = call.shape(1)
    _need(channels == filter_channels)
    return (batch, *_windows(call, sizes, kernel, "DHW"), filters)


def _transpose_conv(call: Call) -> Shape:
    _need(call.shape(1)[-1] == call.shape(2)[-1])
    shape = tuple(call.integers(0))
    _need(len(shape) == len(call.shape(2)))
    return shape


def _pool(call: Call) -> Shape:
    batch, *sizes, channels = call.shape()
    return (
        batch,
        *_windows(call, sizes, (call.option("filterHeight"), call.option("filterWidth"))),
        channels,
    )


def _dense(call: Call) -> Shape:
    units, features = call.shape(1)
    if call.option("keepNumDims"):
        _need(call.shape()[-1] == features)
        return (*call.shape()[:-1], units)
    return (_exactly(math.prod(call.shape()), features), units)


def _batch_matmul(call: Call) -> Shape:
    left, right = call.shape(0), call.shape(1)
    rows, summed = left[:-3:-1] if call.option("adjX") else left[-2:]
    also_summed, columns = right[:-3:-1] if call.option("adjY") else right[-2:]
    _need(summed == also_summed)
    return (*broadcast([left[:-2], right[:-2]]), rows, columns)


def _recurrent(input_weights: int, recurrent_weights: int) -> Callable[[Call], Shape]:
    def rule(call: Call) -> Shape:
        _need(call.shape()[-1] == call.shape(input_weights)[1])
        return (*call.shape()[:-1], call.shape(recurrent_weights)[1])

    return rule


def _svdf(call: Call) -> Shape:
    batch, features = call.shape()
    _need(features == call.shape(1)[1])
    return (batch, _exactly(call.shape(1)[0], call.option("rank")))


def _reshape(call: Call) -> Shape:
    given = call.operator.input(1)
    # The input wins only if it is a vector of int32; old converters left a scalar there.
    if given and len(given.shape) == 1 and given.dtype == "int32":
        sizes = call.integers(1)
    elif call.options.get("newShape") is None:
        raise NotKnownError
    else:
        sizes = [] if call.options["newShape"] == (0,) else list(call.options["newShape"])
    elements, known = math.prod(call.shape()), math.prod(size for size in sizes[:64] if size != -1)
    shape = tuple(elements // max(known, 1) if size == -1 else size for size in sizes[:64])
    if math.prod(shape) != elements:
        raise ShapeError(f"it cannot turn {format_shape(call.shape())} into {format_shape(sizes[:8])}")
    return shape


def _squeeze(call: Call) -> Shape:
    shape = call.shape()
    axes = {_axis(axis, len(shape)) for axis in call.options.get("squeezeDims") or ()}
    _need(all(shape[axis] == 1 for axis in axes))
    return tuple(size for axis, size in enumerate(shape) if (axis not in axes if axes else size != 1))


def _concatenation(call: Call) -> Shape:
    axis, shapes = call.option("axis"), call.shapes
    if len({_with(shape, axis) for shape in shapes}) > 1:
        raise ShapeError(f"it cannot join {' and '.join(map(format_shape, shapes[:4]))}")
    return _with(shapes[0], axis, sum(shape[axis] for shape in shapes))


def _pack(call: Call) -> Shape:
    _need(len(set(call.shapes)) == 1)
    return _inserted(call.shape(), call.option("axis"), len(call.operator.inputs))


def _unpack(call: Call) -> list[Shape]:
    _need(call.shape()[call.option("axis")] == call.option("num") == len(call.operator.outputs))
    return [_with(call.shape(), call.option("axis"))] * call.option("num")


def _split(call: Call) -> list[Shape]:
    (axis,), shape, parts = call.integers(0), call.shape(1), call.option("numSplits")
    _need(parts == len(call.operator.outputs))
    return [_with(shape, axis, _exactly(shape[axis], parts))] * parts


def _split_v(call: Call) -> list[Shape]:
    shape, sizes, (axis,) = call.shape(), call.integers(1), call.integers(2)
    rest = shape[axis] - sum(sizes) - 1
    sizes = [rest if size == -1 else size for size in sizes]
    _need(sum(sizes) == shape[axis] and len(sizes) == len(call.operator.outputs))
    return [_with(shape, axis, size) for size in sizes]


def _pad(call: Call) -> Shape:
    pads = call.integers(1)
    return tuple(map(sum, zip(call.shape(), pads[::2], pads[1::2], strict=True)))


def _reduce(call: Call) -> Shape:
    shape = call.shape()
    axes = {_axis(axis, len(shape)) for axis in call.integers(1)} if shape else set()
    if call.option("keepDims"):
        return tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


def _resize(call: Call) -> Shape:
    (batch, _, _, channels), (height, width) = call.shape(), call.integers(1)
    _need(height > 0 and width > 0)
    return (batch, height, width, channels)


def slice_index(call: Call) -> tuple[Any, ...]:
    """The numpy index that a SLICE or STRIDED_SLICE stands for."""
    if call.operator.op == "SLICE":
        spans = list(zip(call.shape(), call.integers(1), call.integers(2), strict=True))
        _need(
            all(start >= 0 and size >= -1 and start + max(size, 0) <= whole for whole, start, size in spans)
        )
        return tuple(slice(start, None if size == -1 else start + size) for _, start, size in spans)
    index: list[Any] = []
    for at, (start, end, step) in enumerate(zip(*map(call.integers, (1, 2, 3)), strict=True)):
        masked = {name: call.option(name + "Mask") >> at & 1 for name in _SLICE_MASKS}
        if masked["ellipsis"] or masked["newAxis"]:
            index.append(Ellipsis if masked["ellipsis"] else None)
        elif masked["shrinkAxis"]:
            index.append(0 if masked["begin"] else start)
        else:
            end += start * call.option("offset")
            index.append(slice(None if masked["begin"] else start, None if masked["end"] else end, step))
    return tuple(index)


def _slice(call: Call) -> Shape:
    return tuple(np.broadcast_to(False, call.shape())[slice_index(call)].shape)


def _transpose(call: Call) -> Shape:
    shape = call.shape()
    order = [_axis(axis, len(shape)) for axis in call.integers(1)]
    _need(sorted(order) == list(range(len(shape))))
    return tuple(shape[axis] for axis in order)


def _gather(call: Call) -> Shape:
    return _with(call.shape(), call.option("axis"), *call.shape(1)[call.option("batchDims") :])


def _space_to_depth(call: Call) -> Shape:
    (batch, height, width, channels), block = call.shape(), call.option("blockSize")
    return (batch, _exactly(height, block), _exactly(width, block), channels * block * block)


def _depth_to_space(call: Call) -> Shape:
    (batch, height, width, channels), block = call.shape(), call.option("blockSize")
    return (batch, height * block, width * block, _exactly(channels, block * block))


def _space_and_batch(call: Call) -> Shape:
    (batch, *sizes, channels), blocks, margins = call.shape(), call.integers(1), call.integers(2)
    spans = list(zip(sizes, blocks, margins[::2], margins[1::2], strict=True))
    if call.operator.op == "SPACE_TO_BATCH_ND":
        sizes = [_exactly(size + before + after, block) for size, block, before, after in spans]
        return (batch * math.prod(blocks), *sizes, channels)
    sizes = [size * block - before - after for size, block, before, after in spans]
    return (_exactly(batch, math.prod(blocks)), *sizes, channels)


def _range(call: Call) -> Shape:
    start, limit, step = (call.value(position).item() for position in range(3))
    return (math.ceil((limit - start) / step),)


def _tile(call: Call) -> Shape:
    return tuple(size * times for size, times in zip(call.shape(), call.integers(1), strict=True))


_SLICE_MASKS = ("begin", "end", "ellipsis", "newAxis", "shrinkAxis")

_RULES: dict[str, Callable[[Call], Shape | list[Shape]]] = {
    **dict.fromkeys(UNARY, Call.shape),
    **dict.fromkeys(BINARY, lambda call: broadcast([call.shape(0), call.shape(1)])),
    **dict.fromkeys(POOLS, _pool),
    **dict.fromkeys(REDUCTIONS, _reduce),
    **dict.fromkeys(RESIZES, _resize),
    **dict.fromkeys(("ADD_N", "SELECT_V2"), lambda call: broadcast(call.shapes)),
    **dict.fromkeys(ARG_REDUCTIONS, lambda call: _with(call.shape(), call.integers(1)[0])),
    **dict.fromkeys(("PAD", "PADV2", "MIRROR_PAD"), _pad),
    **dict.fromkeys(("SLICE", "STRIDED_SLICE"), _slice),
    **dict.fromkeys(("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"), _space_and_batch),
    **dict.fromkeys(("TRANSPOSE_CONV", "CONV_3D_TRANSPOSE"), _transpose_conv),
    **dict.fromkeys(
        ("FILL", "RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL"), lambda call: tuple(call.integers(0))
    ),
    "BATCH_MATMUL": _batch_matmul,
    "BROADCAST_ARGS": lambda call: (max(call.shape(0)[0], call.shape(1)[0]),),
    "BROADCAST_TO": lambda call: broadcast([call.shape(), tuple(call.integers(1))]),
    "CONCATENATION": _concatenation,
    "CONV_2D": _conv,
    "CONV_3D": _conv_3d,
    "DEPTHWISE_CONV_2D": _depthwise,
    "DEPTH_TO_SPACE": _depth_to_space,
    "EMBEDDING_LOOKUP": lambda call: (call.shape(0)[0], *call.shape(1)[1:]),
    "EXPAND_DIMS": lambda call: _inserted(call.shape(), call.integers(1)[0], 1),
    "FULLY_CONNECTED": _dense,
    "GATHER": _gather,
    "GATHER_ND": lambda call: call.shape(1)[:-1] + call.shape(0)[call.shape(1)[-1] :],
    "ONE_HOT": lambda call: _inserted(call.shape(), call.option("axis"), call.integers(1)[0]),
    "PACK": _pack,
    "RANGE": _range,
    "RANK": lambda _: (),
    "RESHAPE": _reshape,
    "RFFT2D": lambda call: (*call.shape()[:-2], call.integers(1)[0], call.integers(1)[1] // 2 + 1),
    "RNN": _recurrent(1, 2),
    "SCATTER_ND": lambda call: tuple(call.integers(2)),
    "SELECT": lambda call: call.shape(1),
    "SHAPE": lambda call: (len(call.shape()),),
    "SPACE_TO_DEPTH": _space_to_depth,
    "SPLIT": _split,
    "SPLIT_V": _split_v,
    "SQUEEZE": _squeeze,
    "SVDF": _svdf,
    "TILE": _tile,
    "TOPK_V2": lambda call: [_with(call.shape(), -1, call.integers(1)[0])] * 2,
    "TRANSPOSE": _transpose,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _recurrent(4, 8),
    "UNIDIRECTIONAL_SEQUENCE_RNN": _recurrent(1, 2),
    "UNPACK": _unpack,
}
