"""A model, a chip and the user's options, checked against each other."""

import shlex
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from npuscope.compilers.neutron import FETCH_WEIGHTS
from npuscope.errors import InputError
from npuscope.estimators.cpu import CpuModel
from npuscope.estimators.options import Options
from npuscope.estimators.tflite_micro import arena as micro_arena
from npuscope.estimators.tflite_micro.cost import Places
from npuscope.graph.arena import ArenaPlan, plan_arena
from npuscope.graph.compiled import compiler_text
from npuscope.graph.model import Graph
from npuscope.options import ARENA, worded
from npuscope.profile import Unit
from npuscope.targets.schema import Accelerator, Target

_MIN_SRAM_BYTES, _MAX_SRAM_BYTES = 16 << 10, 64 << 20


@dataclass(frozen=True)
class Scenario:
    graph: Graph
    target: Target
    """The chip, with the clock and SRAM size of `options`."""
    engine: Unit
    options: Options

    @property
    def accelerator(self) -> Accelerator | None:
        return self.target.accelerator(self.engine)

    @property
    def arena(self) -> ArenaPlan:
        return micro_arena.plan(self.graph) if self.target.kind == "mcu" else plan_arena(self.graph)

    @property
    def block_bytes(self) -> int:
        """The block of RAM that holds the arena."""
        return _block_bytes(self.target, self.options) or 0

    @property
    def ram_limit_bytes(self) -> int:
        """The most that the arena can have. The application's reserve may lie in any block."""
        total = self.block_bytes if self.options.arena == "sdram" else self.target.memory.ram_bytes
        return max(0, min(self.block_bytes, total - (self.options.reserve_bytes or 0)))

    @property
    def application_bytes(self) -> int:
        """What a model should leave of its block."""
        if self.options.reserve_bytes is not None:
            return self.options.reserve_bytes
        return self.target.memory.application_ram_bytes if self.target.kind == "mcu" else 0

    @cached_property
    def cpu(self) -> CpuModel:
        return CpuModel(self.graph, self.target, self.options.threads, self._places())

    def _places(self) -> Places:
        arena = self._default_place() if self.options.arena == "auto" else self.options.arena
        return Places(arena, arena if self.options.weights == "ram" else "flash")

    def _default_place(self) -> Literal["tcm", "ram", "sdram"]:
        """The nearest memory that holds the arena. NXP's linker files put a static array in the TCM."""
        memory = self.target.memory
        if not (memory.tcm_bytes or memory.external_ram_bytes):
            return "ram"
        needed = micro_arena.starting_bytes(self.graph, self.arena.head_bytes)
        needed += self.graph.size_bytes if self.options.weights == "ram" else 0
        if needed > self.ram_limit_bytes:
            return "sdram" if memory.external_ram_bytes else "ram"
        return "tcm" if needed + self.application_bytes <= (memory.tcm_bytes or 0) else "ram"

    @property
    def weights_in_flash(self) -> bool:
        """Whether an MCU's Neutron reads its weights from flash. One with no price for RAM always does."""
        if self.target.kind != "mcu" or self.target.npu is None:
            return False
        if self.options.weights == "flash" or "ram_cycles_per_byte" not in self.target.npu.coefficients:
            return True
        if FETCH_WEIGHTS in self.options.compiler_flags:
            return True
        margin = self.application_bytes if self.options.reserve_bytes is None else 0
        needed = self.graph.size_bytes + self.arena.head_bytes + margin
        return self.options.weights == "auto" and needed > self.ram_limit_bytes

    @property
    def fetches_weights(self) -> bool:
        """Whether the NPU's weights come from flash through a buffer in RAM."""
        return bool(self.accelerator and self.accelerator.flash_buffer_bytes and self.weights_in_flash)


def _block_bytes(target: Target, options: Options) -> int | None:
    memory = target.memory
    blocks = {"tcm": memory.tcm_bytes, "sdram": memory.external_ram_bytes}
    return blocks.get(options.arena, memory.largest_block_bytes)


def how_to_estimate(compiled: Graph) -> str:
    """The way to a time, for a file whose layers are gone."""
    made = compiled.compilation
    original = "Give the original .tflite file, from before the compile."
    if made and made.compiler == "neutron":
        flags = shlex.join(["--target", made.target or "CHIP", "--converted", compiled.name])
        return worded(f"Give the original .tflite file too: npuscope estimate ORIGINAL {flags}", original)
    return original


def prepare(graph: Graph, target: Target, options: Options) -> Scenario:
    if graph.compilation:
        raise InputError(
            f"{graph.name} is already compiled by {compiler_text(graph)}, so its layers are gone.\n"
            + how_to_estimate(graph)
        )
    engine = target.resolve_engine(options.engine)
    if not 1 <= options.threads <= target.cpu.cores:
        usable = f"1 to {target.cpu.cores} threads" if target.cpu.cores > 1 else "one thread"
        raise InputError(f"The {target.name} runs a model on {usable}, not {options.threads}.")
    _check_places(target, engine, options)
    scenario = Scenario(graph, _adjusted(target, engine, options), engine, options)
    if options.weights == "ram" and scenario.weights_in_flash:
        if FETCH_WEIGHTS in options.compiler_flags:
            raise InputError(
                f"{FETCH_WEIGHTS} is for weights in flash. Leave it out, or leave out --weights."
            )
        raise InputError(f"The Neutron of the {target.name} is modelled with its weights in flash only.")
    return scenario


def _check_places(target: Target, engine: Unit, options: Options) -> None:
    if options.weights != "auto" and not (
        target.kind == "mcu" and (engine == "npu" or target.cpu.cache_bytes)
    ):
        raise InputError(
            "The place of the weights can be chosen only for the Neutron of an MCU, or a Cortex-M7."
        )
    if options.arena != "auto" and target.kind != "mcu":
        raise InputError("The place of the arena can be chosen only on an MCU.")
    if _block_bytes(target, options) is None:
        raise InputError(
            f"The {target.name} has no {options.arena.upper()} for the arena. Leave out {ARENA}."
        )


def _adjusted(target: Target, engine: Unit, options: Options) -> Target:
    changes: dict[Unit, dict[str, float]] = {}
    if options.clock_hz is not None:
        # An MCU's NPU and core share one clock.
        for unit in target.engines if target.kind == "mcu" else [engine]:
            changes[unit] = {"clock_hz": options.clock_hz}
    if options.sram_bytes is not None:
        if engine != "npu" or target.npu is None or not target.npu.sram_bytes:
            raise InputError(f"The {engine.upper()} of the {target.name} has no SRAM of its own to size.")
        if not _MIN_SRAM_BYTES <= options.sram_bytes <= _MAX_SRAM_BYTES:
            raise InputError(f"An SRAM of {options.sram_bytes} bytes is not between 16 KiB and 64 MiB.")
        changes.setdefault("npu", {})["sram_bytes"] = options.sram_bytes
    engines = {str(unit): target.engines[unit].model_copy(update=change) for unit, change in changes.items()}
    return target.model_copy(update=engines)
