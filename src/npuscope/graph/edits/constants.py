"""Exact changes to a whole subgraph: its shapes, its index types, and how its constants are described."""

from dataclasses import replace

import numpy as np

from npuscope.graph import schema
from npuscope.graph.edits.rewrite import Edit, rewrite
from npuscope.graph.model import Graph, Operator, Subgraph, Tensor
from npuscope.graph.operators import ARG_REDUCTIONS, DETECTION, Kind, Role, kind_of, operands
from npuscope.graph.propagate import Propagation, propagate
from npuscope.graph.shapes import ShapeError
from npuscope.graph.values import constant, custom_option, value_of

_INDEX_TYPE_OPTIONS = ("outputType", "outType", "inDataType", "outDataType")


def _settled(graph: Graph, subgraph: int) -> Propagation | None:
    """What follows from a subgraph's input shapes. `None` if those may vary, other than in the batch."""
    chosen = graph.subgraphs[subgraph]
    is_entry = not subgraph or any(each.subgraph == subgraph for each in graph.signatures.values())
    if any(-1 in (tensor.signature or ())[is_entry:] for tensor in chosen.inputs):
        return None
    try:
        return propagate(replace(graph, subgraphs=(chosen, *graph.subgraphs[1:])), {})
    except ShapeError:
        return None


def unsettled(graph: Graph, subgraph: int = 0) -> set[Operator]:
    """The operators whose sizes depend on the data, which no edit may take as fixed."""
    operators, settled = graph.subgraphs[subgraph].operators, _settled(graph, subgraph)
    if settled is None:
        return set(operators)
    return {
        operator
        for operator in operators
        if any(tensor.index in settled.unsure for tensor in operator.data_inputs + operator.outputs)
    }


def with_constant_shapes(graph: Graph, subgraph: int = 0) -> Edit | None:
    """The sizes that it computes become constants, and an open batch size the stored one. `None` if it has none."""
    old, settled = graph.subgraphs[subgraph], _settled(graph, subgraph)
    if settled is None:
        return None
    known = {old.tensors[index]: values for index, values in settled.values.items()}
    folded = {
        operator
        for operator in old.operators
        if operator.outputs and all(each in known and each not in old.outputs for each in operator.outputs)
    }
    aliases = {
        tensor: replace(tensor, signature=None)
        for tensor in old.tensors
        if tensor.signature and tensor.index not in settled.unsure
    }
    for tensor in (tensor for operator in folded for tensor in operator.outputs):
        aliases[tensor] = constant(known[tensor], tensor.dtype, tensor.name)
    if not aliases:
        return None
    kept = [operator for operator in old.operators if operator not in folded]
    return rewrite(graph, kept, aliases=aliases, subgraph=subgraph)


def with_sized_detections(graph: Graph) -> Edit | None:
    """Old converters give the detection operator's outputs no shape, and TFLite Micro then gives them no room."""
    aliases: dict[Tensor, Tensor] = {}
    for operator in graph.main.operators:
        if operator.op == DETECTION and len(operator.outputs) == 4 and not operator.outputs[0].shape:
            count = custom_option(operator, "max_detections")
            count *= custom_option(operator, "max_classes_per_detection")
            shapes = (1, count, 4), (1, count), (1, count), (1,)
            aliases |= {
                each: replace(each, shape=shape) for each, shape in zip(operator.outputs, shapes, strict=True)
            }
    return rewrite(graph, graph.main.operators, aliases=aliases) if aliases else None


def with_int32_indices(graph: Graph, subgraph: int = 0, *, keep_outputs: bool = False) -> Edit | None:
    """int32 in place of the int64 of indices, axes and sizes, and of what only moves those on."""
    old = graph.subgraphs[subgraph]
    narrow = {tensor for tensor in old.tensors if tensor.dtype == "int64" and _is_index(tensor, old)}
    if keep_outputs or subgraph:  # a caller has the old types
        narrow -= set(old.outputs)
    while stuck := narrow & {tensor for each in old.operators for tensor in _must_stay_wide(each, narrow)}:
        narrow -= stuck
    if not narrow:
        return None
    aliases = {
        tensor: replace(tensor, dtype="int32")
        if (values := value_of(tensor)) is None
        else constant(values, "int32", tensor.name)
        for tensor in narrow
    }
    operators = [
        each if narrow.isdisjoint(each.tensors) else _with_int32_options(each) for each in old.operators
    ]
    return rewrite(graph, operators, aliases=aliases, subgraph=subgraph)


def _with_int32_options(operator: Operator) -> Operator:
    wide = [name for name in _INDEX_TYPE_OPTIONS if operator.options.get(name) == schema.TYPE_CODES["int64"]]
    return replace(operator, options=operator.options | dict.fromkeys(wide, schema.TYPE_CODES["int32"]))


def _is_index(tensor: Tensor, subgraph: Subgraph) -> bool:
    """Whether it could be one, as far as the tensor itself shows."""
    if (values := value_of(tensor)) is not None:
        return tensor.quantisation is None and np.array_equal(values, values.astype(np.int32))
    maker = subgraph.producers.get(tensor.index)
    if maker and maker.op == "CAST":
        return all(each.dtype in ("int32", "int16", "int8", "uint8", "bool") for each in maker.data_inputs)
    return maker is not None and (maker.op in (*ARG_REDUCTIONS, "SHAPE") or _only_moves(maker))


def _only_moves(operator: Operator) -> bool:
    moves = kind_of(operator) in (Kind.VIEW, Kind.COPY, Kind.SHUFFLE, Kind.PAD)
    return moves and not operands(operator, Role.STATE)


def _must_stay_wide(operator: Operator, narrow: set[Tensor]) -> list[Tensor]:
    """Arithmetic could overflow, and the operands of one role must be of one type."""
    wide = [tensor for tensor in operator.tensors if tensor.dtype == "int64"]
    if operator.op in (*ARG_REDUCTIONS, "SHAPE", "CAST"):
        return []
    places = operands(operator, Role.PARAMETER) + operands(operator, Role.INDICES)
    stuck = []
    for group in ([each for each in wide if each in places], [each for each in wide if each not in places]):
        is_safe = _only_moves(operator) or kind_of(operator) is Kind.COMPARE or set(group) <= set(places)
        if not (is_safe and narrow.issuperset(group)):
            stuck += group
    return stuck


def with_valid_axes(graph: Graph) -> Edit | None:
    """Some converters give a bias its filter's axis of scales. TFLite Micro ignores it, and TFLite refuses it."""
    aliases = {
        tensor: replace(tensor, quantisation=replace(scales, axis=0))
        for tensor in graph.main.tensors
        if (scales := tensor.quantisation) and scales.per_channel and scales.axis >= len(tensor.shape) == 1
    }
    return rewrite(graph, graph.main.operators, aliases=aliases) if aliases else None
