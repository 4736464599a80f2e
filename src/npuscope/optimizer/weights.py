"""Has Google's quantiser make the int8 weights and biases of float layers.

It is given the layers alone, each with the input range that we calibrated. It has no rule for operators such as
PRELU and LEAKY_RELU, so on the whole model it would leave float where `fit` promised int8.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from litert_quantizer import qtyping, quantizer

from npuscope.graph.decode import decode
from npuscope.graph.edits.quantisable import constant_values
from npuscope.graph.edits.quantise import with_weights
from npuscope.graph.edits.rewrite import Edit, replaced, rewrite
from npuscope.graph.model import Graph, Operator, Signature, Subgraph, Tensor
from npuscope.graph.operators import LAYERS, Role, operand
from npuscope.graph.values import Array, constant, value_of
from npuscope.graph.writer import write_graph

_Range = dict[str, Array]
# Of a bias, which leaves room in int32 for the sum.
_MOST_LEVELS = 2**27


def with_real_weights(graph: Graph, edit: Edit, means: Mapping[int, Array]) -> Graph:
    """`edit` quantised `graph`, and left stand-ins in the layers that were float. `means` are by tensor."""
    chosen = set(edit.quantised)
    layers = {
        new: old
        for new, origin in zip(edit.graph.main.operators, edit.origins, strict=True)
        if origin in chosen and (old := graph.main.operators[origin]).op in LAYERS and old.outputs[0].is_float
    }
    if not layers:
        return edit.graph
    apart = [_apart(old, graph.main, f"layer_{at}") for at, old in enumerate(layers.values())]
    ranges: dict[str, _Range] = {}
    for alone, new in zip(apart, layers, strict=True):
        source, output = _role(new, Role.DATA), new.outputs[0]
        ranges[_role(alone, Role.DATA).name], ranges[alone.outputs[0].name] = _range(source), _range(output)
        ranges[_role(alone, Role.WEIGHTS).name] = _weights_range(alone, source, output)
    made = {each.name: each for each in decode(_quantise(_model_of(apart), ranges), graph.name).main.tensors}

    def learned(alone: Operator, new: Operator, role: Role) -> Tensor:
        tensor = made[_role(alone, role).name]
        return replace(tensor, index=-1, name=_role(new, role).name, buffer=0, is_appended=False)

    replacements = {}
    for alone, (new, old) in zip(apart, layers.items(), strict=True):
        taps, bias = learned(alone, new, Role.WEIGHTS), learned(alone, new, Role.BIAS)
        rounding = constant_values(taps, graph.main) - constant_values(_role(alone, Role.WEIGHTS), graph.main)
        bias = _corrected(bias, old.op, rounding, means[_role(old, Role.DATA).index])
        replacements[new] = [with_weights(new, taps, bias)]
    return replaced(edit.graph, replacements).graph


def _corrected(bias: Tensor, op: str, rounding: Array, means: Array) -> Tensor:
    """Less the mean that rounding the weights adds to each output (Nagel et al., "Data-Free Quantization")."""
    levels = value_of(bias)
    assert levels is not None and bias.quantisation
    if op == "TRANSPOSE_CONV" or rounding.shape[-1] % means.size:
        return bias
    if op == "DEPTHWISE_CONV_2D":
        shift = rounding.sum((0, 1, 2)) * np.repeat(means, rounding.shape[-1] // means.size)
    else:
        shift = (rounding.reshape(len(rounding), -1, means.size) * means.astype(np.float32)).sum((1, 2))
    limits = np.iinfo(np.int32)
    corrected = np.clip(levels - np.rint(shift / np.array(bias.quantisation.scales)), limits.min, limits.max)
    return constant(corrected, "int32", bias.name, bias.quantisation)


def _role(layer: Operator, role: Role) -> Tensor:
    tensor = operand(layer, role)
    assert tensor
    return tensor


def _apart(layer: Operator, main: Subgraph, name: str) -> Operator:
    """The layer in plain float32, with tensors of its own. The quantiser knows them by their names."""
    source, output, bias = _role(layer, Role.DATA), layer.outputs[0], operand(layer, Role.BIAS)
    taps = constant(constant_values(_role(layer, Role.WEIGHTS), main), "float32", f"{name}/weights")
    offsets = constant_values(bias, main) if bias else np.zeros(output.shape[-1])
    own = Tensor(-1, f"{name}/input", source.shape, "float32")
    inputs = (
        (constant(output.shape, name=f"{name}/size"), taps, own)
        if layer.op == "TRANSPOSE_CONV"
        else (own, taps)
    )
    bias = constant(offsets, "float32", f"{name}/bias")
    return replace(layer, inputs=(*inputs, bias), outputs=(Tensor(-1, name, output.shape, "float32"),))


def _model_of(layers: Sequence[Operator]) -> bytes:
    inputs, outputs = [_role(each, Role.DATA) for each in layers], [each.outputs[0] for each in layers]
    signature = Signature(0, *({each.name: at for at, each in enumerate(end)} for end in (inputs, outputs)))
    empty = Graph("layers", (Subgraph("main", (), (), (), ()),), signatures={"layers": signature})
    return write_graph(rewrite(empty, layers, inputs=inputs, outputs=outputs).graph)


def _range(tensor: Tensor) -> _Range:
    assert tensor.quantisation
    scale, zero = tensor.quantisation.scales[0], tensor.quantisation.zero_points[0]
    shape = (1,) * len(tensor.shape)
    return {"min": np.full(shape, (-128 - zero) * scale), "max": np.full(shape, (127 - zero) * scale)}


def _weights_range(layer: Operator, source: Tensor, output: Tensor) -> _Range:
    """Wider than the weights of a dead channel, whose bias would overflow, or whose multiplier would be zero."""
    taps, bias = value_of(_role(layer, Role.WEIGHTS)), value_of(_role(layer, Role.BIAS))
    assert taps is not None and bias is not None and source.quantisation and output.quantisation
    least = (
        np.maximum(np.abs(bias), output.quantisation.scales[0]) / source.quantisation.scales[0] / _MOST_LEVELS
    )
    if layer.op == "FULLY_CONNECTED":
        reach = np.full((1, 1), max(np.abs(taps).max(), 127 * least.max()))
    else:
        own = np.abs(taps).max((0, 1, 2) if layer.op == "DEPTHWISE_CONV_2D" else (1, 2, 3), keepdims=True)
        reach = np.maximum(own, 127 * least.reshape(own.shape))
    return {"min": -reach, "max": reach}


def _quantise(model: bytes, ranges: dict[str, _Range]) -> bytes:
    tool, names, grains = quantizer.Quantizer(model), qtyping.TFLOperationName, qtyping.QuantGranularity
    for name in (names.CONV_2D, names.DEPTHWISE_CONV_2D, names.CONV_2D_TRANSPOSE):
        tool.add_static_config(".*", name, 8, 8, grains.CHANNELWISE)
    # Older runtimes have no per-channel kernels for matrices.
    tool.add_static_config(".*", names.FULLY_CONNECTED, 8, 8, grains.TENSORWISE)
    return bytes(
        tool.quantize(ranges, enable_progress_bar=False, enable_progress_report=False).quantized_model
    )
