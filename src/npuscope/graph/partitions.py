"""Replays how TFLite splits a graph among delegates, which fixes the order in which its operators run."""

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from npuscope.graph.model import Operator, Subgraph, Tensor
from npuscope.graph.operators import CALLERS
from npuscope.profile import Node, Vertex

Runner = Literal["cpu", "accelerator", "xnnpack"]


class PlanNode(NamedTuple):
    """A node of the execution plan: one operator on TFLite's own kernels, or a delegate's partition."""

    runner: Runner
    operators: list[Operator]


class Partition(NamedTuple):
    """Operators that an accelerator runs in one call."""

    operators: list[Operator]
    inputs: list[Tensor]
    outputs: list[Tensor]


def partitions(subgraph: Subgraph, accepted: Sequence[bool]) -> list[Partition]:
    """`accepted` says of each operator whether the accelerator takes it."""
    taken = {index for index, is_taken in enumerate(accepted) if is_taken}
    return [
        Partition(step.operators, *boundary(step.operators, subgraph))
        for step in execution_plan(subgraph, accelerated=taken, xnnpack=())
        if step.runner == "accelerator"
    ]


def vertices(subgraph: Subgraph, accepted: Sequence[bool] = ()) -> list[Vertex]:
    """The subgraph as a profile keeps it. `accepted` is as for `partitions`."""
    calls = partitions(subgraph, accepted)
    numbers = {operator: number for number, call in enumerate(calls) for operator in call.operators}

    def reads(operator: Operator) -> list[int]:
        return sorted({writer.index for writer in subgraph.producers_for(operator)})

    return [Vertex(op=each.op, reads=reads(each), partition=numbers.get(each)) for each in subgraph.operators]


def boundary(operators: Sequence[Operator], subgraph: Subgraph) -> tuple[list[Tensor], list[Tensor]]:
    """The data that enters and leaves a group of operators."""
    inside = {operator.index for operator in operators}
    results = {tensor.index for tensor in subgraph.outputs}
    written = {tensor.index: tensor for operator in operators for tensor in operator.outputs}
    read = {tensor.index: tensor for operator in operators for tensor in operator.data_inputs}
    outputs = [
        tensor
        for index, tensor in written.items()
        if index in results or any(reader.index not in inside for reader in subgraph.consumers.get(index, ()))
    ]
    return [tensor for index, tensor in read.items() if index not in written], outputs


def set_edges(node: Node, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
    node.input_count, node.output_count = len(inputs), len(outputs)
    node.input_shapes = [list(tensor.shape) for tensor in inputs]
    node.output_shapes = [list(tensor.shape) for tensor in outputs]


def execution_plan(
    subgraph: Subgraph, *, accelerated: Collection[int], xnnpack: Collection[int]
) -> list[PlanNode]:
    """The plan once the accelerator's delegate, and then XNNPACK, have taken the operators with these indices."""
    plan = [PlanNode("cpu", [operator]) for operator in subgraph.operators]
    return _delegate(_delegate(plan, accelerated, "accelerator"), xnnpack, "xnnpack")


def _delegate(plan: list[PlanNode], taken: Collection[int], runner: Runner) -> list[PlanNode]:
    """TFLite takes every node of one kind that is ready, then every one of the other kind, and so on."""
    if not taken:
        return plan
    rounds: dict[int, list[PlanNode]] = {}
    written_in: dict[int, int] = {}
    last_effect = 0
    first_is_taken = plan[0].operators[0].index in taken
    for step in plan:
        inputs = (tensor.index for operator in step.operators for tensor in operator.data_inputs)
        turn = max((written_in.get(index, 0) for index in inputs), default=0)
        ordered = any(map(_has_side_effect, step.operators))
        if ordered:
            turn = max(turn, last_effect)
        # The even rounds are of the first node's kind.
        is_like_first = (step.operators[0].index in taken) == first_is_taken
        if (turn % 2 == 0) != is_like_first:
            turn += 1
        if ordered:
            last_effect = turn
        written_in.update((tensor.index, turn) for operator in step.operators for tensor in operator.outputs)
        rounds.setdefault(turn, []).append(step)
    result = []
    for _, steps in sorted(rounds.items()):
        if steps[0].operators[0].index in taken:
            result.append(PlanNode(runner, [operator for step in steps for operator in step.operators]))
        else:
            result += steps
    return result


def _has_side_effect(operator: Operator) -> bool:
    tensors = (*operator.data_inputs, *operator.outputs)
    return operator.op in CALLERS or any(tensor.dtype == "resource" for tensor in tensors)
