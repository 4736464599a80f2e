"""What to change in a model. Every gain comes from editing the graph and estimating it again."""

from npuscope.analysis.advice.findings import advise_graph, quick_findings

__all__ = ["advise_graph", "quick_findings"]
