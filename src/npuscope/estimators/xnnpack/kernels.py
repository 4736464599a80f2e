"""Which of TFLite's kernels an operator runs on a Cortex-A, and how many instructions that takes.

instructions.csv holds each kernel's instructions for each unit of its work. benchmarks/cortex_a counts them, on
the Arm builds of two runtimes under QEMU.
"""

import csv
import functools
import math
from itertools import groupby, pairwise
from pathlib import Path
from typing import Literal, NamedTuple

from npuscope.estimators import kinds
from npuscope.graph.model import Operator, Shape
from npuscope.graph.operators import BINARY, Kind, Role, kind_of, operand
from npuscope.graph.precision import activation, is_8_bit
from npuscope.graph.schema import SAME
from npuscope.graph.values import value_of
from npuscope.graph.work import macs

Runtime = Literal["old", "new"]
"""`old` is TFLite 2.14, whose XNNPACK takes only float layers. `new` is LiteRT 2.3."""

TABLE = Path(__file__).with_name("instructions.csv")
# A type that was not counted takes the count of the nearest one that was.
_LIKE = {"float16": "float32", "bool": "int8", "uint8": "int8", "int64": "int32"}
# So does a kernel, or a path of one, with the same loops.
_COUNTED_AS = {
    "BIDIRECTIONAL_SEQUENCE_LSTM": "UNIDIRECTIONAL_SEQUENCE_LSTM",
    "BIDIRECTIONAL_SEQUENCE_RNN": "UNIDIRECTIONAL_SEQUENCE_RNN",
    "CAST": "CAST to int32",
    "LSTM": "UNIDIRECTIONAL_SEQUENCE_LSTM",
    "QUANTIZE": "QUANTIZE to int16",
    "RNN": "UNIDIRECTIONAL_SEQUENCE_RNN",
}
_VECTOR_LANES = 8


class Loops(NamedTuple):
    """How often each of a kernel's loops runs or, in the table, the instructions of one pass."""

    products: float = 0
    elements: float = 0
    runs: float = 0
    """Rows, pixels or contiguous pieces, each of which the kernel must find and set up."""
    inputs: float = 0
    """Values that it packs or scans, apart from the results."""


class Count(NamedTuple):
    each: Loops
    delegated: bool
    """Whether XNNPACK ran the models that were counted."""


@functools.cache
def _table() -> dict[tuple[str, str], dict[str, Count]]:
    table: dict[tuple[str, str], dict[str, Count]] = {}
    with TABLE.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            count = Count(Loops(*(float(row[name]) for name in Loops._fields)), row["xnnpack"] == "1")
            table.setdefault((row["kernel"], row["type"]), {})[row["runtime"]] = count
    return table


def count_of(kernel: str, dtype: str, runtime: Runtime, *, delegated: bool) -> Count | None:
    """This runtime's count, or else the other's. One of XNNPACK's is the last resort unless it is `delegated`."""
    op = kernel.partition(" ")[0]
    for name in (kernel, _COUNTED_AS.get(op, op)):
        for each in (dtype, _LIKE.get(dtype, dtype), "int32", "int8", "float32"):
            if counts := _table().get((name, each)):
                own = {key: count for key, count in counts.items() if not count.delegated}
                usable = own if own and not delegated else counts
                return usable.get(runtime) or next(iter(usable.values()))
    return None


def kernel_of(operator: Operator, runtime: Runtime, depth_lanes: int) -> tuple[str, Loops]:
    """`depth_lanes` is how many 8-bit inputs the core's dot product takes at a time."""
    path, loops = _path(operator, runtime, depth_lanes)
    return f"{operator.op} {path}".strip(), loops


def _path(operator: Operator, runtime: Runtime, depth_lanes: int) -> tuple[str, Loops]:
    kind, elements = kind_of(operator), kinds.output_elements(operator)
    if kind is Kind.MATMUL:
        return _matmul(operator, runtime, depth_lanes)
    if kind is Kind.RECURRENT:
        return "", Loops(products=macs(operator) or 0, elements=elements)
    if kind is Kind.REDUCE:
        return _reduction(operator)
    if operator.op in BINARY and kinds.broadcasts(operator):
        return _broadcast(operator)
    if operator.op == "TRANSPOSE":
        return _transposition(operator)
    if operator.op in ("CONCATENATION", "GATHER", "PACK", "SPLIT", "SPLIT_V", "UNPACK"):
        rescales = operator.op == "CONCATENATION" and kinds.requantises(operator)
        return "rescaling" if rescales else "", Loops(elements=elements, runs=kinds.copied_runs(operator))
    if kind is Kind.CONVERT:
        path = "" if operator.op == "DEQUANTIZE" else f"to {operator.outputs[0].dtype}"
        return path, Loops(elements=elements)
    rows = sum(math.prod(tensor.shape[:-1]) for tensor in operator.outputs)
    if kind is Kind.POOL:
        window = kinds.touched_elements(operator) // elements
        return "", Loops(inputs=elements * window, elements=elements, runs=rows * window)
    if operator.op == "LOCAL_RESPONSE_NORMALIZATION":
        return "", Loops(inputs=elements * (2 * operator.options.get("radius", 0) + 1), elements=elements)
    if operator.op == "STRIDED_SLICE" and _skips_within_rows(operator):
        return "by elements", Loops(elements=elements)
    if operator.op == "TOPK_V2":
        return "", Loops(inputs=kinds.input_elements(operator), elements=elements, runs=rows)
    return "", Loops(elements=elements, runs=rows)


def _matmul(operator: Operator, runtime: Runtime, depth_lanes: int) -> tuple[str, Loops]:
    layer, source, weights = kinds.matmul_of(operator), activation(operator), operator.input(1)
    assert source and weights
    windows = layer.rows * layer.taps
    if operator.op == "DEPTHWISE_CONV_2D":
        # Channels beyond the last whole vector are worked one by one, or cost a whole vector.
        tail = windows * (layer.filters % _VECTOR_LANES)
        loops = Loops(layer.macs, layer.outputs, windows, tail)
        return "3x3" if _has_3x3_kernel(operator) else "", loops
    path = ""
    if source.is_float and weights.dtype in ("int8", "uint8"):
        path = "hybrid"
    elif operator.op == "CONV_2D" and source.shape[3] != weights.shape[3]:
        path = "grouped"
    products = layer.macs
    if not path and source.dtype != "int16":
        # The kernels work on whole tiles: ruy's are deep, and XNNPACK's wide.
        is_ruy = runtime == "old" and is_8_bit(operator)
        filters, depth = (4, depth_lanes) if is_ruy else (16 if is_8_bit(operator) else 8, 1)
        length = kinds.round_up(layer.taps * layer.depth, depth)
        products = layer.rows * kinds.round_up(layer.filters, filters) * length
    if operator.op == "TRANSPOSE_CONV":
        return path, Loops(layer.macs, layer.outputs, inputs=layer.macs / max(1, weights.shape[3]))
    return path, Loops(products, layer.outputs, windows if layer.taps > 1 else 0, windows * layer.depth)


def _has_3x3_kernel(operator: Operator) -> bool:
    """TFLite's assembly kernel pads both sides alike, so a stride of 2 on an even size with SAME misses it."""
    source, weights, options = operator.input(0), operator.input(1), operator.options
    assert source and weights
    stride = options["strideH"]
    return (
        is_8_bit(operator)
        and weights.shape[1:] == (3, 3, source.shape[3])
        and source.shape[3] % _VECTOR_LANES == 0
        and options["strideW"] == stride <= 2
        and options["dilationHFactor"] == options["dilationWFactor"] == 1
        and not (
            stride == 2 and options["padding"] == SAME and any(size % 2 == 0 for size in source.shape[1:3])
        )
    )


def _skips_within_rows(operator: Operator) -> bool:
    source, steps = operator.input(0), value_of(operator.input(3))
    last = len(source.shape) - 1 if source else 0
    drops_last_axis = operator.options.get("shrinkAxisMask", 0) >> max(0, last) & 1
    return bool(drops_last_axis or steps is None or (steps.ravel()[last:] != 1).any())


def _reduction(operator: Operator) -> tuple[str, Loops]:
    source, axes = operand(operator, Role.DATA), value_of(operator.input(1))
    rank = max(1, len(source.shape) if source else 1)
    reduced = {int(axis) % rank for axis in axes.ravel()} if axes is not None else set()
    path = "rows" if rank - 1 in reduced else ""
    if operator.op == "MEAN" and rank == 4 and reduced == {1, 2}:
        path = "image" if operator.options.get("keepDims") else "image, flattened"
    return path, Loops(inputs=kinds.input_elements(operator), elements=kinds.output_elements(operator))


def _broadcast(operator: Operator) -> tuple[str, Loops]:
    """The inner loop runs over the last axes along which the operands relate in one way."""
    output = operator.outputs[0]
    first, second = (_of_rank(tensor.shape, len(output.shape)) for tensor in operator.inputs[:2] if tensor)
    axes = [
        ((a == 1, b == 1), size) for a, b, size in zip(first, second, output.shape, strict=False) if size > 1
    ]
    repeats, inner = next(groupby(reversed(axes), key=lambda axis: axis[0]), ((False,), iter(())))
    run = math.prod(size for _, size in inner)
    path = "by a scalar" if any(repeats) else "by a row"
    return path, Loops(elements=output.elements, runs=output.elements / run)


def _of_rank(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def _transposition(operator: Operator) -> tuple[str, Loops]:
    output, order = operator.outputs[0], value_of(operator.input(1))
    known = () if order is None else order.ravel()
    axes = [int(axis) for axis, size in zip(known, output.shape, strict=False) if size > 1]
    ranks = [sorted(axes).index(axis) for axis in axes]
    # Turning the axes round in a circle is the transpose of one matrix.
    is_matrix = all(after == (before + 1) % len(ranks) for before, after in pairwise(ranks))
    path = "of a matrix" if is_matrix else "of rows" if ranks[-1] == len(ranks) - 1 else ""
    return path, Loops(elements=output.elements, runs=math.prod(output.shape[:-1]))
