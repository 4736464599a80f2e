"""The list of saved runs."""

from rich.console import Group, RenderableType

from npuscope.reports.tables.history import mark_notes, run_table
from npuscope.reports.terminal.parts import text
from npuscope.reports.terminal.tables import table_view
from npuscope.results.history import History
from npuscope.units import count_text


def history_view(history: History) -> RenderableType:
    runs = history.runs
    if not runs:
        return text("No runs found. Make one with: npuscope estimate sample:kws --target imx93")
    notes = list(mark_notes(runs))
    if doubtful := [run.id for run in runs if run.effect == "doubtful"]:
        notes[-1] += f" For the reason: npuscope show {doubtful[0]}"
    if len(runs) < history.total:
        notes.append(
            f"{len(runs):,} of {count_text(history.total, 'run')}. For all, add --limit {history.total}"
        )
    return Group(table_view(run_table(runs)), *(text(note, "dim") for note in notes))


def deleted_view(history: History) -> RenderableType:
    return Group(*(text(f"Deleted {run.id} {run.name or ''}".strip()) for run in history.runs))
