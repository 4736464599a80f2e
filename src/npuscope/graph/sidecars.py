"""The files beside a trimmed model that hold what was cut from it: NAME.tail.tflite and NAME.head.tflite."""

import hashlib
import os
from dataclasses import replace
from pathlib import Path

from npuscope.errors import InputError
from npuscope.graph.edits.trim import Parts
from npuscope.graph.load import ModelSource, load_graph
from npuscope.graph.model import Graph, Tensor
from npuscope.graph.writer import rewritten_file
from npuscope.outputs import FileName, writing

# Each names its model, so that one left over from an earlier run is not taken.
_MODEL_HASH = "npuscope_model_sha256"


def sidecar_path(model: FileName, side: str) -> Path:
    path = Path(model)
    return path.parent / f"{path.name.removesuffix('.tflite')}.{side}.tflite"


def write_parts(parts: Parts, output: FileName, model: bytes) -> list[str]:
    """Writes `model`, which is the file of `parts.model`, and its sidecars. Gives their paths, the model's first."""
    sides = {"tail": parts.tail}
    if parts.head and not _only_rescales(parts.head):
        sides["head"] = parts.head
    metadata: dict[str, bytes | memoryview] = {_MODEL_HASH: hashlib.sha256(model).hexdigest().encode()}
    files = {
        sidecar_path(output, side): rewritten_file(replace(part, metadata=metadata))
        for side, part in sides.items()
        if part
    }
    with writing(*files) as write:
        # The model comes last, so that it never stands there without them.
        for path, data in (*files.items(), (output, model)):
            write(path, data)
    return [os.fspath(path) for path in (output, *files)]


def find_parts(model: Graph, source: ModelSource, tail: ModelSource | None = None) -> Parts:
    """The model with the sidecars that were written for it, or with `tail` and the head beside that."""
    if tail is None:
        return Parts(model, _beside(source, "head", model.sha256), _beside(source, "tail", model.sha256))
    graph = load_graph(tail)
    if list(map(_form, graph.main.inputs)) != list(map(_form, model.main.outputs)):
        raise InputError(
            f"{graph.name} does not take what {model.name} returns.\n"
            "Give the tail that was written with the model, or with the one that it was compiled from."
        )
    trimmed = tail if isinstance(tail, Graph) else os.fspath(tail).removesuffix(".tail.tflite")
    return Parts(model, _beside(trimmed, "head", _model_hash(graph)), graph)


def _beside(source: ModelSource, side: str, sha256: str) -> Graph | None:
    if isinstance(source, Graph) or not os.path.isfile(path := sidecar_path(source, side)):
        return None
    graph = load_graph(path)
    return graph if _model_hash(graph) == sha256 else None


def _model_hash(sidecar: Graph) -> str:
    return bytes(sidecar.metadata.get(_MODEL_HASH, b"")).decode(errors="replace")


def _form(tensor: Tensor) -> tuple[object, ...]:
    return tensor.elements, tensor.dtype, None if tensor.is_float else tensor.quantisation


def _only_rescales(head: Graph) -> bool:
    """Then the scale of the model's new input says all that it did."""
    return all(operator.op in ("QUANTIZE", "DEQUANTIZE", "RESHAPE") for operator in head.main.operators)
