"""From what the user named to a checked graph."""

import os
from collections.abc import Sequence
from pathlib import Path

from npuscope.files import read_limited
from npuscope.graph.model import Graph
from npuscope.graph.reader import MAX_MODEL_BYTES, read_graph

ModelSource = str | os.PathLike[str] | Graph
"""A path, `sample:NAME`, or a graph that is already loaded."""


def load_graph(source: ModelSource, input_shapes: Sequence[str] = ()) -> Graph:
    if isinstance(source, Graph):
        return source
    path = Path(source)
    # A file name that is not UTF-8 holds surrogates, which JSON and databases refuse.
    name = path.name.encode(errors="replace").decode()
    return read_graph(read_limited(path, MAX_MODEL_BYTES, "a model"), name, input_shapes)
