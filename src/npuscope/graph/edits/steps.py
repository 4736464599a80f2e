"""The form of a substitute: a small function that spells out one operator in others."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from npuscope.graph.edits.rewrite import new_operator
from npuscope.graph.model import Operator, Quantisation, Shape, Tensor
from npuscope.graph.operators import Role, operand
from npuscope.graph.shapes import NotKnownError, output_shapes
from npuscope.graph.values import Array, constant, stored_values

Fidelity = Literal["exact", "close", "retrained"]
"""The same bits; the same but for rounding; or another function, which the model must be trained with."""


@dataclass(frozen=True)
class Substitute:
    code: str
    what: str
    """To follow "Use", as in "zero padding instead of MIRROR_PAD"."""
    fidelity: Fidelity
    gone: Sequence[Operator]
    """The operators that it stands in for."""
    replacements: Mapping[Operator, list[Operator]]
    """Of those, and of any neighbour that changes with them."""
    aliases: Mapping[Tensor, Tensor] = field(default_factory=dict)


class Steps:
    """Collects the operators that stand in for `operator`. Each new tensor is like the first that it is made of."""

    def __init__(self, operator: Operator, fidelity: Fidelity) -> None:
        self.operator, self.fidelity = operator, fidelity
        self.output = operator.outputs[0]
        self.operators: list[Operator] = []
        self.aliases: dict[Tensor, Tensor] = {}

    @property
    def source(self) -> Tensor:
        if (tensor := operand(self.operator, Role.DATA)) is None:
            raise NotKnownError
        return tensor

    def values(self, position: int) -> Array:
        """Of a constant input. Without one, the substitute does not apply."""
        tensor = self.operator.input(position)
        if tensor is None or (values := stored_values(tensor)) is None:
            raise NotKnownError
        return values

    def op(self, op: str, inputs: Sequence[Any], like: Tensor | None = None, **options: Any) -> Tensor:
        """Plain numbers become an int32 constant."""
        tensors = [each if each is None or isinstance(each, Tensor) else constant(each) for each in inputs]
        return self._add(new_operator(op, tensors, (), **options), like)

    def again(self, *inputs: Tensor | None, like: Tensor | None = None, **options: Any) -> Tensor:
        """The operator itself, with other first inputs and options."""
        old = self.operator
        new = replace(
            old, index=-1, inputs=(*inputs, *old.inputs[len(inputs) :]), options=old.options | options
        )
        return self._add(new, like or self.output)

    def view(self, tensor: Tensor, shape: Sequence[int]) -> Tensor:
        if tensor.shape == tuple(shape):
            return tensor
        if tensor.is_constant:
            return replace(tensor, index=-1, shape=tuple(shape), signature=None)
        return self.op("RESHAPE", [tensor, list(shape)])

    def around(self, tensor: Tensor, axis: int, shape: Sequence[int]) -> Tensor:
        """A tensor of `shape` in four dimensions, with all that comes before and after `axis` merged."""
        return self.view(tensor, (1, math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])))

    def converted(self, tensor: Tensor, dtype: str, quantisation: Quantisation | None = None) -> Tensor:
        if (tensor.dtype, tensor.quantisation) == (dtype, quantisation):
            return tensor
        like = replace(tensor, dtype=dtype, quantisation=quantisation)
        return self.op("DEQUANTIZE" if like.is_float else "QUANTIZE", [tensor], like)

    def finish(self, result: Tensor) -> list[Operator]:
        """Makes `result` the operator's output."""
        output = self.output
        if not self.operators or self.operators[-1].outputs != (result,) or result.shape != output.shape:
            self.operators.append(new_operator("RESHAPE", [result, constant(output.shape)], ()))
        self.operators[-1] = replace(self.operators[-1], outputs=(output,))
        return self.operators

    def _add(self, draft: Operator, like: Tensor | None) -> Tensor:
        like = like or operand(draft, Role.DATA) or self.output
        shape: Shape = (output_shapes(draft) or [like.shape])[0]
        name = f"{self.operator.name}/{draft.op.lower()}_{len(self.operators)}"
        result = Tensor(-1, name, shape, like.dtype, like.quantisation)
        self.operators.append(replace(draft, outputs=(result,)))
        return result


Spelling = Callable[[Steps], Tensor | None]
"""Gives the tensor that holds the operator's result, or `None` where it does not apply."""


@dataclass(frozen=True)
class Recipe:
    ops: frozenset[str]
    """Empty for any."""
    what: str
    """`{op}` stands for the operator's name."""
    fidelity: Fidelity
    is_repair: bool
    """Whether it only makes a model run, and would gain nothing on an NPU."""
    spell: Spelling


class Recipes(list[Recipe]):
    def on(
        self, *ops: str, what: str, fidelity: Fidelity = "exact", is_repair: bool = False
    ) -> Callable[[Spelling], Spelling]:
        def add(spell: Spelling) -> Spelling:
            self.append(Recipe(frozenset(ops), what, fidelity, is_repair, spell))
            return spell

        return add
