"""The cost of the operators that the VX delegate takes.

The NPU has NN cores for convolutions, tensor processors for moving and mapping data, and one shader core for
everything else. A GPU has only shaders. Which unit takes what was seen by compiling single layers with TIM-VX,
on VeriSilicon's simulator of this NPU's driver.
"""

import math

from npuscope.estimators import kinds
from npuscope.estimators.cost import Cost, Step, work
from npuscope.estimators.cpu import CpuModel
from npuscope.estimators.offload import offload
from npuscope.estimators.rules import largest
from npuscope.estimators.vx.support import fallback_reasons
from npuscope.graph.model import Operator, Shape, Subgraph, Tensor
from npuscope.graph.operators import ARG_REDUCTIONS, LAYERS, RELUS, Kind, kind_of
from npuscope.graph.precision import dtype_of, is_8_bit
from npuscope.graph.schema import VALID
from npuscope.graph.work import macs, weight_bytes
from npuscope.targets.schema import Accelerator

_LOOKED_UP = RELUS | {"ABS", "GELU", "HARD_SWISH", "LEAKY_RELU", "LOGISTIC", "TANH"}
# An NN core works on 64 pixels at once: part of one row, or 2, 4 or 8 short rows. So Mesa's etnaviv driver has it.
_TILE_PIXELS, _NARROWEST_TILE = 64, 8
# The longest side of an NN core's kernel, once the driver has folded the stride into the channels.
_LARGEST_KERNEL = 15
_SHADER_THREADS = 16
_ON_THE_SHADER = (
    "vector_cycles_per_element",
    "shader_cycles_per_element",
    "scalar_cycles_per_element",
    "reduce_cycles_per_step",
    "shader_cycles_per_mac",
    "float_cycles_per_mac",
)


def steps(cpu: CpuModel, accelerator: Accelerator, *, is_gpu: bool) -> list[Step]:
    reasons = fallback_reasons(cpu.graph.main, accelerator)
    if is_gpu:
        return offload(cpu, "gpu", reasons, lambda operator: _gpu_step(operator, accelerator))
    return offload(cpu, "npu", reasons, lambda operator: _npu_step(operator, cpu.graph.main, accelerator))


def _npu_step(operator: Operator, subgraph: Subgraph, npu: Accelerator) -> Step:
    kind = kind_of(operator)
    if kind is Kind.METADATA or (kind is Kind.VIEW and not _changes_layout(operator)):
        return Step(operator, "npu")
    tensors = (*operator.data_inputs, *operator.outputs)
    moved = weight_bytes(operator) + sum(
        tensor.size_bytes for tensor in tensors if _is_in_dram(tensor, subgraph, npu)
    )
    step = Step(
        operator,
        "npu",
        serial=work("npu", cycles_per_layer=_layers(operator)),
        memory=work("npu", dram_cycles_per_byte=moved),
    )
    if kind in (Kind.MATMUL, Kind.RECURRENT) and not is_8_bit(operator):
        step.compute, step.unmeasured = work("npu", float_cycles_per_mac=macs(operator) or 0), "float layers"
    elif kind is Kind.MATMUL and _needs_the_shader(operator):
        step.compute = work("npu", shader_cycles_per_mac=macs(operator) or 0)
    else:
        step.compute = _npu_compute(operator, kind, npu)
    if any(term[1] in _ON_THE_SHADER for term in step.compute):
        step.serial += work("npu", cycles_per_shader=1)
    return step


def _is_in_dram(tensor: Tensor, subgraph: Subgraph, npu: Accelerator) -> bool:
    """The driver runs a chain of convolutions strip by strip, so what passes between them stays in SRAM."""
    producer, readers = subgraph.producers.get(tensor.index), subgraph.consumers.get(tensor.index, [])
    is_chained = (
        producer is not None and len(readers) == 1 and {producer.op, readers[0].op} <= LAYERS | _LOOKED_UP
    )
    return tensor.size_bytes > npu.sram_bytes / 2 and not is_chained


def _layers(operator: Operator) -> int:
    """The driver unrolls batches and large dilations, and each step of a recurrent layer into six passes."""
    shape, kind = operator.outputs[0].shape, kind_of(operator)
    if kind is Kind.RECURRENT and len(shape) == 3:
        return 6 * shape[0] * shape[1]
    if operator.op in ("CONV_2D", "DEPTHWISE_CONV_2D"):
        return shape[0] * (_dilation(operator) ** 2 if _span(operator) > _LARGEST_KERNEL else 1)
    return 1


def _dilation(operator: Operator) -> int:
    return largest(operator, "dilationHFactor", "dilationWFactor")


def _kernel(operator: Operator) -> tuple[int, ...]:
    weights = operator.input(1)
    return weights.shape[1:3] if weights else (1, 1)


def _span(operator: Operator) -> int:
    return (max(_kernel(operator)) - 1) * _dilation(operator) + 1


def _needs_the_shader(operator: Operator) -> bool:
    weights = operator.input(1)
    if operator.op in ("BATCH_MATMUL", "CONV_3D") or not (weights and weights.is_constant):
        return True
    if operator.op == "FULLY_CONNECTED":
        return False
    sides = zip(_kernel(operator), ("strideH", "strideW"), strict=True)
    return any(math.ceil(side / operator.options[stride]) > _LARGEST_KERNEL for side, stride in sides)


def _npu_compute(operator: Operator, kind: Kind, npu: Accelerator) -> Cost:
    elements = max(kinds.input_elements(operator), kinds.output_elements(operator))
    if kind is Kind.MATMUL:
        return _convolution(operator, npu)
    if kind is Kind.RECURRENT:
        return work("npu", matrix_vector_cycles_per_mac=macs(operator) or 0)
    if kind is Kind.INTERPOLATE:
        return _interpolation(operator)
    if kind is Kind.SOFTMAX or operator.op in ARG_REDUCTIONS:
        return _row_by_row(operator, kind)
    if kind is Kind.NORMALISE:  # two passes over a row, or one for each place in a window
        passes = max(2, 2 * operator.options.get("radius", 0) + 1)
        return work("npu", shader_cycles_per_element=elements * passes)
    if kind is Kind.POOL:
        return _pool(operator)
    if not is_8_bit(operator):
        return work("npu", shader_cycles_per_element=elements)
    if kind is Kind.VIEW or operator.op == "TRANSPOSE":
        return work("npu", permute_cycles_per_element=elements)
    if operator.op in ("ADD", "SUB") and not kinds.broadcasts(operator):
        return work("npu", cycles_per_output=2 * elements)  # a 1x1 convolution of the two, on the NN cores
    if operator.op in _LOOKED_UP:
        return work("npu", lookup_cycles_per_element=elements)
    if kind in (Kind.ARITHMETIC, Kind.CLAMP, Kind.CONVERT) and not kinds.broadcasts(operator):
        return work("npu", vector_cycles_per_element=elements)
    if kind in (Kind.COPY, Kind.PAD, Kind.SHUFFLE):
        return work("npu", tensor_cycles_per_element=kinds.output_elements(operator))
    return work("npu", shader_cycles_per_element=elements)


def _changes_layout(operator: Operator) -> bool:
    """The driver keeps images channel by channel, so to reshape one it must first restore TFLite's order."""
    return any(
        len(tensor.shape) == 4 and 1 < tensor.shape[3] < tensor.elements
        for tensor in (*operator.data_inputs, *operator.outputs)
    )


def _interpolation(operator: Operator) -> Cost:
    small, large = sorted((max(1, kinds.input_elements(operator)), kinds.output_elements(operator)))
    # Only whole scale factors have vectorised shaders.
    price = "scalar_cycles_per_element" if large % max(1, small) else "shader_cycles_per_element"
    return work("npu", **{price: kinds.output_elements(operator)})


def _row_by_row(operator: Operator, kind: Kind) -> Cost:
    """One shader thread walks each row, so a few long rows leave the others idle."""
    elements = kinds.input_elements(operator)
    rows = kinds.output_elements(operator)
    passes = 1
    if kind is Kind.SOFTMAX:  # it finds the largest, sums, and divides
        rows, passes = rows // operator.outputs[0].channels, 3
    return work("npu", reduce_cycles_per_step=passes * elements / max(1, min(rows, _SHADER_THREADS)))


def _pool(operator: Operator) -> Cost:
    window, reads = largest(operator, "filterHeight", "filterWidth"), kinds.touched_elements(operator)
    if is_8_bit(operator) and operator.op == "MAX_POOL_2D":
        if window <= 2:
            return work("npu", cycles_per_output=reads)  # the NN cores do it as they write
        if window == 3:  # the largest window of a tensor processor
            return work("npu", lookup_cycles_per_element=kinds.input_elements(operator))
    elif is_8_bit(operator) and window <= _LARGEST_KERNEL and operator.options["padding"] == VALID:
        return work("npu", depthwise_cycles_per_mac=reads)
    return work("npu", shader_cycles_per_element=reads)


def _tile_padding(shape: Shape) -> float:
    """The pixels that the tiles of a feature map cover, over those that it has."""
    height, width = shape[1:3] if len(shape) == 4 else (1, math.prod(shape[:-1]))
    tile_width = min(_TILE_PIXELS, max(_NARROWEST_TILE, 1 << (width - 1).bit_length()))
    covered = kinds.round_up(width, tile_width) * kinds.round_up(height, _TILE_PIXELS // tile_width)
    return covered / (height * width)


def _convolution(operator: Operator, npu: Accelerator) -> Cost:
    layer = kinds.matmul_of(operator)
    if layer.rows == 1 and not layer.depthwise:
        return work("npu", matrix_vector_cycles_per_mac=layer.macs)
    padding = _tile_padding(operator.outputs[0].shape)
    # Per-channel scales slow the stage that rescales results, not the MAC array.
    cost = work("npu", cycles_per_output=layer.outputs * padding)
    if layer.per_channel:
        cost = cost.times("per_channel_factor")
    # The NN cores have no stride. A depthwise layer works out every position and drops most.
    if layer.depthwise:
        positions = operator.options["strideH"] * operator.options["strideW"]
        return cost + work("npu", depthwise_cycles_per_mac=layer.macs * positions * padding)
    spent = layer.padded_macs(npu.cores, 1) * padding
    # For any other, a tensor processor reshuffles the input.
    reshuffled = kinds.input_elements(operator) * layer.strided
    return cost + work("npu", array_slowdown=spent / npu.macs_per_cycle, tensor_cycles_per_element=reshuffled)


def _gpu_step(operator: Operator, gpu: Accelerator) -> Step:
    kind = kind_of(operator)
    if kind in (Kind.VIEW, Kind.METADATA):
        return Step(operator, "gpu")
    step = Step(operator, "gpu", serial=work("gpu", cycles_per_layer=_layers(operator)))
    step.compute = work("gpu", array_slowdown=(macs(operator) or 0) / gpu.macs_per_cycle)
    if step.compute and "float" in dtype_of(operator):
        step.compute, step.unmeasured = step.compute.times("float_factor"), "float layers"
    step.compute += work("gpu", shader_cycles_per_element=kinds.touched_elements(operator) / gpu.cores)
    return step
