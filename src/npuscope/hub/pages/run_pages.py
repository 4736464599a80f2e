"""The history, a run's page, and the comparison of two runs."""

from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import RedirectResponse

from npuscope.api.exporting import FORMATS
from npuscope.api.targets import list_targets
from npuscope.errors import InputError
from npuscope.hub import library
from npuscope.hub.pages.flags import reword, without_flags
from npuscope.hub.pages.rendering import link, render, render_with_report
from npuscope.hub.rest import runs as run_routes
from npuscope.hub.setups import setup_of
from npuscope.hub.state import Hub, HubState
from npuscope.profile import RunType
from npuscope.reports.html.diff import diff_fragment
from npuscope.reports.html.optimization import optimization_fragment
from npuscope.reports.html.profile import profile_fragment
from npuscope.reports.optimization import proof_lines
from npuscope.reports.tables.history import run_table
from npuscope.reports.wording import alarm_text, labelled
from npuscope.results.diff import Diff
from npuscope.results.history import ACTIVE, Status
from npuscope.results.hub import OPTIONS, RunState
from npuscope.store import jobs, optimizations, runs

router = APIRouter()

PAGE_ROWS = 25
_LOG_CHARACTERS = 200_000
_COMPARABLE_RUNS = 12

Text = run_routes.QueryText
Picks = Annotated[list[str], Query(default_factory=list, max_length=2)]


def _history(
    hub: Hub,
    pick: Picks,
    search: Text = "",
    type: RunType | Literal[""] = "",
    target: Text = "",
    status: Status | Literal[""] = "",
    page: Annotated[int, Query(ge=1)] = 1,
) -> dict[str, object]:
    found = run_routes.list_runs(hub, search, type, target, status, PAGE_ROWS, (page - 1) * PAGE_ROWS)
    if page > (last := max(1, -(-found.total // PAGE_ROWS))):  # its runs have been deleted
        return _history(hub, pick, search, type, target, status, last)
    picked = runs.among(hub.database, pick)
    return {
        "history": found,
        "table": run_table(found.runs),
        "filters": {"search": search, "type": type, "target": target, "status": status},
        "picked": picked,
        "gone": set(pick) - {run.id for run in picked},
        "page": page,
        "last_page": last,
        "page_rows": PAGE_ROWS,
    }


HistoryPage = Annotated[dict[str, object], Depends(_history)]


@router.get("/history")
def history_page(request: Request, history: HistoryPage) -> Response:
    return render(request, "history.html", targets=list_targets().targets, **history)


@router.get("/parts/history")
def history_part(request: Request, history: HistoryPage) -> Response:
    return render(request, "parts/history.html", **history)


@router.get("/history/compare")
def compare_picks(hub: Hub, pick: Picks) -> Response:
    """The older run is A."""
    if len(picked := runs.among(hub.database, pick)) < 2:
        raise InputError("Tick two runs to compare. One of these may have been deleted.")
    return RedirectResponse(link("/compare", a=picked[0].id, b=picked[1].id), 303)


@router.get("/compare")
def compare_page(
    request: Request, hub: Hub, diff: Annotated[Diff, Depends(run_routes.diff_runs)]
) -> Response:
    a, b = (runs.get(hub.database, run.id) for run in (diff.a, diff.b))
    reword(diff.warnings)
    return render(request, "compare.html", a=a, b=b, report=diff_fragment(diff))


@router.get("/runs/{run_id}")
def run_page(request: Request, hub: Hub, run_id: str) -> Response:
    run, log = hub.run_state(run_id), runs.raw_log(hub.database, run_id, start_only=True) or ""
    run.error = run.error and without_flags(run.error)
    values = {
        "run": run,
        "log_lines": log[:_LOG_CHARACTERS].expandtabs().splitlines(),
        "log_is_cut": len(log) > _LOG_CHARACTERS,
        **_optimization(hub, run),
    }
    if run.profile is None:
        return render(request, "run.html", report=None, **values)
    reword([*run.profile.warnings, *run.profile.findings])
    model = library.model_of(hub.database, run)
    return render_with_report(
        request,
        "run.html",
        partial(profile_fragment, run.profile),
        formats=FORMATS,
        setup=model and setup_of(run, model.id)[0],
        others=runs.comparable(hub.database, run, _COMPARABLE_RUNS),
        **values,
    )


@router.get("/runs/{run_id}/again")
def run_again(hub: Hub, run_id: str) -> Response:
    """Opens the form that repeats a run that was made elsewhere."""
    run = hub.run_state(run_id)
    model = library.model_of(hub.database, run)
    setup, left_out = setup_of(run, model.id if model else run.model.sha256 or "unknown")
    path = "/simulate" if run.type == "simulated" else "/on-device"
    notices = {"left_out": left_out, "failed": run.profile is None or None}
    return RedirectResponse(link(path, **setup, device=run.device, name=run.name, **notices), 303)


@router.get("/parts/runs/{run_id}")
def run_status_part(request: Request, hub: Hub, run_id: str) -> Response:
    run = hub.run_state(run_id)
    return render(request, "parts/status.html", run=run, caveat=_gravest(run), **_optimization(hub, run))


def _optimization(hub: HubState, run: RunState) -> dict[str, object]:
    """What a job that optimised has made, of which some models may have been deleted since."""
    result = optimizations.get(hub.database, run.id) if run.is_job and run.status not in ACTIVE else None
    with hub.database.read() as connection:
        job = result and jobs.get(connection, run.id)
    if not (result and job):
        return {"optimized": None}
    return {
        "optimized": result,
        "proof": optimization_fragment(result),
        "proof_lines": proof_lines(result.agreement),
        "made": {name: library.existing(hub.database, each) for name, each in result.model_ids.items()},
        "source": library.existing(hub.database, job.request.model_id),
        "job_setup": job.request.model_dump(include={"model_id", *OPTIONS["simulated"]})
        | dict(job.request.optimize or {}),
    }


def _gravest(run: RunState) -> str:
    """Why a run that ended well is not simply green."""
    if run.profile is None:
        return ""
    grave = (warning.message for _, warning in labelled(run.profile.warnings) if warning.effect != "note")
    return alarm_text(run.profile) or next(grave, "")
