"""Settles what ships to a chip, and refuses what would not run there."""

from dataclasses import dataclass, replace

from npuscope.analysis.judge import blocked
from npuscope.compilers import vela
from npuscope.compilers.neutron import command_line
from npuscope.errors import InputError, ToolError
from npuscope.estimators.assemble import assemble
from npuscope.estimators.neutron.vendor import compiler_flags
from npuscope.estimators.options import Options
from npuscope.estimators.run import best_schedule, estimate_compiled, estimate_graph
from npuscope.estimators.runnable import refusals
from npuscope.estimators.scenario import Scenario, prepare
from npuscope.graph.compiled import COMPILED_OPS, compiler_text
from npuscope.graph.model import Graph
from npuscope.graph.precision import float_share
from npuscope.graph.reader import read_graph
from npuscope.graph.sizing import require_sizes
from npuscope.options import CONVERTED, ENGINE, worded
from npuscope.profile import Profile
from npuscope.progress import Progress
from npuscope.targets.schema import Target
from npuscope.trust import caveat_on


@dataclass(frozen=True)
class Build:
    scenario: Scenario
    """Its graph is the user's, and its engine is the one that `shipped` uses."""
    shipped: Graph
    profile: Profile

    @property
    def model_in_ram(self) -> bool:
        return self.scenario.options.weights == "ram"


def settle(
    graph: Graph, target: Target, options: Options, converted: Graph | None, source: str, progress: Progress
) -> Build:
    """`source` is the model's path, for the command that converts it."""
    require_sizes(graph, "package")
    # A resized or converted model ships as another file than the user's.
    graph = replace(graph, size_bytes=len(graph.data))
    options = replace(options, typed_kernels=True)
    if graph.compilation and converted is None:
        build = _already_compiled(graph, target, options)
    else:
        build = _compiled(_placed(prepare(graph, target, options)), converted, source, progress)
    _require_running(build.profile, graph, target)
    _require_kernels(build.shipped, target)
    return build


def _optimize() -> str:
    return worded("'npuscope optimize'", "Optimize")


def _require_running(profile: Profile, graph: Graph, target: Target, hint: str = "") -> None:
    if ruling := blocked(profile):
        fit = worded("'npuscope fit'", "Which chip")
        hint = hint or f"{fit} shows the chips that take it, and {_optimize()} may mend it."
        raise InputError(f"Cannot package {graph.name} for the {target.name}. {ruling.reason}\n{hint}")


def _require_kernels(shipped: Graph, target: Target) -> None:
    """With a kernel of the application's own, neither the arena nor the output could be known."""
    # TFLite Micro has no kernel for the operator of the first Neutron converters.
    compiled = ("NeutronGraph",) if target.kind == "mcu" else COMPILED_OPS
    for refusal in refusals(shipped, target):
        if refusal.operator.is_custom and refusal.operator.op not in compiled:
            raise InputError(
                f"Cannot package {shipped.name}: the runtime has no kernel for {refusal.operator.op!r}.\n"
                "Rebuild that custom operator from builtin ones."
            )


def _placed(scenario: Scenario) -> Scenario:
    """Weights that a Neutron reads from RAM are counted there."""
    if scenario.target.kind == "mcu" and scenario.accelerator and not scenario.weights_in_flash:
        return replace(scenario, options=replace(scenario.options, weights="ram"))
    return scenario


def _already_compiled(graph: Graph, target: Target, options: Options) -> Build:
    if target.resolve_engine(options.engine) != "npu" and target.npu:
        raise InputError(
            f"{graph.name} is compiled by {compiler_text(graph)}, and runs only on the NPU.\n"
            f"Use {ENGINE.at('npu')}, or give the original .tflite file."
        )
    scenario = _placed(Scenario(graph, target, "npu", options))
    return Build(scenario, graph, estimate_compiled(graph, target, scenario.options))


def _compiled(scenario: Scenario, converted: Graph | None, source: str, progress: Progress) -> Build:
    graph, target, options, npu = scenario.graph, scenario.target, scenario.options, scenario.accelerator
    if npu and npu.family == "neutron":
        plan = best_schedule(scenario, progress, converted)
        command = command_line(source, target, compiler_flags(scenario))
        profile = assemble(scenario, plan)
        if plan.converted and plan.converted.compilation:
            return Build(scenario, plan.converted, profile)
        caveat = caveat_on("layers", (each for each in profile.warnings if each not in graph.warnings))
        if profile.engine == "cpu" and not (caveat and caveat.effect == "doubtful"):
            return _on_cpu(scenario, profile)
        hint = f"A conversion may do better. Give it as {CONVERTED}, after: {command}"
        _require_running(profile, graph, target, hint if profile.runnable else "")
        cause = caveat.message if caveat else "NXP's Neutron compiler is not installed, or wrote no model."
        raise ToolError(
            f"The NPU runs only a converted model. {cause} Give the output of this command as {CONVERTED}, "
            f"or use {ENGINE.at('cpu')}:\n{command}",
            raw_log=profile.raw_log,
        )
    profile = estimate_graph(graph, target, options, progress, converted)
    if npu and (profile.engine == "cpu" or _cpu_is_faster(scenario, profile)):
        return _on_cpu(scenario, profile)
    if npu and npu.family == "ethos-u":
        _require_running(profile, graph, target)
        progress("Compiling with Vela")
        shipped = read_graph(vela.compile_for_board(graph, target), graph.name)
        return Build(scenario, shipped, profile) if shipped.compilation else _on_cpu(scenario, profile)
    return Build(scenario, graph, profile)


def _cpu_is_faster(scenario: Scenario, profile: Profile) -> bool:
    """The VX delegate takes float layers, and is slow on them."""
    graph, target = scenario.graph, scenario.target
    if scenario.options.engine is not None or target.kind == "mcu" or not float_share(graph.main):
        return False
    on_cpu = estimate_graph(graph, target, replace(scenario.options, engine="cpu"))
    return bool(on_cpu.latency.ms and profile.latency.ms and on_cpu.latency.ms < profile.latency.ms)


def _on_cpu(scenario: Scenario, wanted: Profile) -> Build:
    """The accelerator is of no use to this model, and the warnings of `wanted` say why."""
    graph, target = scenario.graph, scenario.target
    _require_running(wanted, graph, target)
    if scenario.options.engine is not None:
        raise InputError(
            f"No operator of {graph.name} runs on the {scenario.engine.upper()} of the {target.name}.\n"
            f"Use {ENGINE.at('cpu')}, or quantise the model with {_optimize()}."
        )
    scenario = prepare(
        graph, target, replace(scenario.options, engine="cpu", weights="auto", compiler_flags=())
    )
    profile = estimate_graph(graph, target, scenario.options)
    reasons = (each for each in wanted.warnings if each.effect == "note" and "layers" in each.affects)
    profile.warnings[:0] = [each for each in reasons if each not in profile.warnings]
    return Build(scenario, graph, profile)
