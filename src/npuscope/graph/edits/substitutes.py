"""The operators that can stand in for one that a runtime refuses, or that an NPU leaves to the CPU."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from npuscope.graph import schema
from npuscope.graph.edits import arithmetic, layers, layouts
from npuscope.graph.edits.constants import with_constant_shapes
from npuscope.graph.edits.rewrite import Edit, new_operator, new_weights, replaced
from npuscope.graph.edits.steps import Recipes, Steps, Substitute
from npuscope.graph.model import Graph, Operator, Subgraph, Tensor
from npuscope.graph.operators import UNPACKERS, Kind, of_kind
from npuscope.graph.shapes import NotKnownError, ShapeError

_CURVED = of_kind(Kind.RECTIFY) | {"ELU", "GELU", "HARD_SWISH", "TANH"}
_WITH_NEIGHBOURS: dict[str, Callable[[Operator, Subgraph], Substitute | None]] = {
    **dict.fromkeys(("RELU", "RELU6", "RELU_N1_TO_1"), layers.fused_relu),
    **dict.fromkeys(("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"), layers.dilated),
    "CAST": arithmetic.shifted_bytes,
}
# What a recipe raises on operands that are computed, or that no converter would write.
_UNFIT = (NotKnownError, ShapeError, ArithmeticError, IndexError, TypeError, ValueError)
_RETRAINED = Recipes()
_NAMING_SIZES = ("BROADCAST_TO", "RESHAPE", "STRIDED_SLICE", "TRANSPOSE_CONV")


def substitutes_for(
    operator: Operator, subgraph: Subgraph | None = None, *, repairing: bool = False, retraining: bool = False
) -> Iterator[Substitute]:
    """Best first. The flags add those that only make a model run, and those that need retraining."""
    if len(operator.outputs) != 1 or operator.is_custom or not operator.outputs[0].elements:
        return
    pattern = _WITH_NEIGHBOURS.get(operator.op)
    if repairing and operator.op in UNPACKERS:
        pattern = layers.stored_plainly
    if subgraph and pattern and (found := pattern(operator, subgraph)):
        yield found
    recipes = layouts.RECIPES + layers.RECIPES + arithmetic.RECIPES
    if retraining:
        recipes += _RETRAINED
    for recipe in recipes:
        if (not recipe.ops or operator.op in recipe.ops) and (repairing or not recipe.is_repair):
            steps, result = Steps(operator, recipe.fidelity), None
            with suppress(*_UNFIT), np.errstate(divide="raise", invalid="raise"):
                result = recipe.spell(steps)
            if result and result.elements == steps.output.elements:
                what, replacements = recipe.what.format(op=operator.op), {operator: steps.finish(result)}
                yield Substitute(
                    recipe.spell.__name__, what, steps.fidelity, [operator], replacements, steps.aliases
                )
    if subgraph and retraining and (found := _plain_relu(operator, subgraph)):
        yield found


def apart(substitutes: Sequence[Substitute]) -> list[Substitute]:
    """Those that change no operator that an earlier one does."""
    kept, changed = [], set[Operator]()
    for substitute in substitutes:
        if changed.isdisjoint(substitute.replacements):
            kept.append(substitute)
            changed.update(substitute.replacements)
    return kept


def substituted(graph: Graph, substitutes: Sequence[Substitute], subgraph: int = 0) -> Edit:
    replacements = {old: new for each in substitutes for old, new in each.replacements.items()}
    aliases = {old: new for each in substitutes for old, new in each.aliases.items()}
    edit = replaced(graph, replacements, aliases, subgraph)
    # A size that is spelled out holds for one batch size only.
    names_sizes = any(new.op in _NAMING_SIZES for each in replacements.values() for new in each)
    is_open = any(tensor.signature for tensor in graph.subgraphs[subgraph].inputs)
    fixing = with_constant_shapes(edit.graph, subgraph) if names_sizes and is_open else None
    return edit.then(fixing) if fixing else edit


def _plain_relu(operator: Operator, subgraph: Subgraph) -> Substitute | None:
    gate = _swish_gate(operator, subgraph)
    helpers, source = ([gate], gate.data_inputs[0]) if gate else ([], operator.input(0))
    if source is None or not (gate or operator.op in _CURVED):
        return None
    old, gone = "SiLU (LOGISTIC and MUL)" if gate else operator.op, [operator, *helpers]
    if replacements := layers.fused(operator, source, subgraph, "RELU", *helpers):
        return Substitute("plain_relu", f"a fused RELU instead of {old}", "retrained", gone, replacements)
    replacements = {each: [] for each in helpers} | {
        operator: [new_operator("RELU", [source], operator.outputs)]
    }
    return Substitute("plain_relu", f"RELU instead of {old}", "retrained", gone, replacements)


def _swish_gate(operator: Operator, subgraph: Subgraph) -> Operator | None:
    """The LOGISTIC of `x * sigmoid(x)`, if the operator is the MUL of one."""
    for tensor in operator.data_inputs if operator.op == "MUL" else ():
        gate = subgraph.producers.get(tensor.index)
        if gate and gate.op == "LOGISTIC" and gate.data_inputs and gate.data_inputs[0] in operator.inputs:
            is_private = subgraph.consumers[tensor.index] == [operator] and tensor not in subgraph.outputs
            return gate if is_private else None
    return None


@_RETRAINED.on("RESIZE_BILINEAR", what="nearest-neighbour resizing instead of {op}", fidelity="retrained")
def nearest_resize(steps: Steps) -> Tensor:
    return steps.op("RESIZE_NEAREST_NEIGHBOR", steps.operator.inputs, steps.output)


@_RETRAINED.on("MIRROR_PAD", what="zero padding instead of {op}", fidelity="retrained")
def zero_padding(steps: Steps) -> Tensor:
    return steps.op("PAD", steps.operator.inputs, steps.output)


@_RETRAINED.on("L2_POOL_2D", what="average pooling instead of {op}", fidelity="retrained")
def average_pool(steps: Steps) -> Tensor:
    return steps.op("AVERAGE_POOL_2D", steps.operator.inputs, **steps.operator.options)


@_RETRAINED.on(
    "TRANSPOSE_CONV",
    what="nearest-neighbour resizing and a convolution instead of {op}",
    fidelity="retrained",
)
def resized_convolution(steps: Steps) -> Tensor:
    larger = steps.op("RESIZE_NEAREST_NEIGHBOR", [steps.source, steps.output.shape[1:3]])
    learned = new_weights(steps.values(1).shape, larger)
    return steps.op("CONV_2D", [larger, *learned], steps.output, strideH=1, strideW=1, padding=schema.SAME)
