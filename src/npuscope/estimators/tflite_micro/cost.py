"""The time of an operator on a Cortex-M: its kernel's instructions and, on an M7, its waits for memory."""

import csv
import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from npuscope.estimators import kinds
from npuscope.estimators.cost import Cost, work
from npuscope.estimators.tflite_micro.kernels import data_type, lacks_operands
from npuscope.estimators.tflite_micro.loops import trips_of
from npuscope.estimators.tflite_micro.paths import runs_as_pointwise, window_of
from npuscope.estimators.tflite_micro.trips import Trips
from npuscope.graph.memo import remembered
from npuscope.graph.model import Graph, Operator
from npuscope.graph.operators import Kind, Role, kind_of, operands
from npuscope.graph.work import weight_bytes
from npuscope.targets.schema import Target

TABLE_PATH = Path(__file__).with_name("instructions.csv")
CORES = ("m33", "m7")

Table = dict[str, dict[str, float]]
"""For each kernel, the instructions of one trip of each loop."""

# VDIV and VSQRT take 14 cycles. These float kernels have so many of them for each element.
_DIVISION_WAIT_CYCLES = 13
_DIVISIONS = {
    "DIV": 1, "FLOOR_DIV": 1, "HARD_SWISH": 1, "L2_NORMALIZATION": 1, "LOGISTIC": 1, "QUANTIZE": 1, "RSQRT": 2,
    "SOFTMAX": 1, "SQRT": 1, "TANH": 1,
}  # fmt: skip
_CACHE_LINE_BYTES = 32


@dataclass(frozen=True)
class Places:
    """Where a Cortex-M finds its data."""

    arena: Literal["tcm", "ram", "sdram"] = "ram"
    weights: Literal["flash", "tcm", "ram", "sdram"] = "flash"


@functools.cache
def table_for(core: str) -> Table:
    table: Table = {}
    with TABLE_PATH.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            table.setdefault(row["kernel"], {})[row["loop"]] = float(row[core])
    return table


def instructions(trips: Trips, table: Table) -> float | None:
    if trips.kernel not in table:
        return None
    return sum(each * trips.loops.get(loop, 0) for loop, each in table[trips.kernel].items())


def operator_cost(operator: Operator, graph: Graph, target: Target, places: Places) -> Cost | None:
    """For an operator that has a kernel. Of the two cores only the M7 has a cache."""
    has_cache = bool(target.cpu.cache_bytes)
    cost = _executed(operator, "m7" if has_cache else "m33")
    return cost + _waits(operator, graph, target, places) if cost and has_cache else cost


@remembered
def _executed(operator: Operator, core: str) -> Cost | None:
    if lacks_operands(operator):
        return None
    trips = trips_of(operator)
    count = instructions(trips, table_for(core))
    if count is None:
        return None
    if data_type(operator) == "float32":
        count += _DIVISION_WAIT_CYCLES * _DIVISIONS.get(operator.op, 0) * kinds.output_elements(operator)
    cost = work("cpu", cycles_per_instruction=count).times(_factor(operator, trips))
    if data_type(operator) == "int16" and kind_of(operator) is Kind.MATMUL:
        cost = cost.times("int16_factor")
    return cost + work("cpu", cycles_per_operator=1)


def _factor(operator: Operator, trips: Trips) -> str:
    """The class of work, which a calibration can move by itself."""
    kind = kind_of(operator)
    if kind in (Kind.VIEW, Kind.COPY, Kind.PAD):
        return "copy_factor"
    if kind in (Kind.POOL, Kind.SOFTMAX):
        return f"{kind.name.lower()}_factor"
    if kind not in (Kind.MATMUL, Kind.RECURRENT):
        return "scalar_factor"
    if "float" in data_type(operator):
        return "float_factor"
    if operator.op == "DEPTHWISE_CONV_2D":
        return "depthwise_factor"
    if operator.op in ("CONV_2D", "TRANSPOSE_CONV"):
        return "pointwise_factor" if trips.kernel.endswith("1x1") else "convolution_factor"
    return "dense_factor"


def _waits(operator: Operator, graph: Graph, target: Target, places: Places) -> Cost:
    """The buses are slower than the core, and their speed does not follow its clock."""
    cache_bytes = target.cpu.cache_bytes
    missed = dict.fromkeys(("tcm", "ram", "sdram", "flash"), 0.0)
    missed[places.arena] += _missed_activations(operator, cache_bytes)
    if graph.weights_bytes > cache_bytes / 2:  # else they stay there from one inference to the next
        missed[places.weights] += _missed_weights(operator, cache_bytes)
    waits = work(
        "cpu",
        ram_ns_per_byte=missed["ram"] + missed["sdram"],
        external_ram_ns_per_byte=missed["sdram"],
        flash_ns_per_byte=missed["flash"],
    )
    return waits * (target.cpu.clock_hz / 1e9)


def _is_pointwise(operator: Operator) -> bool:
    if operator.op == "CONV_2D":
        return data_type(operator) in ("int8", "uint8") and window_of(operator).is_pointwise
    return operator.op == "FULLY_CONNECTED" and runs_as_pointwise(operator)


def _missed_activations(operator: Operator, cache_bytes: int) -> float:
    if _is_pointwise(operator):
        # The kernel goes through the whole image once for each pair of filters.
        output, depth = operator.outputs[0], operands(operator, Role.WEIGHTS)[0].shape[-1]
        filters = output.shape[-1]
        each_pass = output.elements // filters * (depth + min(filters, _CACHE_LINE_BYTES))
        return _overflow(each_pass, cache_bytes) * filters / 2
    return max(0, kinds.activation_bytes(operator) - cache_bytes)


def _missed_weights(operator: Operator, cache_bytes: int) -> float:
    if kind_of(operator) not in (Kind.MATMUL, Kind.RECURRENT):
        return 0
    size_bytes, output = weight_bytes(operator), operator.outputs[0]
    if _is_pointwise(operator):
        return size_bytes
    # The other kernels go through all the weights for each row of the output or, as convolutions, each two.
    passes = output.elements // output.channels
    if operator.op == "CONV_2D" and "int" in data_type(operator):
        passes = -(-passes // 2)
    return size_bytes + _overflow(size_bytes, cache_bytes) * (passes - 1)


def _overflow(size_bytes: int, cache_bytes: int) -> float:
    """The bytes that miss on each further pass. The M7 evicts at random, so a share of them stays."""
    return max(0, size_bytes - cache_bytes)
