"""Works out which of a model's operators each executed node covers, from the names of the tensors it wrote.

A compiler keeps the names at the edges of what it takes, and derives new ones by adding `/pad`, `/reshape`
and the like. So the named operators are fixed first, and the data flow then places those between them.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from npuscope.graph.compiled import COMPILED_OPS
from npuscope.graph.model import Graph, Operator

_SUFFIXES_TRIED = 4


@dataclass(frozen=True)
class RunNode:
    """One step of the run. An opaque one, a delegate or compiled graph, can hold many operators."""

    op: str
    outputs: tuple[str, ...] = ()
    opaque: bool = False
    index: int | None = None
    """Its operator, if the runtime gave the number."""


@dataclass(frozen=True)
class Match:
    operators: list[list[int]]
    """For each step. The list is empty unless all of it is certain."""
    unnamed: list[int]
    """The steps whose outputs are nowhere in the model."""
    unmatched: list[int]
    """The operators that no step can hold: a compiler removed them, or the model is another."""


def is_graph(operator: Operator, name: str) -> bool:
    """Whether it is the Neutron graph of this name. Its options are a FlexBuffer that holds the name."""
    return operator.op == "NeutronGraph" and name.encode(errors="replace") + b"\0" in operator.custom_options


def match_converted(converted: Graph, original: Graph) -> Match:
    """The original's operators behind each operator of an NPU compiler's output."""
    steps = [
        RunNode(operator.op, tuple(tensor.name for tensor in operator.outputs), operator.op in COMPILED_OPS)
        for operator in converted.main.operators
    ]
    match = match_operators(steps, original, all_outputs=True)
    writers = converted.main.producers
    if any(writers[tensor.index] is not each for each in converted.main.operators for tensor in each.outputs):
        # Several of Vela's nodes write parts of one tensor, and no name shows which holds which branch.
        for step, covered in zip(steps, match.operators, strict=True):
            if step.opaque:
                covered.clear()
    return match


def match_operators(steps: Sequence[RunNode], graph: Graph, *, all_outputs: bool) -> Match:
    """`all_outputs` says whether a step's `outputs` are all of them, or only the first."""
    operators = graph.main.operators
    owners, named = _anchor(steps, graph)
    # A compiled operator in the model is the whole of its node's work.
    closed = {step for index, step in owners.items() if operators[index].op in COMPILED_OPS}
    holders = [position for position, step in enumerate(steps) if step.opaque and position not in closed]
    nameless = [0, *accumulate(not steps[position].outputs for position in holders)]
    earliest = _earliest(graph, owners)
    latest: dict[int, int] = {}
    overlaps = [0] * (len(holders) + 1)
    unmatched = []
    for operator in reversed(operators):
        index = operator.index
        read_at = [latest.get(reader.index, len(steps)) for reader in graph.main.consumers_of(operator)]
        latest[index] = owners.get(index, min(read_at, default=len(steps)))
        if index in owners:
            continue
        first, end = bisect_left(holders, earliest[index]), bisect_right(holders, latest[index])
        # A tensor that is no step's output never left its step, so its writer is where its reader is.
        stays_inside = all_outputs and first < end and nameless[first] == nameless[end]
        is_result = any(tensor in graph.main.outputs for tensor in operator.outputs)
        if stays_inside and is_result:
            unmatched.append(index)
        elif end - first == 1 or (stays_inside and holders[end - 1] == latest[index]):
            owners[index] = latest[index] = holders[end - 1]
        elif first < end:
            overlaps[first] += 1
            overlaps[end] -= 1
        else:
            unmatched.append(index)
    unsure = {position for position, count in zip(holders, accumulate(overlaps), strict=False) if count}
    covers: list[list[int]] = [[] for _ in steps]
    for index, position in sorted(owners.items()):
        if position not in unsure and (steps[position].outputs or steps[position].index is not None):
            covers[position].append(index)
    unnamed = [position for position, step in enumerate(steps) if step.outputs and position not in named]
    return Match(covers, unnamed, unmatched[::-1])


def _earliest(graph: Graph, owners: dict[int, int]) -> dict[int, int]:
    """For each operator, the first step that can hold it: none before the steps that made its inputs."""
    earliest: dict[int, int] = {}
    for operator in graph.main.operators:
        after = max(
            (earliest.get(writer.index, 0) for writer in graph.main.producers_for(operator)), default=0
        )
        earliest[operator.index] = owners.get(operator.index, after)
    return earliest


def _anchor(steps: Sequence[RunNode], graph: Graph) -> tuple[dict[int, int], set[int]]:
    """The step of each operator that one names, and the steps whose names the model knows."""
    main = graph.main
    writers: dict[str, list[Operator]] = {}
    for operator in main.operators:
        for tensor in operator.outputs:
            writers.setdefault(tensor.name, []).append(operator)
    known = {tensor.name for tensor in main.tensors}
    owners = {step.index: position for position, step in enumerate(steps) if step.index is not None}
    placed = set(owners.values())
    outputs = [
        (position, name, next((stem for stem in _stems(name) if stem in known), None))
        for position, step in enumerate(steps)
        for name in step.outputs
    ]

    def claim(position: int, candidates: Sequence[Operator], *, any_op: bool = False) -> None:
        step = steps[position]
        if step.opaque or position not in placed:
            free = (each for each in candidates if each.index not in owners)
            if operator := next((each for each in free if any_op or step.opaque or each.op == step.op), None):
                owners[operator.index] = position
                placed.add(position)

    # The surest evidence goes first: the name itself, a name derived from the operator's output, one derived
    # from its input, and last the name alone, on an operator that the compiler turned into another.
    for position, name, _ in outputs:
        claim(position, writers.get(name, ()))
    for position, name, stem in outputs:
        if stem and stem != name:
            claim(position, writers.get(stem, ()))
    for position, name, stem in outputs:
        if stem and stem != name and not steps[position].opaque:
            claim(position, [each for writer in writers.get(stem, ()) for each in main.consumers_of(writer)])
    for position, name, _ in outputs:
        if not steps[position].opaque:
            claim(position, writers.get(name, ()), any_op=True)
    return owners, placed | {position for position, _, stem in outputs if stem is not None}


def _stems(name: str) -> Iterator[str]:
    yield name
    for _ in range(_SUFFIXES_TRIED):
        name = name.rpartition("/")[0]
        if not name:
            return
        yield name
