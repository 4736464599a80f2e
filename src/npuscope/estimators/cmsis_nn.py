"""Cortex-M: TFLite Micro. CMSIS-NN has kernels for the heavy integer operators; the rest are plain loops."""

from npuscope.estimators import kinds
from npuscope.estimators.cost import Cost, work
from npuscope.graph.model import Operator
from npuscope.graph.operators import DETECTION, Kind, kind_of
from npuscope.graph.work import macs, weight_bytes
from npuscope.targets.schema import Target

# The builtins that TFLite Micro's MicroMutableOpResolver can register.
_KERNEL_NAMES = """
    ABS ADD ADD_N ARG_MAX ARG_MIN ASSIGN_VARIABLE AVERAGE_POOL_2D BATCH_MATMUL BATCH_TO_SPACE_ND BROADCAST_ARGS
    BROADCAST_TO CALL_ONCE CAST CEIL CONCATENATION CONV_2D COS CUMSUM DEPTH_TO_SPACE DEPTHWISE_CONV_2D DEQUANTIZE
    DIV DYNAMIC_UPDATE_SLICE ELU EMBEDDING_LOOKUP EQUAL EXP EXPAND_DIMS FILL FLOOR FLOOR_DIV FLOOR_MOD
    FULLY_CONNECTED GATHER GATHER_ND GREATER GREATER_EQUAL HARD_SWISH IF L2_NORMALIZATION L2_POOL_2D LEAKY_RELU
    LESS LESS_EQUAL LOG LOG_SOFTMAX LOGICAL_AND LOGICAL_NOT LOGICAL_OR LOGISTIC MAX_POOL_2D MAXIMUM MEAN MINIMUM
    MIRROR_PAD MUL NEG NOT_EQUAL PACK PAD PADV2 PRELU QUANTIZE READ_VARIABLE REDUCE_ALL REDUCE_MAX REDUCE_MIN RELU
    RELU6 RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR REVERSE_V2 ROUND RSQRT SELECT_V2 SHAPE SIN SLICE SOFTMAX
    SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT SPLIT_V SQRT SQUARE SQUARED_DIFFERENCE SQUEEZE STRIDED_SLICE SUB SUM
    SVDF TANH TRANSPOSE TRANSPOSE_CONV UNIDIRECTIONAL_SEQUENCE_LSTM UNPACK VAR_HANDLE WHILE ZEROS_LIKE
"""
KERNELS = frozenset([*_KERNEL_NAMES.split(), DETECTION])

# Scalar steps for each element, counted from the kernels' inner loops. One step is a fixed-point multiply or a
# four-dimensional index, with its load and store.
_STEPS = {
    Kind.PAD: 0.7,
    Kind.SHUFFLE: 1.0,
    Kind.ARITHMETIC: 1.5,
    Kind.CLAMP: 1.0,
    Kind.CONVERT: 1.5,
    Kind.CURVE: 4.0,
    Kind.RECTIFY: 1.5,
    Kind.REDUCE: 1.5,
    Kind.INTERPOLATE: 5.0,
    Kind.DETECT: 1.0,
    Kind.COMPARE: 2.0,
    Kind.NORMALISE: 2.0,
}
_BROADCAST_STEPS, _LSTM_CELL_STEPS = 2.0, 20.0
# The reciprocal of a row's sum, by Newton's method, costs as much as this many of its elements.
_SOFTMAX_ROW_ELEMENTS = 4


def operator_cost(operator: Operator, target: Target, *, external_arena: bool) -> Cost | None:
    kind = kind_of(operator)
    if kind in (Kind.OTHER, Kind.CONTROL):
        return None
    cost = _kernel(operator, kind) + work("cpu", cycles_per_operator=1)
    if not target.cpu.cache_bytes:
        return cost
    # A core with a cache is faster than its buses, whose speed does not follow the core's clock.
    activations = kinds.input_bytes(operator) + kinds.output_bytes(operator)
    weights = weight_bytes(operator) if kind in (Kind.MATMUL, Kind.RECURRENT) else 0
    cycles_per_ns = target.cpu.clock_hz / 1e9
    missed = max(0, activations - target.cpu.cache_bytes) * cycles_per_ns
    return cost + work(
        "cpu",
        ram_ns_per_byte=missed,
        external_ram_ns_per_byte=missed * external_arena,
        flash_ns_per_byte=weights * cycles_per_ns,
    )


def _kernel(operator: Operator, kind: Kind) -> Cost:
    elements = kinds.touched_elements(operator)
    is_float = "float" in kinds.dtype_of(operator)
    match kind:
        case Kind.METADATA:
            return Cost()
        case Kind.MATMUL:
            return _matmul(operator, is_float)
        case Kind.RECURRENT:
            gates = work(
                "cpu", scalar_cycles_per_step=elements * (_LSTM_CELL_STEPS if "LSTM" in operator.op else 2)
            )
            return _matrix_vector(macs(operator) or 0, is_float) + gates
        case Kind.VIEW:
            return work("cpu", copy_cycles_per_byte=kinds.output_bytes(operator))
        case Kind.COPY:
            size, runs = kinds.output_bytes(operator), kinds.copied_runs(operator)
            return work("cpu", copy_cycles_per_byte=size, scalar_cycles_per_step=runs)
        case Kind.POOL if is_float:
            return work("cpu", scalar_cycles_per_step=elements * 0.5)
        case Kind.POOL:
            return work("cpu", pool_cycles_per_element=elements)
        case Kind.SOFTMAX:
            rows = elements // max(1, *operator.outputs[0].shape[-1:], 1)
            return work("cpu", softmax_cycles_per_element=elements + _SOFTMAX_ROW_ELEMENTS * rows)
    broadcast = kind in (Kind.ARITHMETIC, Kind.CLAMP, Kind.RECTIFY) and kinds.broadcasts(operator)
    return work("cpu", scalar_cycles_per_step=elements * (_STEPS[kind] + _BROADCAST_STEPS * broadcast))


def _matrix_vector(count: int, is_float: bool) -> Cost:
    return work(
        "cpu", **{"float_dense_cycles_per_mac" if is_float else "matrix_vector_cycles_per_mac": count}
    )


def _matmul(operator: Operator, is_float: bool) -> Cost:
    layer = kinds.matmul_of(operator)
    outputs = work("cpu", cycles_per_output=layer.outputs)
    if operator.op == "FULLY_CONNECTED":
        return outputs + _matrix_vector(layer.macs, is_float)
    if is_float or operator.op not in ("CONV_2D", "DEPTHWISE_CONV_2D"):
        return outputs + work("cpu", reference_cycles_per_mac=layer.macs)
    if layer.depthwise:
        # Only 3x3 has a kernel of its own. Other sizes first gather each window, as a convolution does.
        gathered = 0 if layer.taps == 9 else layer.rows * layer.taps
        cost = work("cpu", depthwise_cycles_per_mac=layer.macs, gather_cycles_per_tap=gathered)
    elif layer.taps == 1:
        cost = work("cpu", pointwise_cycles_per_mac=layer.macs)
    else:
        cost = work("cpu", cycles_per_mac=layer.macs, gather_cycles_per_tap=layer.rows * layer.taps)
    return outputs + (cost if kinds.is_8_bit(operator) else cost.times("int16_factor"))
