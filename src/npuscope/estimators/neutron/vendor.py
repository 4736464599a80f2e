"""Estimates with NXP's Neutron compiler where it is installed, and without it where it fails."""

from npuscope.compilers import neutron as compiler
from npuscope.errors import CancelledError, ToolError
from npuscope.estimators.neutron.support import fallback_reasons
from npuscope.estimators.scenario import Scenario
from npuscope.estimators.schedule import Schedule, neutron_schedule
from npuscope.profile import Notice
from npuscope.progress import Progress, quiet
from npuscope.targets.schema import Accelerator


def with_compiler(scenario: Scenario, npu: Accelerator, progress: Progress = quiet) -> Schedule | None:
    """None if the compiler is not installed."""
    if compiler.find_compiler() is None:
        return None
    ours = fallback_reasons(scenario.graph.main, npu)
    if scenario.options.sram_bytes is not None or scenario.options.weights != "auto":
        cause = "NXP's Neutron compiler cannot be told the size of the SRAM or the place of the weights."
        return _modelled(scenario, npu, ours, "compiler_unused", cause)
    try:
        converted = compiler.convert(scenario.graph, scenario.target, progress=progress)
    except CancelledError:
        raise
    except ToolError as error:
        cause = f"{error} The model may not convert for the board."
        return _modelled(scenario, npu, ours, "compiler_failed", cause, error.raw_log)
    # It loads the importers, which an estimate without the compiler should not wait for.
    from npuscope.estimators.neutron.conversion import converted_schedule

    return converted_schedule(scenario, npu, converted, ours)


def _modelled(
    scenario: Scenario,
    npu: Accelerator,
    reasons: list[str | None],
    code: str,
    cause: str,
    log: str | None = None,
) -> Schedule:
    plan = neutron_schedule(scenario, npu, reasons)
    plan.warnings.append(Notice(code=code, message=f"{cause} This estimate is modelled without it."))
    plan.raw_log = log
    return plan
