"""Arranges a profile's nodes for showing: as a tree, as shares of the run, and summed in groups."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from npuscope.profile import Node, Profile
from npuscope.units import UNKNOWN, format_time


@dataclass(frozen=True)
class Row:
    node: Node
    depth: int
    cost: float | None
    share: float | None


@dataclass(frozen=True)
class Total:
    """Nodes of one kind. `cost` sums those whose cost is known, and `unknown` counts the others."""

    name: str
    nodes: int
    unknown: int
    cost: float | None
    share: float | None


class Breakdown:
    """A node's cost is its time in milliseconds, or its cycles where no node has a time."""

    def __init__(self, profile: Profile) -> None:
        self._npu_only = profile.latency.scope == "npu_only"
        self.basis = profile.latency.basis
        nodes = sorted(profile.nodes, key=lambda node: node.order)
        timed = any(node.ms is not None for node in nodes)
        self.in_cycles = not timed and any(_cycles(node) is not None for node in nodes)
        self._below: dict[int | None, list[Node]] = defaultdict(list)
        for node in nodes:
            self._below[node.parent].append(node)
        self._tree: list[tuple[Node, int]] = []
        stack = [(node, 0) for node in reversed(self._below[None])]
        while stack:
            node, depth = stack.pop()
            self._tree.append((node, depth))
            stack += [(child, depth + 1) for child in reversed(self.children(node))]

    def children(self, node: Node) -> list[Node]:
        return self._below.get(node.id, [])

    def cost(self, node: Node) -> float | None:
        return _cycles(node) if self.in_cycles else node.ms

    def cost_text(self, cost: float | None) -> str:
        if cost is None:
            return UNKNOWN
        return f"{cost:,.0f}" if self.in_cycles else format_time(cost, self.basis)

    def total_text(self, total: Total) -> str:
        partial = total.unknown and total.cost is not None
        return ("at least " if partial else "") + self.cost_text(total.cost)

    @property
    def cost_title(self) -> str:
        return "Cycles" if self.in_cycles else "Time"

    @property
    def share_note(self) -> str:
        """What the shares leave out, where they are not of the whole inference."""
        if not any(row.share for row in self.rows):
            return ""
        if self._npu_only:
            return "Shares are of the NPU's part alone. The CPU's part is unknown."
        if any(total.unknown for total in self.by_unit):
            return "Shares leave out the nodes of unknown cost."
        return ""

    @cached_property
    def rows(self) -> list[Row]:
        """Every node in the order of the run, each delegate followed by what ran inside it."""
        costs = [self.cost(node) for node, _ in self._tree]
        whole = sum(
            cost if cost is not None else sum(self.cost(child) or 0 for child in self.children(node))
            for (node, depth), cost in zip(self._tree, costs, strict=True)
            if depth == 0
        )
        return [
            Row(node, depth, cost, cost / whole if cost is not None and whole > 0 else None)
            for (node, depth), cost in zip(self._tree, costs, strict=True)
        ]

    @cached_property
    def layers(self) -> list[Row]:
        """The finest rows that have a cost: a delegate gives way to its children when they have theirs."""
        layers, hidden_below = [], None
        for row in self.rows:
            if hidden_below is not None and row.depth > hidden_below:
                continue
            hidden_below = None
            if not self._opens(row.node):
                layers.append(row)
                hidden_below = row.depth
        return layers

    @cached_property
    def by_op(self) -> list[Total]:
        """Totals by operator type. A delegate keeps only the cost that its children do not explain."""
        rests = []
        for row in self.rows:
            if row.cost is not None and self._opens(row.node):
                rest = row.cost - sum(self.cost(child) or 0 for child in self.children(row.node))
                if rest > row.cost * 1e-6:
                    rests.append(Row(row.node, row.depth, rest, None))
        return _totals(self.layers + rests, lambda node: node.op)

    @cached_property
    def by_unit(self) -> list[Total]:
        tops = [row for row in self.rows if row.depth == 0]
        timed = all(row.cost is not None or not self._opens(row.node) for row in tops)
        return _totals(tops if timed else self.layers, lambda node: node.unit.upper())

    def _opens(self, node: Node) -> bool:
        return any(self.cost(child) is not None for child in self.children(node))


def _cycles(node: Node) -> int | None:
    return node.total_cycles if node.cycles is None else node.cycles


def _totals(rows: list[Row], key: Callable[[Node], str]) -> list[Total]:
    groups: dict[str, list[float | None]] = defaultdict(list)
    for row in rows:
        groups[key(row.node)].append(row.cost)
    whole = sum(row.cost or 0 for row in rows)
    totals = []
    for name, costs in groups.items():
        known = [cost for cost in costs if cost is not None]
        cost = sum(known) if known else None
        share = cost / whole if cost is not None and whole > 0 else None
        totals.append(Total(name, len(costs), len(costs) - len(known), cost, share))
    return sorted(totals, key=lambda total: -(total.cost or 0))
