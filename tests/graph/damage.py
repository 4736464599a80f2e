"""Damages model files, and checks that they are refused cleanly or else are safe to use."""

import contextlib
import struct
from dataclasses import replace

import numpy as np

from npuscope.analysis.advice import quick_findings
from npuscope.errors import InputError
from npuscope.estimators.options import Options
from npuscope.estimators.run import estimate_graph
from npuscope.graph import schema
from npuscope.graph.model import TYPE_BITS, format_shape
from npuscope.graph.reader import read_graph
from npuscope.graph.summary import summarise
from npuscope.graph.writer import write_graph
from npuscope.targets.catalog import get_target

_NUMBERS = (0, 1, 2, 3, 4, 7, -1, -2, 127, 255, 65536, 2**31 - 1, -(2**31))
_TARGETS = ("mcxn94x", "imxrt700", "imxrt1170", "imx8mm", "imx8mp", "imx93", "imx95")


def with_wrong_word(data, source):
    if len(data) < 12:
        return data
    at = source.randrange(2, len(data) // 4) * 4
    return data[:at] + struct.pack("<i", source.choice(_NUMBERS)) + data[at + 4 :]


def with_wrong_field(data, source):
    """A well-formed file in which one tensor or operator is changed."""
    graph = read_graph(data, "model.tflite")
    at = source.randrange(len(graph.subgraphs))
    subgraph = graph.subgraphs[at]
    part = source.choice(("tensors", "operators"))
    items = list(getattr(subgraph, part))
    if not items or not subgraph.tensors:
        return data
    position = source.randrange(len(items))
    change = _tensor_change if part == "tensors" else _operator_change
    items[position] = replace(items[position], **change(items[position], subgraph, source))
    subgraphs = (*graph.subgraphs[:at], replace(subgraph, **{part: tuple(items)}), *graph.subgraphs[at + 1 :])
    try:
        return write_graph(replace(graph, subgraphs=subgraphs))
    except TypeError:  # the number does not fit the field's type
        return data


def _altered(items, new, source):
    """One item replaced, added or dropped."""
    at = source.randrange(len(items) + 1)
    return (*items[:at], *[new] * source.randrange(2), *items[at + source.randrange(2) :])


def _tensor_change(tensor, subgraph, source):
    changes = [
        {"shape": _altered(tensor.shape, source.choice(_NUMBERS), source)},
        {"shape": source.choice(subgraph.tensors).shape},
        {"signature": tuple(source.choice((size, -1)) for size in tensor.shape)},
        {"dtype": source.choice(list(TYPE_BITS))},
        {"quantisation": source.choice(subgraph.tensors).quantisation},
        {"is_variable": not tensor.is_variable},
    ]
    if 0 < tensor.size_bytes < 4096:
        words = np.array([source.choice(_NUMBERS[:8]) for _ in range(tensor.size_bytes // 4 + 1)], "<i4")
        changes.append({"data": source.choice((None, words.tobytes()[: tensor.size_bytes]))})
    return source.choice(changes)


def _operator_change(operator, subgraph, source):
    op = source.choice(list(schema.OPERATOR_CODES))
    changes = [
        {"op": op, "is_custom": False},
        {"op": op, "is_custom": False, "options_type": schema.options_type_of(op), "options": {}},
        {"op": source.choice(("TFLite_Detection_PostProcess", "ethos-u", "FlexAdd")), "is_custom": True},
        {"inputs": _altered(operator.inputs, source.choice((None, *subgraph.tensors)), source)},
        {"outputs": _altered(operator.outputs, source.choice(subgraph.tensors), source)},
    ]
    numbers = [name for name, value in operator.options.items() if type(value) is int]
    if numbers:
        changes.append({"options": operator.options | {source.choice(numbers): source.choice(_NUMBERS[:9])}})
    return source.choice(changes)


def use_or_refuse(data):
    """Whether the reader took the file. Any error but a short `InputError` gets out."""
    try:
        graph = read_graph(data, "model.tflite")
    except InputError as error:
        assert str(error).startswith("model.tflite ")
        return False
    summarise(graph).model_dump_json()
    write_graph(graph)
    with contextlib.suppress(InputError):
        doubled = [format_shape([2 * size for size in tensor.shape]) for tensor in graph.main.inputs]
        read_graph(data, "model.tflite", doubled)
    if not graph.compilation:
        target, options = get_target(_TARGETS[sum(data) % len(_TARGETS)]), Options(compile=False)
        profile = estimate_graph(graph, target, options)
        profile.findings = quick_findings(graph, target, options, profile)
        profile.model_dump_json()
    return True
