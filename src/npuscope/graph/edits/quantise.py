"""Turns float, int16 and uint8 operators into int8 ones. The model's inputs and outputs keep their types.

A float layer gets stand-in weights here, which serve an estimate. `optimize` puts the quantiser's in their place.
"""

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from npuscope.graph.edits.quantisable import (
    CELL_STATE,
    HIDDEN_STATE,
    LSTM,
    constant_values,
    quantisable,
    stored_constant,
)
from npuscope.graph.edits.rewrite import Edit, new_operator, new_weights, rewrite
from npuscope.graph.edits.scales import Ranges, Scales, covering, fixed_scale, signed
from npuscope.graph.memo import remembered
from npuscope.graph.model import Graph, Operator, Quantisation, Tensor
from npuscope.graph.operators import (
    BUILTINS,
    DETECTION,
    LAYERS,
    UNPACKERS,
    Role,
    operand,
    operands,
    position_of,
)
from npuscope.graph.shapes import ShapeError
from npuscope.graph.values import Array, constant, levels_of, stored_values

TWIN_SUFFIX = "_int8"
"""Ends the name of the int8 form of a tensor that is also kept in its own type."""

_CONVERSIONS = ("QUANTIZE", "DEQUANTIZE")
_CONVERTIBLE = ("float32", "int16", "int8", "uint8")


def quantised(graph: Graph, chosen: Collection[Operator], ranges: Ranges | None = None) -> Edit:
    """The graph with the chosen operators in int8, and conversions where they meet the rest."""
    return _Quantiser(graph, set(chosen), ranges or {}).edit()


@remembered
def in_int8(graph: Graph, dtype: str) -> Edit:
    """The whole model. `fit` asks for it once for each chip."""
    return quantised(graph, quantisable(graph.main, dtype))


class _Quantiser:
    def __init__(self, graph: Graph, chosen: set[Operator], ranges: Ranges) -> None:
        self._graph, self._main, self._chosen = graph, graph.main, chosen
        self._scales = Scales(graph.main, chosen, ranges)
        self._operators: list[Operator] = []
        self._twins: dict[Tensor, Tensor] = {}
        # A conversion is written only once something needs its output.
        self._conversions: dict[Tensor, Operator] = {}
        self._written: set[Tensor] = set()
        self._has_stand_ins = False

    def edit(self) -> Edit:
        for operator in self._main.operators:
            self._take(operator)
        for tensor in self._main.outputs:
            self._in_own_type(tensor)
        kept = self._written | set(self._main.inputs)
        kept.update(tensor for each in self._operators for tensor in each.outputs)
        renamed = {
            twin: replace(twin, name=tensor.name + TWIN_SUFFIX)
            for tensor, twin in self._twins.items()
            if tensor in kept and twin.index == tensor.index
        }
        edit = rewrite(self._graph, self._operators, aliases=renamed)
        chosen = [operator.index for operator in self._main.operators if operator in self._chosen]
        has_stand_ins = self._has_stand_ins or self._scales.has_guessed
        return replace(edit, quantised=chosen, has_stand_ins=has_stand_ins)

    def _take(self, operator: Operator) -> None:
        source = operator.input(0)
        if operator in self._chosen:
            self._operators.append(self._converted(operator))
        elif operator.op in UNPACKERS and stored_constant(source, self._main):
            self._conversions[operator.outputs[0]] = operator
        elif operator.op in _CONVERSIONS and source and source.dtype in _CONVERTIBLE:
            source, output = self._narrowest(source), operator.outputs[0]
            if source is not output:
                self._conversions[output] = replace(operator, inputs=(source,))
                if output.dtype == "int8":
                    self._in_own_type(output)
        elif operator.op == DETECTION and source in self._twins and source and source.dtype == "uint8":
            # Its kernel takes no int8, and upstream's TFLite Micro takes no uint8 either.
            self._operators.append(
                replace(operator, inputs=tuple(x and self._in_float(x) for x in operator.inputs))
            )
        else:
            for tensor in operator.data_inputs:
                self._in_own_type(tensor)
            self._operators.append(operator)

    def _in_float(self, tensor: Tensor) -> Tensor:
        if tensor.is_constant:
            return constant(constant_values(tensor, self._main), "float32", tensor.name)
        floats = Tensor(-1, f"{tensor.name}_float", tensor.shape, "float32")
        self._operators.append(new_operator("DEQUANTIZE", [self._twin(tensor)], [floats]))
        return floats

    def _in_own_type(self, tensor: Tensor) -> Tensor:
        if tensor in self._conversions and tensor not in self._written:
            self._written.add(tensor)
            for source in self._conversions[tensor].data_inputs:
                self._in_own_type(source)
            self._operators.append(self._conversions[tensor])
        return tensor

    def _narrowest(self, tensor: Tensor) -> Tensor:
        """The int8 tensor that this one is converted from, if any."""
        source = self._conversions[tensor].input(0) if tensor in self._conversions else None
        return source if source and source.dtype == "int8" and tensor.dtype != "int8" else tensor

    def _twin(self, tensor: Tensor) -> Tensor:
        """A computed tensor in int8."""
        if not _is_wide(tensor):
            return self._in_own_type(tensor)
        if tensor not in self._twins:
            source = self._conversions[tensor].data_inputs[0] if tensor in self._conversions else tensor
            if source.dtype == "int8" and (tensor.dtype != "uint8" or source.quantisation == signed(tensor)):
                self._twins[tensor] = source
            else:
                self._twins[tensor] = _int8(tensor, self._scales.of(tensor))
                self._emit_quantize(self._in_own_type(source), self._twins[tensor])
        return self._twins[tensor]

    def _emit_quantize(self, source: Tensor, output: Tensor) -> Tensor:
        self._operators.append(new_operator("QUANTIZE", [source], [output]))
        return output

    def _converted(self, operator: Operator) -> Operator:
        row, inputs = BUILTINS[operator.op], list(operator.inputs)
        data = set(operands(operator, Role.DATA))
        for at, tensor in enumerate(inputs):
            if tensor and not stored_constant(tensor, self._main):
                inputs[at] = self._twin(tensor) if tensor in data else self._in_own_type(tensor)
        shared = self._shared_scale(operator, inputs) if row.int8 == "keeps" else None
        for at, (old, new) in enumerate(zip(operator.inputs, inputs, strict=True)):
            if not (old and new and old in data):
                continue
            if stored_constant(old, self._main):
                inputs[at] = self._constant(old, shared, is_symmetric=operator.op == "BATCH_MATMUL")
            elif shared and new.quantisation != shared:
                rescaled = replace(_int8(new, shared), index=-1, name=f"{operator.name}/input_{at}")
                inputs[at] = self._emit_quantize(new, rescaled)
        outputs = tuple(self._output(operator, tensor, shared) for tensor in operator.outputs)
        converted = replace(operator, inputs=tuple(inputs), outputs=outputs)
        if operator.op == LSTM:
            return self._lstm(converted)
        return self._layer(operator, converted) if operator.op in LAYERS else converted

    def _shared_scale(self, operator: Operator, inputs: list[Tensor | None]) -> Quantisation | None:
        """The one scale of a kernel that cannot rescale. Of those, only a uint8 CONCATENATION could."""
        output = operator.outputs[0]
        if output.dtype == "uint8":
            return signed(output) if operator.op == "CONCATENATION" else None
        scales = {
            each.quantisation for each in inputs if each and each.dtype == "int8" and not each.is_constant
        }
        joins_constants = operator.op in ("CONCATENATION", "PACK") and any(
            stored_constant(tensor, self._main) for tensor in operator.inputs
        )
        return scales.pop() if len(scales) == 1 and not joins_constants else self._scales.of(output)

    def _output(self, operator: Operator, tensor: Tensor, shared: Quantisation | None) -> Tensor:
        if not _is_wide(tensor):
            return tensor
        required = shared or (None if tensor.dtype == "uint8" else fixed_scale(operator.op))
        readers = self._main.consumers.get(tensor.index, [])
        twin = readers[0].outputs[0] if [each.op for each in readers] == ["QUANTIZE"] else None
        wanted = signed(tensor) if tensor.dtype == "uint8" else required
        # An operator that is followed by a conversion to int8 can write that conversion's output.
        is_last = twin and twin.dtype == "int8" and tensor not in self._main.outputs
        if not (twin and is_last and wanted in (None, twin.quantisation)):
            twin = _int8(tensor, wanted or self._scales.of(tensor))
        self._twins[tensor] = twin
        self._conversions[tensor] = new_operator(
            "DEQUANTIZE" if tensor.is_float else "QUANTIZE", [twin], [tensor]
        )
        return twin

    def _constant(self, tensor: Tensor, scale: Quantisation | None, *, is_symmetric: bool = False) -> Tensor:
        if not _is_wide(tensor):
            return self._in_own_type(tensor)
        values = constant_values(tensor, self._main)
        if scale is None:
            finite = values[np.isfinite(values)]
            reach = float(finite.min(initial=0)), float(finite.max(initial=0))
            scale = signed(tensor) if tensor.dtype == "uint8" else covering(*reach, is_symmetric=is_symmetric)
        return constant(levels_of(values, scale), "int8", tensor.name, scale)

    def _layer(self, old: Operator, new: Operator) -> Operator:
        taps, bias = operand(old, Role.WEIGHTS), operand(old, Role.BIAS)
        before, source = operand(old, Role.DATA), operand(new, Role.DATA)
        assert taps and before and source and source.quantisation
        axis = 3 if old.op == "DEPTHWISE_CONV_2D" else 0
        if before.quantisation is None or before.is_float:
            self._has_stand_ins = True
            stand_in, offsets = new_weights(taps.shape, source, axis)
            return with_weights(
                new, replace(stand_in, name=taps.name), replace(offsets, name=bias.name if bias else "")
            )
        levels = stored_values(taps)
        if levels is None or taps.quantisation is None:
            raise ShapeError("a layer's weights are stored in a form that cannot be read")
        narrow = _symmetric(taps, levels, axis) if taps.dtype in ("uint8", "int16") else taps
        assert narrow.quantisation
        if bias and (sums := stored_values(bias)) is not None:
            # A kernel takes a bias in steps of the input's scale times the weights', whatever the file says.
            real = sums * before.quantisation.scales[0] * np.array(taps.quantisation.scales)
            bias = _bias(bias, real, source.quantisation.scales[0] * np.array(narrow.quantisation.scales))
        return with_weights(new, narrow, bias)

    def _lstm(self, operator: Operator) -> Operator:
        """The form with an int16 cell. Its gates need no ranges, as their kernels fix them."""
        inputs, source, output = list(operator.inputs), operator.data_inputs[0], operator.outputs[0]
        hidden, cell = inputs[HIDDEN_STATE], inputs[CELL_STATE]
        assert hidden and cell and source.quantisation
        for at, tensor in enumerate(inputs[:9]):
            if at and tensor:
                values = constant_values(tensor, self._main)
                scale = covering(float(values.min()), float(values.max()), is_symmetric=True)
                inputs[at] = constant(levels_of(values, scale), "int8", tensor.name, scale)
        for gate in range(4):
            taps, bias = inputs[1 + gate], inputs[12 + gate]
            assert taps and taps.quantisation and bias
            steps = source.quantisation.scales[0] * np.array(taps.quantisation.scales)
            inputs[12 + gate] = _bias(bias, constant_values(bias, self._main), steps)
        # Only the last step's cell is seen, so it gets twice the room. The kernel takes powers of two.
        power = min(max(math.ceil(math.log2(2 * self._scales.largest(cell) + 1e-9)), 0), 6)
        inputs[HIDDEN_STATE] = replace(_int8(hidden, output.quantisation), is_variable=True)
        inputs[CELL_STATE] = replace(_int8(cell, Quantisation((2.0 ** (power - 15),), (0,))), dtype="int16")
        gates = [Tensor(-1, f"{operator.name}/gate_{gate}", (0,), "float32") for gate in range(4)]
        state = Tensor(-1, f"{operator.name}/hidden", (0,), "int8", output.quantisation)
        return replace(operator, inputs=tuple(inputs), intermediates=(*gates, state))


def with_weights(layer: Operator, taps: Tensor, bias: Tensor | None) -> Operator:
    inputs = layer.inputs[: position_of(layer.op, Role.BIAS)]
    return replace(layer, inputs=(inputs[0], taps, *inputs[2:], *filter(None, [bias])))


def _is_wide(tensor: Tensor) -> bool:
    is_quantised = tensor.dtype in ("int16", "uint8") and tensor.quantisation is not None
    return is_quantised or tensor.dtype == "float32"


def _int8(tensor: Tensor, quantisation: Quantisation | None) -> Tensor:
    return replace(tensor, dtype="int8", quantisation=quantisation, data=None, buffer=0, sparsity=None)


def _symmetric(taps: Tensor, levels: Array, axis: int) -> Tensor:
    """int8 kernels take no zero point for weights. Only a channel that then passes 127 is rounded again."""
    assert taps.quantisation
    centred = levels.astype(np.float32) - taps.quantisation.zero_points[0]
    # Older runtimes have no per-channel kernels for matrices.
    others = tuple(at for at in range(levels.ndim) if at != axis or levels.ndim == 2)
    factors = np.maximum(np.abs(centred).max(others, keepdims=True) / 127, 1)
    scales = (factors.ravel() * np.array(taps.quantisation.scales)).tolist()
    if len(set(scales)) == 1:
        scales, axis = scales[:1], 0
    quantisation = Quantisation(tuple(scales), (0,) * len(scales), axis)
    return constant(np.rint(centred / factors), "int8", taps.name, quantisation)


def _bias(old: Tensor, real: Array, steps: Array) -> Tensor:
    if not steps.all():
        raise ShapeError("a layer has a scale of zero")
    limits = np.iinfo(np.int32)
    levels = np.clip(np.rint(np.nan_to_num(real) / steps), limits.min, limits.max)
    return constant(levels, "int32", old.name, Quantisation(tuple(steps.tolist()), (0,) * len(steps)))
