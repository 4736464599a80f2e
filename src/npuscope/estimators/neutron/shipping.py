"""What goes to a board with a Neutron: the converted model, or the command that makes it."""

from dataclasses import dataclass

from npuscope.compilers.neutron import command_line
from npuscope.estimators.assemble import assemble
from npuscope.estimators.neutron.vendor import compiler_flags
from npuscope.estimators.options import Options
from npuscope.estimators.run import best_schedule
from npuscope.estimators.scenario import prepare
from npuscope.graph.model import Graph
from npuscope.profile import Profile
from npuscope.progress import Progress, quiet
from npuscope.targets.schema import Target


@dataclass(frozen=True)
class Shipment:
    profile: Profile
    """Its `memory` has the arena, code and flash: those of `model`, or modelled if there is none."""
    model: Graph | None
    """The user's conversion, or else the installed compiler's. Its `data` is the file."""
    command: str
    """The command line that converts the model, for a shell."""


def shipment(
    graph: Graph,
    target: Target,
    options: Options,
    converted: Graph | None = None,
    progress: Progress = quiet,
    *,
    source: str | None = None,
) -> Shipment:
    """`source` is the model's path, for the command."""
    scenario = prepare(graph, target, options)
    plan = best_schedule(scenario, progress, converted)
    command = command_line(source or graph.name, target, compiler_flags(scenario))
    return Shipment(assemble(scenario, plan), plan.converted, command)
