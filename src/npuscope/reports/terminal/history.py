"""The list of saved runs."""

from collections.abc import Sequence
from datetime import UTC, datetime

from rich.console import Group, RenderableType

from npuscope.reports.terminal.listing import Column, Listing
from npuscope.reports.terminal.parts import text
from npuscope.reports.wording import count_text, has_time, total_text
from npuscope.results.history import History, RunSummary
from npuscope.units import UNKNOWN, format_ms

_TYPES = {"simulated": "simulated", "on_device": "on device", "mcu": "MCU"}
_STATUS_STYLES = {"queued": "dim", "running": "cyan", "failed": "red", "cancelled": "dim"}


def history_view(history: History) -> RenderableType:
    runs = history.runs
    if not runs:
        return text("No runs found. Make one with: npuscope estimate sample:kws --target imx93")
    notes = []
    if any(run.scope == "npu_only" for run in runs):
        notes.append("* NPU only: not the whole inference.")
    if any(run.effect == "doubtful" for run in runs):
        notes.append("? Doubtful: 'npuscope show ID' says why.")
    if len(runs) < history.total:
        notes.append(f"{len(runs):,} of {count_text(history.total, 'run')}. See more with --limit N.")
    return Group(Listing(history_columns(runs)), *(text(note, "dim") for note in notes))


def history_columns(runs: Sequence[RunSummary]) -> list[Column]:
    return [
        Column("ID", [run.id for run in runs]),
        Column("When", [_when(run.created) for run in runs]),
        Column("Name or model", [run.name or run.model.name or UNKNOWN for run in runs], least=12),
        Column("Type", [_TYPES[run.type] for run in runs]),
        Column("Target", [f"{run.target or UNKNOWN} {run.engine or ''}".strip() for run in runs], least=9),
        Column(
            "Time",
            [_time(run) for run in runs],
            right=True,
            styles=[_style(run) for run in runs],
        ),
    ]


def deleted_view(history: History) -> RenderableType:
    return Group(*(text(f"Deleted {run.id} {run.name or ''}".strip()) for run in history.runs))


def _when(created: datetime) -> str:
    recent = 0 <= (datetime.now(UTC) - created).days < 300
    # Windows cannot put every date in the local zone.
    return f"{created.astimezone():%b %d %H:%M}" if recent else f"{created:%Y-%m-%d}"


def _time(run: RunSummary) -> str:
    if run.status != "succeeded":
        return run.status
    if not has_time(run):
        return total_text(run)
    if run.fits is False:
        return "too large"
    ms = run.lower_bound_ms if run.latency_ms is None else run.latency_ms
    if ms is None:
        return UNKNOWN
    if run.scope == "npu_only":
        return f"*{format_ms(ms)}"
    mark = ">" if run.latency_ms is None or run.effect == "lower_bound" else ""
    return mark + format_ms(ms) + "?" * (run.effect == "doubtful")


def _style(run: RunSummary) -> str:
    if run.status != "succeeded":
        return _STATUS_STYLES[run.status]
    return "red" if not has_time(run) or run.fits is False else "" if run.effect == "note" else "yellow"
