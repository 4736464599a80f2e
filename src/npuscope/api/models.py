"""Loading a model, and saying what is in it."""

from collections.abc import Sequence
from dataclasses import replace

from npuscope.errors import InputError
from npuscope.graph.edits.rewrite import without
from npuscope.graph.load import ModelSource, load_graph
from npuscope.graph.model import Graph
from npuscope.graph.reader import MAX_MODEL_BYTES, read_graph
from npuscope.graph.samples import SAMPLE_NAMES
from npuscope.graph.summary import summarise
from npuscope.graph.writer import write_graph
from npuscope.results.inspection import Inspection

__all__ = [
    "MAX_MODEL_BYTES",
    "SAMPLE_NAMES",
    "Graph",
    "ModelSource",
    "inspect",
    "load_model",
    "read_model",
    "trim",
]


def load_model(source: ModelSource, *, input_shapes: Sequence[str] = ()) -> Graph:
    """The checked graph of a path or `sample:NAME`, which any other function takes in their place."""
    return load_graph(source, input_shapes)


def read_model(data: bytes, name: str, *, input_shapes: Sequence[str] = ()) -> Graph:
    """The checked graph of a file's content, such as an upload."""
    return read_graph(data, name, input_shapes)


def inspect(model: ModelSource, *, input_shapes: Sequence[str] = ()) -> Inspection:
    """A model's operators, shapes, types, MACs and weights, and for a compiled file its compiler and target."""
    return summarise(load_graph(model, input_shapes))


def trim(model: ModelSource, operators: Sequence[int], *, input_shapes: Sequence[str] = ()) -> bytes:
    """A file of the model without these operators, such as the `trimmable` ones of `advise`.

    What they read becomes an output, and what they wrote an input. No weight changes.
    """
    graph = load_graph(model, input_shapes)
    every = graph.main.operators
    if strays := [at for at in operators if not 0 <= at < len(every)]:
        raise InputError(f"{graph.name} has no operator {strays[0]}. Its last is {len(every) - 1}.")
    edit = without(graph, [every[at] for at in sorted(set(operators))])
    if edit is None:
        raise InputError(f"Without those operators, {graph.name} would compute nothing. Keep more of them.")
    # This entry describes the old inputs and outputs to TFLite's task library.
    metadata = {name: content for name, content in edit.graph.metadata.items() if name != "TFLITE_METADATA"}
    return read_graph(write_graph(replace(edit.graph, metadata=metadata)), graph.name).data
