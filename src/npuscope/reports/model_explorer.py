"""A profile as node data for Google's Model Explorer, which colours the model's graph with it."""

import json
from collections import defaultdict

from npuscope.errors import InputError
from npuscope.options import MODEL
from npuscope.profile import Profile
from npuscope.reports.breakdown import Breakdown
from npuscope.reports.text import printable
from npuscope.reports.wording import kind_text, run_title

_GRADIENT = [
    {"stop": 0, "bgColor": "#ffffcc"},
    {"stop": 0.5, "bgColor": "#fd8d3c"},
    {"stop": 1, "bgColor": "#bd0026"},
]


def profile_overlay(profile: Profile) -> str:
    breakdown = Breakdown(profile)
    # Model Explorer's TFLite adapter gives each operator its index as its id. It sums values by group,
    # so a node that covers several operators is divided between them instead of being counted for each.
    costs: dict[int, float] = defaultdict(float)
    for row in breakdown.rows:
        if row.depth == 0:
            parts = [child for child in breakdown.children(row.node) if child.operators]
            for node in [child for child in parts if breakdown.cost(child) is not None] or [row.node]:
                if (cost := breakdown.cost(node)) is not None:
                    for index in node.operators:
                        costs[index] += cost / len(node.operators)
    if not costs:
        raise InputError(
            "No timed node of this run is tied to an operator of its model, so there is nothing to overlay.\n"
            f"For an imported run, import it again with {MODEL}."
        )
    unit = "cycles" if breakdown.in_cycles else "ms"
    overlay = {
        "name": f"{printable(run_title(profile))} ({kind_text(profile.latency)} {unit})",
        "results": {str(index): {"value": float(f"{costs[index]:.6g}")} for index in sorted(costs)},
        "gradient": _GRADIENT,
    }
    return json.dumps(overlay, indent=2) + "\n"
