"""What stands out in a measured profile. Nothing is estimated, so these findings promise no gain."""

from collections.abc import Iterator, Sequence

from npuscope.options import worded
from npuscope.profile import Finding, Node, Profile
from npuscope.targets.schema import Target
from npuscope.units import format_time

_LISTED = 3
_NOTABLE_SHARE = 0.05
# DRAM sustains about two thirds of its peak rate, after refresh, page misses and bus turnaround.
_SATURATED_SHARE = 0.6
_IDLE_SHARE = 0.3


def bottleneck_findings(profile: Profile, target: Target | None) -> list[Finding]:
    return [*_fallbacks(profile), *_slowest(profile), *_saturation(profile, target), *_idleness(profile)]


def _costs(nodes: Sequence[Node]) -> list[float]:
    """Times or, where a log has no clock, cycles."""
    timed = any(node.ms for node in nodes)
    return [(node.ms if timed else node.cycles) or 0 for node in nodes]


def _ids(nodes: Sequence[Node]) -> list[int]:
    return [node.id for node in nodes]


def _fallbacks(profile: Profile) -> Iterator[Finding]:
    top = profile.top_nodes
    is_timed = all(node.ms is not None for node in top)
    if not profile.fallbacks or not (
        is_timed or all(node.ms is None and node.cycles is not None for node in top)
    ):
        return
    costs = dict(zip(_ids(top), _costs(top), strict=True))
    nodes = sorted(profile.fallbacks, key=lambda node: -costs[node.id])
    spent, total = sum(costs[node.id] for node in nodes), sum(costs.values())
    if not total or spent < _NOTABLE_SHARE * total:
        return
    kinds = list(dict.fromkeys(node.op for node in nodes))
    amount = format_time(spent, profile.latency.basis) if is_timed else f"{spent:,} cycles"
    message = (
        f"{spent / total:.0%} of the layer time ({amount}) is spent on the CPU, in "
        f"{', '.join(kinds[:_LISTED])}{' and others' * (len(kinds) > _LISTED)}. "
        + worded("'npuscope advise'", "Advice")
        + " shows what moving it would gain."
    )
    yield Finding(code="fallback_share", message=message, nodes=_ids(nodes))


def _slowest(profile: Profile) -> Iterator[Finding]:
    """A delegate is judged by the kernels inside it, if they are timed in the same unit."""
    parents = {node.parent for node, cost in zip(profile.nodes, _costs(profile.nodes), strict=True) if cost}
    layers = [node for node in profile.nodes if node.id not in parents]
    costs = _costs(layers)
    if (timed := sum(map(bool, costs))) < 2:
        return
    ranked = sorted(zip(costs, layers, strict=True), key=lambda pair: -pair[0])
    total = sum(costs)
    slowest = ranked[: min(_LISTED, timed - 1)]
    listed = ", ".join(f"{node.op} (node {node.id}, {cost / total:.0%})" for cost, node in slowest)
    share = f"{sum(cost for cost, _ in slowest) / total:.0%} of the layer time"
    message = f"The {len(slowest)} slowest of {timed:,} timed layers take {share}: {listed}."
    if len(slowest) == 1:
        message = f"{slowest[0][1].op} (node {slowest[0][1].id}) takes {share}."
    yield Finding(code="slowest_layers", message=message, nodes=[node.id for _, node in slowest])


def _saturation(profile: Profile, target: Target | None) -> Iterator[Finding]:
    peak = target.memory.dram_bytes_per_s if target else None
    if not peak:
        return
    counted = [node for node in profile.nodes if node.ms and (node.ddr_read_bytes or node.ddr_write_bytes)]
    parents = {node.parent for node in counted}
    rates = {
        node.id: ((node.ddr_read_bytes or 0) + (node.ddr_write_bytes or 0)) / (node.ms or 1) * 1e3
        for node in counted
        if node.id not in parents
    }
    busy = [node for node in counted if rates.get(node.id, 0) >= _SATURATED_SHARE * peak]
    if busy:
        message = (
            f"DDR traffic reaches {max(rates.values()) / 1e9:.1f} GB/s, of the chip's {peak / 1e9:.1f} GB/s, in "
            f"layers that take {format_time(sum(_costs(busy)), profile.latency.basis)}. "
            "Fewer MACs will not speed them up; smaller weights or feature maps will."
        )
        yield Finding(code="ddr_saturation", message=message, nodes=_ids(busy))


def _idleness(profile: Profile) -> Iterator[Finding]:
    counted = [node for node in profile.nodes if node.total_cycles and node.idle_cycles is not None]
    parents = {node.parent for node in counted}
    counted = [node for node in counted if node.id not in parents]
    idle = {node.id: min(node.idle_cycles or 0, node.total_cycles or 0) for node in counted}
    share = sum(idle.values()) / max(1, sum(node.total_cycles or 0 for node in counted))
    if share < _IDLE_SHARE:
        return
    cause = "It waits for the driver or for data; fewer and larger layers would use it better."
    # A driver counts each of its own operations only by waiting for each to end.
    if any(node.parent is not None or node.processing for node in counted):
        cause = "The driver's profiling causes much of that, so only a clean run shows what there is to gain."
    message = f"The {counted[0].unit.upper()} is idle for {share:.0%} of its cycles. {cause}"
    yield Finding(code="idle_npu", message=message, nodes=sorted(idle, key=lambda at: -idle[at])[:_LISTED])
