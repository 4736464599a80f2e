"""Common operators that can stand in for ones that NPUs often lack."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from npuscope.graph import schema
from npuscope.graph.edits.rewrite import Edit, new_operator, new_weights, replaced
from npuscope.graph.model import Graph, Operator, Subgraph, Tensor
from npuscope.graph.operators import RELUS, Kind, of_kind
from npuscope.graph.values import constant, value_of

_ACTIVATIONS = RELUS | of_kind(Kind.RECTIFY) | {"ELU", "GELU", "HARD_SWISH", "TANH"}
# A stand-in convolution has weights for every pair of an input and an output channel.
_MOST_CHANNEL_PAIRS = 2048 * 2048
_FUSING = ("ADD", "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")


@dataclass(frozen=True)
class Substitute:
    what: str
    """To follow "Use", as in "zero padding instead of MIRROR_PAD"."""
    is_exact: bool
    """Whether the model computes the same, and so needs no retraining."""
    gone: Sequence[Operator]
    """The operators that it stands in for."""
    replacements: Mapping[Operator, list[Operator]]
    """Of those, and of any neighbour that changes with them."""


def substituted(graph: Graph, substitutes: list[Substitute]) -> Edit:
    return replaced(graph, {old: new for each in substitutes for old, new in each.replacements.items()})


def substitute_for(operator: Operator, subgraph: Subgraph) -> Substitute | None:
    source = operator.input(0)
    if source is None or len(operator.outputs) != 1:
        return None
    if operator.op in _ACTIVATIONS:
        return _fused_relu(operator, source, subgraph)
    if swish := _swish(operator, subgraph):
        return _fused_relu(operator, swish.data_inputs[0], subgraph, swish)
    if operator.op == "BATCH_TO_SPACE_ND":
        return _dilated(operator, subgraph)
    if len(source.shape) != 4 and operator.op != "TRANSPOSE_CONV":
        return None
    found = _for_image(operator, source, operator.outputs[0])
    return found and Substitute(
        f"{found[0]} instead of {operator.op}", found[1], [operator], {operator: found[2]}
    )


def _swish(operator: Operator, subgraph: Subgraph) -> Operator | None:
    """The LOGISTIC of `x * sigmoid(x)`, if the operator is the MUL of one."""
    for tensor in operator.data_inputs if operator.op == "MUL" else ():
        gate = subgraph.producers.get(tensor.index)
        if gate and gate.op == "LOGISTIC" and gate.data_inputs and gate.data_inputs[0] in operator.inputs:
            is_private = subgraph.consumers[tensor.index] == [operator] and tensor not in subgraph.outputs
            return gate if is_private else None
    return None


def _fused_relu(operator: Operator, source: Tensor, subgraph: Subgraph, *helpers: Operator) -> Substitute:
    """`helpers` are further operators of the same activation, which go with it."""
    dropped: dict[Operator, list[Operator]] = {each: [] for each in (operator, *helpers)}
    old = "SiLU (LOGISTIC and MUL)" if helpers else operator.op
    is_exact = operator.op in schema.ACTIVATION_CODES and operator.op != "TANH"
    kind, layer = operator.op if is_exact else "RELU", subgraph.producers.get(source.index)
    is_private = (
        len(subgraph.consumers.get(source.index, ())) == len(dropped) and source not in subgraph.outputs
    )
    if layer and is_private and layer.op in _FUSING and layer.options.get("fusedActivationFunction") == 0:
        options = layer.options | {"fusedActivationFunction": schema.ACTIVATION_CODES[kind]}
        fused = replace(layer, outputs=operator.outputs, options=options)
        return Substitute(
            f"a fused {kind} instead of {old}", is_exact, list(dropped), dropped | {layer: [fused]}
        )
    alone = new_operator(kind, [source], operator.outputs)
    return Substitute(f"{kind} instead of {old}", is_exact, list(dropped), dropped | {operator: [alone]})


def _dilated(last: Operator, subgraph: Subgraph) -> Substitute | None:
    """TensorFlow writes a dilated convolution as a plain one between SPACE_TO_BATCH_ND and BATCH_TO_SPACE_ND."""
    layer = _private_producer(last, subgraph)
    first = layer and _private_producer(layer, subgraph)
    if not (layer and first and first.op == "SPACE_TO_BATCH_ND" and layer.op.endswith("CONV_2D")):
        return None
    source, output, blocks = first.inputs[0], last.outputs[0], value_of(first.input(1))
    if source is None or blocks is None or blocks.size != 2 or source.shape[:3] != output.shape[:3]:
        return None
    down, across = blocks.ravel().tolist()
    options = layer.options | {"dilationHFactor": down, "dilationWFactor": across, "padding": schema.SAME}
    dilated = replace(layer, index=-1, inputs=(source, *layer.inputs[1:]), outputs=(output,), options=options)
    what = "the convolution's own dilation instead of SPACE_TO_BATCH_ND and BATCH_TO_SPACE_ND around it"
    return Substitute(what, True, [first, last], {first: [], layer: [], last: [dilated]})


def _private_producer(operator: Operator, subgraph: Subgraph) -> Operator | None:
    """What writes the operator's first input, if nothing else needs that tensor."""
    source = operator.input(0)
    if source is None or subgraph.consumers[source.index] != [operator] or source in subgraph.outputs:
        return None
    return subgraph.producers.get(source.index)


def _for_image(operator: Operator, source: Tensor, output: Tensor) -> tuple[str, bool, list[Operator]] | None:
    second = operator.input(1)
    if math.prod(source.shape[3:] + output.shape[3:]) > _MOST_CHANNEL_PAIRS:
        return None
    if operator.op == "RESIZE_BILINEAR":
        return (
            "nearest-neighbour resizing",
            False,
            [new_operator("RESIZE_NEAREST_NEIGHBOR", operator.inputs, [output])],
        )
    if operator.op == "MIRROR_PAD":
        return "zero padding", False, [new_operator("PAD", operator.inputs, [output])]
    if operator.op == "L2_POOL_2D":
        return "average pooling", False, [replace(operator, index=-1, op="AVERAGE_POOL_2D")]
    if operator.op == "PAD" and source.shape[:3] == output.shape[:3]:
        taps = new_weights((output.shape[3], 1, 1, source.shape[3]), source)
        layer = new_operator("CONV_2D", [source, *taps], [output], strideH=1, strideW=1)
        return "a 1x1 convolution with identity weights", True, [layer]
    if operator.op == "CONV_2D" and second and second.shape[3] != source.shape[3]:
        taps = new_weights((*second.shape[:3], source.shape[3]), source)
        layer = replace(operator, index=-1, inputs=(source, *taps))
        return "an ordinary convolution with zeros between the groups", True, [layer]
    if operator.op == "TRANSPOSE_CONV" and second and (image := operator.input(2)):
        larger = replace(
            image, index=-1, name=f"{operator.name}/larger", shape=(*output.shape[:3], image.shape[3])
        )
        resize = new_operator("RESIZE_NEAREST_NEIGHBOR", [image, constant(output.shape[1:3])], [larger])
        layer = new_operator(
            "CONV_2D", [larger, *new_weights(second.shape, larger)], [output], strideH=1, strideW=1
        )
        return "nearest-neighbour resizing and a convolution", False, [resize, layer]
    if operator.op in ("MEAN", "REDUCE_MAX") and (axes := value_of(second)) is not None:
        return _global_pool(operator, source, output) if sorted(axes.ravel() % 4) == [1, 2] else None
    return None


def _global_pool(operator: Operator, source: Tensor, output: Tensor) -> tuple[str, bool, list[Operator]]:
    op = "AVERAGE_POOL_2D" if operator.op == "MEAN" else "MAX_POOL_2D"
    batch, height, width, channels = source.shape
    pooled = replace(
        output, index=-1, name=f"{operator.name}/pooled", shape=(batch, 1, 1, channels), signature=None
    )
    window = {
        "filterHeight": height,
        "filterWidth": width,
        "strideH": 1,
        "strideW": 1,
        "padding": schema.VALID,
    }
    flatten = new_operator("RESHAPE", [pooled, constant(output.shape)], [output])
    return f"{op} over the whole image", True, [new_operator(op, [source], [pooled], **window), flatten]
