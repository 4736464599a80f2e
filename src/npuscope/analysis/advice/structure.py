"""The parts of a model that advice talks about: its learned body, what comes before and after, and islands."""

from collections.abc import Callable, Iterable, Sequence

from npuscope.graph.model import Operator, Subgraph, Tensor
from npuscope.graph.operators import CALLERS
from npuscope.graph.work import macs

# Detection heads decode their boxes with a convolution of a few fixed weights.
_LEAST_LEARNED_WEIGHTS = 32


def is_learned(operator: Operator) -> bool:
    """Whether it is part of the network itself. Control flow and state count, since they cannot be moved out."""
    if not operator.outputs or operator.op in CALLERS:
        return True
    taps = operator.input(1)
    return bool(macs(operator)) and taps is not None and taps.elements > _LEAST_LEARNED_WEIGHTS


def leading(subgraph: Subgraph, belongs: Callable[[Operator], bool]) -> list[Operator]:
    """The operators that `belongs` accepts, with nothing else between them and the inputs."""
    found: dict[Operator, None] = {}
    inputs = set(subgraph.inputs)
    for operator in subgraph.operators:
        sources = operator.data_inputs
        is_first = all(
            tensor in inputs or subgraph.producers.get(tensor.index) in found for tensor in sources
        )
        if sources and is_first and belongs(operator):
            found[operator] = None
    return list(found)


def trailing(subgraph: Subgraph, belongs: Callable[[Operator], bool]) -> list[Operator]:
    """The operators that `belongs` accepts, with nothing else between them and the outputs."""
    found: dict[Operator, None] = {}
    for operator in reversed(subgraph.operators):
        if belongs(operator) and all(reader in found for reader in subgraph.consumers_of(operator)):
            found[operator] = None
    return list(found)[::-1]


def downstream(subgraph: Subgraph, seeds: Iterable[Operator]) -> list[Operator]:
    """The seeds, and every operator that depends on one."""
    found = set(seeds)
    for operator in subgraph.operators:
        if any(producer in found for producer in subgraph.producers_for(operator)):
            found.add(operator)
    return [operator for operator in subgraph.operators if operator in found]


def with_feeders(
    subgraph: Subgraph, operators: Iterable[Operator], belongs: Callable[[Operator], bool]
) -> list[Operator]:
    """The operators, and those that `belongs` accepts and that serve only them."""
    found, results = set(operators), set(subgraph.outputs)
    for operator in reversed(subgraph.operators):
        is_private = results.isdisjoint(operator.outputs) and found.issuperset(
            subgraph.consumers_of(operator)
        )
        if is_private and belongs(operator):
            found.add(operator)
    return [operator for operator in subgraph.operators if operator in found]


def islands(subgraph: Subgraph, operators: Sequence[Operator]) -> list[list[Operator]]:
    """Groups the operators that feed one another."""
    unvisited, groups = set(operators), []
    for first in operators:
        group = [first] * (first in unvisited)
        unvisited.discard(first)
        for member in group:
            neighbours = unvisited & {*subgraph.producers_for(member), *subgraph.consumers_of(member)}
            unvisited -= neighbours
            group += neighbours
        if group:
            groups.append(sorted(group, key=lambda operator: operator.index))
    return groups


def heads(subgraph: Subgraph) -> set[Operator]:
    """The last learned layers, whose widths are the model's outputs."""
    tail = set(trailing(subgraph, lambda operator: not is_learned(operator)))
    return {
        operator for operator in subgraph.operators if tail.issuperset(subgraph.consumers_of(operator))
    } - tail


def width_setters(subgraph: Subgraph, tensors: Iterable[Tensor]) -> list[Operator]:
    """The layers that decide how many channels these tensors have, through any that only pass them on."""
    queue = list(dict.fromkeys(filter(None, (subgraph.producers.get(tensor.index) for tensor in tensors))))
    seen, setters = set(queue), []
    for operator in queue:
        if operator.op in ("CONV_2D", "FULLY_CONNECTED"):
            setters.append(operator)
            linked = []
        else:
            linked = list(subgraph.producers_for(operator))
        # The other side of a residual sum must change with it.
        linked += [reader for reader in subgraph.consumers_of(operator) if reader.op in ("ADD", "MUL", "SUB")]
        queue += [each for each in dict.fromkeys(linked) if each not in seen]
        seen.update(linked)
    return sorted(setters, key=lambda operator: operator.index)
