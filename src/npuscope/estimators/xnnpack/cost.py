"""The cost of an operator on a Cortex-A: its kernel's instructions, its cache misses, and what threads save."""

from npuscope.estimators import kinds
from npuscope.estimators.cost import Cost, work
from npuscope.estimators.xnnpack.kernels import Count, Loops, Runtime, count_of, kernel_of
from npuscope.estimators.xnnpack.support import takes
from npuscope.graph.memo import remembered
from npuscope.graph.model import Operator
from npuscope.graph.operators import UNPACKERS, Kind, kind_of
from npuscope.graph.precision import dtype_of, is_8_bit
from npuscope.graph.work import macs, weight_bytes
from npuscope.targets.schema import Target

_TILE_ROWS = 4
# A kernel that takes fewer instructions than this for each value works on vectors.
_VECTOR_INSTRUCTIONS = 5
# Assumed: four gates' table look-ups and rescalings for each cell of an 8-bit recurrent layer.
_CELL_INSTRUCTIONS = 200
# From one i.MX 8M Plus log, in which 174,447 scores took 1.4 to 1.9 ms.
_DETECTION_INSTRUCTIONS = 20


def operator_cost(operator: Operator, target: Target, threads: int) -> Cost | None:
    """`None` where there is no cost model."""
    if not operator.data_inputs and operator.op in UNPACKERS:
        return Cost()  # weights are unpacked once, at start-up
    kind = kind_of(operator)
    parts = _kernel(operator, target.cpu.xnnpack_8_bit, target.cpu.input_lanes)
    if parts is None:
        return None
    serial, shared = parts
    missed = _missed_bytes(operator, kind, target)
    # The prefetcher hides most misses of a kernel that reads in order.
    in_order = kind not in (Kind.MATMUL, Kind.POOL) and operator.op != "TRANSPOSE"
    waits = work("cpu", **{"stream_cycles_per_byte" if in_order else "miss_cycles_per_byte": missed})
    serial, shared = (serial, shared + waits) if shared else (serial + waits, shared)
    if shared and threads > 1:
        shared = shared * (1 / threads) + shared.times("serial_share") * (1 - 1 / threads)
        shared += work("cpu", cycles_per_thread_sync=1)
    # Each thread waits for its own misses, but all of them share the DRAM's bandwidth.
    dram_cycles = missed / (target.memory.dram_bytes_per_s or target.cpu.clock_hz) * target.cpu.clock_hz
    return serial + shared + work("cpu", dram_slowdown=dram_cycles, cycles_per_operator=1)


@remembered
def _kernel(operator: Operator, xnnpack_8_bit: bool, input_lanes: int) -> tuple[Cost, Cost] | None:
    """The work that one thread does alone, and the work that threads share."""
    kind = kind_of(operator)
    if kind is Kind.METADATA or not kinds.output_bytes(operator):
        return None if kind in (Kind.OTHER, Kind.CONTROL) else (Cost(), Cost())
    if kind is Kind.DETECT:
        scores = kinds.touched_elements(operator)
        return work("cpu", scalar_cycles_per_instruction=scores * _DETECTION_INSTRUCTIONS), Cost()
    if kind is Kind.RECURRENT and "float" not in dtype_of(operator):
        cells = kinds.output_elements(operator) * _CELL_INSTRUCTIONS * ("LSTM" in operator.op)
        products = work("cpu", recurrent_cycles_per_mac=macs(operator) or 0)
        return products + work("cpu", scalar_cycles_per_instruction=cells), Cost()
    if not operator.outputs:
        return _copy(operator, kind)
    runtime: Runtime = "new" if xnnpack_8_bit else "old"
    delegated = takes(operator) and (xnnpack_8_bit or _is_all_float(operator))
    name, loops = kernel_of(operator, runtime if delegated else "old", input_lanes)
    count = count_of(name, dtype_of(operator), runtime, delegated=delegated)
    if count is None:
        return _copy(operator, kind)
    if kind is Kind.MATMUL:
        return _matmul(operator, name, loops, count)
    cost = work("cpu", **{_price(operator, loops, count): _instructions(loops, count)})
    # Of TFLite's own kernels, only the matrix products and this one use threads.
    return (Cost(), cost) if (delegated and count.delegated) or name == "MEAN image" else (cost, Cost())


def _copy(operator: Operator, kind: Kind) -> tuple[Cost, Cost] | None:
    if kind not in (Kind.VIEW, Kind.COPY):
        return None
    return work("cpu", copy_cycles_per_byte=kinds.output_bytes(operator)), Cost()


def _is_all_float(operator: Operator) -> bool:
    return not any(tensor.dtype in ("int8", "uint8") for tensor in operator.tensors)


def _instructions(loops: Loops, count: Count) -> float:
    return sum(passes * each for passes, each in zip(loops, count.each, strict=True))


def _price(operator: Operator, loops: Loops, count: Count) -> str:
    if _instructions(loops, count) < _VECTOR_INSTRUCTIONS * max(loops):
        return "vector_cycles_per_instruction"
    return (
        "float_cycles_per_instruction" if "float" in dtype_of(operator) else "scalar_cycles_per_instruction"
    )


def _matmul(operator: Operator, name: str, loops: Loops, count: Count) -> tuple[Cost, Cost]:
    layer, is_float = kinds.matmul_of(operator), "float" in dtype_of(operator)
    is_depthwise = operator.op == "DEPTHWISE_CONV_2D"
    if dtype_of(operator) == "int16" or (count.each.products > 2 and not is_depthwise):
        return work("cpu", reference_cycles_per_instruction=_instructions(loops, count)), Cost()
    if is_depthwise:
        price = "vector_cycles_per_instruction" if is_float else "depthwise_cycles_per_instruction"
        return Cost(), work("cpu", **{price: _instructions(loops, count)})
    if layer.rows < _TILE_ROWS and operator.op != "TRANSPOSE_CONV":
        # No weight is used twice, so loading them is the limit, and a second thread does not help.
        return work("cpu", matrix_vector_cycles_per_mac=layer.macs * (2 if is_float else 1)), Cost()
    # The inner loop keeps the multipliers busy, so their rate prices it better than its instructions do.
    is_8_bit_product = is_8_bit(operator) or name.endswith("hybrid")
    shared = work("cpu", **{"cycles_per_mac" if is_8_bit_product else "float_cycles_per_mac": loops.products})
    rest = "tile_cycles_per_instruction" if is_8_bit_product else "vector_cycles_per_instruction"
    shared += work("cpu", **{rest: _instructions(loops._replace(products=0, runs=0), count)})
    windows = work("cpu", vector_cycles_per_instruction=loops.runs * count.each.runs)
    # Outside XNNPACK, one thread first copies every window into a matrix.
    return (Cost(), shared + windows) if count.delegated else (windows, shared)


def _missed_bytes(operator: Operator, kind: Kind, target: Target) -> float:
    """The more of the cache a layer needs, the less of its data is still there."""
    weights = weight_bytes(operator) if kind in (Kind.MATMUL, Kind.RECURRENT) else 0
    touched = kinds.activation_bytes(operator) + weights
    return touched * min(1.0, touched / max(1, target.cpu.cache_bytes))
