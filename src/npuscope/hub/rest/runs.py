"""Runs: making them, following them, and reading them."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

import anyio
from fastapi import APIRouter, File, Form, Query, Request, Response, UploadFile

from npuscope import options
from npuscope.api import decisions, exporting
from npuscope.api.targets import list_targets, resolve_target
from npuscope.errors import InputError, NotFoundError
from npuscope.files import decode_text
from npuscope.hub import library
from npuscope.hub.errors import ConflictError, FieldsError
from npuscope.hub.jobs import submitting
from npuscope.hub.rest.downloads import download
from npuscope.hub.rest.problems import problems
from npuscope.hub.rest.requests import Checked, examples, value_problems
from npuscope.hub.state import Hub, HubState
from npuscope.hub.uploads import content_of
from npuscope.profile import Profile, RunType, new_id
from npuscope.results import hub as bodies
from npuscope.results.check import Check
from npuscope.results.diff import Diff
from npuscope.results.history import History, RunSummary, Status, is_id
from npuscope.results.hub import OPTIONS, key_of
from npuscope.store import runs

router = APIRouter(tags=["Runs"])

FormText = Annotated[str, Form(max_length=200)]
QueryText = Annotated[str, Query(max_length=200)]


class Submission(Checked, bodies.RunRequest):
    """A job. Nothing in it can name a host, a file or a command."""

    model_config = examples(
        {"type": "simulated", "model_id": "sample:kws", "target": "imxrt700"},
        {"type": "on_device", "model_id": "sample:kws", "device": "local", "runs": 10},
    )

    @classmethod
    def problems(cls, given: dict[str, Any]) -> Iterator[tuple[str, str]]:
        kind = given.get("type")
        foreign = {key for keys in OPTIONS.values() for key in keys} - set(OPTIONS[kind]) if kind else set()
        for key in sorted(foreign & set(given)):
            yield key, f"A run of type {kind} takes no {key}. Leave it out."
        if kind == "simulated" and "target" not in given:
            yield "target", "A simulation needs a target, such as imx93."
        if kind == "on_device" and not {"target", "device"} & set(given):
            yield "device", "A run on a device needs a device's name, or a target to find a board by."
        if (kind, given.get("target")) == ("on_device", "host"):
            foreign.add("target")  # a PC is no chip of the catalogue
        yield from value_problems({key: value for key, value in given.items() if key not in foreign})


class Rename(Checked):
    model_config = examples({"name": "baseline"})

    name: bodies.Label | None = key_of(options.NAME, ...)


class Gates(Checked):
    # In a query, every value is text.
    model_config = {"strict": False}

    budget: bodies.Label = key_of(options.BUDGET, "")
    max_arena: bodies.Label = key_of(options.MAX_ARENA, "")
    max_flash: bodies.Label = key_of(options.MAX_FLASH, "")
    baseline: bodies.Label = key_of(options.BASELINE, "")
    max_regression: bodies.Label = key_of(options.MAX_REGRESSION, "")
    no_new_fallbacks: bool = key_of(options.NO_NEW_FALLBACKS, False)


def _files(*media_types: str) -> dict[int | str, dict[str, Any]]:
    return {200: {"content": {media_type.partition(";")[0]: {} for media_type in media_types}}}


@router.post("/runs", status_code=202, responses=problems(400, 404, 409, 413, 422))
async def submit_run(hub: Hub, request: Submission) -> RunSummary:
    """Queue a simulation, or a run on a named device or on any board with a chip, backend and image."""
    return await queue(hub, bodies.JobRequest(**request.model_dump()))


async def queue(hub: HubState, request: bodies.JobRequest) -> RunSummary:
    def try_shapes() -> None:
        library.find_model(hub.database, request.model_id)
        try:
            hub.inspection(request.model_id, tuple(request.input_shapes or ()))
        except InputError as error:
            raise FieldsError({"input_shapes": str(error)}) from error

    if request.input_shapes:
        await hub.with_child(try_shapes)
    return await anyio.to_thread.run_sync(submitting.submit, hub.database, request, hub.settings.time_limit_s)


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
        if bad := dict(value_problems(options.chosen({"target": target, "clock": clock}))):
            raise FieldsError(bad)
        source = content_of(hub.settings, request.scope["path"], file)
        given = {"target": target, "name": name, "clock": clock, "source_name": source.name}
        profile = hub.task(
            "import", Profile, model_id=model_id or None, files={"source": source}, options=given
        )
        profile.name = profile.name or source.name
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
    """The history, newest first. Each word of `search` must be in a run's names, chip or device, or start its id."""
    chip = resolve_target(target).id if target not in ("", "host") else target
    return runs.page(
        hub.database,
        search=search,
        chips=list_targets().targets if search else (),
        type=type,
        target=chip,
        status=status,
        limit=limit,
        offset=offset,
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
        raise NotFoundError(f"The run {runs.get(hub.database, run_id).label} has no raw log.")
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
    # A name of symbols alone would leave nothing in a file's name.
    named = profile.name and any(map(str.isalnum, profile.name))
    title = (
        f"{profile.name}"
        if named
        else f"{(profile.model.name or 'run').removesuffix('.tflite')}-{profile.id}"
    )
    return download(content, kind.media_type, title + kind.suffix)


@router.get("/runs/{run_id}/check", responses=problems(400, 404, 422))
def check_run(hub: Hub, run_id: str, gates: Annotated[Gates, Query()]) -> Check:
    """The verdict of `npuscope check`. `baseline` is a run's id. The status is 200 whatever the verdict."""
    # The api would also take the path of a file for a run, so runs are loaded here, by id alone.
    baseline = runs.load(hub.database, gates.baseline) if gates.baseline else None
    limits = options.chosen(gates.model_dump(exclude={"baseline"}))
    return decisions.check(runs.load(hub.database, run_id), baseline=baseline, **limits)


@router.get("/diff", responses=problems(400, 404, 422))
def diff_runs(hub: Hub, a: QueryText, b: QueryText) -> Diff:
    """Compare two runs, given by id, as `npuscope diff` does."""
    return decisions.diff(runs.load(hub.database, a), runs.load(hub.database, b))
