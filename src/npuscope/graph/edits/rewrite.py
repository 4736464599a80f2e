"""Puts an edited list of operators together as a graph."""

import random
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from npuscope.graph import schema
from npuscope.graph.arena import OFFLINE_PLAN
from npuscope.graph.model import Graph, Operator, Shape, Subgraph, Tensor
from npuscope.graph.weights import Spread, layer_weights


@dataclass(frozen=True)
class Edit:
    graph: Graph
    """It has no `data` until `write_graph` makes some."""
    origins: Sequence[int]
    """For each main operator, its index before the edit, or -1 if it is new."""


def new_operator(
    op: str, inputs: Iterable[Tensor | None], outputs: Iterable[Tensor], **options: Any
) -> Operator:
    kind = schema.options_type_of(op)
    version = 2 if op == "BROADCAST_TO" else 1  # LiteRT has no first version of it
    options = schema.default_options(kind) | options
    return Operator(-1, op, tuple(inputs), tuple(outputs), options, kind, version=version)


def new_weights(shape: Shape, source: Tensor, axis: int = 0) -> tuple[Tensor, Tensor]:
    """A filter and bias for a layer that reads `source`."""
    return layer_weights(random.Random(0), shape, axis, source, Spread())


def with_subgraphs(graph: Graph, subgraphs: Iterable[Subgraph]) -> Graph:
    """The graph with other content. A tool's memory plan was made for the old tensors, so it is dropped."""
    metadata = {name: content for name, content in graph.metadata.items() if name != OFFLINE_PLAN}
    return replace(graph, subgraphs=tuple(subgraphs), data=b"", metadata=metadata)


def rewrite(
    graph: Graph,
    operators: Sequence[Operator],
    *,
    inputs: Sequence[Tensor] | None = None,
    outputs: Sequence[Tensor] | None = None,
    aliases: Mapping[Tensor, Tensor] | None = None,
) -> Edit:
    """The graph with these main operators, renumbered. Each key of `aliases` gives way to its value."""
    aliases = aliases or {}
    inputs = graph.main.inputs if inputs is None else inputs
    outputs = graph.main.outputs if outputs is None else outputs
    listed = [*inputs, *outputs]
    for operator in operators:
        listed += [*filter(None, operator.inputs), *operator.outputs, *operator.intermediates]
    # The old order is kept, since it settles ties in the arena.
    used = dict.fromkeys(aliases.get(tensor, tensor) for tensor in listed)
    ordered = sorted(used, key=lambda tensor: (tensor.index < 0, tensor.index))
    numbered = {
        tensor: tensor
        if tensor.index == at
        else replace(tensor, index=at, name=tensor.name or f"tensor_{at}")
        for at, tensor in enumerate(ordered)
    }

    def now(tensors: Iterable[Any]) -> tuple[Any, ...]:
        return tuple([tensor and numbered[aliases.get(tensor, tensor)] for tensor in tensors])

    renumbered = tuple(
        replace(
            each,
            index=at,
            inputs=now(each.inputs),
            outputs=now(each.outputs),
            intermediates=now(each.intermediates),
        )
        for at, each in enumerate(operators)
    )
    main = Subgraph(graph.main.name, tuple(numbered.values()), renumbered, now(inputs), now(outputs))
    edited = with_subgraphs(graph, (main, *graph.subgraphs[1:]))
    size_bytes = max(graph.size_bytes - graph.weights_bytes, 0) + edited.weights_bytes
    return Edit(replace(edited, size_bytes=size_bytes), [operator.index for operator in operators])


def replaced(graph: Graph, replacements: Mapping[Operator, Sequence[Operator]]) -> Edit:
    return rewrite(graph, [new for old in graph.main.operators for new in replacements.get(old, [old])])


def without(graph: Graph, removed: Collection[Operator]) -> Edit | None:
    """The graph less some operators. What they read becomes an output, and what they wrote an input."""
    main, gone = graph.main, set(removed)
    kept = [operator for operator in main.operators if operator not in gone]
    read = {tensor for operator in kept for tensor in operator.data_inputs}
    written = {tensor for operator in kept for tensor in operator.outputs}
    inputs = [*main.inputs, *(tensor for operator in removed for tensor in operator.outputs)]
    handed_over = [tensor for operator in removed for tensor in operator.data_inputs]
    outputs = [tensor for tensor in dict.fromkeys([*main.outputs, *handed_over]) if tensor in written]
    if not outputs:
        return None
    return rewrite(graph, kept, inputs=[tensor for tensor in inputs if tensor in read], outputs=outputs)
