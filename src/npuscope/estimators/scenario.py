"""A model, a chip and the user's options, checked against each other."""

from dataclasses import dataclass
from functools import cached_property

from npuscope.errors import InputError
from npuscope.estimators.cpu import CpuModel
from npuscope.estimators.options import Options
from npuscope.graph.arena import ArenaPlan, plan_arena
from npuscope.graph.model import Graph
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
        return plan_arena(self.graph)

    @property
    def ram_limit_bytes(self) -> int:
        return max(0, self.target.memory.ram_bytes - self.options.reserve_bytes)

    @cached_property
    def cpu(self) -> CpuModel:
        external = self.target.kind == "mcu" and self.arena.head_bytes > self.ram_limit_bytes
        return CpuModel(self.graph, self.target, self.options.threads, external)

    @property
    def weights_in_flash(self) -> bool:
        """Whether an MCU's Neutron reads its weights from flash. One with no price for RAM always does."""
        if self.target.kind != "mcu" or self.target.npu is None:
            return False
        if self.options.weights == "flash" or "ram_cycles_per_byte" not in self.target.npu.coefficients:
            return True
        needed = self.graph.weights_bytes + self.arena.head_bytes
        return self.options.weights == "auto" and needed > self.ram_limit_bytes


def require_original(graph: Graph) -> None:
    if graph.compilation:
        compiler = {"vela": "Vela", "neutron": "NXP's Neutron compiler"}[graph.compilation.compiler]
        raise InputError(
            f"{graph.name} is already compiled by {compiler}, so its layers are gone.\n"
            "Give the original .tflite file, from before the compile."
        )


def prepare(graph: Graph, target: Target, options: Options) -> Scenario:
    require_original(graph)
    engine = target.resolve_engine(options.engine)
    if not 1 <= options.threads <= target.cpu.cores:
        usable = f"1 to {target.cpu.cores} threads" if target.cpu.cores > 1 else "one thread"
        raise InputError(f"The {target.name} runs a model on {usable}, not {options.threads}.")
    if options.weights not in ("auto", "ram", "flash"):
        raise InputError(f"Unknown place for the weights: {options.weights!r}. Use auto, ram or flash.")
    if options.weights != "auto" and (target.kind != "mcu" or engine != "npu"):
        raise InputError("The place of the weights can be chosen only for the Neutron of an MCU.")
    scenario = Scenario(graph, _adjusted(target, engine, options), engine, options)
    if options.weights == "ram" and scenario.weights_in_flash:
        raise InputError(f"The Neutron of the {target.name} is modelled with its weights in flash only.")
    return scenario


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
