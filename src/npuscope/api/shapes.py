"""The input sizes that a model leaves to its user."""

from npuscope.graph.model import Graph, format_shape

_EXAMPLE_SIDE = 224


def example_shapes(graph: Graph) -> list[str]:
    """An example for each input that has an open size stored as 1, besides its batch, unless sizes were given."""
    inputs, examples = () if graph.input_shapes else graph.main.inputs, []
    for tensor in inputs:
        sizes = zip(tensor.signature or tensor.shape, tensor.shape, strict=False)
        shape = tuple(
            _EXAMPLE_SIDE if axis and each == (-1, 1) else each[1] for axis, each in enumerate(sizes)
        )
        if shape != tuple(tensor.shape):
            name = f"{tensor.name}=" if len(inputs) > 1 else ""
            examples.append(name + format_shape(shape))
    return examples
