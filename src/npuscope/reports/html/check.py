"""A check in HTML."""

from markupsafe import Markup

from npuscope.reports.html.page import fragment
from npuscope.results.check import Check


def check_fragment(check: Check) -> Markup:
    return fragment("check.html", check=check)
