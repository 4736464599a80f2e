"""Graph and target to profile."""

from npuscope.estimators.assemble import assemble
from npuscope.estimators.options import Options
from npuscope.estimators.scenario import prepare
from npuscope.estimators.schedule import schedule
from npuscope.graph.model import Graph
from npuscope.profile import Profile
from npuscope.progress import Progress, quiet
from npuscope.targets.schema import Target


def estimate_graph(graph: Graph, target: Target, options: Options, progress: Progress = quiet) -> Profile:
    """A simulated profile, with no findings."""
    scenario = prepare(graph, target, options)
    return assemble(scenario, schedule(scenario, progress))
