"""The tables of a pipeline."""

from npuscope.profile import Profile
from npuscope.reports.tables import Table, of_rows
from npuscope.units import UNKNOWN, format_ms


def stage_table(profile: Profile) -> Table:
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
    return of_rows("Stages", headings, rows, numbers=range(1, 7))


def depth_table(profile: Profile) -> Table:
    pipeline = profile.pipeline
    budget = {None: "", True: "within budget", False: "over budget"}
    rows: list[tuple[str, ...]] = []
    for trial in pipeline.sweep if pipeline else []:
        chosen = "chosen" if pipeline and trial.depth == pipeline.depth else ""
        notes = ", ".join(filter(None, (budget[trial.within_budget], chosen)))
        rows.append((str(trial.depth), f"{trial.fps:,.1f}", format_ms(trial.p99_ms), notes))
    return of_rows("Depth sweep", ("Depth", "Frames a second", "p99", "Note"), rows, numbers=range(3))
