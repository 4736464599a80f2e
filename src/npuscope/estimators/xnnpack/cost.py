"""Cortex-A: TFLite with XNNPACK. Operators that XNNPACK lacks run TFLite's own kernels, on one thread."""

from npuscope.estimators import kinds
from npuscope.estimators.cost import Cost, work
from npuscope.graph.model import Operator
from npuscope.graph.operators import Kind, kind_of
from npuscope.graph.work import macs, weight_bytes
from npuscope.targets.schema import Target

# XNNPACK's Arm kernels work on tiles of 4 rows by 8 or 16 filters.
_TILE_ROWS, _TILE_FILTERS = 4, 8
# Scalar steps, where one is a fixed-point multiply with its load and store. PRELU has two multiplies and works
# out three four-dimensional indices; bilinear resizing has four loads, indices and 64-bit products.
_PRELU_STEPS, _BILINEAR_STEPS, _LSTM_CELL_STEPS = 3, 2, 8


def operator_cost(operator: Operator, target: Target, threads: int) -> Cost | None:
    """`None` where there is no cost model."""
    kind = kind_of(operator)
    if not operator.data_inputs and operator.op in ("DEQUANTIZE", "DENSIFY"):
        return Cost()  # weights are unpacked once, at start-up
    if kind in (Kind.OTHER, Kind.CONTROL, Kind.NORMALISE):
        return None
    kernel, threaded = _kernel(operator, kind, target)
    missed = _missed_bytes(operator, kind, target)
    if kind in (Kind.MATMUL, Kind.POOL):  # the prefetcher hides the misses of kernels that read in order
        kernel += work("cpu", miss_cycles_per_byte=missed)
    if threaded and threads > 1:
        kernel = kernel * (1 / threads) + kernel.times("serial_share") * (1 - 1 / threads)
        kernel += work("cpu", cycles_per_thread_sync=1)
    # Each thread waits for its own misses, but all of them share the DRAM's bandwidth.
    dram_cycles = missed / (target.memory.dram_bytes_per_s or target.cpu.clock_hz) * target.cpu.clock_hz
    return kernel + work("cpu", dram_slowdown=dram_cycles, cycles_per_operator=1)


def _kernel(operator: Operator, kind: Kind, target: Target) -> tuple[Cost, bool]:
    """The work on one thread, and whether threads share it."""
    if kind is Kind.MATMUL:
        return _matmul(operator, target)
    elements = kinds.touched_elements(operator)
    is_float = "float" in kinds.dtype_of(operator)
    vectorised = is_float or kinds.is_8_bit(operator)
    scalar = work("cpu", scalar_cycles_per_step=elements)
    vector = work("cpu", vector_cycles_per_element=elements)
    match kind:
        case Kind.METADATA:
            return Cost(), False
        case Kind.RECURRENT:
            gates = scalar * _LSTM_CELL_STEPS if "LSTM" in operator.op else scalar
            return work("cpu", recurrent_cycles_per_mac=macs(operator) or 0) + gates, False
        case Kind.VIEW:
            return work("cpu", copy_cycles_per_byte=kinds.output_bytes(operator)), False
        case Kind.COPY if operator.op == "CONCATENATION" and kinds.requantises(operator):
            return scalar, False
        case Kind.PAD if not is_float:
            return work("cpu", pad_cycles_per_element=elements), False
        case Kind.COPY | Kind.PAD:
            size, runs = kinds.output_bytes(operator), kinds.copied_runs(operator)
            return work("cpu", copy_cycles_per_byte=size, copy_cycles_per_run=runs), False
        case Kind.SHUFFLE:
            return work("cpu", shuffle_cycles_per_element=elements), False
        case Kind.SOFTMAX:
            return work("cpu", softmax_cycles_per_element=elements), False
        case Kind.DETECT:
            return scalar * 0.5, False  # a comparison for most scores, and no multiply
        case Kind.CURVE if is_float:
            return work("cpu", float_curve_cycles_per_element=elements), True
        case Kind.RECTIFY if not is_float:
            return scalar * (_PRELU_STEPS if operator.op == "PRELU" else 1), False
        case Kind.INTERPOLATE if not is_float:
            return scalar * _BILINEAR_STEPS, False
        case Kind.POOL if vectorised:
            return work("cpu", pool_cycles_per_element=elements), operator.op == "MAX_POOL_2D"
        case Kind.REDUCE if vectorised and operator.op == "MEAN":
            return vector, True
        case Kind.REDUCE | Kind.COMPARE:
            return scalar, False
        case Kind.CONVERT | Kind.CLAMP if vectorised:
            return vector * 0.5, True  # one operand, and nothing to rescale twice
    return (vector, True) if vectorised else (scalar * 0.5, False)


def _matmul(operator: Operator, target: Target) -> tuple[Cost, bool]:
    layer = kinds.matmul_of(operator)
    is_float = "float" in kinds.dtype_of(operator)
    if not is_float and not kinds.is_8_bit(operator):
        return work("cpu", reference_cycles_per_mac=layer.macs), False
    rescaling = "depthwise_cycles_per_output" if layer.depthwise else "cycles_per_output"
    outputs = work("cpu", **{rescaling: 0 if is_float else layer.outputs})
    if kinds.dtype_of(operator) == "uint8":
        outputs = outputs.times("uint8_factor")
    if layer.depthwise:
        return outputs + work("cpu", depthwise_cycles_per_mac=layer.padded_macs(_TILE_FILTERS, 1)), True
    spent = layer.padded_macs(_TILE_FILTERS, 1 if is_float else target.cpu.input_lanes)
    if layer.rows < _TILE_ROWS:
        # No weight is used twice, so loading them is the limit, and a second thread does not help.
        return outputs + work("cpu", matrix_vector_cycles_per_mac=spent), False
    outputs += work("cpu", gather_cycles_per_tap=layer.rows * layer.taps if layer.taps > 1 else 0)
    return outputs + work("cpu", **{"float_cycles_per_mac" if is_float else "cycles_per_mac": spent}), True


def _missed_bytes(operator: Operator, kind: Kind, target: Target) -> float:
    """The more of the cache a layer needs, the less of its data is still there."""
    weights = weight_bytes(operator) if kind in (Kind.MATMUL, Kind.RECURRENT) else 0
    touched = kinds.input_bytes(operator) + kinds.output_bytes(operator) + weights
    return touched * min(1.0, touched / max(1, target.cpu.cache_bytes))
