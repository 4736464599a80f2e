"""A run while it is a job on the hub: queued, taken by a worker, running, then ended.

Only the worker that has taken a job may start it, one attempt at a time. After a crash it starts again, as a new
`attempt`. Only the latest attempt may store a result, so a run is never doubled.
"""

from dataclasses import dataclass, field

import sqlalchemy as sa

from npuscope.errors import InputError, NpuscopeError
from npuscope.profile import Profile, RunType
from npuscope.results.history import ACTIVE, RunSummary, Status
from npuscope.results.hub import Board, JobRequest
from npuscope.store.rows import columns
from npuscope.store.runs import Packed, select_summaries, summary
from npuscope.store.schema import runs

_is_active = runs.c.status.in_(ACTIVE)


@dataclass(frozen=True)
class Job:
    id: str
    request: JobRequest
    status: Status
    worker: str | None
    attempt: int
    step: str | None = field(compare=False)


def add(connection: sa.Connection, run: RunSummary, request: JobRequest) -> None:
    connection.execute(
        runs.insert().values(**columns(run), request=request.model_dump_json(exclude_none=True))
    )


def get(connection: sa.Connection, run_id: str, *, lock: bool = False) -> Job | None:
    query = runs.select().where(runs.c.id == run_id, runs.c.request.is_not(None))
    row = connection.execute(query.with_for_update() if lock else query).first()
    return None if row is None else _job(row)


def active(connection: sa.Connection) -> list[Job]:
    return [_job(row) for row in connection.execute(runs.select().where(_is_active))]


def active_runs(connection: sa.Connection) -> list[RunSummary]:
    return select_summaries(connection, runs.select().where(_is_active).order_by(runs.c.created))


def waiting(connection: sa.Connection, type: RunType, limit: int | None = None) -> list[Job]:
    """The jobs that no worker has taken, oldest first."""
    query = runs.select().where(runs.c.status == "queued", runs.c.type == type, runs.c.worker.is_(None))
    return [_job(row) for row in connection.execute(query.order_by(runs.c.created).limit(limit))]


def taken_by(connection: sa.Connection, worker: str) -> list[Job]:
    return [_job(row) for row in connection.execute(runs.select().where(_is_active, runs.c.worker == worker))]


def assign(connection: sa.Connection, run_id: str, worker: str, board: Board | None) -> None:
    """Give a waiting job to a worker, and to one of its boards."""
    run = summary(connection, run_id)
    run.step = None
    if board:
        run.device, run.target = board.name, board.target
    _update(connection, run_id, **columns(run), worker=worker)


def start(connection: sa.Connection, run_id: str, worker: str) -> Job | None:
    """Begin a new attempt, unless the job has ended, is gone, or is no longer this worker's."""
    job = get(connection, run_id, lock=True)
    if job is None or job.status not in ACTIVE or job.worker != worker:
        return None
    _update(connection, run_id, status="running", step="Starting", attempt=job.attempt + 1)
    return get(connection, run_id)


def set_step(connection: sa.Connection, run_id: str, step: str | None) -> None:
    connection.execute(runs.update().where(runs.c.id == run_id, _is_active).values(step=step))


def holds(connection: sa.Connection, job: Job) -> bool:
    """Whether the run still stands as `job` saw it. If so, it stays so until the transaction ends."""
    return get(connection, job.id, lock=True) == job


def hand_back(connection: sa.Connection, job: Job) -> None:
    """Make a job wait again, for any worker."""
    run = summary(connection, job.id)
    run.status, run.step, run.device = "queued", None, job.request.device
    _update(connection, job.id, **columns(run), worker=None, attempt=0)


def succeed(connection: sa.Connection, profile: Profile, packed: Packed) -> None:
    kept = {"name": summary(connection, profile.id).name, "is_job": True}
    _update(connection, profile.id, **columns(RunSummary.of(profile).model_copy(update=kept)))
    packed.put(connection, profile.id)


def end(connection: sa.Connection, run_id: str, error: NpuscopeError | None) -> Status:
    """End a job as failed, or with no error as cancelled, unless it has ended. Returns its status."""
    run = summary(connection, run_id, lock=True)
    if run.status in ACTIVE:
        run.status, run.error = ("failed", str(error)) if error else ("cancelled", None)
        run.step, run.bad_input = None, isinstance(error, InputError)
        _update(connection, run_id, **columns(run))
    return run.status


def _update(connection: sa.Connection, run_id: str, **values: object) -> None:
    connection.execute(runs.update().where(runs.c.id == run_id).values(values))


def _job(row: sa.Row[tuple[object, ...]]) -> Job:
    request = JobRequest.model_validate_json(row.request)
    return Job(row.id, request, row.status, row.worker, row.attempt, row.step)
