"""Builds models layer by layer, with seeded weights.

builder = ModelBuilder()
x = builder.conv(builder.input((1, 32, 32, 3)), 16)
graph = builder.build(builder.dense(builder.global_average_pool(x), 10))
"""

import math
import os
import random
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from npuscope.graph import schema, values, weights
from npuscope.graph.edits.rewrite import new_operator
from npuscope.graph.model import Graph, Operator, Quantisation, Shape, Subgraph, Tensor
from npuscope.graph.reader import read_graph
from npuscope.graph.shapes import output_shapes
from npuscope.graph.weights import RECTIFIED, Spread
from npuscope.graph.writer import write_graph
from npuscope.outputs import writing

Pair = int | tuple[int, int]
Operand = Tensor | int | Sequence[int] | Sequence[Sequence[int]] | None
"""Plain numbers become an int32 constant, and `None` leaves an optional input out."""

_UNIFORM = Spread(0, 0.58)


class ModelBuilder:
    """Each layer method returns its output tensor. Layers take the type of their input.

    `dtype` is the default for inputs: `int8` (weights per channel), `uint8`, `int16` or `float32`.
    """

    def __init__(self, name: str = "model.tflite", *, dtype: str = "int8", seed: int = 0) -> None:
        self.name, self.dtype = name, dtype
        self.metadata: dict[str, bytes | memoryview] = {}
        self.description = "Built by npuscope."
        self._random = random.Random(seed)
        self._tensors: list[Tensor] = []
        self._operators: list[Operator] = []
        self._inputs: list[Tensor] = []
        self._callees: list[Subgraph] = []
        self._spreads: dict[Tensor, Spread] = {}

    def input(self, shape: Sequence[int], *, dtype: str | None = None, name: str | None = None) -> Tensor:
        """A model input. A size of -1 is dynamic, and is stored as 1."""
        dtype = dtype or self.dtype
        name = (f"input_{len(self._inputs)}" if self._inputs else "input") if name is None else name
        signature = tuple(shape) if -1 in shape else None
        quantisation = weights.quantisation_for(dtype, -1, 1)
        tensor = self._add(Tensor(0, name, tuple(map(abs, shape)), dtype, quantisation, signature=signature))
        self._inputs.append(tensor)
        return self._expect(tensor, _UNIFORM)

    def tensor(
        self,
        shape: Sequence[int],
        dtype: str | None = None,
        *,
        name: str | None = None,
        quantisation: Quantisation | None = None,
        is_variable: bool = False,
    ) -> Tensor:
        """A tensor for `operator` to write, or a variable."""
        dtype = dtype or self.dtype
        quantisation = quantisation or weights.quantisation_around(dtype, Spread())
        name = f"tensor_{len(self._tensors)}" if name is None else name
        return self._add(Tensor(0, name, tuple(shape), dtype, quantisation, is_variable=is_variable))

    def constant(
        self, content: ArrayLike, dtype: str = "int32", *, quantisation: Quantisation | None = None
    ) -> Tensor:
        return self._add(values.constant(content, dtype, f"constant_{len(self._tensors)}", quantisation))

    def random_constant(self, shape: Sequence[int], dtype: str | None = None) -> Tensor:
        """Seeded values between -1 and 1."""
        dtype, levels = dtype or self.dtype, weights.random_levels(self._random, tuple(shape))
        if "float" in dtype:
            return self.constant(levels / 128, dtype)
        zero = 128 if dtype == "uint8" else 0
        return self.constant(levels.astype(int) + zero, dtype, quantisation=Quantisation((1 / 128,), (zero,)))

    def operator(
        self,
        op: str,
        inputs: Sequence[Operand],
        outputs: Sequence[Tensor],
        *,
        intermediates: Sequence[Tensor] = (),
        **options: Any,
    ) -> None:
        """Any builtin, with outputs made by `tensor`. Options have the schema's names, such as `keepDims`."""
        draft = self._draft(op, inputs, options)
        self._operators.append(replace(draft, outputs=tuple(outputs), intermediates=tuple(intermediates)))

    def op(
        self,
        op: str,
        inputs: Sequence[Operand],
        *,
        shape: Sequence[int] | None = None,
        dtype: str | None = None,
        quantisation: Quantisation | None = None,
        name: str | None = None,
        **options: Any,
    ) -> Tensor:
        """Any builtin with one output, whose shape is worked out and whose type is that of its input."""
        draft = self._draft(op, inputs, options)
        like = next(iter(draft.data_inputs + draft.constants), Tensor(0, "", (), self.dtype))
        if shape is None:
            shape = (output_shapes(draft) or [like.shape])[0]
        dtype = dtype or like.dtype
        if op in ("SOFTMAX", "LOGISTIC"):
            quantisation = quantisation or weights.probability_quantisation(dtype)
        quantisation = quantisation or (like.quantisation if dtype == like.dtype else None)
        name = f"{op.lower()}_{draft.index}" if name is None else name
        output = self.tensor(shape, dtype, name=name, quantisation=quantisation)
        self._operators.append(replace(draft, outputs=(output,)))
        return self._expect(output, self._spread(like))

    def custom(
        self,
        code: str,
        inputs: Sequence[Tensor],
        *,
        shape: Sequence[int] | None = None,
        dtype: str | None = None,
        options: bytes = b"",
        name: str | None = None,
    ) -> Tensor:
        output = self.op("CUSTOM", inputs, shape=shape, dtype=dtype, name=name)
        self._operators.pop()
        self.custom_operator(code, inputs, [output], options)
        return output

    def custom_operator(
        self, code: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor], options: bytes = b""
    ) -> None:
        """A custom operator with outputs made by `tensor`."""
        self.operator("CUSTOM", inputs, outputs)
        self._operators[-1] = replace(self._operators[-1], op=code, is_custom=True, custom_options=options)

    def conv(
        self,
        x: Tensor,
        filters: int,
        kernel: Pair = 3,
        stride: Pair = 1,
        *,
        padding: str = "same",
        activation: str | None = "relu",
        dilation: Pair = 1,
        groups: int = 1,
        gain: float = 1,
        name: str | None = None,
    ) -> Tensor:
        """`gain` scales the weights, and so the output."""
        shape = (filters, *_pair(kernel), x.shape[3] // groups)
        return self._layer("CONV_2D", x, shape, activation, name, gain, **_window(stride, padding, dilation))

    def depthwise(
        self,
        x: Tensor,
        kernel: Pair = 3,
        stride: Pair = 1,
        *,
        padding: str = "same",
        activation: str | None = "relu",
        dilation: Pair = 1,
        multiplier: int = 1,
        name: str | None = None,
    ) -> Tensor:
        shape, window = (1, *_pair(kernel), x.shape[3] * multiplier), _window(stride, padding, dilation)
        return self._layer(
            "DEPTHWISE_CONV_2D", x, shape, activation, name, depthMultiplier=multiplier, **window
        )

    def transpose_conv(
        self, x: Tensor, filters: int, kernel: Pair = 2, stride: Pair = 2, *, name: str | None = None
    ) -> Tensor:
        (batch, height, width, channels), (down, across) = x.shape, _pair(stride)
        taps, bias = self._weights((filters, *_pair(kernel), channels), 0, x, name)
        inputs: list[Operand] = [[batch, height * down, width * across, filters], taps, x, bias]
        return self._computed("TRANSPOSE_CONV", inputs, x.dtype, Spread(), name, **_window(stride, "same"))

    def dense(
        self, x: Tensor, units: int, *, activation: str | None = None, name: str | None = None
    ) -> Tensor:
        """Reads everything but the batch dimension as one vector."""
        return self._layer("FULLY_CONNECTED", x, (units, math.prod(x.shape[1:])), activation, name)

    def max_pool(
        self, x: Tensor, size: Pair = 2, stride: Pair | None = None, *, padding: str = "valid"
    ) -> Tensor:
        return self._pool("MAX_POOL_2D", x, size, stride, padding)

    def average_pool(
        self, x: Tensor, size: Pair = 2, stride: Pair | None = None, *, padding: str = "valid"
    ) -> Tensor:
        # Neighbouring pixels are alike, so averaging narrows the spread by less than the square root.
        spread, narrowing = self._spread(x), math.sqrt(math.sqrt(math.prod(_pair(size))))
        output = self._pool("AVERAGE_POOL_2D", x, size, stride, padding)
        return self._expect(output, Spread(spread.mean, spread.deviation / narrowing))

    def global_average_pool(self, x: Tensor) -> Tensor:
        return self.average_pool(x, (x.shape[1], x.shape[2]), 1)

    def mean(self, x: Tensor, axes: Sequence[int] = (1, 2), *, keep_dims: bool = False) -> Tensor:
        return self.op("MEAN", [x, axes], keepDims=keep_dims)

    def add(self, x: Tensor, y: Tensor, *, activation: str | None = None, name: str | None = None) -> Tensor:
        a, b = self._spread(x), self._spread(y)
        spread = Spread(a.mean + b.mean, math.sqrt(a.deviation * a.deviation + b.deviation * b.deviation))
        if activation:
            spread = Spread(0.6 * spread.mean + 0.4 * spread.deviation, 0.7 * spread.deviation)
        return self._computed("ADD", [x, y], x.dtype, spread, name, potScaleInt16=False, **_fused(activation))

    def mul(self, x: Tensor, y: Tensor, *, name: str | None = None) -> Tensor:
        return self._computed("MUL", [x, y], x.dtype, Spread(), name)

    def concat(self, parts: Sequence[Tensor], axis: int = -1) -> Tensor:
        """A part that is not quantised like the first is requantised, as the int8 kernel requires."""
        first = parts[0].quantisation
        alike = [
            part if part.quantisation == first else self.op("QUANTIZE", [part], quantisation=first)
            for part in parts
        ]
        return self.op("CONCATENATION", alike, axis=axis)

    def softmax(self, x: Tensor, *, name: str | None = None) -> Tensor:
        return self.op("SOFTMAX", [x], name=name, beta=1.0)

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return self.op("RESHAPE", [x, shape], newShape=tuple(shape))

    def resize(self, x: Tensor, size: Pair, *, nearest: bool = False) -> Tensor:
        return self.op("RESIZE_NEAREST_NEIGHBOR" if nearest else "RESIZE_BILINEAR", [x, _pair(size)])

    def transpose(self, x: Tensor, order: Sequence[int]) -> Tensor:
        return self.op("TRANSPOSE", [x, order])

    def quantize(self, x: Tensor, dtype: str = "int8") -> Tensor:
        return self._computed("QUANTIZE", [x], dtype, self._spread(x), None)

    def dequantize(self, x: Tensor) -> Tensor:
        return self.op("DEQUANTIZE", [x], dtype="float32")

    def subgraph(self, callee: "ModelBuilder", *outputs: Tensor) -> int:
        """Takes in another builder's layers, and returns their index for IF, WHILE or CALL_ONCE."""
        self._callees.append(callee._subgraph(f"subgraph_{len(self._callees) + 1}", outputs))
        return len(self._callees)

    def to_bytes(self, *outputs: Tensor) -> bytes:
        subgraphs = (self._subgraph("main", outputs), *self._callees)
        return write_graph(Graph(self.name, subgraphs, description=self.description, metadata=self.metadata))

    def build(self, *outputs: Tensor) -> Graph:
        return read_graph(self.to_bytes(*outputs), self.name)

    def save(self, path: str | os.PathLike[str], *outputs: Tensor) -> Path:
        with writing(path) as write:
            write(path, self.to_bytes(*outputs))
        return Path(path)

    def _subgraph(self, name: str, outputs: tuple[Tensor, ...]) -> Subgraph:
        return Subgraph(name, tuple(self._tensors), tuple(self._operators), tuple(self._inputs), outputs)

    def _add(self, tensor: Tensor) -> Tensor:
        self._tensors.append(replace(tensor, index=len(self._tensors)))
        return self._tensors[-1]

    def _spread(self, tensor: Tensor) -> Spread:
        return self._spreads.get(tensor, Spread())

    def _expect(self, tensor: Tensor, spread: Spread) -> Tensor:
        self._spreads[tensor] = spread
        return tensor

    def _draft(self, op: str, inputs: Sequence[Operand], options: dict[str, Any]) -> Operator:
        operands = tuple(
            given if given is None or isinstance(given, Tensor) else self.constant(np.array(given))
            for given in inputs
        )
        return replace(new_operator(op, operands, (), **options), index=len(self._operators))

    def _computed(
        self, op: str, inputs: Sequence[Operand], dtype: str, spread: Spread, name: str | None, **options: Any
    ) -> Tensor:
        quantisation = weights.quantisation_around(dtype, spread)
        output = self.op(op, inputs, dtype=dtype, quantisation=quantisation, name=name, **options)
        return self._expect(output, spread)

    def _weights(
        self, shape: Shape, axis: int, x: Tensor, name: str | None, gain: float = 1
    ) -> tuple[Tensor, Tensor]:
        layer = name or f"layer_{len(self._operators)}"
        taps, bias = weights.layer_weights(self._random, shape, axis, x, self._spread(x), gain)
        taps, bias = replace(taps, name=f"{layer}/weights"), replace(bias, name=f"{layer}/bias")
        return self._add(taps), self._add(bias)

    def _layer(
        self,
        op: str,
        x: Tensor,
        shape: Shape,
        activation: str | None,
        name: str | None,
        gain: float = 1,
        **options: Any,
    ) -> Tensor:
        inputs = [x, *self._weights(shape, 3 if op == "DEPTHWISE_CONV_2D" else 0, x, name, gain)]
        spread = RECTIFIED if activation else Spread()
        spread = Spread(gain * spread.mean, gain * spread.deviation)
        return self._computed(op, inputs, x.dtype, spread, name, **_fused(activation), **options)

    def _pool(self, op: str, x: Tensor, size: Pair, stride: Pair | None, padding: str) -> Tensor:
        height, width = _pair(size)
        return self.op(op, [x], filterHeight=height, filterWidth=width, **_window(stride or size, padding))


def _pair(value: Pair) -> tuple[int, int]:
    return (value, value) if isinstance(value, int) else value


def _fused(activation: str | None) -> dict[str, Any]:
    return {"fusedActivationFunction": schema.ACTIVATION_CODES[(activation or "none").upper()]}


def _window(stride: Pair, padding: str, dilation: Pair | None = None) -> dict[str, Any]:
    options = dict(zip(("strideH", "strideW"), _pair(stride), strict=True))
    if dilation:
        options["dilationHFactor"], options["dilationWFactor"] = _pair(dilation)
    return options | {"padding": {"same": schema.SAME, "valid": schema.VALID}[padding]}
