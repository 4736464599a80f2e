"""Ties a profile's nodes to a model's operators, and refuses a model that the file is not of.

Each function takes the evidence that one kind of file offers. The model may be the file that ran, or the
original of a compiled file that ran.
"""

from collections.abc import Sequence

from npuscope.errors import InputError
from npuscope.graph.compiled import COMPILED_OPS
from npuscope.graph.matching import RunNode, is_graph, match_operators
from npuscope.graph.model import Graph
from npuscope.graph.work import macs
from npuscope.importers.nodes import delegate_unit, mark_fallbacks
from npuscope.importers.reading import Reading
from npuscope.importers.tie import add_layers
from npuscope.importers.xnnpack import Event
from npuscope.options import MODEL
from npuscope.profile import Node, Profile

# What an NPU's compiler adds around its graphs, or turns other operators into.
_GLUE = frozenset(
    {"PAD", "PADV2", "SLICE", "STRIDED_SLICE", "RESHAPE", "TRANSPOSE", "QUANTIZE", "CONCATENATION"}
)
# benchmark_model prints the size in megabytes, to six digits.
_SIZE_TOLERANCE = 1e-5
# Compilers pack the weights and add their own code. Published compiled files have 0.6 to 1.1 times the size of
# their originals, so this leaves a wide margin.
_COMPILED_SIZE_FACTOR, _COMPILED_SIZE_SLACK_BYTES = 8, 64 << 10
_INPUT_TYPES = ("float32", "int32", "int16", "int8", "uint8")


def by_names(reading: Reading, graph: Graph) -> None:
    """Every layer in order, each named after its first output: the model runner."""
    profile = reading.profile
    nodes = profile.top_nodes
    ran = reading.input_shapes
    shapes = [list(tensor.shape) for tensor in graph.main.inputs]
    if ran != shapes[: len(ran)]:
        raise _mismatch(graph, f"its inputs are {shapes}, not {ran}")
    # A float export has the names and shapes of its quantised twin. A compiler may turn uint8 into int8.
    for tensor, dtype in zip(graph.main.inputs, reading.input_types, strict=False):
        if ("float" if tensor.is_float else "int") not in dtype and dtype in _INPUT_TYPES:
            raise _mismatch(graph, f"its input is {tensor.dtype}, not {dtype}")
    _check_size(profile, graph)
    if _is_original_of(profile, graph):
        steps = [RunNode(node.op, (node.name,), node.op in COMPILED_OPS) for node in nodes]
        _by_flow(profile, graph, steps, all_outputs=False)
        if steps[-1].opaque and nodes[-1].name not in (tensor.name for tensor in graph.main.outputs):
            raise _mismatch(graph, f"it does not end with {nodes[-1].name[:60]!r}")
        return _warn_of_untied(profile, [node for node in nodes if node.op in COMPILED_OPS])
    _one_to_one(nodes, graph)
    for position, (node, operator) in enumerate(zip(nodes, graph.main.operators, strict=True)):
        first = operator.input(0)
        if node.name not in (operator.name, f"{node.op}_{position}") and "%" not in operator.name:
            raise _mismatch(
                graph, f"its layer {position} is called {operator.name[:60]!r}, not {node.name[:60]!r}"
            )
        if node.input_shapes and first and node.input_shapes[0] != list(first.shape):
            raise _mismatch(
                graph, f"its layer {position} reads {list(first.shape)}, not {node.input_shapes[0]}"
            )
    return None


def by_order(reading: Reading, graph: Graph) -> None:
    """Every layer in order, with only its type: TFLite Micro's profiler and Zephelin."""
    profile = reading.profile
    nodes, operators = profile.top_nodes, graph.main.operators
    if not nodes:
        return by_size(reading, graph)
    if reading.by_type:
        return _by_type(profile, graph)
    if not _is_original_of(profile, graph):
        _one_to_one(nodes, graph)
        _check_arena(profile, graph)
        for node, operator in zip(nodes, operators, strict=True):
            node.name = operator.name
        return None
    _check_types(nodes, graph)
    for node in nodes:
        node.operators = []
    compiled = [position for position, node in enumerate(nodes) if node.op in COMPILED_OPS]
    before, after = nodes[: compiled[0]], nodes[compiled[0] + 1 :]
    end = len(operators) - len(after)
    outside = [*operators[: len(before)], *operators[end:]]
    # With no names, the order settles it only if one compiled graph lies between the model's own ends.
    ends_agree = [node.op for node in before + after] == [operator.op for operator in outside]
    if len(compiled) > 1 or end <= len(before) or not ends_agree:
        return _warn_of_untied(profile, nodes)
    nodes[compiled[0]].operators = list(range(len(before), end))
    for node, operator in zip(before + after, outside, strict=True):
        node.operators, node.name = [operator.index], operator.name
    return None


def by_rows(reading: Reading, graph: Graph) -> None:
    """benchmark_model: a CPU node has its operator's number, and a delegate the names of its outputs."""
    profile = reading.profile
    nodes, operators = profile.top_nodes, graph.main.operators
    is_original = _is_original_of(profile, graph)
    _check_size(profile, graph)
    # With no table there is at most a node that holds a driver's counters, named only by its kind.
    if all(node.name == node.op and not node.operators for node in nodes):
        if nodes and reading.delegation and reading.delegation.extent == "complete":
            nodes[0].operators = list(range(len(operators)))
        return _warn_of_unchecked(profile, graph) if is_original else None
    steps = []
    for node in nodes:
        index = node.operators[0] if node.operators and not is_original else None
        if index is not None:
            _check_row(node, index, graph)
        outputs = () if node.hardware_op else tuple(node.name.split(", "))
        steps.append(RunNode(node.op, outputs, opaque=not node.operators, index=index))
    _by_flow(profile, graph, steps, all_outputs=True)
    if not is_original and not reading.merged_rows:
        _tie_kernels(profile, graph, steps)
    return _warn_of_untied(profile, [node for node in profile.top_nodes if node.op not in _GLUE])


def _check_row(node: Node, index: int, graph: Graph) -> None:
    operators = graph.main.operators
    if index >= len(operators) or operators[index].op != node.op:
        raise _mismatch(graph, f"its operator {index} is not {node.op[:60]}")
    name = next((tensor.name for tensor in operators[index].outputs), "")
    if not node.name.startswith(name):
        raise _mismatch(graph, f"its operator {index} is called {name[:60]!r}, not {node.name[:60]!r}")


def _tie_kernels(profile: Profile, graph: Graph, steps: list[RunNode]) -> None:
    """XNNPACK's kernels name no tensors, so they are tied by their order, as in a run of our own."""
    nodes = profile.nodes
    has_counters = len(nodes) > len(steps) or any(node.cycles for node in nodes)
    if has_counters or not any(node.hardware_op for node in nodes):
        return
    events = [
        Event(
            "kernel" if node.hardware_op else "operator",
            node.hardware_op or node.op,
            len(graph.main.operators) if step.index is None else step.index,
            0,
            round((node.ms or 0) * 1e6),
        )
        for node, step in zip(nodes, steps, strict=True)
    ]
    tied = profile.model_copy(update={"nodes": []})
    add_layers(tied, events, graph, delegate_unit(profile))
    if any(node.operators and node.hardware_op for node in tied.nodes):
        profile.nodes = tied.nodes
        if reason := next((node.fallback_reason for node in nodes if node.fallback_reason), None):
            mark_fallbacks(profile, reason)


def by_conversion(reading: Reading, graph: Graph) -> None:
    """The Neutron compiler's log, which counts the operators before and after, and names the graphs."""
    profile = reading.profile
    conversion, operators = reading.conversion, graph.main.operators
    if conversion is None or conversion.imported is None:
        return by_size(reading, graph)
    count = conversion.extracted if graph.compilation else conversion.imported
    if count != len(operators):
        raise _mismatch(graph, f"it has {len(operators)} operators, not {count}")
    nodes = profile.top_nodes
    for node in nodes:
        if graph.compilation:
            node.operators = [each.index for each in operators if is_graph(each, node.name)]
            if not node.operators:
                raise _mismatch(graph, f"it has no {node.name}")
        elif len(nodes) == 1 and conversion.converted == conversion.total:
            node.operators = list(range(len(operators)))
    return _warn_of_untied(profile, nodes)


def by_size(reading: Reading, graph: Graph) -> None:
    """A file with no layers to compare, or with layers that are not TFLite's."""
    profile = reading.profile
    _check_size(profile, graph)
    if profile.model.size_bytes is None or _is_original_of(profile, graph):
        return _warn_of_unchecked(profile, graph)
    if profile.engine is None:
        profile.engine = "npu" if graph.compilation else "cpu"
    return None


def _mismatch(graph: Graph, difference: str) -> InputError:
    return InputError(
        f"The model {graph.name} does not match this file: {difference}.\n"
        f"Give the .tflite file that ran, or its original, or leave out {MODEL}."
    )


def _is_original_of(profile: Profile, graph: Graph) -> bool:
    """Whether a compiled model ran, so that this uncompiled one can only be what it was made from."""
    compiled_ran = profile.accelerator in ("Neutron", "Ethos-U", "Ethos-U65") and profile.engine == "npu"
    return compiled_ran and graph.compilation is None


def _check_size(profile: Profile, graph: Graph) -> None:
    size = profile.model.size_bytes
    if size is None:
        return
    if _is_original_of(profile, graph):
        smaller, larger = sorted((size, graph.size_bytes))
        if larger > smaller * _COMPILED_SIZE_FACTOR + _COMPILED_SIZE_SLACK_BYTES:
            raise _mismatch(graph, f"its {graph.size_bytes} bytes would not compile to {size}")
        profile.settings["compiled_size_bytes"] = size
    elif abs(size - graph.size_bytes) > size * _SIZE_TOLERANCE * (profile.type == "on_device"):
        raise _mismatch(graph, f"it has {graph.size_bytes} bytes, not {size}")


def _check_arena(profile: Profile, graph: Graph) -> None:
    """An arena holds at least each tensor that a layer writes."""
    arena_bytes = profile.memory.arena_bytes
    largest = max((tensor.size_bytes for each in graph.main.operators for tensor in each.outputs), default=0)
    if arena_bytes and arena_bytes < largest and graph.compilation is None:
        raise _mismatch(graph, f"it has a tensor of {largest} bytes, but the file's arena has {arena_bytes}")


def _check_types(nodes: Sequence[Node], graph: Graph) -> None:
    present = {operator.op for operator in graph.main.operators} | _GLUE | set(COMPILED_OPS)
    if foreign := next((node.op for node in nodes if node.op not in present), None):
        raise _mismatch(graph, f"it has no {foreign[:60]}")


def _one_to_one(nodes: Sequence[Node], graph: Graph) -> None:
    operators = graph.main.operators
    ran, whole = (" ".join(each.op for each in layers) for layers in (nodes, operators))
    if len(nodes) < len(operators) and f" {ran} " in f" {whole} ":
        raise InputError(
            f"The log is truncated: it has {len(nodes)} of the {len(operators)} layers of {graph.name}.\n"
            "Capture a whole inference, or give the model that ran."
        )
    if len(nodes) != len(operators):
        raise _mismatch(graph, f"it has {len(operators)} operators, but the file has {len(nodes)} layers")
    for node, operator in zip(nodes, operators, strict=True):
        if node.op != operator.op:
            raise _mismatch(graph, f"its operator {operator.index} is {operator.op}, not {node.op[:60]}")
        node.operators = [operator.index]


def _by_type(profile: Profile, graph: Graph) -> None:
    if _is_original_of(profile, graph):
        _check_types(profile.nodes, graph)
        return _warn_of_untied(profile, profile.nodes)
    indices: dict[str, list[int]] = {}
    for operator in graph.main.operators:
        indices.setdefault(operator.op, []).append(operator.index)
    if difference := indices.keys() ^ {node.op for node in profile.nodes}:
        raise _mismatch(graph, f"only one of them has {min(difference)[:60]}")
    for node in profile.nodes:
        node.operators = indices[node.op]
    return None


def _by_flow(profile: Profile, graph: Graph, steps: list[RunNode], *, all_outputs: bool) -> None:
    nodes, operators = profile.top_nodes, graph.main.operators
    match = match_operators(steps, graph, all_outputs=all_outputs)
    for position in match.unnamed:
        if steps[position].op not in _GLUE:
            raise _mismatch(graph, f"it has no tensor {nodes[position].name[:60]!r}")
    for node, step, indices in zip(nodes, steps, match.operators, strict=True):
        is_one_layer = not step.opaque and step.op not in _GLUE
        if is_one_layer and [operators[index].op for index in indices] != [step.op]:
            raise _mismatch(graph, f"no {step.op[:60]} of it writes {node.name[:60]!r}")
        node.operators = indices
    results = set(graph.main.outputs)
    for operator in (operators[index] for index in match.unmatched):
        if macs(operator) or (operator.op not in _GLUE and results.intersection(operator.outputs)):
            raise _mismatch(graph, f"its operator {operator.index}, {operator.op}, is in no layer")


def _warn_of_untied(profile: Profile, nodes: Sequence[Node]) -> None:
    if count := sum(not node.operators for node in nodes):
        profile.warn(
            "operators_unknown",
            f"The file does not show which operators lie behind {count} of its nodes, so those list none.",
        )


def _warn_of_unchecked(profile: Profile, graph: Graph) -> None:
    profile.warn(
        "model_unchecked", f"Nothing in the file can show whether {graph.name} is the model that ran."
    )
