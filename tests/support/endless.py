"""A model that never returns."""

from npuscope.graph.builder import ModelBuilder


def endless_model():
    """A WHILE whose condition, x == x, always holds."""
    condition, body, main = (ModelBuilder(dtype="int32") for _ in range(3))
    x = condition.input((1,))
    holds = condition.op("EQUAL", [x, x], dtype="bool")
    y = body.input((1,))
    same = body.op("MAXIMUM", [y, y])
    loop = {
        "condSubgraphIndex": main.subgraph(condition, holds),
        "bodySubgraphIndex": main.subgraph(body, same),
    }
    return main.to_bytes(main.op("WHILE", [main.input((1,))], **loop))
