"""Loading a model, and saying what is in it."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from npuscope.errors import InputError
from npuscope.files import read_limited
from npuscope.graph.edits.trim import without
from npuscope.graph.formats import HEAD_BYTES, is_onnx
from npuscope.graph.load import ModelSource, load_graph
from npuscope.graph.model import Graph
from npuscope.graph.reader import MAX_MODEL_BYTES, read_graph
from npuscope.graph.samples import SAMPLE_NAMES
from npuscope.graph.sizing import as_texts, parse_shapes
from npuscope.graph.writer import rewritten_file
from npuscope.progress import Progress, quiet
from npuscope.results.inspection import Inspection

__all__ = [
    "MAX_MODEL_BYTES",
    "SAMPLE_NAMES",
    "Graph",
    "ModelSource",
    "inspect",
    "install_onnx_converter",
    "load_model",
    "parse_shapes",
    "read_model",
    "trim",
]


def load_model(
    source: ModelSource,
    *,
    input_shapes: Sequence[str] = (),
    signature: str | None = None,
    progress: Progress = quiet,
) -> Graph:
    """The checked graph of a path or `sample:NAME`, which any other function takes in their place.

    Of several signatures, the figures are for `signature`, or else for that of the main subgraph.
    An ONNX model is converted, and the graph's `data` is then a float `.tflite` file.
    """
    if not isinstance(source, str | os.PathLike) or not _holds_onnx(Path(source)):
        return load_graph(source, input_shapes, signature)
    path = Path(source)
    data, name = read_limited(path, MAX_MODEL_BYTES, "a model"), path.name.encode(errors="replace").decode()
    return load_graph(_converted(data, name, path.parent, input_shapes, progress), (), signature)


def _converted(
    data: bytes, name: str, folder: Path | None, input_shapes: Sequence[str], progress: Progress = quiet
) -> Graph:
    from npuscope.compilers import onnx

    graph = onnx.convert(data, name, folder, input_shapes, progress)
    return replace(graph, input_shapes=as_texts(input_shapes))


def _holds_onnx(path: Path) -> bool:
    # A pipe can be read only once, and the reader has the words for a file that cannot be read.
    if not os.path.isfile(path):
        return False
    with suppress(OSError), path.open("rb") as file:
        return is_onnx(file.read(HEAD_BYTES))
    return False


def read_model(data: bytes, name: str, *, input_shapes: Sequence[str] = ()) -> Graph:
    """The checked graph of a file's content, such as an upload."""
    if not is_onnx(data):
        return read_graph(data, name, input_shapes)
    return _converted(data, name, None, input_shapes)


def install_onnx_converter(*, progress: Progress = quiet) -> None:
    """Download onnx2tf into an environment of its own, in the data folder. It takes about 600 MB."""
    from npuscope.compilers import onnx_tool

    onnx_tool.install(progress)


def inspect(
    model: ModelSource,
    *,
    input_shapes: Sequence[str] = (),
    signature: str | None = None,
    progress: Progress = quiet,
) -> Inspection:
    """A model's operators, shapes, types, MACs and weights, and for a compiled file its compiler and target."""
    from npuscope.graph.summary import summarise

    return summarise(load_model(model, input_shapes=input_shapes, signature=signature, progress=progress))


def trim(model: ModelSource, operators: Sequence[int], *, input_shapes: Sequence[str] = ()) -> bytes:
    """A file of the model without these operators, such as the `trimmable` ones of `advise`.

    What they read becomes an output, and what they wrote an input. No weight changes, and the signatures' names
    and the packed labels stay.
    """
    graph = load_model(model, input_shapes=input_shapes)
    every = graph.main.operators
    if strays := [at for at in operators if not 0 <= at < len(every)]:
        raise InputError(f"{graph.name} has no operator {strays[0]}. Its last is {len(every) - 1}.")
    edit = without(graph, [every[at] for at in sorted(set(operators))])
    if edit is None:
        raise InputError(f"Without those operators, {graph.name} would compute nothing. Keep more of them.")
    return read_graph(rewritten_file(edit.graph), graph.name).data
