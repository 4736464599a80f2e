"""VeriSilicon's engines behind the VX delegate: the i.MX 8M Plus NPU, and the 8M family's GPUs.

The NPU has NN cores for convolutions, tensor processors for moving and mapping data, and one shader core for
everything else. A GPU has only shaders.
"""

from npuscope.estimators import kinds
from npuscope.estimators.cost import Cost, Step, work
from npuscope.estimators.cpu import CpuModel
from npuscope.estimators.offload import offload, unsupported
from npuscope.graph.model import Operator
from npuscope.graph.operators import Kind, kind_of
from npuscope.graph.work import macs, weight_bytes
from npuscope.targets.schema import Accelerator

_ON_TENSOR_PROCESSOR = (Kind.COPY, Kind.PAD, Kind.SHUFFLE, Kind.CLAMP, Kind.POOL)
# An NN core works on a patch of pixels at once, so a small feature map leaves most of it idle.
_PATCH_PIXELS = 64
_SHADER_THREADS = 16


def npu_steps(cpu: CpuModel, npu: Accelerator) -> list[Step]:
    main = cpu.graph.main
    reasons = [unsupported(operator, npu) or _float_layer(operator, npu) for operator in main.operators]
    return offload(cpu, "npu", reasons, lambda operator: _npu_step(operator, npu))


def gpu_steps(cpu: CpuModel, gpu: Accelerator) -> list[Step]:
    reasons = [unsupported(operator, gpu) for operator in cpu.graph.main.operators]
    return offload(cpu, "gpu", reasons, lambda operator: _gpu_step(operator, gpu))


def _float_layer(operator: Operator, npu: Accelerator) -> str | None:
    dtype = kinds.dtype_of(operator)
    if kind_of(operator) in (Kind.MATMUL, Kind.RECURRENT) and "float" in dtype:
        return f"the type is {dtype}; the NN cores of the {npu.name} take int8, uint8 or int16"
    return None


def _npu_step(operator: Operator, npu: Accelerator) -> Step:
    kind = kind_of(operator)
    if kind is Kind.METADATA or (kind is Kind.VIEW and not _changes_layout(operator)):
        return Step(operator, "npu")
    activations = kinds.input_bytes(operator) + kinds.output_bytes(operator)
    moved = weight_bytes(operator) + max(0, activations - npu.sram_bytes)
    return Step(
        operator,
        "npu",
        serial=work("npu", cycles_per_layer=_layers(operator)),
        compute=_npu_compute(operator, kind, npu),
        memory=work("npu", dram_cycles_per_byte=moved),
    )


def _layers(operator: Operator) -> int:
    """The driver unrolls a recurrent layer: two products, and four passes over the gates, for each step."""
    shape = operator.outputs[0].shape
    return 6 * shape[0] * shape[1] if kind_of(operator) is Kind.RECURRENT and len(shape) == 3 else 1


def _npu_compute(operator: Operator, kind: Kind, npu: Accelerator) -> Cost:
    elements = max(kinds.input_elements(operator), kinds.output_elements(operator))
    if kind is Kind.MATMUL:
        return _convolution(operator, npu)
    if kind is Kind.RECURRENT:
        return work("npu", matrix_vector_cycles_per_mac=macs(operator) or 0)
    if kind is Kind.INTERPOLATE:
        return _interpolation(operator)
    if kind is Kind.SOFTMAX or (kind is Kind.REDUCE and operator.op != "MEAN"):
        return _reduction(operator, kind)
    if not kinds.is_8_bit(operator):
        return work("npu", shader_cycles_per_element=elements)
    if kind is Kind.VIEW or operator.op == "TRANSPOSE":
        return work("npu", permute_cycles_per_element=elements)
    if kind is Kind.ARITHMETIC and not kinds.broadcasts(operator):
        return work("npu", tensor_cycles_per_element=2 * elements)  # two streams, with no index arithmetic
    if kind in _ON_TENSOR_PROCESSOR or operator.op in ("LOGISTIC", "TANH", "LEAKY_RELU", "MEAN"):
        moved = kinds.output_elements(operator) if kind in (Kind.COPY, Kind.SHUFFLE) else elements
        return work("npu", tensor_cycles_per_element=moved)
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


def _reduction(operator: Operator, kind: Kind) -> Cost:
    """One shader thread walks each row, so a few long rows leave the others idle."""
    elements = kinds.input_elements(operator)
    rows = kinds.output_elements(operator)
    if kind is Kind.SOFTMAX:
        rows //= max(1, *operator.outputs[0].shape[-1:], 1)
    return work("npu", reduce_cycles_per_step=elements / max(1, min(rows, _SHADER_THREADS)))


def _convolution(operator: Operator, npu: Accelerator) -> Cost:
    layer = kinds.matmul_of(operator)
    if layer.rows == 1 and not layer.depthwise:
        return work("npu", matrix_vector_cycles_per_mac=layer.macs)
    spent = layer.padded_macs(npu.cores, 1) * kinds.round_up(layer.rows, _PATCH_PIXELS) / max(1, layer.rows)
    # Per-channel scales slow the stage that rescales results, not the MAC array.
    cost = work("npu", cycles_per_output=layer.outputs)
    if layer.per_channel:
        cost = cost.times("per_channel_factor")
    if layer.depthwise:
        cost += work("npu", depthwise_cycles_per_mac=layer.macs)
    else:
        cost += work("npu", array_slowdown=spent / npu.macs_per_cycle)
    if kinds.dtype_of(operator) == "int16":
        cost *= 4  # four 8-bit products make one of 16 bits
    # The NN cores have no stride, so a tensor processor first reshuffles the input.
    return cost + work("npu", tensor_cycles_per_element=kinds.input_elements(operator) * layer.strided)


def _gpu_step(operator: Operator, gpu: Accelerator) -> Step:
    kind = kind_of(operator)
    if kind in (Kind.VIEW, Kind.METADATA):
        return Step(operator, "gpu")
    products = (macs(operator) or 0) if kind in (Kind.MATMUL, Kind.RECURRENT) else 0
    compute = work(
        "gpu",
        array_slowdown=products / gpu.macs_per_cycle,
        shader_cycles_per_element=kinds.touched_elements(operator) / gpu.cores,
    )
    return Step(operator, "gpu", serial=work("gpu", cycles_per_layer=_layers(operator)), compute=compute)
