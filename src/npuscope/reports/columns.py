"""The tables of a profile, as every text format shows them."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from npuscope.profile import Node, Profile
from npuscope.reports.breakdown import Breakdown
from npuscope.reports.wording import list_text, shapes_text, share_text, short_name
from npuscope.units import UNKNOWN, format_bytes, format_count, format_ms


@dataclass(frozen=True)
class NodeColumn:
    """A field of a node that only some sources fill in."""

    field: str
    title: str
    format: Callable[[Any], str] = str
    numeric: bool = True

    def value(self, node: Node) -> Any:
        value = getattr(node, self.field)
        return None if value == [] else value

    def text(self, node: Node) -> str:
        value = self.value(node)
        return UNKNOWN if value is None else self.format(value)


_DETAILS = (
    NodeColumn("input_shapes", "Input", shapes_text, numeric=False),
    NodeColumn("output_shapes", "Output", shapes_text, numeric=False),
    NodeColumn("cycles", "Cycles", "{:,}".format),
    NodeColumn("macs", "MACs", format_count),
    NodeColumn("live_bytes", "Live memory", format_bytes),
    NodeColumn("input_count", "Ins"),
    NodeColumn("output_count", "Outs"),
    NodeColumn("hardware_op", "Hardware op", numeric=False),
    NodeColumn("processing", "Processing", numeric=False),
    NodeColumn("ddr_read_bytes", "DDR read", format_bytes),
    NodeColumn("ddr_write_bytes", "DDR write", format_bytes),
    NodeColumn("idle_cycles", "Idle cycles", "{:,}".format),
    NodeColumn("total_cycles", "Total cycles", "{:,}".format),
)
_FINER_DETAILS = (
    NodeColumn("utilisation", "MAC use", share_text),
    NodeColumn("bound", "Bound by", numeric=False),
    NodeColumn("operators", "Model operators", list_text, numeric=False),
)


def detail_columns(breakdown: Breakdown, *, finer: bool = False) -> list[NodeColumn]:
    """The columns that at least one node has a value for."""
    nodes = [row.node for row in breakdown.rows]
    hidden = {"cycles"} if breakdown.in_cycles else set()
    # Counts say something only of a driver's operations, or where the shapes are not all listed.
    if not any(node.processing or (node.input_count or 0) > len(node.input_shapes) for node in nodes):
        hidden |= {"input_count", "output_count"}
    return [
        column
        for column in _DETAILS + (_FINER_DETAILS if finer else ())
        if column.field not in hidden and any(column.value(node) is not None for node in nodes)
    ]


@dataclass(frozen=True)
class Sheet:
    """A small table of text. The columns in `numeric` align right."""

    title: str
    headings: tuple[str, ...]
    rows: list[tuple[str, ...]]
    numeric: tuple[int, ...] = ()


def peak_sheet(profile: Profile, most: int = 8) -> Sheet:
    tensors = sorted(profile.memory.peak_tensors, key=lambda tensor: -tensor.bytes)
    rows: list[tuple[str, ...]] = [
        (
            short_name(tensor.name),
            shapes_text([tensor.shape]) if tensor.shape else "",
            format_bytes(tensor.bytes),
        )
        for tensor in tensors[:most]
    ]
    if rest := tensors[most:]:
        rows.append((f"{len(rest):,} more", "", format_bytes(sum(tensor.bytes for tensor in rest))))
    return Sheet("Tensors alive at the peak", ("Tensor", "Shape", "Size"), rows, (2,))


def fallback_sheet(profile: Profile, breakdown: Breakdown) -> Sheet:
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
    return Sheet("CPU fallbacks", headings, [row for _, row in rows], (2,))


def stage_sheet(profile: Profile) -> Sheet:
    pipeline = profile.pipeline
    rows: list[tuple[str, ...]] = []
    for stage in filter(None, [*pipeline.stages, pipeline.end_to_end] if pipeline else []):
        times = [format_ms(ms) for ms in (stage.mean_ms, stage.p50_ms, stage.p95_ms, stage.p99_ms)]
        if pipeline and stage is pipeline.end_to_end:
            rows.append(("end to end", "", *times, ""))
        else:
            workers = UNKNOWN if stage.workers is None else str(stage.workers)
            rows.append((stage.name, workers, *times, format_ms(stage.wait_ms)))
    headings = ("Stage", "Workers", "Mean", "p50", "p95", "p99", "Queue wait")
    return Sheet("Stages", headings, rows, (1, 2, 3, 4, 5, 6))


def sweep_sheet(profile: Profile) -> Sheet:
    pipeline = profile.pipeline
    budget = {None: "", True: "within budget", False: "over budget"}
    rows: list[tuple[str, ...]] = []
    for trial in pipeline.sweep if pipeline else []:
        chosen = "chosen" if pipeline and trial.depth == pipeline.depth else ""
        notes = ", ".join(filter(None, (budget[trial.within_budget], chosen)))
        rows.append((str(trial.depth), f"{trial.fps:,.1f}", format_ms(trial.p99_ms), notes))
    return Sheet("Depth sweep", ("Depth", "Frames a second", "p99", "Note"), rows, (0, 1, 2))
