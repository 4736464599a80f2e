"""Neutron's profile buffer, as nodes inside each NPU node.

The layout is the one that ExecuTorch documents for the i.MX RT700. No capture from Linux is known.
"""

import struct
from collections.abc import Sequence

from npuscope.graph.model import Graph, Tensor
from npuscope.importers.neutron_log import TickTable
from npuscope.importers.nodes import add_node
from npuscope.measure.readings.board import version_numbers
from npuscope.profile import Node, Profile

_FIRST_DRIVER_WITH_TICKS = (3, 0, 1)
# A start event, then a stop event. Each is an event, op, function and timestamp code, and a time.
_RECORD = struct.Struct("<BBBBIBBBBI")
_KERNEL_OP = 6


def profile_tensors(graph: Graph) -> list[Tensor]:
    """The tensors into which Neutron writes its times. They are empty unless it was compiled to."""
    outputs = (tensor for operator in graph.main.operators for tensor in operator.outputs)
    return [tensor for tensor in outputs if tensor.name.startswith("NeutronProfile") and tensor.size_bytes]


def driver_gives_ticks(driver: str | None) -> bool:
    """An unknown driver is tried."""
    return driver is None or version_numbers(driver) >= _FIRST_DRIVER_WITH_TICKS


def add_ticks(
    profile: Profile, buffers: Sequence[bytes], tables: Sequence[TickTable], clock_hz: float | None
) -> bool:
    """False if the buffers hold nothing that can be placed."""
    parents = [node for node in profile.top_nodes if node.unit == "npu"]
    per_graph = [_records(buffer) for buffer in buffers]
    if len(parents) == 1:
        parents *= len(per_graph)
    if not any(per_graph) or len(parents) != len(per_graph):
        return False
    for position, (parent, records) in enumerate(zip(parents, per_graph, strict=True)):
        fitting = [table for table in tables if len(table.ticks) == len(records)]
        if len(fitting) > 1 and len(tables) == len(per_graph) and tables[position] in fitting:
            fitting = [tables[position]]
        if tables and len(fitting) != 1:
            profile.warn(
                "ticks_unnamed",
                f"The statistics file has no one table of {len(records)} ticks, so they keep their ids. "
                "Give the file that the compiler wrote together with this model.",
            )
        _add_records(profile, parent, records, fitting[0] if len(fitting) == 1 else None, clock_hz)
    return True


def _records(buffer: bytes) -> list[tuple[int, bool, int]]:
    """Each tick's function code, whether it ran a kernel, and its cycles."""
    rows = list(_RECORD.iter_unpack(buffer[: len(buffer) - len(buffer) % _RECORD.size]))
    while rows and not any(rows[-1]):
        rows.pop()
    # The last record times the writing of the buffer itself.
    return [(row[2], row[6] == _KERNEL_OP, (row[9] - row[4]) % 2**32) for row in rows[:-1]]


def _add_records(
    profile: Profile,
    parent: Node,
    records: list[tuple[int, bool, int]],
    table: TickTable | None,
    clock_hz: float | None,
) -> None:
    # The unit is taken to be NPU cycles. If the ticks then outlast their own inference, it is not.
    if clock_hz and sum(cycles for *_, cycles in records) / clock_hz * 1e3 > 1.2 * (parent.ms or 0):
        clock_hz = None
        profile.warn(
            "tick_unit", "Read as NPU cycles, the ticks outlast the inference, so they have no times."
        )
    for index, (function, is_kernel, cycles) in enumerate(records):
        jobs = table.ticks[index].jobs if table else []
        op = (table and table.ticks[index].kernel) or (jobs[0] if jobs else f"id {function}")
        add_node(
            profile,
            name=f"tick {index}: {', '.join(jobs) or op}",
            op=op,
            unit="npu",
            parent=parent.id,
            cycles=cycles,
            ms=cycles / clock_hz * 1e3 if clock_hz else None,
            hardware_op=op,
            processing="compute" if is_kernel else "data movement",
        )
