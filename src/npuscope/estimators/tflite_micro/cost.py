"""Cortex-M: TFLite Micro. CMSIS-NN has kernels for the heavy integer operators; the rest are plain loops."""

from dataclasses import dataclass
from typing import Literal

from npuscope.estimators import kinds
from npuscope.estimators.cost import Cost, work
from npuscope.graph.model import Operator
from npuscope.graph.operators import Kind, kind_of
from npuscope.graph.work import macs, weight_bytes
from npuscope.targets.schema import Target


@dataclass(frozen=True)
class Places:
    """Where a Cortex-M finds its data."""

    arena: Literal["tcm", "ram", "sdram"] = "ram"
    weights: Literal["flash", "tcm", "ram", "sdram"] = "flash"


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


def operator_cost(operator: Operator, target: Target, places: Places) -> Cost | None:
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
        external_ram_ns_per_byte=missed * (places.arena == "sdram"),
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
