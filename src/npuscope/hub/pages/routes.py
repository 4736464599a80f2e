"""One function a page. Those under /parts give the pieces that a page fetches while it is open."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import FileResponse, HTMLResponse

from npuscope.api.exporting import FORMATS
from npuscope.api.targets import list_targets
from npuscope.errors import NotFoundError
from npuscope.hub import library
from npuscope.hub.pages.rendering import render, static_files
from npuscope.hub.rest import models as model_routes
from npuscope.hub.rest import runs as run_routes
from npuscope.hub.state import Hub, HubState
from npuscope.profile import Profile, RunType
from npuscope.reports.html.check import check_fragment
from npuscope.reports.html.diff import diff_fragment
from npuscope.reports.html.profile import profile_fragment
from npuscope.reports.tables import model as model_tables
from npuscope.results.check import Check
from npuscope.results.diff import Diff
from npuscope.results.history import Status
from npuscope.store import runs

router = APIRouter()

PAGE_ROWS = 25
_LOG_CHARACTERS = 200_000
_COMPARABLE_RUNS = 12

Text = run_routes.QueryText


def _choices(hub: Hub, model: Text = "") -> dict[str, object]:
    """What the forms offer. `model` is the id or hash of the one to start with."""
    models = library.all_models(hub.database)
    chosen = next((each for each in models if not model or model in (each.id, each.sha256)), None)
    return {"models": models, "chosen": chosen, "targets": list_targets().targets}


def _history(
    hub: Hub,
    search: Text = "",
    type: RunType | Literal[""] = "",
    target: Text = "",
    status: Status | Literal[""] = "",
    page: Annotated[int, Query(ge=1)] = 1,
) -> dict[str, object]:
    found = run_routes.list_runs(hub, search, type, target, status, PAGE_ROWS, (page - 1) * PAGE_ROWS)
    if page > (last := max(1, -(-found.total // PAGE_ROWS))):  # its runs have been deleted
        return _history(hub, search, type, target, status, last)
    filters = {"search": search, "type": type, "target": target, "status": status}
    return {"history": found, "filters": filters, "page": page, "last_page": last, "page_rows": PAGE_ROWS}


Choices = Annotated[dict[str, object], Depends(_choices)]
HistoryPage = Annotated[dict[str, object], Depends(_history)]


@router.get("/static/{name}")
def static_file(name: str) -> Response:
    if name not in static_files():
        raise NotFoundError("There is no such file.")
    path, media_type = static_files()[name]
    return FileResponse(path, media_type=media_type, headers={"Cache-Control": "private, max-age=600"})


@router.get("/")
@router.get("/models")
def models_page(request: Request, choices: Choices) -> Response:
    return render(request, "models.html", **choices)


@router.get("/parts/models")
def models_part(request: Request, choices: Choices) -> Response:
    return render(request, "parts/models.html", **choices)


@router.get("/models/{model_id}")
def model_page(
    request: Request, model: Annotated[model_routes.ModelDetails, Depends(model_routes.get_model)]
) -> Response:
    return render(request, "model.html", model=model, tables=model_tables)


@router.get("/simulate")
def simulate_page(request: Request, choices: Choices) -> Response:
    return render(request, "simulate.html", **choices)


@router.get("/on-device")
def on_device_page(request: Request, hub: Hub, choices: Choices) -> Response:
    return render(request, "on_device.html", farm=hub.farm(), **choices)


@router.get("/mcu")
def mcu_page(request: Request, choices: Choices) -> Response:
    return render(request, "mcu.html", **choices)


@router.get("/history")
def history_page(request: Request, history: HistoryPage) -> Response:
    return render(request, "history.html", targets=list_targets().targets, **history)


@router.get("/parts/history")
def history_part(request: Request, history: HistoryPage) -> Response:
    return render(request, "parts/history.html", **history)


@router.get("/runs/{run_id}")
def run_page(request: Request, hub: Hub, run_id: str) -> Response:
    run, log = hub.run_state(run_id), runs.raw_log(hub.database, run_id, start_only=True) or ""
    return render(
        request,
        "run.html",
        run=run,
        report=run.profile and profile_fragment(run.profile),
        log_lines=log[:_LOG_CHARACTERS].expandtabs().splitlines(),
        log_is_cut=len(log) > _LOG_CHARACTERS,
        formats=FORMATS,
        setup=run.profile and _setup(hub, run.profile),
        others=runs.comparable(hub.database, run, _COMPARABLE_RUNS) if run.profile else [],
    )


def _setup(hub: HubState, profile: Profile) -> dict[str, object] | None:
    """The query that starts a form with this run's model and options. None if the model is not here."""
    stored = library.all_models(hub.database)
    own = (each for each in stored if each.sha256 and each.sha256 == profile.model.sha256)
    if not (model := next(own, None) or next((m for m in stored if m.id == profile.model.name), None)):
        return None
    shapes = profile.settings.get("input_shapes")
    typed = [shape for shape in shapes if isinstance(shape, str)] if isinstance(shapes, list) else []
    return {
        "model": model.id,
        "target": profile.target,
        "engine": profile.engine,
        "threads": profile.settings.get("threads"),
        "reserve": profile.settings.get("reserve_bytes") or None,
        "shapes": "; ".join(typed),
    }


@router.get("/parts/runs/{run_id}")
def run_status_part(request: Request, hub: Hub, run_id: str) -> Response:
    return render(request, "parts/status.html", run=runs.get(hub.database, run_id))


@router.get("/parts/runs/{run_id}/check")
def check_part(check: Annotated[Check, Depends(run_routes.check_run)]) -> Response:
    return HTMLResponse(check_fragment(check))


@router.get("/compare")
def compare_page(
    request: Request, a: str, b: str, diff: Annotated[Diff, Depends(run_routes.diff_runs)]
) -> Response:
    return render(request, "compare.html", a=a, b=b, report=diff_fragment(diff))


@router.get("/devices")
def devices_page(request: Request, hub: Hub) -> Response:
    return render(request, "devices.html", farm=hub.farm())


@router.get("/parts/devices")
def devices_part(request: Request, hub: Hub) -> Response:
    return render(request, "parts/devices.html", farm=hub.farm())
