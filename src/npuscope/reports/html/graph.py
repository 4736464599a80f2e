"""The picture of a profile's graph: a view of the whole, and one of each block that it folds."""

import heapq
import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise

import graphlay

from npuscope.profile import Node, Profile
from npuscope.reports.breakdown import Breakdown
from npuscope.reports.html.blocks import Block, Layer, Partition, fold, listed_layers, tied_layers
from npuscope.reports.html.charts import Json
from npuscope.reports.wording import shapes_text, share_text, short_name
from npuscope.units import count_text, list_text

# A model or a block of up to this many layers is shown whole.
_WHOLE = 40
# A layout takes time, so a huge model gets views of the blocks with its slowest layers only.
_MOST_SHAPES, _MOST_EDGES = 450, 120
_CAPITAL_PX, _CHARACTER_PX, _LINE_PX, _WIDTH_PX, _MOST_CHARACTERS = 7.6, 6.2, 14, 140, 28
_OPTIONS = {
    "direction": "topbottom",
    "effort": "fast",
    "spacing": {
        "layer_gap": 16,
        "node_gap": 12,
        "dummy_gap": 10,
        "port_gap": 10,
        "stub": 7,
        "isolated_gap": 12,
        "compound_padding": 10,
        "compound_header": 16,
    },
}


@dataclass(eq=False)
class Shape:
    """A layer, a block, a partition's box, or a link to a layer in another view."""

    kind: str
    lines: list[str]
    key: str = ""
    classes: str = ""
    details: list[str] = field(default_factory=list)
    node: int | None = None
    """The row that choosing it marks."""
    cost: float | None = None
    shade: float = 0
    parent: "Shape | None" = None
    place: tuple[int, ...] = ()


@dataclass
class View:
    key: str
    title: str
    shapes: list[Shape]
    edges: list[str]
    frame: tuple[int, ...]


class Picture:
    def __init__(self, profile: Profile, breakdown: Breakdown) -> None:
        self._breakdown = breakdown
        layers = tied_layers(profile, breakdown)
        self._is_tied = bool(layers)
        layers = layers or listed_layers(breakdown)
        self._shares = {row.node.id: row.share for row in breakdown.rows}
        self._fallbacks = {node.id for node in profile.fallbacks}
        self._readers: dict[Layer, list[Layer]] = defaultdict(list)
        for layer in layers:
            for source in layer.reads:
                self._readers[source].append(layer)
        self._costs = {layer: self._sum(layer.nodes) for layer in layers}
        self._slowest = max(filter(None, self._costs.values()), default=0)
        self._titles = _titles([*dict.fromkeys(layer.partition for layer in layers if layer.partition)])
        self.units = sorted({layer.unit for layer in layers if layer.unit})
        self.notes = self._notes(profile, layers)
        self.views: list[View] = []
        waiting = [(0.0, "g", "Whole model", layers)] if layers else []
        room = _MOST_SHAPES
        while waiting and room > 0:
            _, key, title, inside = heapq.heappop(waiting)
            blocks = [[layer] for layer in inside] if len(inside) <= _WHOLE else fold(inside)
            shapes = [self._shape(block, f"{key}-{number}") for number, block in enumerate(blocks)]
            self.views.append(self._view(key, title, blocks, shapes))
            room -= len(shapes)
            for block, shape in zip(blocks, shapes, strict=True):
                if len(block) > 1:
                    slowest = max(self._costs[layer] or 0 for layer in block)
                    heapq.heappush(waiting, (-slowest, shape.key, shape.details[0], block))
        self.keys = {view.key for view in self.views}
        if waiting:
            self.notes.append("Of so large a model, only the blocks with the slowest layers open.")

    def _notes(self, profile: Profile, layers: list[Layer]) -> list[str]:
        if not self._is_tied:
            return [
                "This run does not say how its layers connect, so they are shown in the order of the run."
            ]
        notes = []
        if any(layer.partition and not layer.nodes for layer in layers):
            notes.append(
                "A dashed layer has no time of its own. Its box gives the time of all that ran in it."
            )
        if count := sum(layer.unit is None for layer in layers):
            notes.append(f"The run does not account for {count_text(count, 'operator')}, drawn in grey.")
        drawn = {node.id for layer in layers for node in layer.nodes}
        drawn |= {each.node.id for each in self._titles if each.node}
        if ids := [node.id for node in profile.nodes if node.id not in drawn]:
            notes.append(f"Nodes that are tied to no operator are only in the table: {list_text(ids)}.")
        return notes

    def _sum(self, nodes: list[Node]) -> float | None:
        costs = [cost for node in nodes if (cost := self._breakdown.cost(node)) is not None]
        return sum(costs) if costs else None

    def _cost_text(self, nodes: list[Node], is_all: bool = True) -> tuple[str, str]:
        """The nodes' cost, and that with its share of the run."""
        if (cost := self._sum(nodes)) is None:
            return "", "time unknown"
        is_all &= all(self._breakdown.cost(node) is not None for node in nodes)
        text = ("" if is_all else "\u2265 ") + self._breakdown.cost_text(cost)
        if self._breakdown.in_cycles:
            text += " cycles"
        return text, f"{text} ({share_text(sum(self._shares[node.id] or 0 for node in nodes))})"

    def _shape(self, block: Block, key: str) -> Shape:
        nodes = [node for layer in block for node in layer.nodes]
        units = sorted({layer.unit or "unknown" for layer in block})
        unit = "+".join(units).upper() if units != ["unknown"] else ""
        cost, shared = self._cost_text(nodes, all(layer.nodes for layer in block))
        fallbacks = [node for node in nodes if node.id in self._fallbacks]
        reasons = Counter(
            f"{node.op if len(block) > 1 else 'It'} falls back to the CPU: "
            f"{node.fallback_reason or 'the source gives no reason'}"
            for node in fallbacks
        )
        first = block[0]
        outputs = block[-1].nodes[-1].output_shapes if block[-1].nodes else []
        output = shapes_text(outputs[:1]) if outputs and outputs[0] else ""
        if len(block) == 1:
            op = first.ops[0] + (f" +{len(first.ops) - 1}" if first.ops[1:] else "")
            lines = [_clipped(op), _joined(_number(first), unit, cost)]
            name = f"Node {list_text([x.id for x in nodes])}" if nodes else f"Operator {first.index}"
            details = [f"{name}: {', '.join(first.ops[:8])}", *(short_name(x.name) for x in nodes[:1])]
        else:
            ops = Counter(op for layer in block for op in layer.ops).most_common()
            count, span = count_text(len(block), "layer"), _span(block)
            middle = count_text(len(fallbacks), "fallback") if fallbacks else output
            lines = [count, _clipped(middle or ops[0][0]), _joined(unit, cost)]
            details = [f"{count}: {span}", list_text([f"{n} \u00d7 {op}" for op, n in ops], 5)]
        details.append(_joined(unit, shared, output and f"output {output}"))
        details += [f"{text} ({n} layers)" if n > 1 else text for text, n in reasons.most_common(3)]
        if len(reasons) > 3:
            details.append(f"There are {len(reasons) - 3:,} more reasons.")
        busiest = max(units, key=lambda each: self._sum([x for x in nodes if x.unit == each]) or 0)
        classes = [busiest, "fallback" if fallbacks else "", "" if cost else "untimed"]
        # A block stands for its slowest node, and a layer with none for its partition.
        caller = first.partition.node if first.partition else None
        marked = max(nodes, key=lambda node: self._breakdown.cost(node) or 0, default=caller)
        node_id = marked.id if marked else None
        kind = "layer" if len(block) == 1 else "block"
        return Shape(kind, lines, key, " ".join(classes), details, node_id, self._sum(nodes))

    def _box(self, partition: Partition, key: str) -> Shape:
        node, title = partition.node, self._titles[partition]
        nodes = [node] if node else [each for layer in partition.layers for each in layer.nodes]
        cost, shared = self._cost_text(nodes)
        details = [title, *([f"Node {node.id}: {short_name(node.name)}"] if node else [])]
        details.append(_joined(count_text(len(partition.layers), "layer"), shared))
        box = Shape("box", [_joined(title, cost)], key, partition.unit, details, node.id if node else None)
        if not any(self._costs[layer] for layer in partition.layers):
            box.cost = self._sum(nodes)
        return box

    def _view(self, key: str, title: str, blocks: list[Block], shapes: list[Shape]) -> View:
        homes = {layer: shape for block, shape in zip(blocks, shapes, strict=True) for layer in block}
        edges = {(homes[source], homes[x]): None for x in homes for source in x.reads if source in homes}
        boxes: dict[Partition, Shape] = {}
        links = []
        around = {layer.partition for layer in homes}
        is_inside = bool(self.views) and len(around) == 1
        if is_inside and (partition := around.pop()):
            title += f", in {self._titles[partition]}"
        for block, shape in zip(blocks, shapes, strict=True):
            partition = block[0].partition
            if partition and not is_inside and all(layer.partition is partition for layer in block):
                if partition not in boxes:
                    boxes[partition] = self._box(partition, f"{key}-p{len(boxes)}")
                shape.parent = boxes[partition]
            for word, others in (
                ("from", [source for layer in block for source in layer.reads]),
                ("to", [reader for layer in block for reader in self._readers[layer]]),
            ):
                if outside := [*dict.fromkeys(_number(other) for other in others if other not in homes)]:
                    links.append(Shape("link", [f"{word} {list_text(outside, 2)}"]))
                    edges[(links[-1], shape) if word == "from" else (shape, links[-1])] = None
        every = [*boxes.values(), *shapes, *links]
        darkest = max(self._slowest, *(shape.cost or 0 for shape in every)) or 1
        for shape in every:
            shape.shade = (max(shape.cost or 0, 0) / darkest) ** 0.75
        pairs = [(a, b) for a, b in edges if a is not b]
        if len(pairs) > _MOST_EDGES:
            title += f"; {_MOST_EDGES} of {len(pairs):,} edges are drawn"
            pairs = pairs[:_MOST_EDGES]
        paths, frame = _lay_out(every, pairs if self._is_tied else [*pairwise(shapes)])
        return View(key, title, every, paths if self._is_tied else [], frame)


def _titles(partitions: list[Partition]) -> dict[Partition, str]:
    titles: dict[Partition, str] = {}
    for unit in {each.unit for each in partitions}:
        peers = [each for each in partitions if each.unit == unit]
        kind = "CPU delegate" if unit == "cpu" else f"{unit.upper()} partition"
        titles |= {each: f"{kind} {number}" if peers[1:] else kind for number, each in enumerate(peers, 1)}
    return titles


def _joined(*parts: str) -> str:
    return " \u00b7 ".join(filter(None, parts))


def _clipped(text: str) -> str:
    return text if len(text) <= _MOST_CHARACTERS else text[: _MOST_CHARACTERS - 1] + "\u2026"


def _number(layer: Layer) -> str:
    return f"#{layer.nodes[0].id}" if layer.nodes else f"op {layer.index}"


def _span(block: Block) -> str:
    ends = (extreme(block, key=lambda layer: layer.index) for extreme in (min, max))
    return " to ".join(map(_number, ends))


def _lay_out(shapes: list[Shape], edges: list[tuple[Shape, Shape]]) -> tuple[list[str], tuple[int, ...]]:
    """Places the shapes, and gives the edges' paths and the frame around it all."""
    numbers = {shape: number for number, shape in enumerate(shapes)}
    nodes = []
    for shape in shapes:
        width = max(len(line) * (_CHARACTER_PX if " " in line else _CAPITAL_PX) for line in shape.lines) + 10
        if shape.kind == "link":
            size = {"width": width, "height": _LINE_PX}
        else:
            size = {
                "width": max(width + 16 * (shape.kind == "box"), _WIDTH_PX),
                "height": _LINE_PX * len(shape.lines) + 6,
            }
        nodes.append({"size": size, "parent": numbers[shape.parent] if shape.parent else None})
    links = [{"source": numbers[source], "target": numbers[target]} for source, target in edges]
    layout = _layout(json.dumps({"nodes": nodes, "edges": links}))
    for shape, node in zip(shapes, layout["nodes"], strict=True):
        (x, y), (width, height) = node["center"].values(), node["size"].values()
        shape.place = tuple(map(round, (x - width / 2, y - height / 2, width, height)))
    paths = ["M" + " ".join(f"{p['x']:.0f},{p['y']:.0f}" for p in edge["points"]) for edge in layout["edges"]]
    (left, top), (right, bottom) = (layout["bounds"][corner].values() for corner in ("min", "max"))
    return paths, tuple(map(round, (left - 6, top - 6, right - left + 12, bottom - top + 12)))


@lru_cache(maxsize=256)
def _layout(graph: str) -> Json:
    """A model repeats its blocks, and a hub shows many runs of one model."""
    return graphlay.layout(graph, options=_OPTIONS).raw
