"""Loading a model, and saying what is in it."""

from collections.abc import Sequence

from npuscope.graph.load import ModelSource, load_graph
from npuscope.graph.model import Graph
from npuscope.graph.reader import MAX_MODEL_BYTES, read_graph
from npuscope.graph.samples import SAMPLE_NAMES
from npuscope.graph.summary import summarise
from npuscope.results.inspection import Inspection

__all__ = ["MAX_MODEL_BYTES", "SAMPLE_NAMES", "Graph", "ModelSource", "inspect", "load_model", "read_model"]


def load_model(source: ModelSource, *, input_shapes: Sequence[str] = ()) -> Graph:
    """The checked graph of a path or `sample:NAME`, which any other function takes in their place."""
    return load_graph(source, input_shapes)


def read_model(data: bytes, name: str, *, input_shapes: Sequence[str] = ()) -> Graph:
    """The checked graph of a file's content, such as an upload."""
    return read_graph(data, name, input_shapes)


def inspect(model: ModelSource, *, input_shapes: Sequence[str] = ()) -> Inspection:
    """A model's operators, shapes, types, MACs and weights, and for a compiled file its compiler and target."""
    return summarise(load_graph(model, input_shapes))
