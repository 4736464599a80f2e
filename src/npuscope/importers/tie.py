"""Turns a runtime's events into nodes that name the model's own operators."""

from collections.abc import Sequence
from itertools import groupby

from npuscope.graph.compiled import COMPILED_OPS
from npuscope.graph.model import Graph, Subgraph
from npuscope.graph.operators import CALLERS, LAYERS
from npuscope.graph.partitions import Runner, execution_plan
from npuscope.importers.nodes import add_node
from npuscope.importers.xnnpack import Event, Layer, tflite_name, tie_partition
from npuscope.profile import Node, Profile, Unit


def add_layers(profile: Profile, events: Sequence[Event], graph: Graph | None, delegate_unit: Unit) -> None:
    """`delegate_unit` is where any delegate but XNNPACK runs. With no graph, only TFLite's own nodes are tied."""
    main = graph.main if graph else None
    top, called = _split_calls(events)
    layers = (_tied(top, main) if main else None) or [_untied(event, main) for event in top]
    for layer in layers:
        node = _add_layer(profile, layer, main, delegate_unit)
        for event in called.get(layer.events[0], ()):
            kernel = event.name if event.kind == "kernel" else None
            op = tflite_name(event) if kernel else event.name
            name = f"{op} in subgraph {event.subgraph}"
            add_node(
                profile, name=name, op=op, unit="cpu", parent=node.id, ms=event.ns / 1e6, hardware_op=kernel
            )


def tie_coverage(profile: Profile, graph: Graph) -> tuple[int, int]:
    """How many of the convolutions and fully connected layers some node names, and how many there are."""
    weighted = {operator.index for operator in graph.main.operators if operator.op in LAYERS}
    return len(weighted & {index for node in profile.nodes for index in node.operators}), len(weighted)


def _runner(event: Event, main: Subgraph | None) -> Runner:
    if event.kind == "kernel" or "xnnpack" in event.name.lower():
        return "xnnpack"
    # TFLite numbers a delegate's nodes from the end of the model's own.
    is_delegate = not 0 <= event.number < len(main.operators) if main else "delegate" in event.name.lower()
    return "accelerator" if is_delegate else "cpu"


def _split_calls(events: Sequence[Event]) -> tuple[list[Event], dict[Event, list[Event]]]:
    """The main subgraph's events, and for each of those that calls others, their sums over all trips."""
    top: list[Event] = []
    sums: dict[Event, dict[Event, int]] = {}
    for event, following in zip(events, [*events[1:], None], strict=False):
        is_partition = event.kind == "operator" and "xnnpack" in event.name.lower()
        if is_partition and following and following.kind == "kernel":
            continue  # some releases report a partition as well as its kernels
        if event.subgraph == 0:
            top.append(event)
        elif top and event.name not in CALLERS:
            called, key = sums.setdefault(top[-1], {}), event._replace(ns=0)
            called[key] = called.get(key, 0) + event.ns
    return top, {
        caller: [key._replace(ns=ns) for key, ns in called.items()] for caller, called in sums.items()
    }


def _tied(events: list[Event], main: Subgraph) -> list[Layer] | None:
    """`None` if the events are not in the order that the graph gives, since then any tie would be a guess."""
    runners = [_runner(event, main) for event in events]
    own = {event.number for event, runner in zip(events, runners, strict=True) if runner == "cpu"}
    delegated = {operator.index for operator in main.operators} - own
    accelerated = delegated if "accelerator" in runners else set()
    if accelerated and "xnnpack" in runners:
        accelerated = {index for index in delegated if main.operators[index].op in COMPILED_OPS}
    stretches: list[tuple[Runner, list[Event]]] = []
    for runner, group in groupby(events, lambda event: _runner(event, main)):
        alike = list(group)
        stretches += [(runner, alike)] if runner == "xnnpack" else [(runner, [event]) for event in alike]
    stretches.reverse()
    layers = []
    for step in execution_plan(main, accelerated=accelerated, xnnpack=delegated - accelerated):
        if not stretches or stretches[-1][0] != step.runner:
            if step.runner == "xnnpack":  # a partition may need no kernel at all
                continue
            return None
        stretch = stretches.pop()[1]
        if step.runner == "cpu" and stretch[0].number != step.operators[0].index:
            return None
        if stretch[0].kind == "kernel":
            layers += tie_partition(stretch, step.operators, main)
        else:
            layers.append(Layer(stretch, step.operators))
    return None if stretches else layers


def _untied(event: Event, main: Subgraph | None) -> Layer:
    return Layer([event], [main.operators[event.number]] if main and _runner(event, main) == "cpu" else [])


def _add_layer(profile: Profile, layer: Layer, main: Subgraph | None, delegate_unit: Unit) -> Node:
    first, operators = layer.events[0], layer.operators
    runner = _runner(first, main)
    indices = sorted(operator.index for operator in operators)
    name = op = first.name
    if first.kind == "kernel" and not operators:
        op = tflite_name(first)
    elif runner == "cpu" and not operators and first.number >= 0:
        name, indices = f"{op}_{first.number}", [first.number]
    elif first.kind == "kernel" or runner == "cpu":
        named = operators if layer.merged else operators[:1]
        name = named[-1].name if named else name
        op = "+".join(list(dict.fromkeys(operator.op for operator in named))[:4]) or op
    kernels = dict.fromkeys(event.name for event in layer.events if event.kind == "kernel")
    return add_node(
        profile,
        name=name,
        op=op,
        unit=delegate_unit if runner == "accelerator" else "cpu",
        operators=indices,
        ms=sum(event.ns for event in layer.events) / 1e6,
        hardware_op=" + ".join(kernels) or None,
    )
