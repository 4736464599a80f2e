"""Turns float and int16 operators into int8 ones, as post-training quantisation does."""

import random
from collections.abc import Collection
from dataclasses import replace

from npuscope.graph import weights
from npuscope.graph.edits.rewrite import Edit, new_operator, new_weights, rewrite
from npuscope.graph.model import Graph, Operator, Quantisation, Tensor
from npuscope.graph.operators import BUILTINS, LAYERS, Role, builtin_of, operand, position_of

_GENERIC = Quantisation((1 / 16,), (0,))
_LSTM_TYPES = {**dict.fromkeys(range(12, 16), "int32"), 19: "int16"}


def can_quantise(operator: Operator) -> bool:
    """Whether it works on floats, and TFLite has an int8 kernel for it."""
    row = builtin_of(operator)
    if row is None or not row.int8:
        return False
    if Role.WEIGHTS in row.roles:
        source = operand(operator, Role.DATA)
        return source is not None and source.is_float and not source.is_constant
    return any(tensor.is_float for tensor in operator.data_inputs)


def quantised(graph: Graph, chosen: Collection[Operator]) -> Edit:
    """The graph with the chosen operators in int8. Inputs and outputs that only they use become int8 too."""
    return _Quantiser(graph, set(chosen)).edit()


def narrowed_to_int8(graph: Graph) -> Edit:
    """The graph with int8 in place of int16 activations, and the int32 biases that go with them."""
    twins: dict[Tensor, Tensor] = {}
    for operator in graph.main.operators:
        is_layer = operator.op in LAYERS
        for tensor in filter(None, (*operator.inputs, *operator.outputs)):
            if tensor.dtype == "int16" and not tensor.is_variable:
                twins[tensor] = _retyped(tensor, "int8")
            elif is_layer and tensor.dtype == "int64" and tensor.is_constant:
                twins[tensor] = _retyped(tensor, "int32")
    return rewrite(graph, graph.main.operators, aliases=twins)


def _retyped(tensor: Tensor, dtype: str) -> Tensor:
    twin = replace(tensor, dtype=dtype, buffer=0, sparsity=None)
    return twin if tensor.data is None else replace(twin, data=tensor.data[: twin.size_bytes] or None)


class _Quantiser:
    def __init__(self, graph: Graph, chosen: set[Operator]) -> None:
        self._graph, self._chosen = graph, chosen
        self._operators: list[Operator] = []
        self._twins: dict[Tensor, Tensor] = {}
        self._aliases: dict[Tensor, Tensor] = {}
        # A DEQUANTIZE is written only when something still needs its floats.
        self._deferred: dict[Tensor, Operator] = {}
        self._stored_narrower: set[Tensor] = set()

    def edit(self) -> Edit:
        main = self._graph.main
        for tensor in main.inputs:
            if tensor.is_float and self._chosen.issuperset(main.consumers.get(tensor.index, ())):
                self._aliases[tensor] = self._twins[tensor] = _int8(tensor, _GENERIC)
        for operator in main.operators:
            self._take(operator)
        outputs = [
            self._twins.get(tensor, tensor)
            if main.producers.get(tensor.index) in self._chosen
            else self._float(tensor)
            for tensor in main.outputs
        ]
        return rewrite(self._graph, self._operators, outputs=outputs, aliases=self._aliases)

    def _take(self, operator: Operator) -> None:
        source = operator.input(0)
        if operator in self._chosen:
            self._operators.append(self._converted(operator))
        elif operator.op == "DEQUANTIZE" and source:
            self._deferred[operator.outputs[0]] = operator
            if source.is_constant:
                self._stored_narrower.add(operator.outputs[0])
            elif source.dtype == "int8":
                self._twins[operator.outputs[0]] = self._aliases.get(source, source)
        elif operator.op == "QUANTIZE" and source in self._twins and operator.outputs[0].dtype == "int8":
            self._aliases[operator.outputs[0]] = self._twins[source]
        else:
            for tensor in operator.data_inputs:
                self._float(tensor)
            self._operators.append(operator)

    def _float(self, tensor: Tensor) -> Tensor:
        if tensor in self._deferred:
            self._operators.append(self._deferred.pop(tensor))
        return tensor

    def _twin(self, tensor: Tensor, dtype: str = "int8") -> Tensor:
        if tensor.is_float and tensor not in self._twins:
            twin = replace(_int8(tensor, _GENERIC), dtype=dtype)
            if tensor.is_constant or tensor in self._stored_narrower:
                content = weights.random_levels(random.Random(0), (twin.size_bytes,)).tobytes()
                twin = replace(twin, data=content or None)
            elif not tensor.is_variable:
                self._operators.append(new_operator("QUANTIZE", [self._float(tensor)], [twin]))
            self._twins[tensor] = twin
        return self._twins.get(tensor, tensor)

    def _converted(self, operator: Operator) -> Operator:
        inputs = self._inputs(operator)
        source = next(tensor for tensor in inputs if tensor and tensor.dtype == "int8")
        quantisation: Quantisation | None = _GENERIC
        if BUILTINS[operator.op].int8 == "keeps":
            quantisation = source.quantisation
        elif operator.op in ("SOFTMAX", "LOGISTIC"):
            quantisation = weights.probability_quantisation("int8")
        for tensor in operator.outputs:
            if tensor.is_float:
                self._twins[tensor] = _int8(tensor, quantisation)
                self._deferred[tensor] = new_operator("DEQUANTIZE", [self._twins[tensor]], [tensor])
        outputs = tuple(self._twins.get(tensor, tensor) for tensor in operator.outputs)
        return replace(operator, inputs=tuple(inputs), outputs=outputs)

    def _inputs(self, operator: Operator) -> list[Tensor | None]:
        taps = operator.input(1)
        if operator.op in LAYERS and taps and (taps.is_constant or taps in self._stored_narrower):
            at = position_of(operator.op, Role.DATA) or 0
            axis = 3 if operator.op == "DEPTHWISE_CONV_2D" else 0
            source = self._twin(operator.inputs[at] or taps)
            taps, bias = new_weights(taps.shape, source, axis)
            return [operator.inputs[0], taps, source, bias] if at else [source, taps, bias]
        types = _LSTM_TYPES if operator.op == "UNIDIRECTIONAL_SEQUENCE_LSTM" else {}
        return [
            tensor and self._twin(tensor, types.get(at, "int8")) for at, tensor in enumerate(operator.inputs)
        ]


def _int8(tensor: Tensor, quantisation: Quantisation | None) -> Tensor:
    return replace(tensor, dtype="int8", quantisation=quantisation, data=None, buffer=0, sparsity=None)
