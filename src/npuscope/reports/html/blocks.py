"""What the picture of a graph is made of: layers, the partitions around them, and blocks that fold them."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import accumulate, groupby

from npuscope.profile import Node, Profile
from npuscope.reports.breakdown import Breakdown

# A picture shows about `_BLOCKS` blocks of at least `_BLOCK_LAYERS` layers. Up to `_FEW` are not worth a block.
_BLOCKS, _BLOCK_LAYERS, _FEW = 11, 10, 2
_MOST_RUNS = 24


@dataclass(eq=False)
class Partition:
    """One call of an accelerator or a delegate. An estimate has no node for it."""

    unit: str
    node: Node | None
    layers: list[Layer] = field(default_factory=list)


@dataclass(eq=False)
class Layer:
    """An operator of the model, or a few that ran fused. It has no nodes if only its partition was timed."""

    ops: list[str]
    index: int
    unit: str | None
    partition: Partition | None
    nodes: list[Node] = field(default_factory=list)
    reads: list[Layer] = field(default_factory=list)


Block = list[Layer]


def tied_layers(profile: Profile, breakdown: Breakdown) -> list[Layer]:
    """The model's layers, with each partition's together. There are none if no node is tied to the graph."""
    tops: dict[int, Node] = {}
    timers: dict[int, list[Node]] = defaultdict(list)
    for top in (row.node for row in breakdown.rows if row.depth == 0):
        parts = [child for child in breakdown.children(top) if child.operators]
        tops |= {index: top for node in (top, *parts) for index in node.operators}
        if not parts and len(top.operators) == 1:
            parts = [top]
        for node in parts:
            for index in node.operators:
                timers[index].append(node)
    if not any(0 <= index < len(profile.graph) for index in tops):
        return []

    partitions: dict[int, Partition] = {}
    owners: dict[int, Layer] = {}
    layers: list[Layer] = []
    for index, vertex in enumerate(profile.graph):
        caller, nodes = tops.get(index), timers[index]
        layer = next((owners[node.id] for node in nodes if node.id in owners), None)
        if layer is None:
            layer = Layer([], index, (nodes or [caller])[0].unit if caller else None, None)
            if caller and vertex.partition is not None:
                layer.partition = partitions.setdefault(vertex.partition, Partition(caller.unit, None))
            elif caller and _is_call(caller, breakdown):
                layer.partition = partitions.setdefault(caller.order, Partition(caller.unit, caller))
        layer.ops.append(vertex.op)
        layer.nodes += [node for node in nodes if node.id not in owners]
        owners |= {node.id: layer for node in nodes}
        layer.reads += [layers[at] for at in vertex.reads if 0 <= at < index and layers[at] is not layer]
        layers.append(layer)
    return _by_partition(list(dict.fromkeys(layers)), [partitions[key] for key in sorted(partitions)])


def _is_call(node: Node, breakdown: Breakdown) -> bool:
    # A driver's log that shows no delegate has its single operations at the top.
    return bool(breakdown.children(node)) or (
        not node.processing and (node.unit != "cpu" or len(node.operators) > 1)
    )


def _by_partition(layers: list[Layer], partitions: list[Partition]) -> list[Layer]:
    """Partitions take the odd turns. Any other layer takes the first even turn at which it can run."""
    numbers = {partition: number for number, partition in enumerate(partitions)}
    turns: dict[Layer, int] = {}
    for layer in layers:
        if layer.partition:
            layer.partition.layers.append(layer)
            turns[layer] = 2 * numbers[layer.partition] + 1
        else:
            ready = max((turns.get(source, 0) for source in layer.reads), default=0)
            turns[layer] = ready + ready % 2
    return sorted(layers, key=turns.__getitem__)


def listed_layers(breakdown: Breakdown) -> list[Layer]:
    """The nodes in the order of the run, for a profile that does not say how they connect."""
    finest = {row.node.id for row in breakdown.layers}
    layers, partition = [], None
    for row in breakdown.rows:
        node = row.node
        if row.depth == 0:
            partition = None if node.id in finest else Partition(node.unit, node)
        if node.id in finest:
            layers.append(Layer([node.op], node.id, node.unit, partition, [node]))
            if partition:
                partition.layers.append(layers[-1])
    return layers


def fold(layers: list[Layer]) -> list[Block]:
    """Cuts the layers into blocks. A block spans partitions only where there are too many to show."""
    size = max(_BLOCK_LAYERS, math.ceil(len(layers) / _BLOCKS))
    runs = [list(run) for _, run in groupby(layers, lambda layer: layer.partition or layer.unit)]
    blocks = [block for run in (runs if len(runs) <= _MOST_RUNS else [layers]) for block in _cut(run, size)]
    return [part for block in blocks for part in ([block] if len(block) > _FEW else [[x] for x in block])]


def _cut(layers: list[Layer], size: int) -> list[Block]:
    """Cuts where the fewest tensors cross, so that a residual block or a branch stays whole."""
    places = {layer: place for place, layer in enumerate(layers)}
    last_read = {places[source]: at for at, x in enumerate(layers) for source in x.reads if source in places}
    changes = [0] * (len(layers) + 1)
    for written, read in last_read.items():
        changes[written + 1] += 1
        changes[read + 1] -= 1
    crossing = list(accumulate(changes))

    def badness(at: int) -> tuple[bool, int, int, int]:
        before, after = layers[at - 1], layers[at]
        splits = before.partition is not None and before.partition is after.partition
        # A layer's padding comes before it, and its activation after.
        starts = before.ops[0] != "PAD" and (after.ops[0] == "PAD" or "CONV" in after.ops[0])
        return splits, crossing[at], not starts, abs(at - start - size)

    blocks, start = [], 0
    while len(layers) - start > size * 1.5:
        end = min(range(start + size // 2, min(start + size * 3 // 2, len(layers) - _FEW)), key=badness)
        blocks.append(layers[start:end])
        start = end
    return [*blocks, layers[start:]]
