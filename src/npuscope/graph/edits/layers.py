"""Substitutes for convolutions and dense layers, and those that bring an operator into one."""

from dataclasses import replace

import numpy as np

from npuscope.graph import schema
from npuscope.graph.edits.layouts import joined, sliced
from npuscope.graph.edits.quantisable import stored_constant
from npuscope.graph.edits.steps import Fidelity, Recipes, Steps, Substitute
from npuscope.graph.model import Operator, Quantisation, Subgraph, Tensor
from npuscope.graph.operators import LAYERS, Role, fused_activation, operand, operands
from npuscope.graph.values import Array, constant, real_values, stored_values, value_of
from npuscope.graph.weights import require_room

RECIPES = Recipes()

_FUSING = ("ADD", "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
_BIAS_TYPES = {"float32": "float32", "int16": "int64"}
_MOST_GROUPS_APART = 32


def _like(tensor: Tensor, values: Array, channels: slice = slice(None)) -> Tensor:
    """Other values for a constant, with the scales of these output channels."""
    scales = tensor.quantisation
    if scales and scales.per_channel:
        scales = replace(scales, scales=scales.scales[channels], zero_points=scales.zero_points[channels])
    return constant(values, values.dtype.name, tensor.name, scales)


def _zero_bias(source: Tensor, taps: Tensor) -> Tensor:
    scales = None
    if source.quantisation and taps.quantisation and not source.is_float:
        steps = tuple(source.quantisation.scales[0] * scale for scale in taps.quantisation.scales)
        scales = Quantisation(steps, (0,) * len(steps))
    return constant(np.zeros(taps.shape[0]), _BIAS_TYPES.get(source.dtype, "int32"), "", scales)


def _sums_exactly(steps: Steps) -> None:
    """Integers add up to the same in any order, and floats do not."""
    if steps.source.is_float:
        steps.fidelity = "close"


def _groups(steps: Steps) -> int:
    taps = operands(steps.operator, Role.WEIGHTS)[0]
    return steps.source.shape[3] // taps.shape[3]


@RECIPES.on("CONV_2D", what="one convolution for each group instead of a grouped {op}", is_repair=True)
def groups_apart(steps: Steps) -> Tensor | None:
    if not 1 < (groups := _groups(steps)) <= _MOST_GROUPS_APART:
        return None
    _sums_exactly(steps)
    *image, channels = map(range, steps.source.shape)
    depth, filters, parts = len(channels) // groups, steps.output.shape[3] // groups, []
    for group in range(groups):
        own = slice(group * filters, (group + 1) * filters)
        learned = [
            tensor and _like(tensor, steps.values(at)[own], own)
            for at, tensor in enumerate(steps.operator.inputs[1:], 1)
        ]
        source = sliced(steps, steps.source, [*image, channels[group * depth : (group + 1) * depth]])
        parts.append(steps.again(source, *learned))
    return joined(steps, parts, 3)


@RECIPES.on("CONV_2D", what="an ordinary convolution with zeros between the groups instead of {op}")
def ungrouped(steps: Steps) -> Tensor | None:
    if (groups := _groups(steps)) <= 1:
        return None
    _sums_exactly(steps)
    taps, grouped = operands(steps.operator, Role.WEIGHTS)[0], steps.values(1)
    require_room(grouped.nbytes * groups)
    zero = taps.quantisation.zero_points[0] if taps.quantisation else 0
    filters, depth = len(grouped) // groups, grouped.shape[3]
    whole = np.full((*grouped.shape[:3], depth * groups), zero, grouped.dtype)
    for group in range(groups):
        own = slice(group * filters, (group + 1) * filters)
        whole[own, :, :, group * depth : (group + 1) * depth] = grouped[own]
    return steps.again(steps.source, _like(taps, whole))


@RECIPES.on("PAD", what="a 1x1 convolution with identity weights instead of {op}")
def padding_convolution(steps: Steps) -> Tensor | None:
    source, output = steps.source, steps.output
    pads_only_channels = len(source.shape) == 4 and source.shape[:3] == output.shape[:3]
    if not pads_only_channels or source.dtype not in ("int8", "int16"):
        return None
    require_room(output.shape[3] * source.shape[3])
    identity = np.eye(output.shape[3], source.shape[3], -int(steps.values(1)[3, 0]), np.int8)
    taps = constant(identity[:, None, None, :], "int8", "", Quantisation((1.0,), (0,)))
    return steps.op("CONV_2D", [source, taps, _zero_bias(source, taps)], strideH=1, strideW=1)


@RECIPES.on("TRANSPOSE_CONV", what="a bias of zeros for {op}", is_repair=True)
def zero_bias(steps: Steps) -> Tensor | None:
    size, taps, source = steps.operator.inputs[:3]
    if operand(steps.operator, Role.BIAS) or not (taps and source):
        return None
    return steps.again(size, taps, source, _zero_bias(source, taps))


@RECIPES.on("TRANSPOSE_CONV", what="a slice after {op} instead of its own padding", is_repair=True)
def cropped_afterwards(steps: Steps) -> Tensor | None:
    options, taps, shape = steps.operator.options, steps.values(1), steps.output.shape
    strides = options["strideH"], options["strideW"]
    sides = zip(steps.source.shape[1:3], strides, taps.shape[1:3], shape[1:3], strict=True)
    whole = [max((size - 1) * stride + kernel, side) for size, stride, kernel, side in sides]
    if options["padding"] != schema.SAME or whole == list(shape[1:3]):
        return None
    _sums_exactly(steps)
    uncropped = steps.again(constant([shape[0], *whole, shape[3]]), padding=schema.VALID)
    kept = [
        range(full)[(full - side) // 2 :][:side] for full, side in zip(uncropped.shape, shape, strict=True)
    ]
    return sliced(steps, uncropped, kept)


@RECIPES.on("TRANSPOSE_CONV", what="an activation of its own after {op}", is_repair=True)
def unfused_activation(steps: Steps) -> Tensor | None:
    activation = fused_activation(steps.operator)
    return steps.op(activation, [steps.again(fusedActivationFunction=0)]) if "RELU" in activation else None


@RECIPES.on(*LAYERS, what="int64 biases for the int16 {op}", fidelity="close", is_repair=True)
def wide_bias(steps: Steps) -> Tensor | None:
    *others, bias = steps.operator.inputs
    if steps.source.dtype != "int16" or bias is not operand(steps.operator, Role.BIAS) or bias is None:
        return None
    values = steps.values(len(others))
    return None if bias.dtype == "int64" else steps.again(*others, _like(bias, values.astype(np.int64)))


@RECIPES.on(what="dense weights for {op} instead of sparse ones", fidelity="close", is_repair=True)
def dense_weights(steps: Steps) -> Tensor | None:
    inputs = steps.operator.inputs
    if not any(tensor.sparsity for tensor in steps.operator.constants):
        return None
    return steps.again(
        *(x and (_like(x, steps.values(at)) if x.sparsity else x) for at, x in enumerate(inputs))
    )


@RECIPES.on(what="float32 weights for the float {op}", fidelity="close", is_repair=True)
def float_weights(steps: Steps) -> Tensor | None:
    narrow = [each for each in steps.operator.constants if each.quantisation and not each.is_float]
    if not (narrow and steps.source.is_float):
        return None
    return steps.again(*(widened(x) if x and x in narrow else x for x in steps.operator.inputs))


def widened(tensor: Tensor) -> Tensor:
    """A constant in float32."""
    if (values := stored_values(tensor)) is None:
        return tensor
    return constant(real_values(values, tensor.quantisation), "float32", tensor.name)


def stored_plainly(operator: Operator, subgraph: Subgraph) -> Substitute | None:
    """For a DEQUANTIZE or DENSIFY of a constant."""
    stored, output = stored_constant(operator.outputs[0], subgraph), operator.outputs[0]
    if stored is None or output in subgraph.outputs or (values := stored_values(stored)) is None:
        return None
    plain = widened(stored) if operator.op == "DEQUANTIZE" else _like(stored, values)
    what = f"constants that are stored ready to use instead of {operator.op}"
    return Substitute("plain_constants", what, "exact", [operator], {operator: []}, {output: plain})


def fused(
    operator: Operator, source: Tensor, subgraph: Subgraph, activation: str, *helpers: Operator
) -> dict[Operator, list[Operator]] | None:
    """The activation in place of the operator and its `helpers`, as an option of the layer before them."""
    layer, dropped = subgraph.producers.get(source.index), (operator, *helpers)
    is_private = len(subgraph.consumers[source.index]) == len(dropped) and source not in subgraph.outputs
    if not (
        layer and is_private and layer.op in _FUSING and layer.options.get("fusedActivationFunction") == 0
    ):
        return None
    options = layer.options | {"fusedActivationFunction": schema.ACTIVATION_CODES[activation]}
    return {each: [] for each in dropped} | {
        layer: [replace(layer, outputs=operator.outputs, options=options)]
    }


def fused_relu(operator: Operator, subgraph: Subgraph) -> Substitute | None:
    source, op = operator.input(0), operator.op
    replacements = fused(operator, source, subgraph, op) if source else None
    if source is None or replacements is None:
        return None
    fidelity: Fidelity = "exact" if source.quantisation == operator.outputs[0].quantisation else "close"
    return Substitute("fused_activation", f"a fused {op} instead of {op}", fidelity, [operator], replacements)


def dilated(operator: Operator, subgraph: Subgraph) -> Substitute | None:
    """TensorFlow writes a dilated convolution as a plain one between SPACE_TO_BATCH_ND and BATCH_TO_SPACE_ND."""
    chain = [operator]
    for _ in range(2):
        is_first = operator.op == "SPACE_TO_BATCH_ND"
        between = chain[-1].outputs[0] if is_first else chain[0].input(0)
        if not between or between in subgraph.outputs or between.index not in subgraph.producers:
            return None
        if len(readers := subgraph.consumers.get(between.index, [])) != 1:
            return None
        chain = [*chain, readers[0]] if is_first else [subgraph.producers[between.index], *chain]
    first, layer, last = chain
    if (first.op, last.op) != ("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND") or not layer.op.endswith("CONV_2D"):
        return None
    source, taps, output = first.inputs[0], layer.inputs[1], last.outputs[0]
    blocks, pads, undone, crops = (value_of(each.input(at)) for each in (first, last) for at in (1, 2))
    unit_steps = all(
        value == 1 for name, value in layer.options.items() if name.startswith(("stride", "dilation"))
    )
    if not (source and taps and unit_steps):
        return None
    if blocks is None or pads is None or undone is None or crops is None:
        return None
    if blocks.size != 2 or not np.array_equal(blocks, undone) or layer.options["padding"] != schema.VALID:
        return None
    pads, reach = pads - crops, blocks * (np.array(taps.shape[1:3]) - 1)
    if pads.min() < 0:
        return None
    steps = Steps(replace(layer, outputs=(output,)), "close" if source.is_float else "exact")
    is_same = np.array_equal(pads, np.stack([reach // 2, reach - reach // 2], 1))
    if pads.any() and not is_same:
        source = steps.op("PAD", [source, [[0, 0], *pads.tolist(), [0, 0]]])
    down, across = blocks.tolist()
    padding = schema.SAME if is_same else schema.VALID
    result = steps.again(source, dilationHFactor=down, dilationWFactor=across, padding=padding)
    what = "the convolution's own dilation instead of SPACE_TO_BATCH_ND and BATCH_TO_SPACE_ND around it"
    replacements = {first: [], layer: [], last: steps.finish(result)}
    return Substitute("dilated_convolution", what, steps.fidelity, [first, last], replacements)
