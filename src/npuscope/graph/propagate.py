"""Carries input shapes through a graph, as LiteRT does when it prepares a model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from npuscope.graph.checks import describe
from npuscope.graph.control import callees
from npuscope.graph.decode import MAX_ELEMENTS, MAX_RANK
from npuscope.graph.folding import folded
from npuscope.graph.model import Graph, Operator, Shape, Subgraph, Tensor
from npuscope.graph.refit import Refitter
from npuscope.graph.shapes import ShapeError, output_shapes
from npuscope.graph.values import Array, value_of


@dataclass
class Propagation:
    subgraphs: list[Subgraph]
    """Operators and tensors keep their indices."""
    changed: int = 0
    """How many tensors have another shape than in the file."""
    refitted: list[Operator] = field(default_factory=list)
    unfollowed: list[Operator] = field(default_factory=list)
    """Operators whose inputs changed, but which kept their stored output for want of a rule."""
    data_dependent: list[Operator] = field(default_factory=list)
    """Operators whose output size is open until they run."""
    values: dict[int, Array] = field(default_factory=dict)
    """The main subgraph's tensors that shapes and constants settle, by index."""
    unsure: set[int] = field(default_factory=set)
    """The main subgraph's tensors whose stored shape may not be the real one."""
    entered: dict[int, list[Shape]] = field(default_factory=dict)


def propagate(graph: Graph, inputs: Mapping[Tensor, Shape], refitter: Refitter | None = None) -> Propagation:
    """`inputs` are the shapes to fix. Raises `ShapeError` if an operator cannot take them."""
    result = Propagation(list(graph.subgraphs))
    _Pass(result, 0, refitter, fixing=bool(inputs)).run(inputs)
    return result


class _Pass:
    def __init__(self, result: Propagation, index: int, refitter: Refitter | None, *, fixing: bool) -> None:
        self._result, self._index, self._refitter, self._fixing = result, index, refitter, fixing
        self._old = result.subgraphs[index]
        self._tensors = list(self._old.tensors)
        self._values: dict[int, Array] = {} if index else result.values
        self._unsure: set[int] = set() if index else result.unsure

    def run(self, inputs: Mapping[Tensor, Shape]) -> None:
        for tensor, shape in inputs.items():
            self._set(tensor, shape)
        operators = []
        for operator in self._old.operators:
            try:
                operators.append(self._follow(operator))
            except ShapeError as error:
                raise ShapeError(f"{describe(operator)} fails: {error}") from None
        old = self._old
        self._result.subgraphs[self._index] = Subgraph(
            old.name, tuple(self._tensors), tuple(operators), self._now(old.inputs), self._now(old.outputs)
        )

    def _now(self, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return tuple([self._tensors[tensor.index] for tensor in tensors])

    def _value(self, tensor: Tensor) -> Array | None:
        return self._values.get(tensor.index) if tensor.data is None else value_of(tensor)

    def _set(self, tensor: Tensor, shape: Shape) -> None:
        if shape != tensor.shape:
            is_storable = len(shape) <= MAX_RANK and max(shape, default=0) < 2**31
            if not is_storable or math.prod(size or 1 for size in shape) > MAX_ELEMENTS:
                raise ShapeError("a tensor would be larger than any memory")
            self._result.changed += 1
            if self._refitter:
                self._refitter.note(tensor.shape, shape)
        elif not (self._fixing and tensor.signature):
            return
        self._tensors[tensor.index] = replace(tensor, shape=shape, signature=None)

    def _follow(self, old: Operator) -> Operator:
        inputs = tuple([tensor and self._tensors[tensor.index] for tensor in old.inputs])
        operator = old if inputs == old.inputs else replace(old, inputs=inputs)
        resized = operator is not old and any(
            was and now and was.shape != now.shape for was, now in zip(old.inputs, inputs, strict=True)
        )
        if self._refitter:
            operator = self._refit(old, operator, self._refitter)
        sure = not self._unsure or not any(tensor.index in self._unsure for tensor in operator.data_inputs)
        shapes = self._shapes(operator, resized) if sure else None
        if shapes is None:
            self._keep_stored(operator, resized=resized, sure=sure)
            return operator
        if len(shapes) != len(operator.outputs):
            raise ShapeError(f"it lists {len(operator.outputs)} outputs but makes {len(shapes)}")
        for tensor, shape in zip(operator.outputs, shapes, strict=True):
            self._set(tensor, shape)
        if (outputs := self._now(operator.outputs)) != operator.outputs:
            operator = replace(operator, outputs=outputs)
        has_values = all(tensor.index in self._values for tensor in operator.data_inputs)
        if has_values or operator.op in ("SHAPE", "RANK"):
            for tensor, value in zip(outputs, folded(operator, self._value) or (), strict=False):
                self._values[tensor.index] = value
        return operator

    def _refit(self, old: Operator, operator: Operator, refitter: Refitter) -> Operator:
        refitted = refitter.refit(old, operator)
        if refitted is operator:
            return operator
        self._result.refitted.append(old)
        inputs = list(refitted.inputs)
        for position, tensor in enumerate(inputs):
            if tensor and tensor.index < 0:
                added = replace(tensor, index=len(self._tensors), name=f"{old.name}/resized_{position}")
                self._tensors.append(added)
                inputs[position] = added
        return replace(refitted, inputs=tuple(inputs))

    def _keep_stored(self, operator: Operator, *, resized: bool, sure: bool) -> None:
        # Where a converter did not know a shape it stored ones, or no dimensions at all.
        unsure = [tensor for tensor in operator.outputs if resized or tensor.signature or not tensor.shape]
        self._unsure.update(tensor.index for tensor in unsure)
        if resized and operator.outputs:
            self._result.unfollowed.append(operator)
        elif sure and any(tensor.signature for tensor in unsure):
            self._result.data_dependent.append(operator)

    def _shapes(self, operator: Operator, resized: bool) -> list[Shape] | None:
        if operator.op not in ("IF", "WHILE") or not resized:
            return output_shapes(operator, self._value)
        given = [tensor.shape for tensor in operator.inputs[operator.op == "IF" :] if tensor]
        first, second = (self._call(index, given) for index in callees(operator))
        return second if second == (first if operator.op == "IF" else given) else None

    def _call(self, index: int, given: list[Shape]) -> list[Shape]:
        if index not in self._result.entered:
            self._result.entered[index] = given
            inputs = zip(self._result.subgraphs[index].inputs, given, strict=True)
            callee = _Pass(self._result, index, self._refitter, fixing=self._fixing)
            callee.run(dict(inputs))
        if self._result.entered[index] != given:
            raise ShapeError(f"subgraph {index} would run at two different sizes")
        return [tensor.shape for tensor in self._result.subgraphs[index].outputs]
