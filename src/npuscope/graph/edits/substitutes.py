"""Common operators that can stand in for ones that NPUs often lack."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from npuscope.graph import schema
from npuscope.graph.edits.rewrite import Edit, new_operator, new_weights, replaced
from npuscope.graph.model import Graph, Operator, Subgraph, Tensor
from npuscope.graph.values import constant, value_of

_ACTIVATIONS = (
    "ELU",
    "GELU",
    "HARD_SWISH",
    "LEAKY_RELU",
    "PRELU",
    "RELU",
    "RELU6",
    "RELU_0_TO_1",
    "RELU_N1_TO_1",
    "TANH",
)
_FUSING = ("ADD", "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")


@dataclass(frozen=True)
class Substitute:
    what: str
    """To follow "Use", as in "nearest-neighbour resizing"."""
    is_exact: bool
    """Whether the model computes the same, and so needs no retraining."""
    replacements: Mapping[Operator, list[Operator]]


def substituted(graph: Graph, substitutes: list[Substitute]) -> Edit:
    return replaced(graph, {old: new for each in substitutes for old, new in each.replacements.items()})


def substitute_for(operator: Operator, subgraph: Subgraph) -> Substitute | None:
    source = operator.input(0)
    if source is None or len(operator.outputs) != 1:
        return None
    if operator.op in _ACTIVATIONS:
        return _fused_relu(operator, source, subgraph)
    if len(source.shape) != 4 and operator.op != "TRANSPOSE_CONV":
        return None
    found = _for_image(operator, source, operator.outputs[0])
    return found and Substitute(found[0], found[1], {operator: found[2]})


def _fused_relu(operator: Operator, source: Tensor, subgraph: Subgraph) -> Substitute:
    is_exact = operator.op in schema.ACTIVATION_CODES and operator.op != "TANH"
    kind, layer = operator.op if is_exact else "RELU", subgraph.producers.get(source.index)
    is_private = len(subgraph.consumers.get(source.index, ())) == 1 and source not in subgraph.outputs
    if layer and is_private and layer.op in _FUSING and layer.options.get("fusedActivationFunction") == 0:
        options = layer.options | {"fusedActivationFunction": schema.ACTIVATION_CODES[kind]}
        fused = replace(layer, outputs=operator.outputs, options=options)
        return Substitute(f"a {kind} fused into the layer before", is_exact, {layer: [fused], operator: []})
    return Substitute(kind, is_exact, {operator: [new_operator(kind, [source], operator.outputs)]})


def _for_image(operator: Operator, source: Tensor, output: Tensor) -> tuple[str, bool, list[Operator]] | None:
    second = operator.input(1)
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
        return "a 1x1 convolution with identity weights to add the channels", True, [layer]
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
