"""Settles a model's shapes: those that the user gives, those assumed, and those that follow from them."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from npuscope.errors import InputError
from npuscope.graph.checks import check_ranks, describe
from npuscope.graph.decode import MAX_ELEMENTS
from npuscope.graph.edits.rewrite import rewrite, with_subgraphs
from npuscope.graph.flat import DamageError
from npuscope.graph.model import Graph, Shape, Tensor, format_shape
from npuscope.graph.operators import DETECTION
from npuscope.graph.propagate import Propagation, propagate
from npuscope.graph.refit import Refitter
from npuscope.graph.shapes import ShapeError
from npuscope.graph.writer import require_weights, write_graph
from npuscope.options import INPUT_SHAPES
from npuscope.profile import Notice

_SIZES = re.compile(r"[\[(]?\s*(\d{1,9}(?:\s*[x,\u00d7]\s*\d{1,9})*)\s*,?\s*[\])]?", re.IGNORECASE | re.ASCII)
_NAMES_SHOWN = 4


def settle_shapes(graph: Graph, input_shapes: Sequence[str]) -> Graph:
    """The graph with consistent shapes, a file that holds them, and a warning for each assumption."""
    if input_shapes:
        graph = replace(graph, input_shapes=as_texts(input_shapes))
    given = _parse(graph, graph.input_shapes)
    given = {tensor: shape for tensor, shape in given.items() if tensor.signature or shape != tensor.shape}
    try:
        result = _as_given(graph, given) if given else _as_stored(graph)
    except InputError:
        if graph.compilation or not (exported := reexported(graph, given)):
            raise
        message = (
            "Some of its weights depend on the input size, so it is estimated as a new export would be. "
            "No file can be written or run at this size: export the model at it."
        )
        warnings = (*_assumed_sizes(graph, given), Notice(code="resized_model", message=message))
        return replace(exported, data=write_graph(exported), warnings=warnings)
    warnings = tuple(_warnings(graph, given, result))
    if not given and not result.changed:
        check_ranks(graph)
        return replace(graph, warnings=warnings)
    settled = _resized(graph, result)
    return replace(settled, data=write_graph(settled), warnings=warnings)


def require_sizes(graph: Graph, verb: str) -> None:
    """For work that fixes the model's sizes in a file. An open batch size is taken as it is stored."""
    require_weights(graph, verb)
    for tensor in graph.main.inputs:
        if tensor.signature and -1 in (tensor.signature[1:] or tensor.signature):
            raise InputError(
                f"The input {tensor.name!r} of {graph.name} has an open size ({format_shape(tensor.signature)}).\n"
                f"Give the size to {verb} it for with {INPUT_SHAPES}."
            )


def reexported(graph: Graph, shapes: Mapping[Tensor, Shape]) -> Graph | None:
    """The same architecture at other input sizes, for estimates only. `None` if they do not fit it."""
    try:
        result = propagate(graph, shapes, Refitter(new_weights=True))
        resized = _resized(graph, result)
    except (ShapeError, DamageError):
        return None
    if any(not each.is_custom for each in result.unfollowed):
        return None
    # The weights that were replaced would still count.
    pruned = rewrite(resized, resized.main.operators).graph
    size_bytes = graph.size_bytes + pruned.weights_bytes - graph.weights_bytes
    return replace(pruned, size_bytes=size_bytes, needs_export=True)


def _resized(graph: Graph, result: Propagation) -> Graph:
    resized = with_subgraphs(graph, result.subgraphs)
    check_ranks(resized)
    return resized


def _as_stored(graph: Graph) -> Propagation:
    try:
        return propagate(graph, {})
    except ShapeError as error:
        if any(tensor.signature for tensor in graph.main.inputs):  # it need not work at the assumed size
            return Propagation(list(graph.subgraphs))
        raise DamageError(str(error)) from None


def _as_given(graph: Graph, given: dict[Tensor, Shape]) -> Propagation:
    sizes = ", ".join(map(format_shape, given.values()))
    if graph.compilation:
        raise InputError(
            f"{graph.name} is compiled for one input size. Give the original model to resize it."
        )
    is_fixed = any(
        wanted != size != -1
        for tensor, shape in given.items()
        for wanted, size in zip(shape, tensor.signature or tensor.shape, strict=True)
    )
    try:
        result = propagate(graph, given, Refitter(new_weights=False) if is_fixed else None)
        _resized(graph, result)
    except (ShapeError, DamageError) as error:
        raise InputError(
            f"{graph.name} cannot take {sizes}, because {error}.\nChoose another size, or export the model at this one."
        ) from None
    # SSD's post-processing holds an anchor for each box of the old size.
    if lost := next((each for each in result.unfollowed if not each.is_custom or each.op == DETECTION), None):
        raise InputError(
            f"The size after {describe(lost)} of {graph.name} cannot be worked out for {sizes}.\n"
            "Export the model at that size."
        )
    return result


def as_texts(input_shapes: Sequence[str]) -> tuple[str, ...]:
    """From Python, a shape may come as a tuple, and a lone one without its list."""
    lone = isinstance(input_shapes, str) or any(isinstance(each, int) for each in input_shapes)
    return tuple(map(str, [input_shapes] if lone and input_shapes else input_shapes))


def parse_shapes(input_shapes: Sequence[str]) -> list[tuple[str, Shape]]:
    """Each shape after the name of its input, which is empty if none was given."""
    shapes = []
    for text in as_texts(input_shapes):
        name, _, sizes = text.rpartition("=")
        match = _SIZES.fullmatch(sizes.strip())
        shape = tuple(map(int, re.findall(r"\d+", match[1]))) if match else (0,)
        if not 0 < math.prod(shape) <= MAX_ELEMENTS:
            raise InputError(
                f"Cannot use {text!r} as an input shape. Write it like 1x224x224x3 or NAME=1x224x224x3."
            )
        shapes.append((name.strip(), shape))
    return shapes


def _parse(graph: Graph, texts: Sequence[str]) -> dict[Tensor, Shape]:
    inputs = graph.main.inputs
    named: dict[Tensor, Shape] = {}
    in_order: list[Shape] = []
    for name, shape in parse_shapes(texts):
        if not name:
            in_order.append(shape)
        elif named.setdefault(_input_named(graph, name), shape) != shape:
            raise InputError(f"The input {name!r} is given two shapes. Give it one.")
    others = [tensor for tensor in inputs if tensor not in named]
    if len(in_order) != len(others):
        others = [tensor for tensor in others if tensor.signature]
    if len(in_order) == 1 != len(others):
        others = [each for each in inputs if each not in named and len(each.shape) == len(in_order[0])]
    if in_order and len(in_order) != len(others):
        raise InputError(
            f"Cannot tell which input each shape is for. Write NAME=SHAPE; {_inputs_text(graph)}."
        )
    named.update(zip(others, in_order, strict=False))
    for tensor, shape in named.items():
        if len(shape) != len(tensor.shape):
            raise InputError(
                f"The input {tensor.name!r} has {len(tensor.shape)} dimensions ({_declared(tensor)}), "
                f"but {format_shape(shape)} has {len(shape)}. Give a size for each."
            )
    return named


def keras_name(tensor: Tensor) -> str:
    """`image` for the input `serving_default_image:0`."""
    return re.sub(r"^serving_default_|:\d+$", "", tensor.name)


def _input_named(graph: Graph, name: str) -> Tensor:
    inputs = graph.main.inputs
    exact = [tensor for tensor in inputs if tensor.name == name]
    short = [tensor for tensor in inputs if keras_name(tensor) == name]
    if not exact + short:
        raise InputError(f"{graph.name} has no input {name!r}; {_inputs_text(graph)}.")
    return (exact + short)[0]


def _declared(tensor: Tensor) -> str:
    return format_shape(tensor.signature or tensor.shape)


def _inputs_text(graph: Graph) -> str:
    inputs = graph.main.inputs
    names = ", ".join(f"{tensor.name!r} ({_declared(tensor)})" for tensor in inputs[:_NAMES_SHOWN])
    return f"its inputs are {names or 'none'}{', ...' * (len(inputs) > _NAMES_SHOWN)}"


def _assumed_sizes(graph: Graph, given: Mapping[Tensor, Shape]) -> Iterator[Notice]:
    assumed = [tensor for tensor in graph.main.inputs if tensor.signature and tensor not in given]
    for tensor in assumed[:_NAMES_SHOWN]:
        size = format_shape(tensor.shape)
        if -1 in (tensor.signature or ())[1:] or len(tensor.shape) == 1:
            message = (
                f"The input {tensor.name!r} is dynamic ({_declared(tensor)}), and every figure assumes {size}. "
                f"Give the real size with {INPUT_SHAPES}."
            )
            yield Notice(code="guessed_size", message=message)
        else:
            message = f"The batch size of {tensor.name!r} is dynamic, so {size} is assumed."
            yield Notice(code="dynamic_shape", message=message)


def _warnings(graph: Graph, given: Mapping[Tensor, Shape], result: Propagation) -> Iterator[Notice]:
    assumed = list(_assumed_sizes(graph, given))
    yield from assumed
    # An open batch size marks every tensor as dynamic, and has been mentioned.
    stored = result.unfollowed + [
        operator
        for operator in result.data_dependent
        if not assumed or any(-1 in (tensor.signature or ())[1:] for tensor in operator.outputs)
    ]
    if stored:
        size = format_shape(stored[0].outputs[0].shape)
        message = f"The size after {describe(stored[0])} is known only at run time, so the stored {size} is assumed."
        yield Notice(code="guessed_size", message=message)
    if result.refitted:
        kinds = ", ".join(dict.fromkeys(operator.op for operator in result.refitted))
        message = (
            f"The file fixes its input size, so its {kinds} layers were resized as a new export would be."
        )
        yield Notice(code="resized_model", message=message)
    if result.changed and not given and not assumed:
        message = (
            f"The stored shapes of {result.changed} of the tensors do not follow from the input, so they were "
            "worked out again. TFLite Micro needs a file with the right ones: export the model again."
        )
        yield Notice(code="stale_shapes", message=message)
