"""What goes to a board with a Neutron: the converted model, or the command that makes it."""

from dataclasses import dataclass

from npuscope.compilers.neutron import command_line
from npuscope.estimators.assemble import assemble
from npuscope.estimators.neutron.support import most_fallbacks
from npuscope.estimators.neutron.vendor import compiler_flags
from npuscope.estimators.options import Options
from npuscope.estimators.run import best_schedule
from npuscope.estimators.scenario import prepare
from npuscope.graph.compiled import COMPILED_OPS
from npuscope.graph.model import Graph, Operator
from npuscope.profile import Profile
from npuscope.progress import Progress, quiet
from npuscope.targets.schema import Target


@dataclass(frozen=True)
class Shipment:
    profile: Profile
    """Its `memory` has the arena, code and flash: those of `model`, or modelled if there is none."""
    model: Graph | None
    """The user's conversion, or else the installed compiler's. Its `data` is the file."""
    cpu_operators: list[Operator]
    """Those that need a kernel beside NeutronGraph. With no `model`, all that any release may leave."""
    command: str
    """The command line that converts the model, for a shell."""
    fetches_weights: bool
    """Whether the weights stay in flash, so that NXP's kernel must be built with EXTERNAL_MEM."""


def shipment(
    graph: Graph, target: Target, options: Options, converted: Graph | None = None, progress: Progress = quiet
) -> Shipment:
    scenario = prepare(graph, target, options)
    plan = best_schedule(scenario, progress, converted)
    parts = (plan.converted or graph).subgraphs
    operators = [each for part in parts for each in part.operators if each.op not in COMPILED_OPS]
    if plan.converted is None and (npu := scenario.accelerator):
        reasons = most_fallbacks(graph.main, npu, [step.fallback_reason for step in plan.steps])
        taken = {each for each in graph.main.operators if not reasons[each.index]}
        operators = [each for each in operators if each not in taken]
    return Shipment(
        assemble(scenario, plan),
        plan.converted,
        operators,
        command_line(graph.name, target, compiler_flags(scenario)),
        scenario.fetches_weights,
    )
