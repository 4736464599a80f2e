"""Neutron, in MCX N, the RT700 and i.MX 9.

A core has `output_lanes` dot-product units of length `input_lanes`. With several cores, a layer is split by
rows or by filters, whichever is faster. Transfers overlap with compute.
"""

import math

from npuscope.estimators import kinds
from npuscope.estimators.cost import Cost, Step, work
from npuscope.estimators.cpu import CpuModel
from npuscope.estimators.kinds import Matmul, round_up
from npuscope.estimators.offload import folds_into_reader, offload
from npuscope.graph.model import Operator, Subgraph
from npuscope.graph.operators import Kind, kind_of
from npuscope.graph.precision import dtype_of
from npuscope.graph.work import macs, weight_bytes
from npuscope.targets.schema import Accelerator


def steps(
    cpu: CpuModel, npu: Accelerator, reasons: list[str | None], live_bytes: list[int], *, from_flash: bool
) -> list[Step]:
    def accelerated(operator: Operator) -> Step:
        return _step(operator, cpu.graph.main, npu, live_bytes[operator.index], from_flash)

    return offload(cpu, "npu", reasons, accelerated)


def _step(
    operator: Operator, subgraph: Subgraph, npu: Accelerator, live_bytes: int, from_flash: bool
) -> Step:
    kind = kind_of(operator)
    if kind is Kind.VIEW or folds_into_reader(operator, subgraph):
        return Step(operator, "npu")
    compute = _compute(operator, kind, npu)
    if dtype_of(operator) == "int16":
        compute *= 2  # the multipliers take 8 bits at a time
    weights = weight_bytes(operator)
    step = Step(operator, "npu", compute=compute, serial=work("npu", cycles_per_layer=1))
    if not npu.sram_bytes:
        price = "flash_cycles_per_byte" if from_flash else "ram_cycles_per_byte"
        step.memory = work("npu", **{price: weights})
        return step
    # What does not fit in the NPU's own memory is cut into tiles, each fetched from DRAM and pushed back.
    touched = kinds.activation_bytes(operator)
    spilled = touched * max(0.0, 1 - npu.sram_bytes / max(1, live_bytes))
    tiles = math.ceil((spilled + weights) / (npu.sram_bytes / npu.cores))
    step.memory = work("npu", dram_cycles_per_byte=spilled + weights, cycles_per_transfer=tiles)
    return step


def _compute(operator: Operator, kind: Kind, npu: Accelerator) -> Cost:
    if kind is Kind.SOFTMAX:
        return work("npu", softmax_cycles_per_element=kinds.output_elements(operator) / npu.cores)
    if kind is Kind.MATMUL:
        layer = kinds.matmul_of(operator)
        passes = _passes(layer, npu)
        results = work("npu", cycles_per_result=passes)
        if layer.depthwise:
            # Each unit has one channel, so all but one of its multipliers idle.
            return results + work("npu", depthwise_cycles_per_tap=passes * layer.taps * _halo(operator))
        dots = passes * layer.taps * round_up(layer.depth, npu.input_lanes) / npu.input_lanes
        return results + work("npu", cycles_per_dot=dots)
    if kind is Kind.RECURRENT:
        return work("npu", cycles_per_dot=(macs(operator) or 0) / (npu.input_lanes * npu.output_lanes))
    channels = operator.outputs[0].channels
    passes = _passes(Matmul(-(-kinds.touched_elements(operator) // channels), channels, 1, 1), npu)
    if kind in (Kind.POOL, Kind.REDUCE):
        return work("npu", cycles_per_dot=passes)
    reads = 4 if kind is Kind.INTERPOLATE else len(operator.data_inputs) if kind is Kind.ARITHMETIC else 1
    return work("npu", vector_cycles_per_pass=passes * reads)


def _halo(operator: Operator) -> float:
    """A window must fill before each row's first result, which counts in a narrow image."""
    weights, width = operator.input(1), operator.outputs[0].shape[-2]
    return 1 + (weights.shape[2] - 1) / max(1, width) if weights else 1.0


def _passes(layer: Matmul, npu: Accelerator) -> int:
    """How often each core fills its output lanes."""
    groups = round_up(layer.filters, npu.output_lanes) // npu.output_lanes
    by_rows = round_up(layer.rows, npu.cores) // npu.cores * groups
    by_filters = layer.rows * round_up(groups, npu.cores) // npu.cores
    return min(by_rows, by_filters)
