"""The last steps for any measured run, whichever program ran the model."""

from npuscope.graph.matching import match_converted
from npuscope.graph.model import Graph
from npuscope.importers.model_facts import describe_nodes
from npuscope.importers.nodes import lay_out, mark_fallbacks
from npuscope.importers.target_facts import apply_target
from npuscope.measure.readings.board import target_id
from npuscope.measure.readings.report import BoardFacts
from npuscope.profile import FELL_BACK, Notice, Profile
from npuscope.targets.schema import Target


def finish_profile(
    profile: Profile, board: BoardFacts, *, graph: Graph | None, original: Graph | None, target: Target | None
) -> None:
    if profile.engine in ("npu", "gpu"):
        mark_fallbacks(profile)
    if graph and original:
        describe_original(profile, graph, original)
    profile.target = target_id(board)
    if target:
        apply_target(profile, target)
        warn_untried(profile, f"the {target.name}")
    elif profile.accelerator:
        warn_untried(profile, profile.accelerator)
    lay_out(profile)


def describe_original(profile: Profile, graph: Graph, original: Graph) -> None:
    """Make the nodes speak of the user's own file, where it was compiled into `graph` for the run."""
    if graph is not original:
        covers = match_converted(graph, original).operators
        tied = [node for node in profile.nodes if node.operators]
        for node in tied:
            parts = [covers[index] for index in node.operators]
            node.operators = sorted(index for part in parts for index in part) if all(parts) else []
        if not all(node.operators for node in tied):
            profile.warn("untied_layers", "The compiled model does not show which operators some nodes hold.")
    describe_nodes(profile, original)


def fell_back(profile: Profile, reason: str) -> None:
    """Say first of all that an accelerator was wanted, and not used."""
    message = f"The whole model ran on the CPU: {reason.rstrip('.')}."
    profile.warnings.insert(0, Notice(code=FELL_BACK, message=message))
    mark_fallbacks(profile, "The accelerator took no part of the model")


def warn_untried(profile: Profile, hardware: str) -> None:
    profile.warn(
        "untried_on_hardware",
        f"Measuring on {hardware} has been tested only against stand-ins, not on real hardware. "
        "Check the result against the raw log.",
    )
