"""An optimised model in HTML: the verdict or the failure, before and after, the changes, and the proof."""

from markupsafe import Markup

from npuscope.reports import optimization as words
from npuscope.reports.html.page import fragment
from npuscope.results.optimization import Optimization


def optimization_fragment(result: Optimization) -> Markup:
    return fragment("optimization.html", result=result, words=words)
