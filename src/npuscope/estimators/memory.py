"""The memory that a scenario needs, against the chip's."""

from collections.abc import Collection, Iterator, Set

from npuscope.estimators.scenario import Scenario
from npuscope.estimators.schedule import Schedule
from npuscope.estimators.tflite_micro import arena as micro_arena
from npuscope.estimators.tflite_micro.kernels import KERNELS, code_bytes
from npuscope.graph.arena import plan_arena
from npuscope.graph.model import Graph, Operator
from npuscope.graph.partitions import partitions
from npuscope.options import ARENA, RESERVE
from npuscope.profile import Memory, Notice
from npuscope.units import format_bytes

# These two are fitted to 12 of NXP's conversions for MCX N and the RT700, so as to be under none of them.
# A NeutronGraph's records and its driver's context:
_PARTITION_BYTES = 768
# The context alone. It leaves 400 bytes to spare in the two arenas that NXP's examples print for the RT700.
_CONTEXT_BYTES = 448
# A converted file has padded weights and microcode in place of the layers' tables:
_WEIGHTS_GROWTH, _MICROCODE_BYTES, _MICROCODE_BYTES_PER_OPERATOR = 1.03, 8192, 280


def estimate_memory(
    scenario: Scenario, plan: Schedule, converted: Set[Operator], disputed: Set[Operator]
) -> tuple[Memory, list[Notice]]:
    """`converted` holds the operators that the accelerator takes, of the file that ships.

    There must be room for the `disputed` ones among them on the CPU too.
    """
    graph = plan.converted or scenario.graph
    memory = Memory(
        activation_bytes=plan_arena(scenario.graph).head_bytes,
        weights_bytes=graph.weights_bytes,
        ram_limit_bytes=scenario.ram_limit_bytes,
        flash_limit_bytes=scenario.target.memory.flash_bytes,
        peak_tensors=scenario.arena.peak_tensors,
    )
    if scenario.target.kind == "linux":
        # Linux maps the whole model into RAM.
        memory.arena_bytes = max(plan.arena_bytes or 0, plan_arena(graph).head_bytes)
        flash_bytes = graph.size_bytes
        memory.flash_bytes = flash_bytes if plan.converted else None
        ram = {"arena": memory.arena_bytes, "model": flash_bytes}
    else:
        npu = scenario.accelerator if converted else None
        certain = converted - disputed
        on_cpu = [each for each in graph.all_operators if each not in certain]
        if plan.converted:
            shipped_bytes = graph.size_bytes
            head_bytes = max(plan.arena_bytes or 0, micro_arena.plan(graph).head_bytes)
            contexts = _CONTEXT_BYTES * len(converted)
            sizes = [[micro_arena.starting_bytes(graph, head) + contexts for head in (head_bytes, 0)]]
        else:
            shipped_bytes = _shipped_bytes(graph, converted)
            placements = (converted, certain) if disputed else (converted,)
            sizes = [_mcu_arena_sizes(scenario, each, plan.arena_bytes) for each in placements]
        memory.arena_bytes = max(whole for whole, _ in sizes)
        memory.scratch_bytes = memory.arena_bytes - max(own for _, own in sizes)
        memory.kernels = sorted({operator.op for operator in on_cpu} & KERNELS.keys())
        if (memory.activation_bytes or 0) > memory.arena_bytes:
            # CMSIS-NN needs far less scratch than the reference kernel.
            memory.activation_bytes = scenario.arena.head_bytes
        memory.code_bytes = code_bytes(on_cpu, typed=scenario.options.typed_kernels)
        memory.code_bytes += npu.code_bytes if npu else 0
        memory.flash_bytes = flash_bytes = memory.code_bytes + shipped_bytes
        ram = {"arena": memory.arena_bytes} | weights_in_ram(scenario, shipped_bytes, uses_npu=bool(npu))
    memory.fits, warnings = against_limits(scenario, ram, flash_bytes)
    return memory, warnings


def against_limits(
    scenario: Scenario, ram: dict[str, int], flash_bytes: int, subject: str = "model"
) -> tuple[bool, list[Notice]]:
    """Whether these needs fit the chip, and what is too large or too tight. `ram` has its parts by name."""
    fits = sum(ram.values()) <= scenario.ram_limit_bytes
    fits &= flash_bytes <= (scenario.target.memory.flash_bytes or flash_bytes)
    return fits, [*_ram_warnings(scenario, ram), *_flash_warnings(scenario, flash_bytes, subject)]


def weights_in_ram(scenario: Scenario, shipped_bytes: int, *, uses_npu: bool) -> dict[str, int]:
    """What an MCU keeps in RAM beside the arena, by name."""
    if scenario.options.weights == "ram":
        return {"model": shipped_bytes}
    if uses_npu and scenario.accelerator and scenario.fetches_weights:
        return {"buffer for weights from flash": scenario.accelerator.flash_buffer_bytes}
    return {}


def _mcu_arena_sizes(
    scenario: Scenario, converted: Collection[Operator], compiled_bytes: int | None
) -> list[int]:
    """The arena with the activations, and without them."""
    graph, arena = scenario.graph, scenario.arena
    main, head_bytes = graph.main, arena.head_bytes
    groups = partitions(main, [operator in converted for operator in main.operators]) if converted else []
    # To the interpreter a partition is one operator, so its inputs and outputs live through all of it.
    for group in groups:
        freed_after = [(main.consumers[each.index][-1].index, each.size_bytes) for each in group.inputs]
        born_at = [(main.producers[each.index].index, each.size_bytes) for each in group.outputs]
        for operator in group.operators:
            held = sum(size for last, size in freed_after if last < operator.index)
            held += sum(size for first, size in born_at if first > operator.index)
            head_bytes = max(head_bytes, arena.live_bytes[operator.index] + held)
    if compiled_bytes:
        on_cpu = (arena.live_bytes[each.index] for each in main.operators if each not in converted)
        head_bytes = max(compiled_bytes, max(on_cpu, default=0))
    records = _PARTITION_BYTES * len(groups)
    return [micro_arena.starting_bytes(graph, head, converted) + records for head in (head_bytes, 0)]


def _shipped_bytes(graph: Graph, converted: Collection[Operator]) -> int:
    if not converted:
        return graph.size_bytes
    tables_left = (graph.size_bytes - graph.weights_bytes) * (1 - len(converted) / len(graph.main.operators))
    microcode = _MICROCODE_BYTES + _MICROCODE_BYTES_PER_OPERATOR * len(converted)
    return round(_WEIGHTS_GROWTH * graph.weights_bytes + max(0, tables_left)) + microcode


def _ram_warnings(scenario: Scenario, parts: dict[str, int]) -> Iterator[Notice]:
    """`parts` are the bytes that must lie in RAM, by their names."""
    limits, needed, free = scenario.target.memory, sum(parts.values()), scenario.ram_limit_bytes
    need = f"The {' and '.join(parts)} need{'s' * (len(parts) == 1)} {format_bytes(needed)} of RAM"
    if needed > free:
        is_split = free == limits.largest_block_bytes < limits.ram_bytes
        message = f"{need}; {format_bytes(free)} is free{' in the largest block' * is_split}."
        if scenario.options.arena == "auto" and needed <= (limits.external_ram_bytes or 0):
            message += (
                f" It would fit in external SDRAM, which the time assumes; {ARENA.at('sdram')} allows that."
            )
        yield Notice(code="ram_exceeded", message=message)
    elif (left := scenario.block_bytes - needed) < scenario.application_bytes:
        kept = format_bytes(scenario.application_bytes)
        message = f"{need}, which leaves {format_bytes(left)} of that block. "
        if scenario.options.reserve_bytes is None:
            message += f"By default {kept} is kept for the application; state your own need with {RESERVE}."
        else:
            message += f"Part of the reserve of {kept} must be linked into the chip's other blocks."
        yield Notice(code="ram_tight", message=message)


def _flash_warnings(scenario: Scenario, needed: int, subject: str) -> Iterator[Notice]:
    limits, is_mcu = scenario.target.memory, scenario.target.kind == "mcu"
    if limits.flash_bytes is None:
        return
    need = f"The {subject} {'and its code need' if is_mcu else 'needs'} {format_bytes(needed)} of flash"
    if needed > limits.flash_bytes:
        yield Notice(code="flash_exceeded", message=f"{need}; there is {format_bytes(limits.flash_bytes)}.")
    elif is_mcu and limits.flash_bytes - needed < limits.application_flash_bytes:
        message = (
            f"{need}, which leaves {format_bytes(limits.flash_bytes - needed)} for the application, where "
            f"{format_bytes(limits.application_flash_bytes)} is kept by default."
        )
        yield Notice(code="flash_tight", message=message)
