"""Substitutes for elementwise operators, and for types that a kernel lacks."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from npuscope.graph import schema
from npuscope.graph.edits.layers import widened
from npuscope.graph.edits.layouts import sliced
from npuscope.graph.edits.scales import signed
from npuscope.graph.edits.steps import Recipes, Steps, Substitute
from npuscope.graph.model import Operator, Quantisation, Subgraph, Tensor
from npuscope.graph.operators import Kind, Role, kind_of, operands
from npuscope.graph.values import Array, constant, levels_of, real_values

RECIPES = Recipes()

_CLAMPS = {"RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}
_MOST_FACTORS = 64
_BYTES = Quantisation((1.0,), (0,))
_GELU_SLOPE, _GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715
_CURVES: dict[str, Callable[[Array], Any]] = {
    "COS": np.cos, "EXP": np.exp, "LOG": np.log, "SIN": np.sin, "SQRT": np.sqrt,
    "GELU": lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
}  # fmt: skip


def _float(value: float) -> Tensor:
    return constant(value, "float32")


def _cast(steps: Steps, tensor: Tensor, dtype: str) -> Tensor:
    types = {"inDataType": schema.TYPE_CODES[tensor.dtype], "outDataType": schema.TYPE_CODES[dtype]}
    return steps.op("CAST", [tensor], replace(tensor, dtype=dtype, quantisation=None), **types)


def _less(steps: Steps, left: Tensor, right: Tensor) -> Tensor:
    """1 where it holds and 0 elsewhere, in the operands' type."""
    return _cast(steps, steps.op("LESS", [left, right], replace(left, dtype="bool")), left.dtype)


@RECIPES.on(*_CLAMPS, what="MAXIMUM and MINIMUM instead of {op}")
def clamp(steps: Steps) -> Tensor:
    output = steps.output
    tensor = steps.source
    if not output.is_float:
        tensor = steps.converted(tensor, output.dtype, output.quantisation)
    for op, bound in zip(("MAXIMUM", "MINIMUM"), _CLAMPS[steps.operator.op], strict=True):
        limit = _float(bound)
        if output.quantisation and not output.is_float:
            level = levels_of(np.array(bound), output.quantisation, output.dtype)
            limit, steps.fidelity = constant(level, output.dtype, "", output.quantisation), "close"
        tensor = steps.op(op, [tensor, limit])
    return tensor


@RECIPES.on("SELECT", what="SELECT_V2 instead of {op}", is_repair=True)
def broadcasting_select(steps: Steps) -> Tensor:
    condition, *choices = steps.operator.given_inputs
    # SELECT takes a condition of fewer dimensions to be about the first, and SELECT_V2 about the last.
    shape = condition.shape + (1,) * (len(steps.output.shape) - len(condition.shape))
    return steps.op("SELECT_V2", [steps.view(condition, shape), *choices])


@RECIPES.on("ADD_N", what="ADD instead of {op}", fidelity="close")
def pairwise_sum(steps: Steps) -> Tensor | None:
    if not steps.output.is_float:
        return None
    return reduce(lambda total, part: steps.op("ADD", [total, part]), operands(steps.operator, Role.DATA))


@RECIPES.on("POW", what="MUL, DIV and SQRT instead of {op}", fidelity="close")
def spelled_power(steps: Steps) -> Tensor | None:
    exponents, base = np.unique(steps.values(1)), steps.source
    if len(exponents) != 1 or not base.is_float or base.shape != steps.output.shape:
        return None
    whole, part = divmod(abs(float(exponents[0])), 1)
    if part not in (0, 0.5) or not 0 < whole + part <= _MOST_FACTORS:
        return None
    factors = [base] * int(whole) + ([steps.op("SQRT", [base])] if part else [])
    power = reduce(lambda product, factor: steps.op("MUL", [product, factor]), factors)
    return power if exponents[0] > 0 else steps.op("DIV", [_float(1), power])


@RECIPES.on("SIGN", what="two comparisons instead of {op}", is_repair=True)
def compared_sign(steps: Steps) -> Tensor:
    source, zero = steps.source, constant(0, steps.source.dtype)
    return steps.op("SUB", [_less(steps, zero, source), _less(steps, source, zero)])


@RECIPES.on("REDUCE_MIN", what="REDUCE_MAX of the negative instead of {op}", is_repair=True)
def negated_maximum(steps: Steps) -> Tensor | None:
    if not steps.source.is_float:
        return None
    inputs = [steps.op("NEG", [steps.source]), steps.operator.input(1)]
    return steps.op("NEG", [steps.op("REDUCE_MAX", inputs, **steps.operator.options)])


@RECIPES.on("REDUCE_PROD", what="slices and MUL instead of {op}", fidelity="close", is_repair=True)
def sliced_product(steps: Steps) -> Tensor | None:
    tensor, shape = steps.source, list(steps.source.shape)
    axes = set((steps.values(1).ravel() % len(shape)).tolist())
    if tensor.dtype not in ("float32", "int32"):
        return None
    for axis in axes:
        tensor, leftovers = steps.around(tensor, axis, shape), []
        one, before, count, after = map(range, tensor.shape)
        while (half := len(count) // 2) > 0:
            spans = [count[:half], count[half : 2 * half], count[2 * half :]]
            left, right, *odd = (sliced(steps, tensor, [one, before, span, after]) for span in spans if span)
            tensor, count = steps.op("MUL", [left, right]), range(half)
            leftovers += odd
        tensor = reduce(lambda product, factor: steps.op("MUL", [product, factor]), leftovers, tensor)
        shape[axis] = 1
    return tensor


@RECIPES.on("FLOOR_DIV", "FLOOR_MOD", what="DIV, with a correction for negative numbers, instead of {op}")
def floored_division(steps: Steps) -> Tensor | None:
    source, divisor = operands(steps.operator, Role.DATA)
    if source.dtype != "int32" or steps.values(1).min() <= 0:
        return None
    # DIV rounds towards zero.
    quotient = steps.op("DIV", [source, divisor])
    quotient = steps.op("SUB", [quotient, _less(steps, source, steps.op("MUL", [quotient, divisor]))])
    if steps.operator.op == "FLOOR_DIV":
        return quotient
    return steps.op("SUB", [source, steps.op("MUL", [quotient, divisor])])


@RECIPES.on("CAST", what="DEQUANTIZE instead of {op} from uint8", is_repair=True)
def dequantised_bytes(steps: Steps) -> Tensor | None:
    if (source := steps.source).dtype != "uint8":
        return None
    floats, scale = steps.converted(source, "float32"), source.quantisation
    if scale is None:
        steps.aliases[source] = replace(source, quantisation=_BYTES)
    elif scale != _BYTES:  # CAST ignores the scale
        centred = steps.op("MUL", [floats, _float(1 / scale.scales[0])])
        floats = steps.op("FLOOR", [steps.op("ADD", [centred, _float(scale.zero_points[0] + 0.5)])])
    return floats if steps.output.dtype == "float32" else _cast(steps, floats, steps.output.dtype)


def shifted_bytes(cast: Operator, subgraph: Subgraph) -> Substitute | None:
    """For pixels that go through float32 only to become int8."""
    source, readers = cast.input(0), subgraph.consumers.get(cast.outputs[0].index, [])
    if source is None or source.dtype != "uint8" or source.quantisation not in (None, _BYTES):
        return None
    if [each.op for each in readers] != ["QUANTIZE"] or cast.outputs[0] in subgraph.outputs:
        return None
    pixels, output = replace(source, quantisation=_BYTES), readers[0].outputs[0]
    if (output.dtype, output.quantisation) != ("int8", signed(pixels)):
        return None
    what = "one QUANTIZE from uint8 instead of a CAST to float32 before it"
    replacements = {cast: [], readers[0]: [replace(readers[0], index=-1, inputs=(source,))]}
    return Substitute("shifted_bytes", what, "exact", [cast], replacements, {source: pixels})


@RECIPES.on("QUANTIZE", what="two steps through int8 instead of one {op}", is_repair=True)
def through_int8(steps: Steps) -> Tensor | None:
    source, output = steps.source, steps.output
    unsigned = output if output.dtype == "uint8" else source
    if unsigned.dtype != "uint8" or not unsigned.quantisation or "int8" in (source.dtype, output.dtype):
        return None
    if not source.is_float:
        steps.fidelity = "close"
    return steps.again(steps.converted(source, "int8", signed(unsigned)))


@RECIPES.on(*_CURVES, what="a table of 256 values instead of the int8 {op}", fidelity="close", is_repair=True)
def looked_up(steps: Steps) -> Tensor | None:
    source, output = steps.source, steps.output
    if (source.dtype, output.dtype) != ("int8", "int8") or not (source.quantisation and output.quantisation):
        return None
    x = real_values(np.arange(-128, 128), source.quantisation).astype(float)
    with np.errstate(all="ignore"):
        curve = _CURVES[steps.operator.op](x)
    if steps.operator.options.get("approximate"):
        curve = x * (1 + np.tanh(_GELU_SLOPE * (x + _GELU_CUBIC * x**3))) / 2
    table = constant(levels_of(curve, output.quantisation), "int8", "", output.quantisation)
    return steps.op("GATHER", [table, steps.op("ADD", [_cast(steps, source, "int32"), 128])])


@RECIPES.on(
    "GELU", what="its usual approximation by a sigmoid instead of {op}", fidelity="close", is_repair=True
)
def sigmoid_gelu(steps: Steps) -> Tensor | None:
    if not (x := steps.source).is_float:
        return None
    square = steps.op("MUL", [steps.op("MUL", [x, x]), _float(2 * _GELU_SLOPE * _GELU_CUBIC)])
    gate = steps.op("MUL", [steps.op("ADD", [square, _float(2 * _GELU_SLOPE)]), x])
    return steps.op("MUL", [x, steps.op("LOGISTIC", [gate])])


@RECIPES.on(what="float32 for {op}, between conversions", fidelity="close", is_repair=True)
def in_float(steps: Steps) -> Tensor | None:
    """The last resort for a type or a scale that a kernel refuses."""
    operator, output = steps.operator, steps.output
    kind = kind_of(operator)
    if kind in (Kind.CONVERT, Kind.CONTROL, Kind.RECURRENT, Kind.DETECT) or operator.is_custom:
        return None
    data = operands(operator, Role.DATA)
    dtypes = {each.dtype for each in data}
    moves_integers = kind in (Kind.COPY, Kind.SHUFFLE, Kind.REDUCE) and dtypes == {"int32"}
    # These two work on the stored integers, whatever their scale.
    if moves_integers or (operator.op in ("FLOOR_DIV", "FLOOR_MOD") and dtypes <= {"int8", "int16"}):
        inputs = [_cast(steps, x, "float32") if x and x in data else x for x in operator.inputs]
        is_value = not operator.op.startswith("ARG_")
        floating = replace(output, dtype="float32", quantisation=None)
        result = steps.again(*inputs, like=floating if is_value else None)
        return _cast(steps, result, output.dtype) if is_value else result
    if not data or not all(each.quantisation and not each.is_float for each in data):
        return None
    scaled = {*data, *operands(operator, Role.WEIGHTS), *operands(operator, Role.BIAS)}
    floats = {
        x: widened(x) if x.is_constant else steps.converted(x, "float32")
        for x in operator.given_inputs
        if x in scaled
    }
    inputs = [tensor and floats.get(tensor, tensor) for tensor in operator.inputs]
    if output.quantisation is None or output.dtype not in ("int8", "int16", "uint8"):
        return steps.again(*inputs)
    result = steps.again(*inputs, like=replace(output, dtype="float32", quantisation=None))
    return steps.converted(result, output.dtype, output.quantisation)
