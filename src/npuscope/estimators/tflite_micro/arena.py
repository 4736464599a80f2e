"""The smallest arena with which NXP's TFLite Micro starts, from the steps of its allocator on a 32-bit core.

The tail of the arena grows as records are kept. Its head holds first each kernel's temporary views of its tensors,
then the planner's lists, and at last the activations and scratch buffers. Any of the three can be the largest.
"""

from collections.abc import Collection, Iterable

from npuscope.estimators.kinds import round_up
from npuscope.estimators.tflite_micro.kernels import KERNELS, data_type, source_of
from npuscope.estimators.tflite_micro.paths import runs_as_pointwise, transposed_operands, window_of
from npuscope.graph import kernel_memory
from npuscope.graph.arena import ArenaPlan, plan_arena
from npuscope.graph.model import TYPE_BITS, Graph, Operator, Tensor
from npuscope.graph.operators import Role, operand, operands
from npuscope.graph.planner import align
from npuscope.graph.values import custom_option

# The sizes of the interpreter's structures, as its allocator was seen to ask for them.
_ALLOCATOR_BYTES = 124
_SUBGRAPH_BYTES, _TENSOR_BYTES, _NODE_BYTES, _POINTER_BYTES = 8, 12, 32, 4
_VIEW_BYTES, _QUANTISATION_BYTES = 32, 16
_REQUEST_BYTES, _SPARE_REQUESTS = 12, 12
_LIFETIME_BYTES, _PLANNED_BUFFER_BYTES = 24, 40
_RESOURCES_BYTES, _RESOURCE_BYTES = 32, 20
_RING_BYTES, _FFT_BYTES = 24, 276
_SOFTMAX_TABLE_BYTES = 1026
# A kernel that the application supplies, or that only the model's conversion will bring.
_UNKNOWN_STATE_BYTES = 128

_RESHAPING = frozenset({
    "BATCH_MATMUL", "DEPTH_TO_SPACE", "EMBEDDING_LOOKUP", "GATHER", "GATHER_ND", "L2_POOL_2D", "SPACE_TO_DEPTH",
})  # fmt: skip
"""These keep a copy of their output's shape."""


def plan(graph: Graph) -> ArenaPlan:
    """The activations, with the scratch buffers of NXP's kernels."""
    return plan_arena(graph, scratch_bytes)


def starting_bytes(graph: Graph, head_bytes: int, converted: Collection[Operator] = ()) -> int:
    """`head_bytes` is for the activations. The `converted` operators are an NPU's, and leave no records."""
    operators = [each for each in graph.all_operators if each not in converted]
    tensors = [tensor for subgraph in graph.subgraphs for tensor in subgraph.tensors]
    ends = (*graph.main.inputs, *graph.main.outputs)
    if converted:
        gone = _tensors_of(converted) - _tensors_of(operators) - set(ends)
        tensors = [tensor for tensor in tensors if tensor not in gone]
    scratch = sum(len(scratch_bytes(operator)) for operator in operators)
    requests = _REQUEST_BYTES * (scratch + _SPARE_REQUESTS)

    tail = _records_bytes(graph, operators, len(tensors)) + _resources_bytes(graph)
    preparing = tail + requests + max(map(_views_bytes, operators), default=0)

    tail += _POINTER_BYTES * scratch
    if variables := [tensor.size_bytes for tensor in tensors if tensor.is_variable]:
        tail = align(tail) + sum(map(align, variables))
    lifetimes = _POINTER_BYTES * len(graph.subgraphs) + _LIFETIME_BYTES * (len(tensors) + scratch)
    buffers = scratch + sum(not tensor.is_constant for tensor in tensors)
    planning = align(tail) + align(requests + lifetimes) + _PLANNED_BUFFER_BYTES * buffers

    for side in (graph.main.inputs, graph.main.outputs):
        tail = align(tail + _POINTER_BYTES * len(side)) + sum(map(_view_bytes, side))
    # IF looks at its condition through a temporary view, while it runs.
    running = tail + head_bytes + _VIEW_BYTES * sum(operator.op == "IF" for operator in operators)
    return align(max(preparing, planning, running))


def _tensors_of(operators: Iterable[Operator]) -> set[Tensor]:
    return {tensor for each in operators for tensor in each.tensors}


def _records_bytes(graph: Graph, operators: list[Operator], tensors: int) -> int:
    kernels = [KERNELS.get(operator.op) for operator in operators]
    lists = _SUBGRAPH_BYTES * len(graph.subgraphs) + _TENSOR_BYTES * tensors + _NODE_BYTES * len(operators)
    options = sum(round_up(kernel.options_bytes, _POINTER_BYTES) for kernel in kernels if kernel)
    states = sum(align(kernel.state_bytes if kernel else _UNKNOWN_STATE_BYTES) for kernel in kernels)
    kept = sum(align(size) * count for operator in operators for size, count in _kept(operator))
    return align(_ALLOCATOR_BYTES + lists + options) + states + kept


def resource_count(graph: Graph) -> int:
    return len(_resource_sizes(graph))


def _resources_bytes(graph: Graph) -> int:
    sizes = _resource_sizes(graph)
    return _RESOURCES_BYTES + align(_RESOURCE_BYTES * len(sizes)) + sum(sizes.values()) if sizes else 0


def _resource_sizes(graph: Graph) -> dict[object, int]:
    sizes: dict[object, int] = {}
    for subgraph in graph.subgraphs:
        for operator in subgraph.operators:
            if operator.op == "VAR_HANDLE":
                sizes.setdefault(_resource_name(operator), 0)
            elif operator.op == "ASSIGN_VARIABLE" and (value := operator.input(1)):
                handle = operator.input(0)
                maker = handle and subgraph.producers.get(handle.index)
                sizes[_resource_name(maker) if maker else handle] = align(value.size_bytes)
    return sizes


def _resource_name(handle: Operator) -> object:
    return handle.options.get("container"), handle.options.get("sharedName")


def _view_bytes(tensor: Tensor) -> int:
    """A `TfLiteTensor`, which has a copy of every zero point."""
    if tensor.quantisation is None:
        return _VIEW_BYTES
    return _VIEW_BYTES + _QUANTISATION_BYTES + 4 * len(tensor.quantisation.scales)


def _views_bytes(operator: Operator) -> int:
    """No kernel opens an operand more than twice, and none gets the space back before it is prepared."""
    once = operands(operator, Role.BIAS)
    if not operator.op.endswith(("CONV_2D", "CONV")):
        once += operands(operator, Role.WEIGHTS)
    return 2 * sum(map(_view_bytes, operator.tensors)) - sum(map(_view_bytes, once))


def _kept(operator: Operator) -> list[tuple[int, int]]:
    """The buffers that a kernel keeps beside its state, as their size and number."""
    if operator.op not in KERNELS or not (operator.outputs and operator.input(0)):
        return []
    if operator.is_custom:
        return _kept_by_signal(operator)
    output, dtype, weights = operator.outputs[0], data_type(operator), operand(operator, Role.WEIGHTS)
    is_quantised = "int" in dtype
    kept = [(_shape_bytes(output), 1)] if operator.op in _RESHAPING else []
    match operator.op:
        case "CONV_2D" | "DEPTHWISE_CONV_2D" | "TRANSPOSE_CONV":
            if is_quantised or operator.op == "TRANSPOSE_CONV":
                kept.append((4 * output.shape[-1], 2))  # a multiplier and a shift for each channel
        case "FULLY_CONNECTED" if weights and weights.is_per_channel:
            kept.append((4 * output.shape[-1], 2))
        case "BATCH_MATMUL":
            for tensor in transposed_operands(operator):
                kept += [(_TENSOR_BYTES, 1), (_shape_bytes(tensor), 1), (tensor.size_bytes, 1)]
            kept.append((28, is_quantised))
        case "SOFTMAX" if dtype == "int16":
            kept.append((_SOFTMAX_TABLE_BYTES, 2))
        case "UNIDIRECTIONAL_SEQUENCE_LSTM" if is_quantised:
            kept.append(((8 if dtype == "int16" else 4) * output.shape[-1], 8))  # each matrix's row sums
    return kept


def _shape_bytes(tensor: Tensor) -> int:
    return 4 + 4 * len(tensor.shape)


def _kept_by_signal(operator: Operator) -> list[tuple[int, int]]:
    source = source_of(operator)
    width = source.channels
    rows, value_bytes = source.elements // width, TYPE_BITS[source.dtype] // 8

    def option(name: str) -> int:
        return custom_option(operator, name)

    def rings(capacity: int) -> list[tuple[int, int]]:
        return [(_POINTER_BYTES * rows, 2), (_RING_BYTES + 4 * capacity, rows)]

    match operator.op:
        case "SignalRfft" | "SignalIrfft":  # KISS FFT's twiddles, and a buffer
            return [(_FFT_BYTES + 5 * option("fft_length") // 2 * value_bytes, 1)]
        case "SignalFilterBank":
            return [(8 * (option("num_channels") + 1), 1)]
        case "SignalFilterBankSpectralSubtraction":
            return [(4 * option("num_channels"), 1)]
        case "SignalDelay":
            return rings(width + option("delay_length"))
        case "SignalFramer":
            return rings(round_up(option("frame_size"), max(1, option("frame_step"))))
        case "SignalStacker":
            frames = option("stacker_left_context") + option("stacker_right_context") + 1
            return [(_RING_BYTES + 4 * option("num_channels") * frames, 1)]
        case "SignalOverlapAdd":
            streams = rows // max(1, *source.shape[-2:-1], 1)
            return [(_POINTER_BYTES * streams, 1), (width * value_bytes, streams)]
    return []


def scratch_bytes(operator: Operator) -> list[int]:
    """The buffers that live only while the operator runs, in the order of their requests."""
    if not operator.outputs:
        return []
    dtype, output = data_type(operator), operator.outputs[0]
    is_quantised = "int" in dtype
    match operator.op:
        case "CONV_2D" | "DEPTHWISE_CONV_2D":
            return list(filter(None, [_window_bytes(operator)])) if is_quantised else []
        case "TRANSPOSE_CONV" if dtype in ("int8", "uint8"):
            return _transposed_scratch(operator)
        case "FULLY_CONNECTED":
            weights = operand(operator, Role.WEIGHTS)
            is_per_tensor = weights and weights.quantisation and not weights.quantisation.per_channel
            return [8 * output.shape[-1]] if is_per_tensor and runs_as_pointwise(operator) else []
        case "AVERAGE_POOL_2D" if is_quantised:
            return [4 * output.shape[-1]]
        case "MEAN" | "SUM":
            return [4 * output.elements] if is_quantised else []
        case "ADD_N":
            return [_POINTER_BYTES * len(operator.inputs)]
        case "UNIDIRECTIONAL_SEQUENCE_LSTM" if is_quantised:
            return kernel_memory.scratch_bytes(operator)[:3]
        case "SignalRfft":
            return [custom_option(operator, "fft_length") * TYPE_BITS[dtype] // 8]
    return list(filter(None, kernel_memory.scratch_bytes(operator)))


def _window_bytes(operator: Operator) -> int:
    """CMSIS-NN gathers one or two windows as 16-bit values."""
    window, weights = window_of(operator), operand(operator, Role.WEIGHTS)
    values, is_int16 = window.taps * window.source.shape[3], data_type(operator) == "int16"
    if operator.op == "DEPTHWISE_CONV_2D":
        loops = ("gathered", "3x3") if weights and weights.dtype == "int4" else ("gathered",)
        return 2 * values if window.depthwise_loop in loops and not is_int16 else 0
    return 0 if window.is_pointwise and not is_int16 else 4 * round_up(values, 4)


def _transposed_scratch(operator: Operator) -> list[int]:
    window = window_of(operator)
    down, across = window.down, window.across
    if window.is_reversed:
        values = window.taps * window.depth
        return [4 * round_up(values, 4), values * window.filters]
    # A few rows of 32-bit sums. The library does take the height's stride for the width here.
    width = (across.steps - 1) * across.stride + max(across.kernel, down.stride)
    return [4 * width * window.filters * max(down.kernel, down.stride), 0]
