"""The Ethos-U65 of the i.MX 93: Vela's cycles, plus the fallbacks and hand-offs that Vela counts as zero."""

import math

from npuscope.compilers.vela_report import VelaLayer, VelaReport
from npuscope.estimators import kinds
from npuscope.estimators.cost import Step, work
from npuscope.estimators.cpu import CpuModel
from npuscope.estimators.ethos_u.support import explained, fallback_reasons
from npuscope.estimators.offload import folds_into_reader, offload
from npuscope.graph.model import Operator, Subgraph
from npuscope.graph.operators import Kind, kind_of
from npuscope.graph.work import macs, weight_bytes
from npuscope.targets.schema import Accelerator

# Vela's Ethos_U65_High_End system, whose figures the model without Vela imitates.
_VELA_CLOCK_HZ = 1e9
_DRAM_BYTES_PER_CYCLE = 3.75
_DEPTHWISE_MACS_PER_CYCLE = 32
_ELEMENTS_PER_CYCLE = 2
_ARRAY_UTILISATION = 0.75
_SOFTMAX_ROWS, _LSTM_ROWS_PER_STEP = 30, 26


def vela_steps(cpu: CpuModel, npu: Accelerator, report: VelaReport) -> list[Step]:
    reasons = [
        explained(layer.reason, operator, npu) if layer.on_cpu else None
        for operator, layer in zip(cpu.graph.main.operators, report.layers, strict=True)
    ]
    steps = offload(cpu, "npu", reasons, lambda operator: _step(operator, report.layers[operator.index], npu))
    if report.unattributed.rows:
        steps.append(_step(None, report.unattributed, npu))
    return steps


def modelled_steps(cpu: CpuModel, npu: Accelerator) -> list[Step]:
    """An estimate without Vela, for when it fails or there is no time to run it."""
    main = cpu.graph.main
    reasons = fallback_reasons(main, npu)
    return offload(cpu, "npu", reasons, lambda operator: _step(operator, _imitated(operator, main, npu), npu))


def _step(operator: Operator | None, layer: VelaLayer, npu: Accelerator) -> Step:
    """Vela charges a whole DRAM burst for each narrow read, and boards wait far less than that.

    So only a share of its stalls is counted, and the bytes that must cross the bus set a floor.
    """
    pace = npu.clock_hz / _VELA_CLOCK_HZ  # DRAM keeps its own when the NPU's clock changes
    moved = weight_bytes(operator) + kinds.activation_bytes(operator) if operator else 0
    stalls = (layer.cycles - layer.compute_cycles) * pace
    return Step(
        operator,
        "npu",
        serial=work("npu", cycles_per_command=layer.rows),
        compute=work("npu", compute_slowdown=layer.compute_cycles, stall_slowdown=stalls),
        memory=work("npu", dram_slowdown=min(layer.dram_cycles, moved / _DRAM_BYTES_PER_CYCLE) * pace),
    )


def _imitated(operator: Operator, subgraph: Subgraph, npu: Accelerator) -> VelaLayer:
    kind = kind_of(operator)
    if kind is Kind.VIEW or folds_into_reader(operator, subgraph):
        return VelaLayer()
    rows = _SOFTMAX_ROWS if kind is Kind.SOFTMAX else 1
    compute = kinds.touched_elements(operator) * rows / _ELEMENTS_PER_CYCLE
    if kind is Kind.MATMUL:
        layer = kinds.matmul_of(operator)
        if layer.depthwise:
            compute = layer.padded_macs(npu.output_lanes, 1) / _DEPTHWISE_MACS_PER_CYCLE
        else:
            spent = layer.padded_macs(npu.output_lanes, npu.input_lanes)
            compute = max(compute, spent / npu.macs_per_cycle / _ARRAY_UTILISATION)
    elif kind is Kind.RECURRENT:
        rows = _LSTM_ROWS_PER_STEP * math.prod(operator.outputs[0].shape[:-1])
        compute = (macs(operator) or 0) / _DEPTHWISE_MACS_PER_CYCLE
    activations = kinds.activation_bytes(operator)
    dram = round((weight_bytes(operator) + max(0, activations - npu.sram_bytes)) / _DRAM_BYTES_PER_CYCLE)
    return VelaLayer(
        rows=rows, cycles=max(round(compute), dram), compute_cycles=round(compute), dram_cycles=dram
    )
