from npuscope.graph.matching import is_graph, match_converted

__all__ = ["is_graph", "match_converted"]
