"""A profile in HTML."""

from markupsafe import Markup

from npuscope.profile import Profile
from npuscope.reports import columns, wording
from npuscope.reports.breakdown import Breakdown
from npuscope.reports.html import profile_charts as charts
from npuscope.reports.html.page import fragment, whole_page


def profile_fragment(profile: Profile) -> Markup:
    breakdown = Breakdown(profile)
    costed = [row for row in breakdown.layers if row.cost]
    # Enough layers to fill the space beside the table of operator types.
    named = min(max(5, len(breakdown.by_op) - 5), 15)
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
        columns=columns,
        details=columns.detail_columns(breakdown, finer=True),
        slowest=sorted(costed, key=lambda row: -(row.cost or 0))[:named],
        largest_share=max((row.share or 0 for row in costed), default=0) or 1,
        timeline=charts.timeline(profile, breakdown),
        by_layer=charts.cost_by_layer(breakdown),
        other_charts=[chart for chart in others if chart],
        pipeline_timeline=charts.pipeline_timeline(profile, breakdown),
        device_facts=device,
    )


def profile_html(profile: Profile) -> str:
    return whole_page("Profile", wording.run_title(profile), profile_fragment(profile))
