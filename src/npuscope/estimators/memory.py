"""The memory that a scenario needs, against the chip's."""

from npuscope.estimators.offload import partitions
from npuscope.estimators.scenario import Scenario
from npuscope.estimators.schedule import Schedule
from npuscope.profile import Memory, Notice
from npuscope.units import format_bytes

# The interpreter's own records for a model that is one NeutronGraph: NXP's example logs on the RT700 show 600 to
# 1,700 bytes beyond the tensors.
_CONVERTED_TAIL_BYTES = 1024


def estimate_memory(scenario: Scenario, plan: Schedule) -> tuple[Memory, list[Notice]]:
    graph, limits = scenario.graph, scenario.target.memory
    arena_bytes = plan.arena_bytes or _arena_bytes(scenario, plan)
    # Linux maps the whole model into RAM. An MCU reads it from flash, unless its weights are copied.
    in_ram = scenario.target.kind == "linux" or scenario.options.weights == "ram"
    model_bytes = plan.weights_bytes or graph.size_bytes
    ram_bytes = arena_bytes + model_bytes * in_ram
    problems = []
    if ram_bytes > scenario.ram_limit_bytes:
        what = "The arena and model need" if in_ram else "The arena needs"
        message = (
            f"{what} {format_bytes(ram_bytes)} of RAM; {format_bytes(scenario.ram_limit_bytes)} is free."
        )
        if ram_bytes <= (limits.external_ram_bytes or 0):
            message += " It would fit in external SDRAM, which the time assumes."
        problems.append(Notice(code="ram_exceeded", message=message))
    if limits.flash_bytes and model_bytes > limits.flash_bytes:
        message = f"The model needs {format_bytes(model_bytes)} of flash; there is {format_bytes(limits.flash_bytes)}."
        problems.append(Notice(code="flash_exceeded", message=message))
    memory = Memory(
        arena_bytes=arena_bytes,
        activation_bytes=scenario.arena.head_bytes,
        weights_bytes=plan.weights_bytes or graph.weights_bytes,
        ram_limit_bytes=scenario.ram_limit_bytes,
        flash_limit_bytes=limits.flash_bytes,
        peak_tensors=scenario.arena.peak_tensors,
        fits=not problems,
    )
    return memory, problems


def _arena_bytes(scenario: Scenario, plan: Schedule) -> int:
    arena, main = scenario.arena, scenario.graph.main
    if scenario.target.kind == "linux":
        return arena.head_bytes
    accepted = [step.unit == "npu" for step in plan.steps[: len(main.operators)]]
    if not any(accepted):
        return arena.head_bytes + arena.tail_bytes
    # To the interpreter a partition is one operator, so its inputs and outputs live through all of it.
    peak_bytes = arena.head_bytes
    for partition in partitions(main, accepted):
        freed_after = [
            (main.consumers[tensor.index][-1].index, tensor.size_bytes) for tensor in partition.inputs
        ]
        born_at = [(main.producers[tensor.index].index, tensor.size_bytes) for tensor in partition.outputs]
        fullest = max(partition.operators, key=lambda operator: arena.live_bytes[operator.index]).index
        held = sum(size for last, size in freed_after if last < fullest)
        held += sum(size for first, size in born_at if first > fullest)
        peak_bytes = max(peak_bytes, arena.live_bytes[fullest] + held)
    cpu_share = accepted.count(False) / len(accepted)
    return peak_bytes + _CONVERTED_TAIL_BYTES + round(arena.tail_bytes * cpu_share)
