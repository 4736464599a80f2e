"""What each kernel asks of its shapes, operands and options. A rule gives its cause, and has its remedy beside it."""

import math
from collections import defaultdict
from collections.abc import Callable

from npuscope.estimators.tflite_micro.kernels import KERNELS, data_type
from npuscope.estimators.tflite_micro.windows import Axis, window_of
from npuscope.graph import schema
from npuscope.graph.model import TYPE_BITS, Operator, Tensor
from npuscope.graph.operators import DETECTION, RESIZES, Role, operand, operands
from npuscope.graph.values import value_of

_Rule = Callable[[Operator], str | None]
_RULES: dict[str, list[tuple[_Rule, str]]] = defaultdict(list)

_COMPARISONS = ("EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL")
_LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"
_FEWER_DIMENSIONS = "Merge neighbouring dimensions with RESHAPE."
_REQUANTISE = "Convert the model again with TensorFlow's converter, which gives it the scales that it needs."
_ONE_AT_A_TIME = "Export the model with a batch size of 1."


def broken_limit(operator: Operator) -> tuple[str, str] | None:
    """The cause and the remedy. The operator's types are known to be right."""
    for rule, remedy in _RULES.get(operator.op, ()):
        if cause := rule(operator):
            return cause, remedy
    return None


def _rule(*ops: str, remedy: str) -> Callable[[_Rule], _Rule]:
    def add(rule: _Rule) -> _Rule:
        for op in ops:
            _RULES[op].append((rule, remedy))
        return rule

    return add


def _source(operator: Operator) -> Tensor:
    source = operand(operator, Role.DATA)
    assert source
    return source


def _scale(tensor: Tensor) -> tuple[float, int]:
    """With the zero point, as a kernel sees them."""
    quantisation = tensor.quantisation
    return (quantisation.scales[0], next(iter(quantisation.zero_points), 0)) if quantisation else (0.0, 0)


def _is_uniform(tensor: Tensor) -> bool:
    values = value_of(tensor)
    return tensor.elements <= 1 or (values is not None and values.min() == values.max())


def _is_quantised(operator: Operator) -> bool:
    return data_type(operator) in ("int8", "int16")


def _activation(operator: Operator) -> str:
    return schema.ACTIVATION_NAMES[operator.options.get("fusedActivationFunction", 0)]


# Ranks and operands

_MOST_DIMENSIONS = {
    **dict.fromkeys(("BATCH_MATMUL", "BATCH_TO_SPACE_ND", "SPACE_TO_BATCH_ND", "L2_NORMALIZATION"), 4),
    **dict.fromkeys(("PRELU", "STRIDED_SLICE"), 4),
    **dict.fromkeys(
        ("BROADCAST_TO", "MAXIMUM", "MINIMUM", "MEAN", "SUM", "PAD", "PADV2", "SLICE", "TRANSPOSE"), 5
    ),
}
_MOST_BROADCAST_DIMENSIONS = {
    **dict.fromkeys(
        (*_COMPARISONS, "FLOOR_DIV", "FLOOR_MOD", "LOGICAL_AND", "LOGICAL_OR", "SQUARED_DIFFERENCE"), 4
    ),
    **dict.fromkeys(("DIV", "SELECT_V2"), 5),
}


@_rule(*_MOST_DIMENSIONS, *_MOST_BROADCAST_DIMENSIONS, remedy=_FEWER_DIMENSIONS)
def _rank(operator: Operator) -> str | None:
    shapes = {tensor.shape for tensor in operator.inputs if tensor}
    rank = max(map(len, shapes | {operator.outputs[0].shape}))
    if (most := _MOST_DIMENSIONS.get(operator.op, rank)) < rank:
        return f"it has {rank} dimensions, and TFLite Micro's kernel takes {most}"
    most = _MOST_BROADCAST_DIMENSIONS.get(operator.op, rank)
    if operator.op == "SQUARED_DIFFERENCE" and _is_quantised(operator):
        most = rank
    if len(shapes) > 1 and most < rank:
        return f"it broadcasts over {rank} dimensions, and TFLite Micro's kernel over {most}"
    return None


@_rule(
    *RESIZES, "BROADCAST_TO", "EXPAND_DIMS", "PAD", "PADV2", "SPLIT", "STRIDED_SLICE", "TRANSPOSE",
    remedy="Export the model with fixed shapes, so that these become constants.",
)  # fmt: skip
def _computed_parameters(operator: Operator) -> str | None:
    if all(tensor.is_constant for tensor in operands(operator, Role.PARAMETER)):
        return None
    return "its sizes, bounds or axes are computed, and TFLite Micro reads them before the model runs"


@_rule("SPLIT_V", remedy="Give it a constant axis.")
def _computed_axis(operator: Operator) -> str | None:
    return "its axis is computed" if value_of(operator.input(2)) is None else None


@_rule("STRIDED_SLICE", remedy="Give a bound for every axis, and add new axes with RESHAPE afterwards.")
def _slice_masks(operator: Operator) -> str | None:
    for option, what in (
        ("newAxisMask", "a new axis"),
        ("ellipsisMask", "an ellipsis"),
        ("offset", "offsets"),
    ):
        if operator.options.get(option):
            return f"the slice has {what}, which TFLite Micro's kernel ignores"
    rank, bounds = len(_source(operator).shape), operands(operator, Role.PARAMETER)[0].elements
    return f"it has bounds for {bounds} of {rank} axes, and TFLite Micro reads all" if bounds < rank else None


@_rule("CONCATENATION", remedy="Join them in two steps, with at most 10 inputs each.")
def _many_inputs(operator: Operator) -> str | None:
    count = len(operator.inputs)
    return f"it has {count} inputs, and TFLite Micro's kernel takes 10" if count > 10 else None


@_rule("CONCATENATION", "L2_NORMALIZATION", remedy="Apply the activation as an operator of its own.")
def _fused_activation(operator: Operator) -> str | None:
    return "TFLite Micro's kernel takes no fused activation" if _activation(operator) != "NONE" else None


@_rule("MEAN", "SUM", remedy="Reduce at most two axes at a time.")
def _many_axes(operator: Operator) -> str | None:
    count = operands(operator, Role.PARAMETER)[0].elements
    return f"it reduces {count} axes, and TFLite Micro's kernel has room for 2" if count > 2 else None


@_rule(*RESIZES, remedy="Resize by a whole factor, or export it without half_pixel_centers.")
def _half_pixels(operator: Operator) -> str | None:
    if not operator.options.get("halfPixelCenters"):
        return None
    if operator.options.get("alignCorners"):
        return "it sets both half_pixel_centers and align_corners"
    sides = zip(_source(operator).shape[1:3], operator.outputs[0].shape[1:3], strict=True)
    if operator.op == "RESIZE_NEAREST_NEIGHBOR" and any(after % before for before, after in sides):
        return "TFLite Micro's kernel ignores half_pixel_centers, and at this scale picks the wrong pixels"
    return None


@_rule("SPACE_TO_BATCH_ND", remedy="Use the convolution's own dilation, or pad with PAD beforehand.")
def _padded_blocks(operator: Operator) -> str | None:
    pads = operator.outputs[0].elements > _source(operator).elements
    if pads and _scale(operator.outputs[0])[1]:
        return "TFLite Micro's kernel pads with 0 instead of the zero point, and gives a wrong result"
    return None


# Where CMSIS-NN goes wrong


@_rule("PAD", "PADV2", "MAXIMUM", "MINIMUM", remedy="Give it 4 dimensions, with RESHAPE before and after.")
def _int8_rank(operator: Operator) -> str | None:
    if data_type(operator) != "int8":
        return None
    tensors = operands(operator, Role.DATA)
    if operator.op.startswith("PAD"):
        ranks = {len(tensors[0].shape)} - {3, 4} if operator.outputs[0].shape != tensors[0].shape else set()
    else:
        # It reads only the first value of a tensor of another rank.
        varied = [tensor for tensor in (*tensors, *operator.outputs) if not _is_uniform(tensor)]
        ranks = {len(tensor.shape) for tensor in varied} - {2, 3, 4}
    if ranks:
        return f"CMSIS-NN's int8 kernel gives a wrong result for a tensor of rank {min(ranks)}"
    return None


@_rule("AVERAGE_POOL_2D", "MAX_POOL_2D", remedy=_ONE_AT_A_TIME)
def _pooled_batch(operator: Operator) -> str | None:
    batch = operator.outputs[0].shape[0]
    if batch > 1 and _is_quantised(operator):
        return f"the batch is {batch}, and CMSIS-NN's kernel pools only the first image"
    return None


@_rule(
    "CONV_2D", remedy="Write it as one convolution for each group, or quantise it to int8 with int8 weights."
)
def _groups(operator: Operator) -> str | None:
    weights = operands(operator, Role.WEIGHTS)[0]
    kind = "int16" if data_type(operator) == "int16" else weights.dtype
    if kind in ("int16", "int4") and window_of(operator).groups > 1:
        return f"CMSIS-NN's {kind} kernel ignores the groups, and gives a wrong result"
    return None


@_rule("TRANSPOSE_CONV", remedy="Use a 2x2 or 3x3 kernel at a stride of 2, or resize and then convolve.")
def _transposed_padding(operator: Operator) -> str | None:
    window = window_of(operator)
    if data_type(operator) != "int8" or window.is_reversed or _rows_line_up(window.down):
        return None
    return "for this kernel size, stride and padding, CMSIS-NN's int8 kernel gives a wrong result"


def _rows_line_up(down: Axis) -> bool:
    """The kernel writes a stride of rows at a time, and cannot leave out only some of them."""
    return down.padding % down.stride == 0


@_rule("TRANSPOSE_CONV", remedy="Apply the activation as an operator of its own.")
def _ignored_activation(operator: Operator) -> str | None:
    name, output = _activation(operator), operator.outputs[0]
    if name == "NONE" or not _is_quantised(operator):
        return None
    scale, zero = _scale(output)
    half = 1 << (TYPE_BITS[output.dtype] - 1)
    low, high = {"RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}.get(name, (0, math.inf))
    if (-half - zero + 1) * scale > low and (half - zero - 2) * scale < high:
        return None  # the output's range does the same
    return f"TFLite Micro's quantised kernel ignores the fused {name}"


@_rule("TRANSPOSE_CONV", "SVDF", remedy="Give it a bias, of zeros if need be.")
def _no_bias(operator: Operator) -> str | None:
    needs_one = data_type(operator) == ("int8" if operator.op == "SVDF" else "int16")
    if needs_one and operand(operator, Role.BIAS) is None:
        return "it has no bias, and TFLite Micro's kernel reads one"
    return None


@_rule(
    "FULLY_CONNECTED", remedy="Convert with _experimental_disable_per_channel_quantization_for_dense_layers."
)
def _per_channel(operator: Operator) -> str | None:
    weights = operands(operator, Role.WEIGHTS)[0]
    kind = "int16" if data_type(operator) == "int16" else weights.dtype
    if kind in ("int16", "int4") and weights.quantisation and weights.quantisation.per_channel:
        return f"its weights have a scale for each channel, and CMSIS-NN's {kind} kernel takes one in all"
    return None


@_rule(_LSTM, remedy="Use a plain LSTM, as Keras makes it.")
def _lstm_extras(operator: Operator) -> str | None:
    if len(operator.inputs) != 24:
        return f"it has {len(operator.inputs)} inputs, and TFLite Micro's kernel takes the form with 24"
    if not all(operator.input(at) for at in (*range(9), *range(12, 16), 18, 19)):
        return "it lacks a gate, as with coupled input and forget gates, and TFLite Micro needs all four"
    extras = {"peepholes": (9, 10, 11), "a projection": (16, 17), "layer normalisation": (20, 21, 22, 23)}
    found = next((name for name, places in extras.items() if any(map(operator.input, places))), None)
    return found and f"it has {found}, which TFLite Micro's kernel lacks"


@_rule(_LSTM, "SVDF", remedy="Convert the model again, so that the layer's state is a variable tensor.")
def _state(operator: Operator) -> str | None:
    states = operands(operator, Role.STATE)
    return None if states and all(each.is_variable for each in states) else "its state is not a variable"


@_rule(DETECTION, remedy="End the model before it, and decode the boxes in the application.")
def _detection(operator: Operator) -> str | None:
    ranks = [tensor and len(tensor.shape) for tensor in operator.inputs]
    if ranks != [3, 3, 2] or len(operator.outputs) != 4 or _source(operator).shape[0] != 1:
        return "TFLite Micro's kernel takes boxes, scores and anchors for one image, and has four outputs"
    boxes, scores, anchors = (tensor.dtype for tensor in operator.inputs if tensor)
    if boxes != anchors or scores not in KERNELS[DETECTION].types:
        return f"its inputs are {boxes}, {scores} and {anchors}, and TFLite Micro takes float32 or uint8"
    return None


# Scales


@_rule("CONCATENATION", "AVERAGE_POOL_2D", "MAX_POOL_2D", "PADV2", "REDUCE_MAX", remedy=_REQUANTISE)
def _rescaling(operator: Operator) -> str | None:
    pools = operator.op.endswith("POOL_2D")
    if data_type(operator) not in (("int8", "int16") if pools else ("int8",)):
        return None
    scale, zero = _scale(operator.outputs[0])
    for own_scale, own_zero in map(_scale, operands(operator, Role.DATA)):
        if own_zero != zero or abs(own_scale - scale) > (1e-6 if pools else 0):
            return (
                "an input's scale or zero point is not the output's, and TFLite Micro's kernel cannot rescale"
            )
    return None


@_rule("ADD_N", remedy="Use ADD, which takes inputs of different scales.")
def _unlike_inputs(operator: Operator) -> str | None:
    scales = set(map(_scale, operands(operator, Role.DATA)))
    return "its inputs differ in scale or zero point" if _is_quantised(operator) and len(scales) > 1 else None


_FIXED_SCALES = {
    ("SOFTMAX", "int8", "int8"): (1 / 256, -128),
    ("SOFTMAX", "int8", "int16"): (1 / 65536, -32768),
    ("SOFTMAX", "int16", "int16"): (1 / 32768, 0),
    ("LOG_SOFTMAX", "int8", "int8"): (1 / 16, 127),
    ("LOGISTIC", "int8", "int8"): (1 / 256, -128),
    ("LOGISTIC", "int16", "int16"): (1 / 32768, 0),
    ("TANH", "int8", "int8"): (1 / 128, 0),
    ("TANH", "int16", "int16"): (1 / 32768, 0),
    ("L2_NORMALIZATION", "int8", "int8"): (1 / 128, 0),
}


@_rule(*{op for op, _, _ in _FIXED_SCALES}, remedy=_REQUANTISE)
def _fixed_scale(operator: Operator) -> str | None:
    output = operator.outputs[0]
    scale, zero = _scale(output)
    wanted = _FIXED_SCALES.get((operator.op, data_type(operator), output.dtype))
    exact = operator.op.endswith("SOFTMAX") and output.dtype == "int8"
    if wanted and (zero != wanted[1] or not math.isclose(scale, wanted[0], rel_tol=0 if exact else 1e-3)):
        return f"its output must have the scale 1/{1 / wanted[0]:g} and the zero point {wanted[1]}"
    return None


@_rule(
    "ABS", "ADD", "BATCH_MATMUL", "CONCATENATION", "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "LOGISTIC",
    "MUL", "RELU", "RSQRT", "SOFTMAX", "SQUARED_DIFFERENCE", "TANH",
    remedy=_REQUANTISE,
)  # fmt: skip
def _int16_zero_point(operator: Operator) -> str | None:
    tensors = (*operands(operator, Role.DATA), *operator.outputs)
    if data_type(operator) == "int16" and any(_scale(tensor)[1] for tensor in tensors):
        return "an int16 tensor has a zero point, and TFLite Micro's kernel takes only 0"
    return None


@_rule("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "QUANTIZE", remedy=_REQUANTISE)
def _no_scale(operator: Operator) -> str | None:
    tensors = list(operator.outputs)
    if operator.op != "QUANTIZE":
        tensors += [_source(operator), *operands(operator, Role.WEIGHTS)]
    if any(not tensor.is_float and tensor.quantisation is None for tensor in tensors):
        return "an integer tensor has no scale"
    return None


@_rule("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", remedy=_REQUANTISE)
def _asymmetric_weights(operator: Operator) -> str | None:
    quantisation = operands(operator, Role.WEIGHTS)[0].quantisation
    if _is_quantised(operator) and quantisation and any(quantisation.zero_points):
        return "its weights have a zero point, which CMSIS-NN ignores"
    return None


@_rule("QUANTIZE", "DEQUANTIZE", "EMBEDDING_LOOKUP", remedy="Quantise that tensor with one scale.")
def _many_scales(operator: Operator) -> str | None:
    source, output = _source(operator), operator.outputs[0]
    if source.dtype != output.dtype or operator.op == "QUANTIZE":
        for tensor in (source, output):
            if tensor.quantisation and tensor.quantisation.per_channel:
                return "a tensor has a scale for each channel, and TFLite Micro's kernel reads only the first"
    return None


@_rule("ADD", "SUB", "DIV", remedy="Remove the scales from its int32 tensors.")
def _scaled_int32(operator: Operator) -> str | None:
    is_scaled = any(tensor.quantisation for tensor in operands(operator, Role.DATA))
    return (
        "TFLite Micro's kernel takes no quantised int32"
        if data_type(operator) == "int32" and is_scaled
        else None
    )


@_rule(*_COMPARISONS, "HARD_SWISH", remedy="Leave it in float32, between DEQUANTIZE and QUANTIZE.")
def _scale_out_of_range(operator: Operator) -> str | None:
    if data_type(operator) != "int8":
        return None
    largest = max(_scale(tensor)[0] for tensor in operands(operator, Role.DATA))
    limit = 128 * _scale(operator.outputs[0])[0] if operator.op == "HARD_SWISH" else 1
    return f"an input's scale is {largest:.3g}, and must be under {limit:.3g}" if largest >= limit else None
