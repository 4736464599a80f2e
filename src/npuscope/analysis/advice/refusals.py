"""What stops a model from running at all, which comes before any other advice."""

from npuscope.analysis.advice.lab import Lab, accelerated
from npuscope.analysis.advice.repairs import refused
from npuscope.estimators.refusal import by_remedy, describe
from npuscope.profile import Finding


def blocking_findings(lab: Lab) -> list[Finding]:
    """One for each change that is needed, whether or not an edit of ours can make it."""
    nodes = {
        describe(group): [lab.node(each.operator).id for each in group if not each.subgraph]
        for group in by_remedy(refused(lab.graph, lab.target, accelerated(lab.profile)))
    }
    # An engine's own refusals are only among the warnings.
    blocking = [each for each in lab.profile.warnings if each.effect == "cannot_run" or each.message in nodes]
    blocking.sort(key=lambda warning: warning.effect != "cannot_run")
    return [
        Finding(code=each.code, message=each.message, nodes=nodes.get(each.message, [])) for each in blocking
    ]
