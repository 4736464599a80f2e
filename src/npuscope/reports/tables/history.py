"""The table of saved runs."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from npuscope.reports import wording
from npuscope.reports.tables import EFFECT_TONES, Column, Table
from npuscope.results.history import RunSummary
from npuscope.trust import gravest_first
from npuscope.units import UNKNOWN, format_time

_STATUS_TONES = {
    "queued": "dim",
    "running": "running",
    "succeeded": "pass",
    "failed": "fail",
    "cancelled": "dim",
}


def outcome(run: RunSummary) -> tuple[str, str]:
    """A run's status in a word or two, and its tone. It says "succeeded" only if every figure stands."""
    effect = next((warning.effect for warning in gravest_first(run.warnings)), "note")
    if run.runnable is False:
        effect = "cannot_run"
    if run.fits is False and effect != "cannot_run":
        return "does not fit", "fail"
    if run.status != "succeeded" or effect == "note":
        return run.status, _STATUS_TONES[run.status]
    return wording.EFFECT_NAMES[effect], EFFECT_TONES[effect]


def run_table(runs: Sequence[RunSummary]) -> Table:
    words, tones = [outcome(run)[0] for run in runs], [outcome(run)[1] for run in runs]
    lead = [
        Column("ID", [run.id for run in runs]),
        Column("When", [_when(run.created) for run in runs]),
        Column("Name or model", [run.name or run.model.name or UNKNOWN for run in runs], least=12),
    ]
    targets = Column(
        "Target", [f"{run.target or UNKNOWN} {run.engine or ''}".strip() for run in runs], least=9
    )
    times = Column(
        "Time", [*map(_brief_time, runs)], "number", tones=["" if t == "pass" else t for t in tones]
    )
    totals = [wording.total_text(run, with_range=False) if run.status == "succeeded" else "" for run in runs]
    arenas = [wording.size_text(r.arena_bytes, r.warnings) if r.status == "succeeded" else "" for r in runs]
    bases = [*map(_under_time, runs)]
    columns = [
        Column("Run", [run.title for run in runs], notes=[*map(_about, runs)], as_text=lead),
        Column("Status", words, "badge", tones=tones, as_text=()),
        Column("Type", [wording.TYPE_NAMES[run.type] for run in runs], least=9),
        Column(
            "Target",
            [" ".join(filter(None, (run.target or UNKNOWN, run.device))) for run in runs],
            notes=[wording.engine_text(run.engine, run.accelerator) if run.engine else "" for run in runs],
            as_text=[targets],
        ),
        Column("Total time", totals, "number", tones=["strong"] * len(runs), notes=bases, as_text=[times]),
        Column("Arena", arenas, "number", as_text=()),
    ]
    return Table("", columns)


def mark_notes(runs: Sequence[RunSummary]) -> Iterator[str]:
    """What the marks beside the times mean, where a row is one line."""
    if any(run.scope == "npu_only" for run in runs):
        yield "* NPU only: not the whole inference."
    if any(run.effect == "doubtful" for run in runs):
        yield "? Doubtful."


def _about(run: RunSummary) -> str:
    if run.error:
        return run.error.partition("\n")[0]
    return run.step or (run.name and run.model.name) or run.id


def _under_time(run: RunSummary) -> str:
    if run.latency is None or not wording.has_time(run):
        return ""
    return wording.range_text(run.latency) or wording.kind_text(run.latency)


def _when(created: datetime) -> str:
    recent = 0 <= (datetime.now(UTC) - created).days < 300
    # Windows cannot put every date in the local zone.
    return f"{created.astimezone():%b %d %H:%M}" if recent else f"{created:%Y-%m-%d}"


def _brief_time(run: RunSummary) -> str:
    word, tone = outcome(run)
    if run.status != "succeeded" or tone == "fail":
        return word
    ms = run.lower_bound_ms if run.latency_ms is None else run.latency_ms
    if ms is None:
        return UNKNOWN
    time = format_time(ms, run.basis or "measured")
    if run.scope == "npu_only":
        return f"*{time}"
    mark = ">" if run.latency_ms is None or run.effect == "lower_bound" else ""
    return mark + time + ("?" if run.effect == "doubtful" else "")
