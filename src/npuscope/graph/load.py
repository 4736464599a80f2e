"""From what the user named to a checked graph."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from npuscope.errors import InputError
from npuscope.files import read_limited
from npuscope.graph import samples
from npuscope.graph.model import Graph
from npuscope.graph.reader import MAX_MODEL_BYTES, read_graph
from npuscope.outputs import note_model

ModelSource = str | os.PathLike[str] | Graph
"""A path, `sample:NAME`, or a graph that is already loaded."""


def load_graph(source: ModelSource, input_shapes: Sequence[str] = (), signature: str | None = None) -> Graph:
    if isinstance(source, Graph):
        note_model(source.size_bytes, source.sha256)
        if not input_shapes and signature is None:
            return source
        graph = read_graph(source.data, source.name, input_shapes, signature or source.signature)
        return replace(
            graph,
            sha256=source.sha256,
            size_bytes=source.size_bytes + graph.size_bytes - len(source.data),
            needs_export=graph.needs_export or source.needs_export,
        )
    if isinstance(source, str) and source.lower().startswith(samples.PREFIX):
        return read_graph(samples.sample_bytes(source), source.lower(), input_shapes, signature)
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"A model is a path, sample:NAME or a graph, not {type(source).__name__}.\n"
            "For a file's content, give npuscope.read_model(data, name)."
        )
    path = Path(source)
    # A file name that is not UTF-8 holds surrogates, which JSON and databases refuse.
    name = path.name.encode(errors="replace").decode()
    return read_graph(read_limited(path, MAX_MODEL_BYTES, "a model"), name, input_shapes, signature)
