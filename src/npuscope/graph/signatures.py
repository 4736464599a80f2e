"""A model's entry points. Every figure is of the main subgraph, so the signature that is asked for becomes that."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from npuscope.errors import InputError
from npuscope.graph.control import callees
from npuscope.graph.edits.rewrite import with_subgraphs
from npuscope.graph.model import Graph, Tensor
from npuscope.graph.writer import write_graph
from npuscope.options import worded
from npuscope.profile import Interface, Notice, Port

_NAMES_SHOWN = 6


def with_signature(graph: Graph, name: str) -> Graph:
    """The graph with that signature's subgraph and the main one in each other's places."""
    if name not in graph.signatures:
        raise InputError(f"{graph.name} has no signature {name!r}. It has {_listed(list(graph.signatures))}.")
    chosen, graph = graph.signatures[name].subgraph, replace(graph, signature=name)
    if not chosen:
        return graph
    if not graph.subgraphs[chosen].operators:
        raise InputError(f"The signature {name!r} of {graph.name} has no operators. Choose another.")
    if any(chosen in callees(operator) for operator in graph.all_operators):
        raise InputError(
            f"The signature {name!r} of {graph.name} is also called by another. Choose that one."
        )
    swap = {0: chosen, chosen: 0}
    graph = replace(
        with_subgraphs(graph, (graph.subgraphs[swap.get(at, at)] for at in range(len(graph.subgraphs)))),
        signatures={
            key: replace(each, subgraph=swap.get(each.subgraph, each.subgraph))
            for key, each in graph.signatures.items()
        },
    )
    return replace(graph, data=write_graph(graph))


def signature_notes(graph: Graph) -> Iterator[Notice]:
    if others := [key for key, each in graph.signatures.items() if each.subgraph]:
        name = _main_signature(graph)
        taken = "the main subgraph" if name is None else f"the signature {name!r}"
        hint = "" if graph.signature else worded(" Choose one with --signature.")
        message = f"The figures are for {taken}. The model also has {_listed(others)}.{hint}"
        yield Notice(code="signature_taken", message=message)


def interface_of(graph: Graph) -> Interface:
    name = _main_signature(graph)
    entry = None if name is None else graph.signatures[name]
    return Interface(
        signature=name,
        inputs=_ports(graph.main.inputs, entry.inputs if entry else {}),
        outputs=_ports(graph.main.outputs, entry.outputs if entry else {}),
    )


def _main_signature(graph: Graph) -> str | None:
    return graph.signature or next((key for key, each in graph.signatures.items() if not each.subgraph), None)


def _ports(tensors: Sequence[Tensor], positions: dict[str, int]) -> list[Port]:
    names = {at: name for name, at in positions.items()}
    ports = []
    for at, tensor in enumerate(tensors):
        port = Port(name=names.get(at, tensor.name), shape=list(tensor.shape), dtype=tensor.dtype)
        if tensor.quantisation and not tensor.is_float:
            port.scales = [scale for scale in tensor.quantisation.scales if math.isfinite(scale)]
            port.zero_points = list(tensor.quantisation.zero_points)
        ports.append(port)
    return ports


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:_NAMES_SHOWN])) + ", ..." * (len(names) > _NAMES_SHOWN) or "none"
