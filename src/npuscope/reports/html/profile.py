"""A profile in HTML."""

from markupsafe import Markup

from npuscope.profile import Profile
from npuscope.reports import wording
from npuscope.reports.breakdown import Breakdown
from npuscope.reports.html import profile_charts as charts
from npuscope.reports.html.graph import Picture
from npuscope.reports.html.page import fragment, whole_page
from npuscope.reports.tables import nodes, pipeline


def profile_fragment(profile: Profile) -> Markup:
    breakdown = Breakdown(profile)
    # Enough layers to fill the space beside the table of operator types.
    named = min(max(5, (len(breakdown.by_op) + 5) * 3 // 5), 12)
    others = (
        charts.memory(profile, breakdown),
        charts.ddr(breakdown),
        charts.utilisation(breakdown),
        charts.samples(profile),
    )
    device = wording.setting_facts(profile.device.details) if profile.device else []
    return fragment(
        "profile.html",
        profile=profile,
        breakdown=breakdown,
        nodes=nodes,
        pipeline=pipeline,
        slowest=nodes.slowest_table(breakdown, named),
        picture=Picture(profile, breakdown),
        arena_map=charts.arena_map(profile),
        timeline=charts.timeline(profile, breakdown),
        by_layer=charts.cost_by_layer(breakdown),
        other_charts=[chart for chart in others if chart],
        pipeline_timeline=charts.pipeline_timeline(profile, breakdown),
        device_facts=device,
    )


def profile_html(profile: Profile) -> str:
    return whole_page("Profile", wording.run_title(profile), profile_fragment(profile))
