"""Finds which nodes of one run are which nodes of another.

Nodes that name operators of the same model file are joined through those. The others are lined up in order
by operator, name and shape, and an opaque or fused node then takes in the nodes that it stands for.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

import numpy as np

from npuscope.profile import Node, Profile

_OPAQUE = re.compile("delegate|neutron|ethos|network_binary", re.IGNORECASE)
# Up to about 3,500 nodes a side, every pairing is tried. Beyond that only a band around the diagonal is,
# which keeps time and memory in proportion to the number of nodes.
_MOST_CELLS = 25_000_000
_NARROWEST_REACH = 64


@dataclass(frozen=True, eq=False)
class Piece:
    """A node, or the `rest` of a delegate once the children that are lined up on their own are taken out."""

    node: Node
    position: int
    fallback: bool
    rest: bool = False

    @property
    def opaque(self) -> bool:
        return not self.rest and bool(_OPAQUE.search(self.node.op))

    @property
    def operator_count(self) -> int:
        return len(self.node.operators) or (0 if self.rest else 1)


@dataclass
class Match:
    """The same work in both runs. One side is empty where there is no counterpart."""

    a: list[Piece] = field(default_factory=list)
    b: list[Piece] = field(default_factory=list)


def same_model(a: Profile, b: Profile) -> bool:
    signatures = {run.interface.signature for run in (a, b) if run.interface}
    return a.model.sha256 is not None and a.model.sha256 == b.model.sha256 and len(signatures) < 2


def align(a: Profile, b: Profile) -> list[Match]:
    """Every piece of both runs, each in exactly one match, in the order of the run."""
    tied = same_model(a, b) and all(any(node.operators for node in run.nodes) for run in (a, b))
    left, right = _pieces(a, b, tied), _pieces(b, a, tied)
    matches = _by_operators(left, right) if tied else []
    taken = {piece for match in matches for piece in match.a + match.b}
    # A run of the NPU alone says nothing of the other run's CPU layers, so its delegate cannot take them in.
    for pieces, side, other in ((left, "a", b), (right, "b", a)):
        if other.latency.scope == "npu_only" and all(node.unit != "cpu" for node in other.nodes):
            apart = [piece for piece in pieces if piece.node.unit == "cpu" and piece not in taken]
            matches += [Match(**{side: [piece]}) for piece in apart]
            taken.update(apart)
    left, right = ([piece for piece in side if piece not in taken] for side in (left, right))
    return _in_order(matches + _by_structure(left, right))


def _pieces(profile: Profile, other: Profile, tied: bool) -> list[Piece]:
    loose_ops = {node.op for node in other.nodes if not (tied and node.operators)}
    fallbacks = {id(node) for node in profile.fallbacks}
    below: dict[int | None, list[Node]] = defaultdict(list)
    for node in sorted(profile.nodes, key=lambda node: node.order):
        below[node.parent].append(node)
    pieces: list[Piece] = []
    for top in below[None]:
        children = below.pop(top.id, [])
        if not any(child.op in loose_ops for child in children if not (tied and child.operators)):
            children = [child for child in children if tied and child.operators]
        fallback = id(top) in fallbacks
        for child in children:
            pieces.append(Piece(child, len(pieces), fallback))
        if not children:
            pieces.append(Piece(top, len(pieces), fallback))
        elif (rest := _rest(top, children)).ms or rest.cycles or (tied and rest.operators):
            pieces.append(Piece(rest, len(pieces), fallback, rest=True))
    return pieces


def _rest(delegate: Node, children: list[Node]) -> Node:
    claimed = {index for child in children for index in child.operators}
    changes: dict[str, object] = {
        "name": f"rest of {delegate.name}",
        "operators": [index for index in delegate.operators if index not in claimed],
    }
    for cost in ("ms", "cycles"):
        if (whole := getattr(delegate, cost)) is not None:
            left = whole - sum(getattr(child, cost) or 0 for child in children)
            changes[cost] = left if left > whole * 1e-9 else 0
    return delegate.model_copy(update=changes)


def _by_operators(left: list[Piece], right: list[Piece]) -> list[Match]:
    """The groups of pieces that are connected by the operators that they share."""
    leader: dict[int, int] = {}

    def find(index: int) -> int:
        while leader.setdefault(index, index) != index:
            leader[index] = leader.setdefault(leader[index], leader[index])
            index = leader[index]
        return index

    for piece in left + right:
        for index in piece.node.operators[1:]:
            leader[find(index)] = find(piece.node.operators[0])
    groups: dict[int, Match] = defaultdict(Match)
    for pieces, side in ((left, "a"), (right, "b")):
        for piece in pieces:
            if piece.node.operators:
                getattr(groups[find(piece.node.operators[0])], side).append(piece)
    return [match for match in groups.values() if match.a and match.b]


def _by_structure(left: list[Piece], right: list[Piece]) -> list[Match]:
    pairs = _best_pairs([piece.node for piece in left], [piece.node for piece in right])
    anchors = [Match([left[i]], [right[j]]) for i, j in pairs]
    matches = list(anchors)
    bounds = [(-1, -1), *pairs, (len(left), len(right))]
    for number in range(len(pairs) + 1):
        (i, j), (next_i, next_j) = bounds[number], bounds[number + 1]
        gap = Match(left[i + 1 : next_i], right[j + 1 : next_j])
        # Padding is fused into the layer after it, and an activation into the layer before it.
        for anchor in anchors[number : number + 1]:
            _take_fused(anchor, gap, from_end=True)
        for anchor in anchors[max(0, number - 1) : number]:
            _take_fused(anchor, gap, from_end=False)
        if gap.a and gap.b and any(piece.opaque for piece in gap.a + gap.b):
            matches.append(gap)
        else:
            matches += [Match(a=[piece]) for piece in gap.a] + [Match(b=[piece]) for piece in gap.b]
    return matches


def _take_fused(anchor: Match, gap: Match, *, from_end: bool) -> None:
    """Move into `anchor` the neighbours that its other side has fused into one node."""
    for own, other, loose in ((anchor.a, anchor.b, gap.a), (anchor.b, anchor.a, gap.b)):
        room = sum(piece.operator_count for piece in other) - sum(piece.operator_count for piece in own)
        # Two delegates that differ in size have a layer that moved between them and the CPU: keep it in view.
        if other[0].rest or other[0].opaque:
            continue
        while loose and 0 < loose[-1 if from_end else 0].operator_count <= room:
            piece = loose.pop(-1 if from_end else 0)
            room -= piece.operator_count
            own.insert(0 if from_end else len(own), piece)


def _first(shapes: list[list[int]]) -> tuple[int, ...]:
    return tuple(shapes[0]) if shapes else ()


# What speaks for two nodes with the same operator being the same layer. Shapes together outweigh the name,
# since converters number their layers, and so rename every layer after one that is put in.
_CLUES: tuple[tuple[int, Callable[[Node], Hashable]], ...] = (
    (3, lambda node: node.name),
    (2, lambda node: _first(node.input_shapes)),
    (2, lambda node: _first(node.output_shapes)),
    (2, lambda node: _first(node.output_shapes)[-1:]),
    (1, lambda node: node.macs),
    (1, lambda node: node.unit),
)
_SAME_OP = 2


def _best_pairs(left: list[Node], right: list[Node]) -> list[tuple[int, int]]:
    """The pairs of equal operators, in order, that have the most clues in their favour."""
    if not left or not right:
        return []
    if len(left) < len(right):
        return [(i, j) for j, i in _best_pairs(right, left)]
    keys = [lambda node: node.op, *(key for _, key in _CLUES)]
    weights = np.array([weight for weight, _ in _CLUES])
    codes: dict[Hashable, int] = {}

    def encode(nodes: list[Node], unknown: int) -> np.ndarray:
        values = ([key(node) for key in keys] for node in nodes)
        return np.array([[codes.setdefault(v, len(codes)) if v else unknown for v in row] for row in values])

    rows, columns = encode(left, -1), np.ascontiguousarray(encode(right, -2).T)
    reach = max(_NARROWEST_REACH, _MOST_CELLS // (2 * len(left)))
    best = np.zeros(len(right) + 1, np.int64)
    steps, known = [], 0
    for i, row in enumerate(rows):
        centre = i * len(right) // len(left)
        start, end = max(0, centre - reach), min(len(right), centre + reach + 1)
        best[known + 1 : end + 1], known = best[known], end
        equal = columns[:, start:end] == row[:, None]
        paired = np.where(equal[0], best[start:end] + _SAME_OP + weights @ equal[1:], 0)
        skipped = best[start + 1 : end + 1]
        scores = np.maximum.accumulate(np.maximum(paired, skipped))
        # 0 leaves out the row's node, 1 pairs it, and 2 leaves out the column's node.
        steps.append(
            (start, np.where(scores == skipped, 0, np.where(scores == paired, 1, 2)).astype(np.int8))
        )
        best[start + 1 : end + 1] = scores

    pairs = []
    i, j = len(left) - 1, len(right) - 1
    while i >= 0 and j >= 0:
        start, moves = steps[i]
        j = min(j, start + len(moves) - 1)
        move = moves[j - start] if j >= start else 0
        if move == 1:
            pairs.append((i, j))
        i, j = i - int(move != 2), j - int(move != 0)
    return pairs[::-1]


def _in_order(matches: list[Match]) -> list[Match]:
    """Sorted by A's order. What only B has follows the match that comes before it in B."""
    places: dict[int, tuple[int, int]] = {id(m): (m.a[0].position, -1) for m in matches if m.a}
    previous = -1
    for match in sorted((match for match in matches if match.b), key=lambda match: match.b[0].position):
        if match.a:
            previous = match.a[0].position
        else:
            places[id(match)] = (previous, match.b[0].position)
    return sorted(matches, key=lambda match: places[id(match)])
