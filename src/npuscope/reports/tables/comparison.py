"""The tables of a diff and of a check."""

from dataclasses import replace

from npuscope.reports.decisions import LayerRow
from npuscope.reports.tables import Column, Table, of_rows
from npuscope.reports.wording import TYPE_NAMES, basis_text, engine_text, size_text, total_text
from npuscope.results.check import Check, Gates
from npuscope.results.diff import ComparedRun
from npuscope.units import UNKNOWN, format_bytes

MARKS = {"added": "+", "removed": "-", "moved_to_cpu": "!", "moved_from_cpu": "*", "unmatched": "?"}
TONES = {
    "faster": "pass",
    "slower": "fail",
    "moved_to_cpu": "fail",
    "moved_from_cpu": "pass",
    "added": "close",
}


def runs_table(runs: dict[str, ComparedRun]) -> Table:
    """Runs side by side, under their labels."""
    labels = ("Run", "Model", "Type", "Target", "Engine", "Total time", "Basis", "Model size", "Arena size")
    columns = [
        (
            f"{run.name} ({run.id})" if run.name else run.id,
            run.model.name or UNKNOWN,
            TYPE_NAMES[run.type],
            run.target or UNKNOWN,
            engine_text(run.engine, run.accelerator),
            total_text(run),
            basis_text(run.latency),
            format_bytes(run.model.size_bytes),
            size_text(run.arena_bytes, run.warnings),
            UNKNOWN if run.fallbacks is None else f"{run.fallbacks:,}",
        )
        for run in runs.values()
    ]
    return of_rows("Runs", ("", *runs), list(zip((*labels, "Fallbacks"), *columns, strict=True)))


def check_runs_table(check: Check) -> Table:
    return runs_table({"Checked": check.run} | ({"Baseline": check.baseline} if check.baseline else {}))


def gate_table(check: Gates) -> Table:
    verdicts = [gate.verdict for gate in check.gates]
    columns = [
        Column("Gate", [gate.name for gate in check.gates]),
        Column("Verdict", verdicts, "badge", tones=verdicts),
        Column("Reason", [gate.message for gate in check.gates], "prose"),
    ]
    return Table("", columns)


def layer_table(rows: list[LayerRow], *, in_cycles: bool) -> Table:
    tones = [TONES.get(row.layer.change, "") for row in rows]
    marks = Column("", [MARKS.get(row.layer.change, "") for row in rows], tones=tones)
    names = Column("Layer", [row.name for row in rows], "name", least=20)
    ops = Column("Operator", [row.op for row in rows], least=17)
    a, b, change = (
        Column(title, [row.texts[side] for row in rows], "number", [row.costs[side] for row in rows])
        for side, title in enumerate(("A", "B", "B - A"))
    )
    columns = [
        Column("Id", [row.ids for row in rows], "number", range(len(rows)), as_text=()),
        Column("Change", [row.change for row in rows], "badge", tones=tones, as_text=[marks]),
        Column(names.title, names.cells, "name", notes=ops.cells, as_text=[names, ops]),
        Column("Unit", [row.unit for row in rows], tones=tones),
        a,
        b,
        replace(change, tones=[TONES.get(row.way, "") for row in rows]),
    ]
    reasons = [(row.layer.b and row.layer.b.fallback_reason) or "" for row in rows]
    if any(reasons):
        columns.append(Column("Fallback reason in B", reasons, "prose", as_text=()))
    tags = [[*filter(None, (row.way, row.change))] for row in rows]
    return Table("Layers, in cycles" if in_cycles else "Layers", columns, tags=tags)
