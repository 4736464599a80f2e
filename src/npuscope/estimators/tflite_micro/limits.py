"""What each kernel asks of its shapes, operands and options."""

import math

from npuscope.estimators.tflite_micro.kernels import KERNELS, data_type, source_of
from npuscope.estimators.tflite_micro.paths import Axis, window_of
from npuscope.estimators.tflite_micro.rule import COMPARISONS, Limits, is_quantised, scale_of
from npuscope.graph.model import TYPE_BITS, Operator, Tensor
from npuscope.graph.operators import DETECTION, RESIZES, Role, fused_activation, operand, operands
from npuscope.graph.values import value_of

LIMITS = Limits()

_LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"
FEWER_DIMENSIONS = "Merge neighbouring dimensions with RESHAPE."
_ONE_AT_A_TIME = "Export the model with a batch size of 1."


def _is_uniform(tensor: Tensor) -> bool:
    values = value_of(tensor)
    return tensor.elements <= 1 or (values is not None and values.min() == values.max())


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
        (*COMPARISONS, "FLOOR_DIV", "FLOOR_MOD", "LOGICAL_AND", "LOGICAL_OR", "SQUARED_DIFFERENCE"), 4
    ),
    **dict.fromkeys(("DIV", "SELECT_V2"), 5),
}


@LIMITS.on(*_MOST_DIMENSIONS, *_MOST_BROADCAST_DIMENSIONS, remedy=FEWER_DIMENSIONS)
def _rank(operator: Operator) -> str | None:
    shapes = {tensor.shape for tensor in operator.given_inputs}
    rank = max(map(len, shapes | {operator.outputs[0].shape}))
    if (most := _MOST_DIMENSIONS.get(operator.op, rank)) < rank:
        return f"it has {rank} dimensions, and TFLite Micro's kernel takes {most}"
    most = _MOST_BROADCAST_DIMENSIONS.get(operator.op, rank)
    if operator.op == "SQUARED_DIFFERENCE" and is_quantised(operator):
        most = rank
    if len(shapes) > 1 and most < rank:
        return f"it broadcasts over {rank} dimensions, and TFLite Micro's kernel over {most}"
    return None


@LIMITS.on(
    *RESIZES, "BROADCAST_TO", "EXPAND_DIMS", "PAD", "PADV2", "SPLIT", "STRIDED_SLICE", "TRANSPOSE",
    remedy="Export the model with fixed shapes, so that these become constants.",
)  # fmt: skip
def _computed_parameters(operator: Operator) -> str | None:
    if all(tensor.is_constant for tensor in operands(operator, Role.PARAMETER)):
        return None
    return "its sizes, bounds or axes are computed, and TFLite Micro reads them before the model runs"


@LIMITS.on("SPLIT_V", remedy="Give it a constant axis.")
def _computed_axis(operator: Operator) -> str | None:
    return "its axis is computed" if value_of(operator.input(2)) is None else None


@LIMITS.on("STRIDED_SLICE", remedy="Give a bound for every axis, and add new axes with RESHAPE afterwards.")
def _slice_masks(operator: Operator) -> str | None:
    ignored = {"newAxisMask": "a new axis", "ellipsisMask": "an ellipsis", "offset": "offsets"}
    for option, what in ignored.items():
        if operator.options.get(option):
            return f"the slice has {what}, which TFLite Micro's kernel ignores"
    rank, bounds = len(source_of(operator).shape), operands(operator, Role.PARAMETER)[0].elements
    return f"it has bounds for {bounds} of {rank} axes, and TFLite Micro reads all" if bounds < rank else None


@LIMITS.on("CONCATENATION", remedy="Join them in two steps, with at most 10 inputs each.")
def _many_inputs(operator: Operator) -> str | None:
    count = len(operator.inputs)
    return f"it has {count} inputs, and TFLite Micro's kernel takes 10" if count > 10 else None


@LIMITS.on("CONCATENATION", "L2_NORMALIZATION", remedy="Apply the activation as an operator of its own.")
def _any_activation(operator: Operator) -> str | None:
    return "TFLite Micro's kernel takes no fused activation" if fused_activation(operator) != "NONE" else None


@LIMITS.on("MEAN", "SUM", remedy="Reduce at most two axes at a time.")
def _many_axes(operator: Operator) -> str | None:
    """Its list has room for two. In NXP's build, MEAN overruns it harmlessly by two more."""
    count, most = operands(operator, Role.PARAMETER)[0].elements, 4 if operator.op == "MEAN" else 2
    return f"it reduces {count} axes, and TFLite Micro's kernel at most {most}" if count > most else None


@LIMITS.on(*RESIZES, remedy="Resize by a whole factor, or export it without half_pixel_centers.")
def _half_pixels(operator: Operator) -> str | None:
    if not operator.options.get("halfPixelCenters"):
        return None
    if operator.options.get("alignCorners"):
        return "it sets both half_pixel_centers and align_corners"
    sides = zip(source_of(operator).shape[1:3], operator.outputs[0].shape[1:3], strict=True)
    if operator.op == "RESIZE_NEAREST_NEIGHBOR" and any(after % before for before, after in sides):
        return "TFLite Micro's kernel ignores half_pixel_centers, and at this scale picks the wrong pixels"
    return None


@LIMITS.on("SPACE_TO_BATCH_ND", remedy="Use the convolution's own dilation, or pad with PAD beforehand.")
def _padded_blocks(operator: Operator) -> str | None:
    pads = operator.outputs[0].elements > source_of(operator).elements
    if pads and scale_of(operator.outputs[0])[1]:
        return "TFLite Micro's kernel pads with 0 instead of the zero point, and gives a wrong result"
    return None


# Where CMSIS-NN goes wrong


@LIMITS.on(
    "PAD", "PADV2", "MAXIMUM", "MINIMUM", remedy="Give it 4 dimensions, with RESHAPE before and after."
)
def _int8_rank(operator: Operator) -> str | None:
    if data_type(operator) != "int8":
        return None
    tensors = operands(operator, Role.DATA)
    if operator.op.startswith("PAD"):
        ranks = {len(tensors[0].shape)} - {3, 4}
    else:
        # It reads only the first value of a tensor of another rank.
        varied = [tensor for tensor in (*tensors, *operator.outputs) if not _is_uniform(tensor)]
        ranks = {len(tensor.shape) for tensor in varied} - {2, 3, 4}
    if ranks:
        return f"CMSIS-NN's int8 kernel gives a wrong result for a tensor of rank {min(ranks)}"
    return None


@LIMITS.on("TRANSPOSE", remedy="Remove it, since it changes nothing.")
def _identity_order(operator: Operator) -> str | None:
    order = value_of(operator.input(1))
    if data_type(operator) == "int8" and order is not None and order.tolist() == [0, 1]:
        return "CMSIS-NN's int8 kernel transposes a matrix whatever the order given"
    return None


@LIMITS.on("TRANSPOSE", remedy="Count the axes from 0.")
def _negative_order(operator: Operator) -> str | None:
    order = value_of(operator.input(1))
    return "its order has a negative axis" if order is not None and (order < 0).any() else None


@LIMITS.on("SOFTMAX", remedy="Use LOGISTIC for a single class.")
def _single_class(operator: Operator) -> str | None:
    if data_type(operator) == "int16" and source_of(operator).shape[-1:] == (1,):
        return "over a single value, CMSIS-NN's int16 kernel overflows and gives -1"
    return None


@LIMITS.on("AVERAGE_POOL_2D", "MAX_POOL_2D", remedy=_ONE_AT_A_TIME)
def _pooled_batch(operator: Operator) -> str | None:
    batch = operator.outputs[0].shape[0]
    if batch > 1 and is_quantised(operator):
        return f"the batch is {batch}, and CMSIS-NN's kernel pools only the first image"
    return None


@LIMITS.on(
    "CONV_2D", remedy="Write it as one convolution for each group, or quantise it to int8 with int8 weights."
)
def _groups(operator: Operator) -> str | None:
    weights = operands(operator, Role.WEIGHTS)[0]
    kind = "int16" if data_type(operator) == "int16" else weights.dtype
    if kind in ("int16", "int4") and window_of(operator).groups > 1:
        return f"CMSIS-NN's {kind} kernel ignores the groups, and gives a wrong result"
    return None


@LIMITS.on("CONV_2D", remedy="Write it as one convolution for each group.")
def _pointwise_groups(operator: Operator) -> str | None:
    window = window_of(operator)
    if is_quantised(operator) and window.is_pointwise and window.groups > 1:
        return "CMSIS-NN asks for no buffer for a grouped 1x1 convolution, and then writes no output"
    return None


@LIMITS.on("DEPTHWISE_CONV_2D", remedy="Give this layer int8 weights.")
def _odd_int4_channels(operator: Operator) -> str | None:
    window, is_int4 = window_of(operator), operands(operator, Role.WEIGHTS)[0].dtype == "int4"
    if is_int4 and window.depthwise_loop in ("fours", "plain") and window.source.shape[3] % 2:
        return "CMSIS-NN's general int4 kernel gives a wrong result for an odd number of input channels"
    return None


@LIMITS.on("TRANSPOSE_CONV", remedy="Use a 2x2 or 3x3 kernel at a stride of 2, or resize and then convolve.")
def _transposed_padding(operator: Operator) -> str | None:
    window = window_of(operator)
    if data_type(operator) != "int8" or window.is_reversed or _rows_line_up(window.down):
        return None
    return "for this kernel size, stride and padding, CMSIS-NN's int8 kernel gives a wrong result"


def _rows_line_up(down: Axis) -> bool:
    """The kernel writes a stride of rows at a time, and cannot leave out only some of them."""
    return down.padding % down.stride == 0


@LIMITS.on("TRANSPOSE_CONV", remedy="Apply the activation as an operator of its own.")
def _ignored_activation(operator: Operator) -> str | None:
    name, output = fused_activation(operator), operator.outputs[0]
    if name == "NONE" or not is_quantised(operator):
        return None
    scale, zero = scale_of(output)
    half = 1 << (TYPE_BITS[output.dtype] - 1)
    low, high = {"RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}.get(name, (0, math.inf))
    if (-half - zero + 1) * scale > low and (half - zero - 2) * scale < high:
        return None  # the output's range does the same
    return f"TFLite Micro's quantised kernel ignores the fused {name}"


@LIMITS.on("TRANSPOSE_CONV", "SVDF", remedy="Give it a bias, of zeros if need be.")
def _no_bias(operator: Operator) -> str | None:
    needs_one = data_type(operator) == ("int8" if operator.op == "SVDF" else "int16")
    if needs_one and operand(operator, Role.BIAS) is None:
        return "it has no bias, and TFLite Micro's kernel reads one"
    return None


@LIMITS.on(
    "FULLY_CONNECTED", remedy="Convert with _experimental_disable_per_channel_quantization_for_dense_layers."
)
def _per_channel(operator: Operator) -> str | None:
    weights = operands(operator, Role.WEIGHTS)[0]
    kind = "int16" if data_type(operator) == "int16" else weights.dtype
    if kind in ("int16", "int4") and weights.is_per_channel:
        return f"its weights have a scale for each channel, and CMSIS-NN's {kind} kernel takes one in all"
    return None


@LIMITS.on(_LSTM, remedy="Use a plain LSTM, as Keras makes it.")
def _lstm_extras(operator: Operator) -> str | None:
    if len(operator.inputs) != 24:
        return f"it has {len(operator.inputs)} inputs, and TFLite Micro's kernel takes the form with 24"
    if not all(operator.input(at) for at in (*range(9), *range(12, 16), 18, 19)):
        return "it lacks a gate, as with coupled input and forget gates, and TFLite Micro needs all four"
    extras = {"peepholes": (9, 10, 11), "a projection": (16, 17), "layer normalisation": (20, 21, 22, 23)}
    found = next((name for name, places in extras.items() if any(map(operator.input, places))), None)
    return found and f"it has {found}, which TFLite Micro's kernel lacks"


@LIMITS.on(_LSTM, "SVDF", remedy="Convert the model again, so that the layer's state is a variable tensor.")
def _state(operator: Operator) -> str | None:
    states = operands(operator, Role.STATE)
    return None if states and all(each.is_variable for each in states) else "its state is not a variable"


@LIMITS.on(DETECTION, remedy="End the model before it, and decode the boxes in the application.")
def _detection(operator: Operator) -> str | None:
    ranks = [tensor and len(tensor.shape) for tensor in operator.inputs]
    if ranks != [3, 3, 2] or len(operator.outputs) != 4 or source_of(operator).shape[0] != 1:
        return "TFLite Micro's kernel takes boxes, scores and anchors for one image, and has four outputs"
    boxes, scores, anchors = (tensor.dtype for tensor in operator.given_inputs)
    if boxes != anchors or scores not in KERNELS[DETECTION].types:
        return f"its inputs are {boxes}, {scores} and {anchors}, and TFLite Micro takes float32 or uint8"
    return None
