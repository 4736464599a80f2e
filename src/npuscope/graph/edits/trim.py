"""Takes operators out of a model, and makes models of their own of those at its two ends."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from npuscope.graph.edits.rewrite import Edit, new_operator, rewrite
from npuscope.graph.metadata import INTERFACE_METADATA
from npuscope.graph.model import Graph, Operator, Signature, Subgraph, Tensor
from npuscope.graph.values import constant


@dataclass(frozen=True)
class Parts:
    """Run one after another, each on all the outputs of the one before, they compute what the whole did."""

    model: Graph
    head: Graph | None = None
    tail: Graph | None = None

    @property
    def chain(self) -> list[Graph]:
        return [part for part in (self.head, self.model, self.tail) if part]


def without(graph: Graph, removed: Collection[Operator]) -> Edit | None:
    """The graph less some operators. What they read becomes an output, and what they wrote an input."""
    main = graph.main
    kept, inputs, outputs = _remainder(main, removed)
    if not outputs:
        return None
    firsts, lasts = [_first(main, tensor, removed) for tensor in inputs], _lasts(main, outputs, removed)
    if len(set(firsts)) < len(firsts):
        firsts = inputs
    renamed = {new: replace(new, name=old.name) for new, old in zip(inputs, firsts, strict=True)}
    edit = rewrite(graph, kept, inputs=inputs, outputs=outputs, aliases=renamed)
    signatures = {
        key: each
        if each.subgraph
        else Signature(0, _names(firsts, each.inputs, main.inputs), _names(lasts, each.outputs, main.outputs))
        for key, each in graph.signatures.items()
    }
    # That entry describes the old inputs and outputs.
    metadata = {name: content for name, content in edit.graph.metadata.items() if name != INTERFACE_METADATA}
    return replace(edit, graph=replace(edit.graph, signatures=signatures, metadata=metadata))


def can_split(main: Subgraph, removed: Collection[Operator]) -> bool:
    """Whether the operators are at the two ends, and nothing would have to go round the model between them."""
    front, back = _ends(main, removed)
    _, inputs, outputs = _remainder(main, removed)
    before = {*main.inputs, *(tensor for operator in front for tensor in operator.outputs)}
    after = {*outputs, *(tensor for operator in back for tensor in operator.outputs)}
    needed = {*main.outputs, *(tensor for operator in back for tensor in operator.data_inputs)}
    return bool(outputs) and before.issuperset(inputs) and after.issuperset(needed)


def split(graph: Graph, removed: Collection[Operator]) -> Parts:
    """For operators that `can_split` accepts."""
    main, edit = graph.main, without(graph, removed)
    assert edit
    front, back = _ends(main, removed)
    _, inputs, outputs = _remainder(main, removed)
    parts = Parts(edit.graph)
    # The model has the same signatures as the whole, in the same order.
    pairs = zip(graph.signatures.items(), edit.graph.signatures.values(), strict=True)
    named = {key: (whole, model) for (key, whole), model in pairs if not whole.subgraph}
    if inputs != list(main.inputs):
        signatures = {key: Signature(0, whole.inputs, model.inputs) for key, (whole, model) in named.items()}
        parts = replace(parts, head=_part(graph, front, main.inputs, inputs, signatures))
    if outputs != list(main.outputs):
        signatures = {
            key: Signature(0, model.outputs, whole.outputs) for key, (whole, model) in named.items()
        }
        parts = replace(parts, tail=_part(graph, back, outputs, main.outputs, signatures))
    return parts


def converter(graph: Graph, inputs: Sequence[Tensor]) -> Graph:
    """A head that makes the graph's inputs from tensors of the same values in another type or scale."""
    operators = [
        new_operator("DEQUANTIZE" if new.is_float else "QUANTIZE", [old], [new])
        for old, new in zip(inputs, graph.main.inputs, strict=True)
        if (old.dtype, old.quantisation) != (new.dtype, new.quantisation)
    ]
    converted = {operator.outputs[0] for operator in operators}
    outputs = [new if new in converted else old for old, new in zip(inputs, graph.main.inputs, strict=True)]
    return _part(graph, operators, inputs, outputs, {})


def _remainder(
    main: Subgraph, removed: Collection[Operator]
) -> tuple[list[Operator], list[Tensor], list[Tensor]]:
    """The other operators, with their inputs and outputs in the order of those that they stand for."""
    gone = set(removed)
    kept = [operator for operator in main.operators if operator not in gone]
    read = {tensor for operator in kept for tensor in operator.data_inputs}
    written = {tensor for operator in kept for tensor in operator.outputs}
    made = [tensor for operator in removed for tensor in operator.outputs]
    handed_over = [tensor for operator in removed for tensor in operator.data_inputs]
    inputs = [tensor for tensor in (*main.inputs, *made) if tensor in read]
    outputs = [tensor for tensor in dict.fromkeys([*main.outputs, *handed_over]) if tensor in written]
    places = {tensor: at for ends in (main.inputs, main.outputs) for at, tensor in enumerate(ends)}
    lasts = dict(zip(outputs, _lasts(main, outputs, gone), strict=True))
    inputs.sort(key=lambda tensor: places.get(_first(main, tensor, gone), len(places)))
    outputs.sort(key=lambda tensor: places.get(lasts[tensor], len(places)))
    return kept, inputs, outputs


def _ends(main: Subgraph, removed: Collection[Operator]) -> tuple[list[Operator], list[Operator]]:
    """The removed operators that need only the inputs, and the others."""
    gone, known = set(removed), set(main.inputs)
    front, back = [], []
    for operator in main.operators:
        if operator in gone and operator.data_inputs and known.issuperset(operator.data_inputs):
            front.append(operator)
            known.update(operator.outputs)
        elif operator in gone:
            back.append(operator)
    return front, back


def _source(main: Subgraph, tensor: Tensor, removed: Collection[Operator]) -> Tensor:
    """The tensor that a chain of removed operators turns into this one."""
    while (maker := main.producers.get(tensor.index)) and maker in removed and len(maker.data_inputs) == 1:
        tensor = maker.data_inputs[0]
    return tensor


def _first(main: Subgraph, tensor: Tensor, removed: Collection[Operator]) -> Tensor:
    """The input of the model that the removed operators turn into this tensor, or else the tensor itself."""
    source = _source(main, tensor, removed)
    return source if source in main.inputs else tensor


def _lasts(main: Subgraph, tensors: Sequence[Tensor], removed: Collection[Operator]) -> list[Tensor]:
    """For each, the one output of the model that the removed operators make of it alone, or else itself."""
    lasts = {tensor: tensor for tensor in tensors}
    for output in main.outputs:
        source = _source(main, output, removed)
        if source in lasts and source not in main.outputs:
            lasts[source] = output
    return list(lasts.values())


def _names(tensors: Sequence[Tensor], positions: dict[str, int], ends: Sequence[Tensor]) -> dict[str, int]:
    """A signature's names for these tensors. One that it did not name goes by its own, made unique."""
    old = {ends[at]: name for name, at in positions.items()}
    names: dict[str, int] = {}
    for at, tensor in enumerate(tensors):
        is_free = tensor.name and tensor.name not in names and tensor.name not in positions
        names[old.get(tensor) or (tensor.name if is_free else f"{tensor.name}_{at}")] = at
    return names


def _part(
    graph: Graph,
    operators: Sequence[Operator],
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    signatures: dict[str, Signature],
) -> Graph:
    # Not every runtime lets one tensor be both an input and an output.
    copies = {tensor: replace(tensor, index=-1) for tensor in outputs if tensor in inputs}
    copying = [new_operator("RESHAPE", [old, constant(old.shape)], [new]) for old, new in copies.items()]
    bare = Graph(graph.name, (graph.main,), description=graph.description, signatures=signatures)
    outputs = [copies.get(tensor, tensor) for tensor in outputs]
    return rewrite(bare, [*operators, *copying], inputs=inputs, outputs=outputs).graph
