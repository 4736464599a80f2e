"""Lays a profile out along a time axis, for the HTML report and for Perfetto."""

from collections import defaultdict
from dataclasses import dataclass, replace

from npuscope.profile import Node, Profile
from npuscope.reports.breakdown import Breakdown


@dataclass(frozen=True)
class Slice:
    """`start` and `length` are in the breakdown's unit of cost. A slice lies inside the one above it."""

    track: str
    depth: int
    start: float
    length: float | None
    name: str
    node: Node | None = None
    frame: int | None = None
    count: int = 1
    """How many nodes it stands for. `node` is then the longest."""

    @property
    def end(self) -> float:
        return self.start + (self.length or 0)


def inference_slices(profile: Profile, breakdown: Breakdown) -> list[Slice]:
    """One inference, on a track for each unit, each slice followed by the slices inside it."""
    if not profile.nodes and profile.latency.ms:
        return [Slice((profile.engine or "inference").upper(), 0, 0, profile.latency.ms, "inference")]

    lengths: dict[int, float | None] = {}
    for row in reversed(breakdown.rows):
        inside = sum(lengths[child.id] or 0 for child in breakdown.children(row.node))
        lengths[row.node.id] = (inside or None) if row.cost is None else max(0, row.cost)

    slices: list[Slice] = []
    # The slices that are open at each depth, with the next free time in each and the scale of its children.
    parents: list[tuple[Slice, float, float]] = []
    track_ends: dict[str, float] = defaultdict(float)
    for row in breakdown.rows:
        node, length = row.node, lengths[row.node.id]
        stated = None if breakdown.in_cycles else node.start_ms
        del parents[row.depth :]
        if parents:
            parent, free, scale = parents[-1]
            length = None if length is None else length * scale
            track, start = parent.track, free
            if stated is not None and scale == 1:
                start = min(max(free, stated), parent.end)
            if length is not None:
                length = max(0, min(length, parent.end - start))
            parents[-1] = (parent, start + (length or 0), scale)
        else:
            track = node.unit.upper()
            start = max(track_ends.values(), default=0) if stated is None else max(track_ends[track], stated)
            track_ends[track] = start + (length or 0)
        slices.append(Slice(track, row.depth, start, length, node.name, node))
        # Children are often timed in a slower pass than their delegate, and then have to shrink to fit in it.
        inside = sum(lengths[child.id] or 0 for child in breakdown.children(node))
        parents.append((slices[-1], start, min(1, (length or 0) / inside) if inside else 1))
    return slices


def pipeline_slices(profile: Profile, inference: list[Slice], most_nested: int) -> list[Slice]:
    """A track for each stage and slot. The layers of `inference` are scaled into the first frames."""
    if profile.pipeline is None:
        return []
    ranks = {stage.name: rank for rank, stage in enumerate(profile.pipeline.stages)}
    spans = sorted(profile.pipeline.spans, key=lambda span: (span.start_ms, span.frame))
    layers = _one_after_another([each for each in inference if each.node and each.length])
    whole = max((each.end for each in layers), default=0)
    inferences = [span for span in spans if span.stage == "inference"]
    nested = {id(span) for span in inferences[: max(1, most_nested // max(1, len(layers)))]}
    slices = []
    for span in sorted(spans, key=lambda span: (ranks.get(span.stage, len(ranks)), span.stage, span.slot)):
        track = f"{span.stage} {span.slot}"
        slices.append(Slice(track, 0, span.start_ms, span.ms, span.stage, frame=span.frame))
        for layer in layers if id(span) in nested else ():
            start = span.start_ms + layer.start / whole * span.ms
            length = (layer.length or 0) / whole * span.ms
            depth = layer.depth + 1
            slices.append(
                replace(layer, track=track, depth=depth, start=start, length=length, frame=span.frame)
            )
    return slices


def _one_after_another(slices: list[Slice]) -> list[Slice]:
    """The slices of several tracks, moved so that they can share one."""
    moved, shift, end = [], 0.0, 0.0
    for each in slices:
        if each.depth == 0:
            shift, end = end - each.start, end + (each.length or 0)
        moved.append(replace(each, start=each.start + shift))
    return moved
