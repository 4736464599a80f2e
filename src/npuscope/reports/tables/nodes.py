"""The tables of a profile's nodes and tensors."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any, NamedTuple

from npuscope.profile import Node, Profile
from npuscope.reports.breakdown import Breakdown, Row, Total
from npuscope.reports.tables import Column, Table, bars, of_rows
from npuscope.reports.wording import shapes_text, share_text
from npuscope.units import UNKNOWN, format_bytes, format_count, list_text

_PEAK_TENSORS = 8


class _Detail(NamedTuple):
    """A field of a node that only some sources fill in."""

    field: str
    title: str
    format: Callable[[Any], str] = str
    is_number: bool = True
    page_only: bool = False


# The figures come first, so that a page shows them without scrolling.
_DETAILS = (
    _Detail("cycles", "Cycles", "{:,}".format),
    _Detail("total_cycles", "Total cycles", "{:,}".format),
    _Detail("idle_cycles", "Idle cycles", "{:,}".format),
    _Detail("macs", "MACs", format_count),
    _Detail("live_bytes", "Live memory", format_bytes),
    _Detail("ddr_read_bytes", "DDR read", format_bytes),
    _Detail("ddr_write_bytes", "DDR write", format_bytes),
    _Detail("input_shapes", "Input", shapes_text, is_number=False),
    _Detail("output_shapes", "Output", shapes_text, is_number=False),
    _Detail("input_count", "Ins"),
    _Detail("output_count", "Outs"),
    _Detail("hardware_op", "Hardware op", is_number=False),
    _Detail("processing", "Processing", is_number=False),
    _Detail("utilisation", "MAC use", share_text, page_only=True),
    _Detail("bound", "Bound by", is_number=False, page_only=True),
    _Detail("operators", "Model operators", list_text, is_number=False, page_only=True),
    _Detail("fallback_reason", "Fallback reason", is_number=False, page_only=True),
)


def node_table(profile: Profile, breakdown: Breakdown) -> Table:
    """Every node in the order of the run, with all that is known of it."""
    rows = breakdown.rows
    nodes = [row.node for row in rows]
    ids, names, ops, units, costs, shares = layer_columns(breakdown, rows)
    largest = max((row.share or 0 for row in breakdown.layers), default=0) or 1
    orders = [node.order for node in nodes]
    ordered = profile.type == "mcu" or any(node.order != node.id for node in nodes)
    columns = [
        ids,
        *([Column("Order", [*map(str, orders)], "number", orders)] if ordered else []),
        replace(names, depths=[row.depth for row in rows]),
        *(ops, units, costs, shares),
        replace(bars([(row.share or 0) / largest for row in rows], units.tones), is_extra=True),
        *_details(nodes, breakdown),
    ]
    return Table("Nodes", columns, tags=[[unit] for unit in units.cells])


def layer_columns(breakdown: Breakdown, rows: Sequence[Row]) -> list[Column]:
    """The id, name, operator, unit, cost and share of each row."""
    nodes = [row.node for row in rows]
    ids, costs, shares = [node.id for node in nodes], [row.cost for row in rows], [row.share for row in rows]
    return [
        Column("Id", [*map(str, ids)], "number", ids),
        Column("Name", [node.name for node in nodes], "name", least=18),
        Column("Operator", [node.op for node in nodes], least=17),
        Column("Unit", [node.unit.upper() for node in nodes], "badge", tones=[node.unit for node in nodes]),
        Column(breakdown.cost_title, [*map(breakdown.cost_text, costs)], "number", costs),
        Column("Share", [*map(share_text, shares)], "number", shares),
    ]


def _details(nodes: list[Node], breakdown: Breakdown) -> Iterator[Column]:
    """The columns that at least one node has a value for."""
    hidden = {"cycles"} if breakdown.in_cycles else set()
    # Counts say something only of a driver's operations, or where the shapes are not all listed.
    if not any(node.processing or (node.input_count or 0) > len(node.input_shapes) for node in nodes):
        hidden |= {"input_count", "output_count"}
    for detail in _DETAILS:
        values = [None if value == [] else value for value in map(attrgetter(detail.field), nodes)]
        if detail.field in hidden or values.count(None) == len(values):
            continue
        absent = "" if detail.field == "fallback_reason" else UNKNOWN
        is_rough = detail.field == "cycles" and breakdown.basis != "measured"
        as_text = format_count if is_rough else detail.format
        yield Column(
            detail.title,
            [absent if value is None else as_text(value) for value in values],
            "number" if detail.is_number else "text",
            values if detail.is_number else (),
            least=None if detail.is_number else 28,
            is_extra=True,
            as_text=() if detail.page_only else None,
        )


def slowest_rows(breakdown: Breakdown) -> list[Row]:
    return sorted((row for row in breakdown.layers if row.cost), key=lambda row: -(row.cost or 0))


def ranking_table(breakdown: Breakdown, rows: Sequence[Row]) -> Table:
    """Some of `slowest_rows`, with the title as a heading."""
    ids, names, ops, units, costs, shares = layer_columns(breakdown, rows)
    lengths = bars([(row.cost or 0) / (rows[0].cost or 1) for row in rows], units.tones)
    names, lengths = replace(names, title="Slowest layers"), replace(lengths, is_extra=True)
    return Table("", [ids, names, ops, units, costs, shares, lengths])


def slowest_table(breakdown: Breakdown, most: int) -> Table:
    rows = slowest_rows(breakdown)[:most]
    ids, names, ops, _, costs, shares = layer_columns(breakdown, rows)
    return Table(
        "Slowest layers", [ids, replace(names, notes=ops.cells, as_text=[names, ops]), costs, shares]
    )


def operator_table(breakdown: Breakdown) -> Table:
    return _totals(breakdown, "By operator type", "Operator", breakdown.by_op)


def unit_table(breakdown: Breakdown) -> Table:
    tones = [total.name.lower() for total in breakdown.by_unit]
    return replace(_totals(breakdown, "By unit", "Unit", breakdown.by_unit, tones), note=breakdown.share_note)


def _totals(
    breakdown: Breakdown, title: str, kind: str, totals: list[Total], tones: Sequence[str] = ()
) -> Table:
    columns = [
        Column(kind, [total.name for total in totals], least=17),
        Column("Nodes", [f"{total.nodes:,}" for total in totals], "number"),
        Column(breakdown.cost_title, [breakdown.total_text(total) for total in totals], "number"),
        Column("Share", [share_text(total.share) for total in totals], "number"),
        bars([total.share for total in totals], tones),
    ]
    return Table(title, columns)


class Cause(NamedTuple):
    """The nodes that are on the CPU for one reason."""

    reason: str
    nodes: list[Node]
    cost: float | None


def fallback_causes(profile: Profile, breakdown: Breakdown) -> list[Cause]:
    """The costliest first."""
    groups: dict[str, list[Node]] = defaultdict(list)
    for node in profile.fallbacks:
        groups[node.fallback_reason or "The source gives no reason."].append(node)
    causes = []
    for reason, nodes in groups.items():
        costs = [cost for node in nodes if (cost := breakdown.cost(node)) is not None]
        causes.append(Cause(reason, nodes, sum(costs) if len(costs) == len(nodes) else None))
    return sorted(causes, key=lambda cause: -(cause.cost or 0))


def cause_table(breakdown: Breakdown, causes: Sequence[Cause]) -> Table:
    """Some of `fallback_causes`, in few words."""
    kinds = [list(dict.fromkeys(node.op for node in cause.nodes)) for cause in causes]
    columns = [
        Column(
            "CPU fallbacks", [ops[0] + (f" +{len(ops) - 1}" if ops[1:] else "") for ops in kinds], least=20
        ),
        Column("Nodes", [f"{len(cause.nodes):,}" for cause in causes], "number"),
        Column(breakdown.cost_title, [breakdown.cost_text(cause.cost) for cause in causes], "number"),
        Column("Cause", [cause.reason for cause in causes], "prose"),
    ]
    return Table("", columns)


def fallback_table(profile: Profile, breakdown: Breakdown) -> Table:
    rows = [
        (
            list_text([node.id for node in cause.nodes], 6),
            list_text(list(dict.fromkeys(node.op for node in cause.nodes))),
            breakdown.cost_text(cause.cost),
            cause.reason,
        )
        for cause in fallback_causes(profile, breakdown)
    ]
    return of_rows("CPU fallbacks", ("Nodes", "Operator", breakdown.cost_title, "Reason"), rows, numbers=[2])


def peak_table(profile: Profile) -> Table:
    tensors = sorted(profile.memory.peak_tensors, key=lambda tensor: -tensor.bytes)
    rows = [
        (each.name, shapes_text([each.shape]) if each.shape else "", each.bytes)
        for each in tensors[:_PEAK_TENSORS]
    ]
    if rest := tensors[_PEAK_TENSORS:]:
        rows.append((f"{len(rest):,} more", "", sum(tensor.bytes for tensor in rest)))
    columns = [
        Column("Tensor", [name for name, _, _ in rows], "name", least=20),
        Column("Shape", [shape for _, shape, _ in rows], least=12),
        Column("Size", [format_bytes(size) for _, _, size in rows], "number"),
    ]
    return Table("Tensors alive at the peak", columns)
