"""Fills in what the model knows and a log does not."""

import math

from npuscope.graph.arena import plan_arena
from npuscope.graph.compiled import COMPILED_OPS
from npuscope.graph.model import Graph
from npuscope.graph.partitions import boundary, set_edges, vertices
from npuscope.graph.work import macs, sum_if_known
from npuscope.profile import Profile


def describe_nodes(profile: Profile, graph: Graph) -> None:
    """Name the model, and give each node that lists operators their MACs, shapes and live memory."""
    arena = plan_arena(graph)
    profile.model = graph.info
    memory = profile.memory
    memory.weights_bytes = memory.weights_bytes or graph.weights_bytes
    if graph.compilation is None:
        memory.activation_bytes, memory.peak_tensors = arena.head_bytes, arena.peak_tensors
    if any(node.operators for node in profile.nodes):
        profile.graph = vertices(graph.main)
    if profile.type == "mcu" and _is_as_run(profile, graph):
        profile.arena_map = arena.map()
    for node in profile.nodes:
        if node.operators:
            operators = [graph.main.operators[index] for index in node.operators]
            node.macs = sum_if_known([macs(operator) for operator in operators])
            node.live_bytes = max(arena.live_bytes[index] for index in node.operators)
            if len(operators) == 1 and node.op == operators[0].op and node.op not in COMPILED_OPS:
                set_edges(node, operators[0].given_inputs, operators[0].outputs)
            else:
                set_edges(node, *boundary(operators, graph.main))


def _is_as_run(profile: Profile, graph: Graph) -> bool:
    """Whether TFLite Micro planned this very graph, and not a compiler's version of it."""
    if (profile.memory.arena_bytes or math.inf) < plan_arena(graph).head_bytes:
        return False
    on_cpu = profile.engine == "cpu" and all(node.unit == "cpu" for node in profile.nodes)
    return on_cpu or graph.compilation is not None
