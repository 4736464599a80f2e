"""Graph and target to profile."""

from npuscope.estimators.assemble import assemble
from npuscope.estimators.neutron.vendor import with_compiler
from npuscope.estimators.options import Options
from npuscope.estimators.scenario import Scenario, prepare
from npuscope.estimators.schedule import Schedule, schedule
from npuscope.graph.model import Graph
from npuscope.graph.precision import is_float_model
from npuscope.profile import Profile
from npuscope.progress import Progress, quiet
from npuscope.targets.schema import Target


def estimate_graph(graph: Graph, target: Target, options: Options, progress: Progress = quiet) -> Profile:
    """A simulated profile, with no findings."""
    scenario = prepare(graph, target, options)
    return assemble(scenario, _vendor_schedule(scenario, progress) or schedule(scenario, progress))


def _vendor_schedule(scenario: Scenario, progress: Progress) -> Schedule | None:
    npu, options = scenario.accelerator, scenario.options
    if npu is None or npu.family != "neutron" or not (options.vendor_tools and options.compile):
        return None
    return None if is_float_model(scenario.graph.main) else with_compiler(scenario, npu, progress)
