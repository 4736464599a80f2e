"""The VeriSilicon driver's operations (i.MX 8M Plus and its family) as nodes.

The driver's layers are not TFLite operators: it splits, fuses and rewrites them. So no node here names any.
"""

import re
import statistics
from itertools import pairwise

from npuscope.errors import InputError
from npuscope.importers.limits import check_node_count
from npuscope.importers.nodes import add_node, delegate_unit, measured, warn_of_partial
from npuscope.importers.reading import Reading
from npuscope.importers.repeats import shortest_period
from npuscope.importers.vx_log import CUT_OFF, RECAPTURE, Edges, Header, Record, read_records, read_tables
from npuscope.profile import Latency, Node, Notice, Profile

GraphRun = list[Record]
"""One run of one of the driver's graphs. A model has a graph for each partition."""
Inference = list[GraphRun]

ZERO_COUNTERS = Notice(
    code="counters_unavailable",
    message="The driver's counters are all 0, so DDR traffic and cycles are unavailable. "
    "Boot with galcore.gpuProfiler=1 on the kernel's command line.",
)

_COMPILING = ("Begin VerifyTiling", "Groups Info =")
_PRODUCT = "#productname="
_MOST_GRAPHS = 64


def recognises(text: str) -> bool:
    return any(mark in text for mark in (" layer name:", "_READ_BANDWIDTH", *_COMPILING))


def read(text: str) -> Reading:
    """The driver's output alone, from any program. Its first inference is taken as the warm-up."""
    profile = Profile(
        type="on_device",
        engine="gpu" if "USE_GPU_INFERENCE=1" in text else "npu",
        accelerator="VeriSilicon",
        latency=Latency(basis="measured"),
    )
    text = _last_capture(profile, text)
    records, is_cut = read_records(text)
    if not records:
        raise InputError(
            f"The VeriSilicon driver's log has no times or counters, or is truncated. {RECAPTURE}"
        )
    if any(record.header for record in records):
        runs = _whole_inferences(profile, records, is_cut=is_cut)
        _add_operations(profile, text, runs, warmup=1, parents=[])
        totals_us = [sum(record.us or 0 for graph in run for record in graph) for run in runs]
    elif all(record.elapsed_us is not None for record in records):
        # One operation's counters look like a whole graph's, once the lines before them are lost.
        if is_cut or not any(mark in text for mark in (_PRODUCT, *_COMPILING)):
            raise InputError(CUT_OFF)
        _warn_of_whole_graph_counters(profile, records[-1])
        totals_us = [record.elapsed_us or 0 for record in records]
    else:
        raise InputError(
            "The log has the VeriSilicon driver's counters, but no layers and no count of inferences.\n"
            + RECAPTURE
        )
    if not any(totals_us):
        raise InputError(f"The VeriSilicon driver's log has no times. {RECAPTURE}")
    profile.latency = measured([us / 1e3 for us in totals_us[1:] or totals_us])
    profile.latency.scope, profile.latency.first_ms = "npu_only", totals_us[0] / 1e3
    profile.warn(
        "npu_only", "The driver times only its own operations, so those left on the CPU are not in this."
    )
    _warn_of_the_source(profile, text, is_timed=True)
    return Reading(profile)


def attach(profile: Profile, text: str, *, inferences: int | None, warmup: int, is_timed: bool) -> None:
    """Add the driver's operations inside the profile's delegate nodes.

    `inferences` includes the warm-up. `is_timed` says whether the profile's latency is of this same run.
    """
    records, is_cut = read_records(text)
    if is_cut:
        raise InputError(CUT_OFF)
    if not records:
        return None
    parents = [node for node in profile.top_nodes if node.unit != "cpu"]
    if any(record.header for record in records):
        runs = _named_inferences(records, inferences)
    elif inferences and len(records) == inferences * max(len(parents), 1):
        _warn_of_whole_graph_counters(profile, records[-1])
        for parent, record in zip(parents, records[-len(parents) :], strict=False):
            _set_counters(parent, [record])
        return _warn_of_the_source(profile, text, is_timed=is_timed)
    elif size := _operations_per_inference(records, text, inferences, warmup):
        runs = [[records[start : start + size]] for start in range(0, len(records), size)]
        profile.warn(
            "unnamed_layers", f"The driver printed counters, but no layer names or times. {RECAPTURE}"
        )
    else:
        return profile.warn(
            "counters_unused",
            f"The driver's {len(records)} blocks of counters do not divide into inferences.",
        )
    if not profile.nodes:
        parents = [add_node(profile, name="Vx Delegate", op="Vx Delegate", unit=delegate_unit(profile))]
    if parents:
        _add_operations(profile, text, runs, warmup=warmup, parents=parents)
    return _warn_of_the_source(profile, text, is_timed=is_timed)


def _operations_per_inference(records: list[Record], text: str, inferences: int | None, warmup: int) -> int:
    """Bare counters have no marks between inferences, so only a count of runs divides them. Else 0."""
    if any(None in record.counters for record in records):
        raise InputError(CUT_OFF)
    if inferences and len(records) % inferences == 0:
        return len(records) // inferences
    size, rest = divmod(text.count("DDR_READ_BANDWIDTH", 0, max(text.find("count="), 0)), max(warmup, 1))
    return size if size and not rest and len(records) % size == 0 else 0


def _last_capture(profile: Profile, text: str) -> str:
    """The driver names its product once in each process."""
    start = text.rfind(_PRODUCT)
    if start <= 0 or not recognises(text[:start]):
        return text
    profile.warn("several_runs", "The log holds several runs of the driver. This is the last.")
    return text[start:]


def _graphs(records: list[Record]) -> list[GraphRun]:
    """The operation's number starts again with each graph."""
    graphs: list[GraphRun] = []
    previous = None
    for record in records:
        if record.header is None:
            continue
        if record.number is None:
            raise InputError(CUT_OFF)
        if previous is None or record.number <= previous:
            graphs.append([])
        graphs[-1].append(record)
        previous = record.number
    return graphs


def _kinds(graph: GraphRun) -> list[Header | None]:
    return [record.header for record in graph]


def _whole_inferences(profile: Profile, records: list[Record], *, is_cut: bool) -> list[Inference]:
    """Those of a loop that may be cut at either end."""
    first = next(record for record in records if record.header)
    if records[-1].number is None or _known(records[-1]) != _known(first):
        records, is_cut = records[:-1], True
    graphs = _graphs(records)
    count = len(graphs)
    if graphs and graphs[0][0].number != 0:
        del graphs[0]
    last = _kinds(graphs[-1]) if graphs else []
    if any(len(graph) > len(last) and _kinds(graph)[: len(last)] == last for graph in graphs[:_MOST_GRAPHS]):
        graphs.pop()
    elif is_cut and len(graphs) < 2:
        raise InputError(CUT_OFF)
    if not graphs:
        raise InputError(CUT_OFF)
    kinds = list(map(_kinds, graphs))
    size = shortest_period(kinds)
    if any(before == after for before, after in pairwise(kinds[:size])) and len(graphs) < 2 * size:
        raise InputError("The driver's log holds the runs of several models. Give each a file of its own.")
    whole = graphs[: len(graphs) - len(graphs) % size]
    if is_cut or len(whole) < count:
        warn_of_partial(profile)
    return _named_inferences([record for graph in whole for record in graph], len(whole) // size)


def _named_inferences(records: list[Record], inferences: int | None) -> list[Inference]:
    """The graphs repeat with each inference."""
    graphs = _graphs(records)
    kinds = list(map(_kinds, graphs))
    size, rest = divmod(len(graphs), inferences) if inferences else (0, 1)
    if rest:
        size = shortest_period(kinds)
    last, first = graphs[-1], graphs[0]
    if (
        len(graphs) % size
        or kinds[size:] != kinds[:-size]
        or first[0].number != 0
        or _known(last[-1]) != _known(first[0])
    ):
        raise InputError(CUT_OFF)
    return [graphs[start : start + size] for start in range(0, len(graphs), size)]


def _known(record: Record) -> list[bool]:
    return [value is not None for value in (record.us, *record.counters)]


def _add_operations(
    profile: Profile, text: str, runs: list[Inference], *, warmup: int, parents: list[Node]
) -> None:
    """Times are means over the runs after the warm-up. Counters are those of the last run."""
    timed, last = runs[warmup:] or runs[-1:], runs[-1]
    check_node_count(sum(map(len, last)))
    tables = read_tables(text)
    if len(tables) == len(last) == 1 and len(last[0]) < len(tables[0]) and not parents:
        raise InputError(CUT_OFF)
    if [len(table) for table in tables] != [len(graph) for graph in last]:
        tables = []
    if len(parents) > 1 and len(parents) != len(last):
        return profile.warn(
            "counters_unused",
            f"The driver's log does not show which of {len(parents)} partitions ran which layer.",
        )
    counted = any(any(record.counters) for graph in last for record in graph)
    for partition, graph in enumerate(last):
        parent = parents[min(partition, len(parents) - 1)] if parents else None
        for position, record in enumerate(graph):
            node = _add_operation(profile, record, position, parent)
            times_us = [us for run in timed if (us := run[partition][position].us) is not None]
            node.ms = statistics.fmean(times_us) / 1e3 if times_us else None
            if counted:
                _set_counters(node, [record])
            if tables:
                _set_edges(node, tables[partition][position])
        if parent and counted:
            _set_counters(parent, graph if len(parents) > 1 else [record for each in last for record in each])
    if not counted and last[0][0].read_mib is not None:
        profile.warnings.append(ZERO_COUNTERS)
    profile.settings["driver_inferences"] = len(runs)
    return None


def _add_operation(profile: Profile, record: Record, position: int, parent: Node | None) -> Node:
    node = add_node(profile, name=f"operation {position}", op="unknown", unit=delegate_unit(profile))
    node.parent = parent.id if parent else None
    if header := record.header:
        node.name = header.layer or node.name
        # "unkown" is the driver's own spelling.
        if not header.operation.startswith("unkown"):
            node.hardware_op = header.operation
        node.op = re.sub(r"^VXNNE_OP(?:ERATOR)?_", "", node.hardware_op or node.name)
        if not header.target.startswith("unkown"):
            node.processing = header.target.removeprefix("VXNNE_OPERATION_TARGET_")
        if node.processing == "SW":
            node.unit, node.fallback_reason = "cpu", "The driver runs it in software"
    return node


def _set_counters(node: Node, records: list[Record]) -> None:
    if any(None in record.counters for record in records) or not any(any(each.counters) for each in records):
        return
    node.ddr_read_bytes = round(sum(record.read_mib or 0 for record in records) * 2**20)
    node.ddr_write_bytes = round(sum(record.write_mib or 0 for record in records) * 2**20)
    node.total_cycles = sum(record.total_cycles or 0 for record in records)
    node.idle_cycles = sum(record.idle_cycles or 0 for record in records)
    # The two counters are not read at the same instant, so idle can exceed the total.
    node.cycles = sum(max((record.total_cycles or 0) - (record.idle_cycles or 0), 0) for record in records)


def _set_edges(node: Node, edges: Edges) -> None:
    if not any(edges.input_shape):  # a precompiled graph
        return
    node.input_shapes, node.output_shapes = [edges.input_shape], [edges.output_shape]
    # An operation with no parent reads the graph's input, and one with no child writes its output.
    node.input_count, node.output_count = max(edges.parents, 1), max(edges.children, 1)


def _warn_of_whole_graph_counters(profile: Profile, record: Record) -> None:
    profile.warn(
        "no_layers", f"The driver counted whole graphs, as with VIV_VX_PROFILE=2, not layers. {RECAPTURE}"
    )
    if not any(record.counters):
        profile.warnings.append(ZERO_COUNTERS)
    elif None not in record.counters:
        keys = ("ddr_read_mib", "ddr_write_mib", "total_cycles", "idle_cycles")
        profile.settings["last_graph_counters"] = dict(zip(keys, record.counters, strict=True))


def _warn_of_the_source(profile: Profile, text: str, *, is_timed: bool) -> None:
    if product := re.search(r"#productname=([^,\n]{1,80})", text):
        profile.settings["product"] = product[1]
        if "SIMULATOR" in product[1]:
            profile.warn("simulator", "This is VeriSilicon's simulator: the times are a PC's, not a board's.")
    profile.warn(
        "instrumented" if is_timed else "instrumented_layers",
        "The driver's profiling slows each operation and adds idle cycles. "
        "Use it to rank layers, not for latency.",
    )
