"""Whether XNNPACK takes 8-bit layers depends on a board's software, and can change a time severalfold."""

from npuscope.estimators.cost import Prices
from npuscope.estimators.cpu import CpuModel
from npuscope.estimators.scenario import Scenario
from npuscope.estimators.schedule import Schedule
from npuscope.profile import Notice
from npuscope.targets.schema import CALIBRATED, Target
from npuscope.units import format_estimate


def other_runtime_ms(scenario: Scenario, plan: Schedule) -> float | None:
    """The total with the opposite of what the chip's file says. A calibration is of one known runtime."""
    target = scenario.target
    if target.cpu.family != "xnnpack" or target.source.startswith(CALIBRATED):
        return None
    other = target.cpu.model_copy(update={"xnnpack_8_bit": not target.cpu.xnnpack_8_bit})
    cpu = CpuModel(scenario.graph, target.model_copy(update={"cpu": other}), scenario.options.threads)
    steps = (cpu.step(step.operator) if step.unit == "cpu" and step.operator else step for step in plan.steps)
    return Prices(target).total_ms(steps)


def other_runtime_note(target: Target, other_ms: float) -> Notice:
    assumed = (
        "with XNNPACK taking 8-bit layers. In an application that does not apply it"
        if target.cpu.xnnpack_8_bit
        else "that of NXP's images up to mid-2024, whose XNNPACK takes no 8-bit layer. With one that does"
    )
    message = f"The CPU's time is {assumed}, expect about {format_estimate(other_ms)} in all. The range covers both."
    return Notice(code="older_runtime", message=message)
