"""Chooses the cost model for a scenario, and lets it place and cost each operator."""

from dataclasses import dataclass, field
from typing import Self

from pydantic import JsonValue

from npuscope.compilers import vela
from npuscope.errors import CancelledError, ToolError
from npuscope.estimators.cost import Prices, Step
from npuscope.estimators.cpu import CpuModel
from npuscope.estimators.ethos_u import cost as ethos_u
from npuscope.estimators.neutron import cost as neutron
from npuscope.estimators.neutron.support import fallback_reasons
from npuscope.estimators.scenario import Scenario
from npuscope.estimators.vx import cost as vx
from npuscope.graph.model import Graph, Operator
from npuscope.graph.precision import dtype_of, float_share, is_float_model
from npuscope.options import ENGINE, THREADS
from npuscope.profile import Basis, Notice
from npuscope.progress import Progress, quiet
from npuscope.targets.schema import Accelerator
from npuscope.units import format_estimate

# Against Vela, on the calibration models, the imitation of it is within this factor four times in five.
_WITHOUT_VELA_RANGE = 1.35


@dataclass
class Schedule:
    steps: list[Step]
    """One for each main operator, in file order, then any that belong to none."""
    basis: Basis = "modelled"
    settings: dict[str, JsonValue] = field(default_factory=dict)
    warnings: list[Notice] = field(default_factory=list)
    raw_log: str | None = None
    range_factor: float = 1.0
    """How much wider the range is than the target's own, either way."""
    is_release_assumed: bool = False
    """Whether another release of NXP's converter may place the operators otherwise."""
    converted: Graph | None = None
    """The file that ships, if a compiler's output is at hand."""
    node_ids: dict[Operator, int] = field(default_factory=dict)
    """The step of each operator that `converted` has on the CPU."""
    arena_bytes: int | None = None
    """The compiler's own figure for the activations."""

    def warn(self, code: str, message: str) -> Self:
        self.warnings.append(Notice(code=code, message=message))
        return self


def schedule(scenario: Scenario, progress: Progress = quiet) -> Schedule:
    cpu, accelerator, main = scenario.cpu, scenario.accelerator, scenario.graph.main
    if accelerator is None:
        return Schedule([cpu.step(operator) for operator in main.operators])
    if accelerator.family == "vx":
        return _vx(scenario, accelerator)
    if is_float_model(main):
        return _float_model(scenario, accelerator)
    if accelerator.family == "ethos-u":
        return _ethos_u(scenario, accelerator, progress)
    plan = neutron_schedule(scenario, accelerator, fallback_reasons(main, accelerator))
    plan.is_release_assumed = True
    plan.settings["neutron_release"] = accelerator.release
    return plan


def neutron_schedule(scenario: Scenario, npu: Accelerator, reasons: list[str | None]) -> Schedule:
    """Our model of a Neutron, with each operator that has a reason left on the CPU."""
    from_flash = scenario.weights_in_flash
    steps = neutron.steps(scenario.cpu, npu, reasons, scenario.arena.live_bytes, from_flash=from_flash)
    if scenario.target.kind != "mcu":
        return Schedule(steps, settings={"sram_bytes": npu.sram_bytes})
    return Schedule(steps, settings={"weights": "flash" if from_flash else "ram"})


def _float_model(scenario: Scenario, npu: Accelerator) -> Schedule:
    steps = [
        scenario.cpu.step(operator, f"the type is {dtype_of(operator)}; {npu.name} needs an int8 model")
        for operator in scenario.graph.main.operators
    ]
    message = (
        f"This is a float model, and {npu.name} runs only quantised ones, so the time is the CPU's. "
        "Quantise it to int8 to use the NPU."
    )
    return Schedule(steps).warn("float_model", message)


def _vx(scenario: Scenario, accelerator: Accelerator) -> Schedule:
    """The delegate takes float layers too, however slowly they then run."""
    plan = Schedule(vx.steps(scenario.cpu, accelerator, is_gpu=scenario.engine == "gpu"))
    if scenario.engine == "npu" and float_share(scenario.graph.main):
        cpu = CpuModel(scenario.graph, scenario.target, scenario.target.cpu.cores)
        prices = Prices(scenario.target)
        cpu_ms = prices.total_ms(map(cpu.step, scenario.graph.main.operators))
        if cpu_ms < prices.total_ms(plan.steps):
            message = (
                f"The {accelerator.name} is slow on a model with float layers. Use the CPU, which takes about "
                f"{format_estimate(cpu_ms)} with {ENGINE.at('cpu')} and {THREADS.at(cpu.threads)}, "
                "or quantise the model to int8."
            )
            plan.warn("float_model", message)
    return plan


def _ethos_u(scenario: Scenario, npu: Accelerator, progress: Progress) -> Schedule:
    settings: dict[str, JsonValue] = {"sram_bytes": npu.sram_bytes}
    warnings, log = [], None
    if scenario.options.compile:
        try:
            report, log = vela.estimate_cycles(scenario.graph, npu, progress)
        except CancelledError:
            raise
        except ToolError as error:
            message = (
                f"{error} This estimate is modelled without it, and the model may not compile for the board."
            )
            warnings, log = [Notice(code="vela_failed", message=message)], error.raw_log
        else:
            settings |= {
                "vela": vela.vela_version(),
                "vela_configuration": f"{npu.compiler_target}, Ethos_U65_High_End, Dedicated_Sram",
                "vela_cycles": report.cycles,
                "sram_used_bytes": report.sram_bytes,
            }
            steps = ethos_u.vela_steps(scenario.cpu, npu, report)
            return Schedule(steps, "vendor", settings, raw_log=log)
    steps = ethos_u.modelled_steps(scenario.cpu, npu)
    return Schedule(steps, "modelled", settings, warnings, log, _WITHOUT_VELA_RANGE)
