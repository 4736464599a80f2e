"""Puts an edited list of operators together as a graph."""

import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from npuscope.graph import schema
from npuscope.graph.arena import OFFLINE_PLAN
from npuscope.graph.model import Graph, Operator, Shape, Subgraph, Tensor
from npuscope.graph.weights import Spread, layer_weights

# These entries refer to tensors and operators by their numbers.
_NUMBERING_METADATA = (OFFLINE_PLAN, "debug_metadata", "model_control_dependencies")
_TABLE_BYTES = 64
_SCALE_BYTES = 12


@dataclass(frozen=True)
class Edit:
    graph: Graph
    """It has no `data` until `write_graph` makes some."""
    origins: Sequence[int]
    """For each main operator, its index before the edit, or -1 if it is new."""
    quantised: Sequence[int] = ()
    """The operators, by their old indices, that it turned into int8 ones."""
    has_stand_ins: bool = False
    """Whether it has ranges or weights that only samples and the quantiser can give."""

    def then(self, later: "Edit") -> "Edit":
        origins = [-1 if at < 0 else self.origins[at] for at in later.origins]
        return replace(self, graph=later.graph, origins=origins)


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
    """The graph with other content, less the metadata that was made for the old, such as a memory plan."""
    metadata = {name: content for name, content in graph.metadata.items() if name not in _NUMBERING_METADATA}
    return replace(graph, subgraphs=tuple(subgraphs), data=b"", metadata=metadata)


def rewrite(
    graph: Graph,
    operators: Sequence[Operator],
    *,
    inputs: Sequence[Tensor] | None = None,
    outputs: Sequence[Tensor] | None = None,
    aliases: Mapping[Tensor, Tensor] | None = None,
    subgraph: int = 0,
) -> Edit:
    """The graph with these operators in one subgraph, renumbered. Each key of `aliases` gives way to its value."""
    old, aliases = graph.subgraphs[subgraph], aliases or {}
    inputs = old.inputs if inputs is None else inputs
    outputs = old.outputs if outputs is None else outputs
    listed = [*inputs, *outputs]
    for operator in operators:
        listed += operator.tensors + operator.intermediates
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
    new = Subgraph(old.name, tuple(numbered.values()), renumbered, now(inputs), now(outputs))
    edited = with_subgraphs(graph, (new if each is old else each for each in graph.subgraphs))
    growth = edited.weights_bytes - graph.weights_bytes + _table_bytes(new) - _table_bytes(old)
    edited = replace(edited, size_bytes=max(graph.size_bytes + growth, edited.weights_bytes))
    return Edit(edited, [each.index for each in (graph.main.operators if subgraph else operators)])


def _table_bytes(subgraph: Subgraph) -> int:
    """About what a file spends on describing it. A scale for each channel can be a fifth of a small model."""
    scales = sum(len(tensor.quantisation.scales) for tensor in subgraph.tensors if tensor.quantisation)
    names = sum(len(tensor.name) for tensor in subgraph.tensors)
    return _TABLE_BYTES * (len(subgraph.tensors) + len(subgraph.operators)) + _SCALE_BYTES * scales + names


def replaced(
    graph: Graph,
    replacements: Mapping[Operator, Sequence[Operator]],
    aliases: Mapping[Tensor, Tensor] | None = None,
    subgraph: int = 0,
) -> Edit:
    operators = [new for old in graph.subgraphs[subgraph].operators for new in replacements.get(old, [old])]
    return rewrite(graph, operators, aliases=aliases, subgraph=subgraph)
