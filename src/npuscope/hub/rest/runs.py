"""Runs: making them, following them, and reading them."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, File, Form, Query, Request, Response, UploadFile

from npuscope.api import decisions, exporting
from npuscope.api.targets import resolve_target
from npuscope.errors import NotFoundError
from npuscope.files import decode_text
from npuscope.hub.errors import ConflictError
from npuscope.hub.jobs import submitting
from npuscope.hub.rest.downloads import download
from npuscope.hub.rest.problems import problems
from npuscope.hub.state import Hub
from npuscope.hub.uploads import content_of
from npuscope.profile import Profile, RunType, new_id
from npuscope.results import hub as bodies
from npuscope.results.check import Check
from npuscope.results.diff import Diff
from npuscope.results.history import History, RunSummary, Status, is_id
from npuscope.store import runs

router = APIRouter(tags=["Runs"])

FormText = Annotated[str, Form(max_length=200)]
QueryText = Annotated[str, Query(max_length=200)]


class Rename(bodies.Request):
    name: bodies.Label | None


def _files(*media_types: str) -> dict[int | str, dict[str, Any]]:
    return {200: {"content": {media_type.partition(";")[0]: {} for media_type in media_types}}}


@router.post("/runs", status_code=202, responses=problems(400, 404, 409, 413, 422))
def submit_run(hub: Hub, request: bodies.RunRequest) -> RunSummary:
    """Queue a simulation, or a run on a named device or on any board with a chip, backend and image."""
    return submitting.submit(hub.database, request, hub.settings.time_limit_s)


@router.post("/imports", status_code=201, responses=problems(400, 404, 413, 422))
async def import_file(
    hub: Hub,
    request: Request,
    file: Annotated[UploadFile, File()],
    target: FormText = "",
    model_id: FormText = "",
    name: FormText = "",
    clock: FormText = "",
) -> RunSummary:
    """Make a run of an MCU profile or a log, as `npuscope import` does. It answers when done."""

    def store() -> RunSummary:
        source = content_of(hub.settings, request.scope["path"], file)
        options = {"target": target, "name": name, "clock": clock, "source_name": source.name}
        profile = hub.task(
            "import", Profile, model_id=model_id or None, files={"source": source}, options=options
        )
        while not runs.save(hub.database, profile):
            profile.id = new_id()
        return RunSummary.of(profile)

    return await hub.with_child(store)


@router.post("/profiles", status_code=201, responses=problems(400, 409, 413, 422))
async def publish_profile(
    hub: Hub,
    request: Request,
    file: Annotated[UploadFile, File(description="A saved profile")],
    log: Annotated[UploadFile | str, File(description="Its raw log, as a file or as text")] = "",
) -> RunSummary:
    """Add a run that was made elsewhere, under its own id. Sending it again changes nothing but its name."""

    def store() -> RunSummary:
        saved = content_of(hub.settings, request.scope["path"], file)
        profile = hub.task("profile", Profile, files={"data": saved}, options={"source": saved.name})
        if not is_id(profile.id):
            profile.id = new_id()
        profile.raw_log = (log if isinstance(log, str) else decode_text(log.file.read())) or None
        if runs.save(hub.database, profile):
            return RunSummary.of(profile)
        stored = hub.run_state(profile.id).profile
        if not stored or stored.model_dump(exclude={"name"}) != profile.model_dump(exclude={"name"}):
            raise ConflictError(
                f"The hub has a different run with the id {profile.id}. Import the file instead."
            )
        return runs.rename(hub.database, profile.id, profile.name or stored.name)

    return await hub.with_child(store)


@router.get("/runs", responses=problems(400, 422))
def list_runs(
    hub: Hub,
    search: QueryText = "",
    type: RunType | Literal[""] = "",
    target: QueryText = "",
    status: Status | Literal[""] = "",
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    offset: Annotated[int, Query(ge=0)] = 0,
) -> History:
    """The history, newest first. Each word of `search` must be in a run's id, names, target or device."""
    chip = resolve_target(target).id if target not in ("", "host") else target
    return runs.page(
        hub.database, search=search, type=type, target=chip, status=status, limit=limit, offset=offset
    )


@router.get("/runs/{run_id}", responses=problems(404, 422))
def get_run(hub: Hub, run_id: str) -> bodies.RunState:
    return hub.run_state(run_id)


@router.patch("/runs/{run_id}", responses=problems(400, 404, 413, 422))
def rename_run(hub: Hub, run_id: str, change: Rename) -> RunSummary:
    return runs.rename(hub.database, run_id, change.name)


@router.delete("/runs/{run_id}", status_code=204, responses=problems(404, 422))
def delete_run(hub: Hub, run_id: str) -> None:
    """A job that is still going is cancelled too."""
    runs.delete(hub.database, [run_id])


@router.post("/runs/{run_id}/cancel", responses=problems(404, 409, 422))
def cancel_run(hub: Hub, run_id: str) -> RunSummary:
    submitting.cancel(hub.database, run_id)
    return runs.get(hub.database, run_id)


@router.post("/runs/{run_id}/rerun", status_code=202, responses=problems(400, 404, 409, 422))
def rerun(hub: Hub, run_id: str) -> RunSummary:
    """Queue a job's request again, as a new run."""
    return submitting.rerun(hub.database, run_id, hub.settings.time_limit_s)


@router.get(
    "/runs/{run_id}/log", response_class=Response, responses=_files("text/plain") | problems(404, 422)
)
def get_raw_log(hub: Hub, run_id: str) -> Response:
    """What the board or tool printed, for a failed run too."""
    if (log := runs.raw_log(hub.database, run_id)) is None:
        raise NotFoundError(f"The run {run_id} has no raw log.")
    return download(log, "text/plain", f"{run_id}.log")


@router.get(
    "/runs/{run_id}/export",
    response_class=Response,
    responses=_files(*(each.media_type for each in exporting.FORMATS.values())) | problems(400, 404, 422),
)
def export_run(
    hub: Hub, run_id: str, format: Annotated[str, Query(json_schema_extra={"enum": [*exporting.FORMATS]})]
) -> Response:
    profile = runs.load(hub.database, run_id)
    content, kind = exporting.export(profile, format), exporting.FORMATS[format.lower()]
    title = profile.name or f"{(profile.model.name or 'run').removesuffix('.tflite')}-{profile.id}"
    return download(content, kind.media_type, title + kind.suffix)


@router.get("/runs/{run_id}/check", responses=problems(400, 404, 422))
def check_run(
    hub: Hub,
    run_id: str,
    budget: QueryText = "",
    max_arena: QueryText = "",
    baseline: Annotated[str, Query(max_length=200, description="A run's id")] = "",
    max_regression: QueryText = "",
    no_new_fallbacks: bool = False,
) -> Check:
    """The verdict of `npuscope check`. The status is 200 whatever the verdict."""
    # The api would also take the path of a file for a run, so runs are loaded here, by id alone.
    return decisions.check(
        runs.load(hub.database, run_id),
        budget=budget or None,
        max_arena=max_arena or None,
        baseline=runs.load(hub.database, baseline) if baseline else None,
        max_regression=max_regression or None,
        no_new_fallbacks=no_new_fallbacks,
    )


@router.get("/diff", responses=problems(400, 404, 422))
def diff_runs(hub: Hub, a: QueryText, b: QueryText) -> Diff:
    """Compare two runs, given by id, as `npuscope diff` does."""
    return decisions.diff(runs.load(hub.database, a), runs.load(hub.database, b))
