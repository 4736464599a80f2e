"""The tables of a profile's nodes and tensors."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any, NamedTuple

from npuscope.profile import Node, Profile
from npuscope.reports.breakdown import Breakdown, Row, Total
from npuscope.reports.tables import Column, Table, bars, of_rows
from npuscope.reports.wording import list_text, shapes_text, share_text
from npuscope.units import UNKNOWN, format_bytes, format_count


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
    details = list(_details(nodes, breakdown))
    has_extras = any(detail.as_text is None for detail in details)
    columns = [
        ids,
        *([Column("Order", [*map(str, orders)], "number", orders, is_extra=has_extras)] if ordered else []),
        replace(names, depths=[row.depth for row in rows]),
        *(ops, units, costs, shares),
        bars([(row.share or 0) / largest for row in rows], units.tones),
        *details,
    ]
    return Table("Nodes", columns, tags=[[unit] for unit in units.cells])


def layer_columns(breakdown: Breakdown, rows: Sequence[Row]) -> list[Column]:
    """The id, name, operator, unit, cost and share of each row."""
    nodes = [row.node for row in rows]
    ids, costs, shares = [node.id for node in nodes], [row.cost for row in rows], [row.share for row in rows]
    return [
        Column("Id", [*map(str, ids)], "number", ids),
        Column("Name", [node.name for node in nodes], "name", least=24),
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


def slowest_table(breakdown: Breakdown, most: int) -> Table:
    rows = sorted((row for row in breakdown.layers if row.cost), key=lambda row: -(row.cost or 0))[:most]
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


def fallback_table(profile: Profile, breakdown: Breakdown) -> Table:
    """The fallbacks that share an operator and a reason on one row, the costliest row first."""
    groups: dict[tuple[str, str], list[Node]] = defaultdict(list)
    for node in profile.fallbacks:
        groups[node.op, node.fallback_reason or "The source gives no reason."].append(node)
    rows = []
    for (op, reason), nodes in groups.items():
        costs = [cost for node in nodes if (cost := breakdown.cost(node)) is not None]
        cost = sum(costs) if len(costs) == len(nodes) else None
        ids = list_text([node.id for node in nodes], 6)
        rows.append((-(cost or 0), (ids, op, breakdown.cost_text(cost), reason)))
    rows.sort(key=lambda row: row[0])
    headings = ("Nodes", "Operator", breakdown.cost_title, "Reason")
    return of_rows("CPU fallbacks", headings, [row for _, row in rows], numbers=[2])


def peak_table(profile: Profile, most: int = 8) -> Table:
    tensors = sorted(profile.memory.peak_tensors, key=lambda tensor: -tensor.bytes)
    rows = [
        (each.name, shapes_text([each.shape]) if each.shape else "", each.bytes) for each in tensors[:most]
    ]
    if rest := tensors[most:]:
        rows.append((f"{len(rest):,} more", "", sum(tensor.bytes for tensor in rest)))
    columns = [
        Column("Tensor", [name for name, _, _ in rows], "name", least=20),
        Column("Shape", [shape for _, shape, _ in rows], least=12),
        Column("Size", [format_bytes(size) for _, _, size in rows], "number"),
    ]
    return Table("Tensors alive at the peak", columns)
