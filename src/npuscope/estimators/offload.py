"""Splits a graph between an accelerator and the CPU, and charges for each crossing."""

import heapq
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from npuscope.estimators import kinds
from npuscope.estimators.cost import Step, work
from npuscope.estimators.cpu import CpuModel
from npuscope.graph.model import Operator, Subgraph, Tensor
from npuscope.profile import Unit
from npuscope.targets.schema import Accelerator


@dataclass(frozen=True)
class Partition:
    """Operators that an accelerator runs in one call."""

    operators: list[Operator]
    inputs: list[Tensor]
    outputs: list[Tensor]


def partitions(subgraph: Subgraph, accepted: Sequence[bool]) -> list[Partition]:
    """Group the accepted operators as TFLite does: take every ready one of one side, then change sides."""
    waiting = [0] * len(subgraph.operators)
    followers: list[list[int]] = [[] for _ in subgraph.operators]
    for operator in subgraph.operators:
        for tensor in operator.data_inputs:
            producer = subgraph.producers.get(tensor.index)
            if producer and producer.index < operator.index:
                waiting[operator.index] += 1
                followers[producer.index].append(operator.index)
    ready: dict[bool, list[int]] = {True: [], False: []}
    for index, count in enumerate(waiting):
        if not count:
            ready[accepted[index]].append(index)
    results = {tensor.index for tensor in subgraph.outputs}
    found = []
    side = False
    while ready[True] or ready[False]:
        group = []
        while ready[side]:
            index = heapq.heappop(ready[side])
            group.append(subgraph.operators[index])
            for follower in followers[index]:
                waiting[follower] -= 1
                if not waiting[follower]:
                    heapq.heappush(ready[accepted[follower]], follower)
        if side and group:
            found.append(_bounded(group, subgraph, results))
        side = not side
    return found


def _bounded(operators: list[Operator], subgraph: Subgraph, results: set[int]) -> Partition:
    inside = {operator.index for operator in operators}
    written = {tensor.index: tensor for operator in operators for tensor in operator.outputs}
    read = {tensor.index: tensor for operator in operators for tensor in operator.data_inputs}
    outputs = [
        tensor
        for index, tensor in written.items()
        if index in results or any(reader.index not in inside for reader in subgraph.consumers.get(index, ()))
    ]
    return Partition(operators, [tensor for index, tensor in read.items() if index not in written], outputs)


def offload(
    cpu: CpuModel, unit: Unit, reasons: Sequence[str | None], accelerated: Callable[[Operator], Step]
) -> list[Step]:
    """A step for each main operator: on the CPU if it has a reason to be there, else on the accelerator."""
    main = cpu.graph.main
    free = precomputed(main)
    steps = [
        cpu.step(operator, reason)
        if reason
        else Step(operator, unit)
        if operator in free
        else accelerated(operator)
        for operator, reason in zip(main.operators, reasons, strict=True)
    ]
    for partition in partitions(main, [reason is None for reason in reasons]):
        first, last = steps[partition.operators[0].index], steps[partition.operators[-1].index]
        received = sum(tensor.size_bytes for tensor in partition.inputs)
        returned = sum(tensor.size_bytes for tensor in partition.outputs)
        first.handoff += work(unit, cycles_per_call=1, handoff_cycles_per_byte=received)
        last.handoff += work(unit, handoff_cycles_per_byte=returned)
    return steps


def precomputed(subgraph: Subgraph) -> set[Operator]:
    """SHAPE operators, and the arithmetic on their results, which a compiler turns into constants."""
    known: set[int] = set()
    found = set()
    for operator in subgraph.operators:
        inputs = [tensor.index for tensor in operator.data_inputs]
        if not operator.is_custom and (operator.op == "SHAPE" or (inputs and known.issuperset(inputs))):
            found.add(operator)
            known.update(tensor.index for tensor in operator.outputs)
    return found


def unsupported(operator: Operator, accelerator: Accelerator) -> str | None:
    """The reason for an operator, or a type, that the accelerator does not have at all."""
    causes = []
    if operator.is_custom or operator.op not in accelerator.operators:
        causes.append(f"{accelerator.name} has no {operator.op} operator")
    # Further 32-bit inputs are shapes and indices, and an ARG_MAX writes one.
    main = operator.input(2) if operator.op == "TRANSPOSE_CONV" else next(iter(operator.data_inputs), None)
    activations = [
        *(tensor for tensor in operator.data_inputs if tensor is main or tensor.dtype != "int32"),
        *(tensor for tensor in operator.outputs if operator.op != "ARG_MAX" or tensor.dtype != "int32"),
    ]
    if wrong := next((tensor for tensor in activations if tensor.dtype not in accelerator.types), None):
        causes.append(
            f"the type is {wrong.dtype}, and {accelerator.name} takes only {', '.join(accelerator.types)}"
        )
    return "; ".join(causes) or None


def is_float_model(subgraph: Subgraph) -> bool:
    """Whether it computes in floating point throughout, as a model with dynamic-range weights also does."""
    types = {kinds.dtype_of(operator) for operator in subgraph.operators if operator.data_inputs}
    return any("float" in dtype for dtype in types) and not types & {"int8", "uint8", "int16"}


def folds_into_reader(operator: Operator, subgraph: Subgraph) -> bool:
    """Whether it pads an image that only windowed operators read. Compilers make that part of the window."""
    if operator.op != "PAD" or not operator.data_inputs:
        return False
    output = operator.outputs[0]
    readers = subgraph.consumers.get(output.index, [])
    windowed = all(reader.op in ("CONV_2D", "DEPTHWISE_CONV_2D", "MAX_POOL_2D") for reader in readers)
    return bool(readers) and windowed and output.shape[-1:] == operator.data_inputs[0].shape[-1:]
