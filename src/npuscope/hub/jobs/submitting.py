"""What a user does to a job: submit it, cancel it, or run it again."""

import sqlalchemy as sa

from npuscope.api.targets import resolve_engine, resolve_target
from npuscope.errors import NotFoundError
from npuscope.hub import library
from npuscope.hub.errors import ConflictError, FieldsError
from npuscope.hub.jobs.matching import mismatch
from npuscope.profile import ModelInfo
from npuscope.results.history import RunSummary, legible
from npuscope.results.hub import Board, JobRequest
from npuscope.store import farm, jobs, runs, sample_data
from npuscope.store.database import Database
from npuscope.units import list_text


def submit(database: Database, request: JobRequest, time_limit_s: float) -> RunSummary:
    """Queue a job, unless the farm has no board for it."""
    return _queue(database, _tidied(request), time_limit_s)


def _queue(database: Database, request: JobRequest, time_limit_s: float) -> RunSummary:
    model = library.find_model(database, request.model_id)
    if request.converted and library.find_model(database, request.converted).sample:
        raise FieldsError({"converted": "A sample is not a conversion. Upload what NXP's compiler wrote."})
    if request.optimize:
        request.name = legible(request.name) or f"{model.name} optimised for {request.target}"
        if request.optimize.data_id:
            sample_data.get(database, request.optimize.data_id)
    request.time_limit_s = min(request.time_limit_s or time_limit_s, time_limit_s)
    run = RunSummary(
        name=request.name,
        type=request.type,
        status="queued",
        is_job=True,
        target=request.target,
        engine=resolve_engine(str(request.target), request.engine) if request.type == "simulated" else None,
        device=request.device,
        model=ModelInfo(name=model.name, sha256=model.sha256, size_bytes=model.size_bytes),
    )
    with database.write() as connection:
        if request.type == "on_device":
            board = _board_for(database, connection, request)
            # A job for a named board is for the chip that the name stands for now.
            run.target = request.target = request.target or board.target
        jobs.add(connection, run, request)
    return run


def cancel(database: Database, run_id: str) -> None:
    """Its worker sees the change, and ends its process."""
    with database.write() as connection:
        if (status := jobs.end(connection, run_id, None)) != "cancelled":
            raise ConflictError(f"The run {runs.summary(connection, run_id).label} has already {status}.")


def rerun(database: Database, run_id: str, time_limit_s: float) -> RunSummary:
    """Queue the same request as a new run."""
    with database.read() as connection:
        run, job = runs.summary(connection, run_id), jobs.get(connection, run_id)
    if job is None:
        raise ConflictError(f"The hub did not run {run.label}, so it cannot repeat it. Submit a new run.")
    return _queue(database, job.request.model_copy(update={"name": run.name}), time_limit_s)


def _tidied(request: JobRequest) -> JobRequest:
    """The request with blank fields unset and its target's own id."""
    given = {key: value for key, value in request.model_dump().items() if value not in (None, "", [])}
    if request.target and (request.type, request.target) != ("on_device", "host"):
        given["target"] = resolve_target(request.target).id
    return JobRequest(**given)


def _board_for(database: Database, connection: sa.Connection, request: JobRequest) -> Board:
    """A board that could take the job."""
    now = database.now(connection)
    boards, clashes = farm.all_boards(connection, now), farm.clashes(connection, now)
    matching = [board for board in boards if mismatch(request, board) is None]
    for board in matching:
        if board.name not in clashes:
            return board
    if matching:
        raise ConflictError(clashes[matching[0].name])
    near = [board for board in boards if request.device == board.name]
    if not request.device:
        near = [board for board in boards if request.target == board.target]
    if near:
        reasons = [f"{board.name} {mismatch(request, board)}" for board in near]
        raise ConflictError(f"No board can take this run: {list_text(reasons, 3)}.")
    wanted = f"device called {request.device!r}" if request.device else f"{request.target} board"
    known = list_text([f"{board.name} ({board.target or 'unknown chip'})" for board in boards])
    raise NotFoundError(f"The farm has no {wanted}. It has: {known}.")
