"""Graph and target to profile."""

from npuscope.compilers.neutron import find_compiler
from npuscope.errors import InputError
from npuscope.estimators.assemble import assemble
from npuscope.estimators.cost import Step
from npuscope.estimators.energy import inference_energy
from npuscope.estimators.neutron.converted_file import users_schedule
from npuscope.estimators.neutron.vendor import with_compiler
from npuscope.estimators.options import Options
from npuscope.estimators.scenario import Scenario, prepare
from npuscope.estimators.schedule import Schedule, schedule
from npuscope.graph.compiled import COMPILED_OPS, compiled_for, compiler_text
from npuscope.graph.model import Graph
from npuscope.graph.partitions import vertices
from npuscope.graph.precision import is_float_model
from npuscope.profile import Profile
from npuscope.progress import Progress, quiet
from npuscope.targets.schema import Power, Target


def estimate_graph(
    graph: Graph,
    target: Target,
    options: Options,
    progress: Progress = quiet,
    converted: Graph | None = None,
    *,
    drawn: bool = False,
) -> Profile:
    """A simulated profile, with no findings. `converted` is the user's own Neutron conversion of `graph`.

    Only a profile that will be `drawn` gets its graph and its arena's map, since a search makes hundreds.
    """
    scenario = prepare(graph, target, options)
    plan = best_schedule(scenario, progress, converted)
    profile = assemble(scenario, plan)
    if drawn:
        main = scenario.graph.main
        profile.graph = vertices(main, [step.unit != "cpu" for step in plan.steps[: len(main.operators)]])
        # A map shows the plan that gave the arena's size. We do not know the offsets of a compiler's.
        if not plan.converted and not plan.arena_bytes:
            profile.arena_map = scenario.arena.map()
    # The figures of power hold for the chip's own clock.
    is_own_clock = options.clock_hz in (None, target.engines[scenario.engine].clock_hz)
    profile.energy = inference_energy(profile, target.power if is_own_clock else Power())
    return profile


def runs_compiler(graph: Graph, target: Target, options: Options) -> bool:
    """Whether an estimate would turn to Vela, or to an installed Neutron compiler."""
    npu = target.accelerator(target.resolve_engine(options.engine))
    if npu is None or npu.family == "vx" or graph.compilation or not _may_compile(graph, options):
        return False
    return npu.family == "ethos-u" or (options.vendor_tools and find_compiler() is not None)


def _may_compile(graph: Graph, options: Options) -> bool:
    return options.compile and not is_float_model(graph.main)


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
    if npu and is_neutron and options.vendor_tools and _may_compile(scenario.graph, options):
        return with_compiler(scenario, npu, progress)
    return schedule(scenario, progress)


def estimate_compiled(graph: Graph, target: Target, options: Options) -> Profile:
    """What a compiled file shows by itself: whether it runs and fits, and the time of the CPU's share."""
    made, npu = graph.compilation, target.npu
    if not (made and npu and compiled_for(made, npu.family, target.compiler_target)):
        return assemble(Scenario(graph, target, "cpu", options), Schedule([]))
    scenario = Scenario(graph, target, "npu", options)
    steps = [
        Step(operator, "npu", unknown="a compiled file does not show the NPU's layers")
        if operator.op in COMPILED_OPS
        else scenario.cpu.step(operator)
        for operator in graph.main.operators
    ]
    plan = Schedule(steps, converted=graph)
    if made.target is None:
        message = f"The file is compiled by {compiler_text(graph)}, and does not say for which chip."
        plan.warn("chip_unstated", message)
    return assemble(scenario, plan)
