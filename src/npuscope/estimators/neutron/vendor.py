"""Estimates with NXP's Neutron compiler where it is installed, and without it where it fails."""

from npuscope.compilers import neutron as compiler
from npuscope.errors import CancelledError, InputError, ToolError
from npuscope.estimators.neutron.conversion import converted_schedule
from npuscope.estimators.scenario import Scenario
from npuscope.estimators.schedule import Schedule, schedule
from npuscope.progress import Progress, quiet
from npuscope.targets.schema import Accelerator


def compiler_flags(scenario: Scenario) -> list[str]:
    """The user's flags, and the one that weights in flash need."""
    flags = list(scenario.options.compiler_flags)
    if scenario.fetches_weights and compiler.SEQUENCER in flags:
        raise InputError(
            f"The weights are in flash, which needs {compiler.FETCH_WEIGHTS}, and NXP's compiler cannot combine "
            f"that with {compiler.SEQUENCER}. Leave that flag out, or give --weights ram."
        )
    if scenario.fetches_weights and compiler.FETCH_WEIGHTS not in flags:
        flags.insert(0, compiler.FETCH_WEIGHTS)
    return flags


def with_compiler(scenario: Scenario, npu: Accelerator, progress: Progress = quiet) -> Schedule:
    flags = compiler_flags(scenario)
    if compiler.find_compiler() is None:
        if not scenario.options.compiler_flags:
            return schedule(scenario)
        cause = "NXP's Neutron compiler is not installed, so its flags have no effect."
        return _modelled(scenario, "compiler_unused", cause)
    if scenario.options.sram_bytes is not None:
        return _modelled(
            scenario, "compiler_unused", "NXP's Neutron compiler cannot be told the size of the SRAM."
        )
    try:
        converted = compiler.convert(scenario.graph, scenario.target, flags, progress=progress)
    except CancelledError:
        raise
    except ToolError as error:
        cause = f"{error} The model may not convert for the board."
        return _modelled(scenario, "compiler_failed", cause, error.raw_log)
    plan = converted_schedule(scenario, npu, converted)
    if flags:
        plan.settings["compiler_flags"] = " ".join(flags)
    return plan


def _modelled(scenario: Scenario, code: str, cause: str, log: str | None = None) -> Schedule:
    plan = schedule(scenario)
    plan.raw_log = log
    return plan.warn(code, f"{cause} This estimate is modelled without it.")
