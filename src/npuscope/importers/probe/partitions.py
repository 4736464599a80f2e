"""Replays how TFLite splits a graph among delegates, which fixes the order in which its operators run."""

from collections.abc import Collection
from typing import Literal, NamedTuple

from npuscope.graph.model import Operator, Subgraph
from npuscope.graph.operators import CALLERS

Runner = Literal["cpu", "accelerator", "xnnpack"]


class Step(NamedTuple):
    """A node of the execution plan: one operator on TFLite's own kernels, or a delegate's partition."""

    runner: Runner
    operators: list[Operator]


def execution_plan(
    subgraph: Subgraph, *, accelerated: Collection[int], xnnpack: Collection[int]
) -> list[Step]:
    """The plan once the accelerator's delegate, and then XNNPACK, have taken the operators with these indices."""
    plan = [Step("cpu", [operator]) for operator in subgraph.operators]
    return _delegate(_delegate(plan, accelerated, "accelerator"), xnnpack, "xnnpack")


def _delegate(plan: list[Step], taken: Collection[int], runner: Runner) -> list[Step]:
    """TFLite takes every node of one kind that is ready, then every one of the other kind, and so on."""
    if not taken:
        return plan
    rounds: dict[int, list[Step]] = {}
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
        turn += (turn % 2 == 0) != ((step.operators[0].index in taken) == first_is_taken)
        if ordered:
            last_effect = turn
        written_in.update((tensor.index, turn) for operator in step.operators for tensor in operator.outputs)
        rounds.setdefault(turn, []).append(step)
    result = []
    for _, steps in sorted(rounds.items()):
        if steps[0].operators[0].index in taken:
            result.append(Step(runner, [operator for step in steps for operator in step.operators]))
        else:
            result += steps
    return result


def _has_side_effect(operator: Operator) -> bool:
    tensors = (*operator.data_inputs, *operator.outputs)
    return operator.op in CALLERS or any(tensor.dtype == "resource" for tensor in tensors)
