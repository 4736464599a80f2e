"""Graph and target to profile."""

from npuscope.errors import InputError
from npuscope.estimators.assemble import assemble
from npuscope.estimators.cost import Step
from npuscope.estimators.neutron.converted_file import users_schedule
from npuscope.estimators.neutron.vendor import with_compiler
from npuscope.estimators.options import Options
from npuscope.estimators.scenario import Scenario, prepare
from npuscope.estimators.schedule import Schedule, schedule
from npuscope.graph.compiled import COMPILED_OPS, compiled_for, compiler_text
from npuscope.graph.model import Graph
from npuscope.graph.precision import is_float_model
from npuscope.profile import Notice, Profile
from npuscope.progress import Progress, quiet
from npuscope.targets.schema import Target


def estimate_graph(
    graph: Graph, target: Target, options: Options, progress: Progress = quiet, converted: Graph | None = None
) -> Profile:
    """A simulated profile, with no findings. `converted` is the user's own Neutron conversion of `graph`."""
    scenario = prepare(graph, target, options)
    return assemble(scenario, best_schedule(scenario, progress, converted))


def best_schedule(scenario: Scenario, progress: Progress, converted: Graph | None) -> Schedule:
    """From the user's conversion, or else from NXP's compiler, or else from our own model."""
    npu, options = scenario.accelerator, scenario.options
    is_neutron = npu is not None and npu.family == "neutron"
    if options.compiler_flags and (converted or not is_neutron or not options.vendor_tools):
        raise InputError(
            "--compiler-flags is for NXP's Neutron compiler, which this estimate does not run. Leave it out."
        )
    if converted:
        return users_schedule(scenario, converted)
    if (
        npu
        and is_neutron
        and options.vendor_tools
        and options.compile
        and not is_float_model(scenario.graph.main)
    ):
        return with_compiler(scenario, npu, progress)
    return schedule(scenario, progress)


def estimate_compiled(graph: Graph, target: Target, reserve_bytes: int | None) -> Profile:
    """What a compiled file shows by itself: whether it runs and fits, and the time of the CPU's share."""
    made, npu = graph.compilation, target.npu
    is_own = bool(made and npu and compiled_for(made, npu.family, target.compiler_target))
    scenario = Scenario(graph, target, "npu" if is_own else "cpu", Options(reserve_bytes=reserve_bytes))
    steps = [
        Step(operator, "npu", unknown="a compiled file does not show the NPU's layers")
        if is_own and operator.op in COMPILED_OPS
        else scenario.cpu.step(operator)
        for operator in graph.main.operators
    ]
    plan = Schedule(steps, converted=graph if is_own else None)
    if is_own and made and made.target is None:
        message = f"The file is compiled by {compiler_text(graph)}, and does not say for which chip."
        plan.warnings.append(Notice(code="chip_unstated", message=message))
    return assemble(scenario, plan)
