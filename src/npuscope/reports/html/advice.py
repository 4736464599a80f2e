"""An advice in HTML."""

from markupsafe import Markup

from npuscope.reports.html.page import fragment, whole_page
from npuscope.reports.optimization import outlook_text
from npuscope.reports.tables import advice as words
from npuscope.results.advice import Advice


def advice_fragment(advice: Advice) -> Markup:
    outlook = advice.optimized and outlook_text(advice.optimized)
    return fragment("advice_report.html", advice=advice, words=words, outlook=outlook)


def advice_html(advice: Advice) -> str:
    return whole_page("Advice", f"{advice.model.name} on {advice.target}", advice_fragment(advice))
