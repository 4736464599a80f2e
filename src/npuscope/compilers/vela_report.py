"""Reads Vela's debug database and console, and ties its rows back to the model's operators."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar

from npuscope.graph.model import Subgraph

_REFUSAL = re.compile(r"^Warning \(.*ofm: 't(\d+)_.*\nReason: (.*(?:\n.+)*)", re.MULTILINE)
_TENSOR = re.compile(r"\bt(\d+)_")


@dataclass
class VelaLayer:
    """The sum of the rows of one operator; a softmax has about thirty."""

    on_cpu: bool = False
    reason: str | None = None
    rows: int = 0
    cycles: int = 0
    compute_cycles: int = 0
    """The cycles that it would take if memory were never the limit."""
    dram_cycles: int = 0


@dataclass
class VelaReport:
    FORMAT: ClassVar[str] = "report 1"

    layers: list[VelaLayer]
    """One for each operator. An operator that Vela folded into another has no rows."""
    unattributed: VelaLayer = field(default_factory=VelaLayer)
    sram_bytes: int = 0

    @property
    def cycles(self) -> int:
        return sum(layer.cycles for layer in (*self.layers, self.unattributed))


def read_report(database: str, summary: str, console: str, subgraph: Subgraph) -> VelaReport:
    """Read the output of a model whose tensors are named `t<index>_`."""
    totals = next(csv.DictReader(summary.splitlines()))
    report = VelaReport([VelaLayer() for _ in subgraph.operators])
    report.sram_bytes = round(float(totals["sram_memory_used"]) * 1024)
    operator_of = {row["id"]: int(row["ext_key"]) for row in _table(database, "source")}
    unsourced = report.unattributed
    # The steps that Vela builds an ARG_MAX from name no source, but the last of them writes the operator's tensor.
    for row in reversed(list(_table(database, "perf"))):
        index = operator_of.get(row["source_id"], -1)
        if 0 <= index < len(report.layers):
            layer = report.layers[index]
        else:
            written = _TENSOR.match(row["name"])
            if written and (producer := subgraph.producers.get(int(written[1]))):
                unsourced = report.layers[producer.index]
            layer = unsourced
        if row["operator"] == "Passthrough":
            layer.on_cpu = True
        elif cycles := int(row["op_cycles"]):
            layer.rows += 1
            layer.cycles += cycles
            layer.compute_cycles += min(cycles, int(row["npu_cycles"]))
            layer.dram_cycles += int(row["Dram_ac"])
    if report.cycles != int(totals["cycles_total"]):
        raise ValueError("its layers do not add up to its total")
    for match in _REFUSAL.finditer(console.replace("\r\n", "\n")):
        if operator := subgraph.producers.get(int(match[1])):
            reason = _TENSOR.sub(lambda tensor: subgraph.tensors[int(tensor[1])].name, match[2])
            report.layers[operator.index].reason = ". ".join(line.strip(" .") for line in reason.split("\n"))
    return report


def _table(database: str, name: str) -> Iterator[dict[str, str]]:
    # Vela's XML is not well-formed enough for a parser; each table is CSV in a CDATA section.
    start = database.find(f'<table name="{name}">')
    if start < 0:
        return iter(())
    start = database.index("<![CDATA[", start) + len("<![CDATA[")
    return csv.DictReader(database[start : database.index("]]>", start)].strip().splitlines())
