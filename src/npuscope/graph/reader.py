"""Reads a `.tflite` file. Vela and LiteRT crash on damaged models, so nothing reaches them unchecked."""

from collections.abc import Sequence
from dataclasses import replace

from npuscope.errors import InputError
from npuscope.graph import formats
from npuscope.graph.checks import check_structure
from npuscope.graph.decode import decode
from npuscope.graph.flat import DamageError, OverrunError
from npuscope.graph.model import Graph
from npuscope.graph.signatures import signature_notes, with_signature
from npuscope.graph.sizing import settle_shapes
from npuscope.units import format_bytes

MAX_MODEL_BYTES = 512 << 20


def read_graph(
    data: bytes, name: str, input_shapes: Sequence[str] = (), signature: str | None = None
) -> Graph:
    """The checked graph of a model file. Its constants are views of `data`, not copies."""
    if len(data) > MAX_MODEL_BYTES:
        raise InputError(f"{name} is larger than {format_bytes(MAX_MODEL_BYTES)}, the limit for a model.")
    data = bytes(data)
    if not formats.has_identifier(data):
        raise InputError(formats.describe_foreign(data, name))
    try:
        graph = decode(data, name)
        check_structure(graph)
        if signature is not None:
            graph = with_signature(graph, signature)
            check_structure(graph)
        graph = settle_shapes(graph, input_shapes)
        return replace(graph, warnings=(*signature_notes(graph), *graph.warnings))
    except DamageError as error:
        overrun = isinstance(error, OverrunError)
        raise InputError(formats.describe_damage(data, name, str(error), overrun=overrun)) from None
