"""Splits a graph between an accelerator and the CPU, and charges for each crossing."""

from collections.abc import Callable, Sequence

from npuscope.estimators.cost import Step, work
from npuscope.estimators.cpu import CpuModel
from npuscope.graph.model import Operator, Subgraph
from npuscope.graph.operators import Kind, kind_of
from npuscope.graph.partitions import partitions
from npuscope.profile import Unit


def offload(
    cpu: CpuModel, unit: Unit, reasons: Sequence[str | None], accelerated: Callable[[Operator], Step]
) -> list[Step]:
    """A step for each main operator: on the CPU if it has a reason to be there, else on the accelerator."""
    main = cpu.graph.main
    free = precomputed(main)

    def step(operator: Operator, reason: str | None) -> Step:
        if reason:
            return cpu.step(operator, reason)
        if operator in free:
            return Step(operator, unit)
        if kind_of(operator) is Kind.OTHER:
            return Step(operator, unit, unknown=f"{operator.op} has no cost model")
        return accelerated(operator)

    steps = [step(*pair) for pair in zip(main.operators, reasons, strict=True)]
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


def folds_into_reader(operator: Operator, subgraph: Subgraph) -> bool:
    """Whether it pads an image that only windowed operators read. Compilers make that part of the window."""
    if operator.op != "PAD" or not operator.data_inputs:
        return False
    output = operator.outputs[0]
    readers = subgraph.consumers.get(output.index, [])
    windowed = all(reader.op in ("CONV_2D", "DEPTHWISE_CONV_2D", "MAX_POOL_2D") for reader in readers)
    return bool(readers) and windowed and output.shape[-1:] == operator.data_inputs[0].shape[-1:]
