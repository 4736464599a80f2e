"""What a hub can work on: its models, the sample models, and uploaded sample data."""

from collections.abc import Callable

from npuscope.api.models import SAMPLE_NAMES
from npuscope.errors import NotFoundError
from npuscope.hub.errors import ConflictError
from npuscope.hub.jobs.tasks import Content
from npuscope.results.history import RunSummary, StoredModel
from npuscope.results.hub import JobRequest
from npuscope.store import jobs, models, runs, sample_data
from npuscope.store.database import Database

_SAMPLES = {name: StoredModel(id=name, name=name, sample=True) for name in SAMPLE_NAMES}


def all_models(database: Database) -> list[StoredModel]:
    return [*models.newest_first(database), *_SAMPLES.values()]


def find_model(database: Database, model_id: str) -> StoredModel:
    return _SAMPLES.get(model_id) or models.get(database, model_id)


def model_of(database: Database, run: RunSummary) -> StoredModel | None:
    """The model that a run's figures are of, if it is here."""
    info = run.model
    same = models.with_hash(database, info.sha256) if info.sha256 else []
    found = _SAMPLES.get(info.name or "") or min(
        same, key=lambda model: model.name != info.name, default=None
    )
    if found is None:  # a run has the hash of what an ONNX model was converted to
        with database.read() as connection:
            job = jobs.get(connection, run.id)
        if job and not job.request.optimize:
            return existing(database, job.request.model_id)
    return found


def existing(database: Database, model_id: str) -> StoredModel | None:
    try:
        return find_model(database, model_id)
    except NotFoundError:
        return None


def model_file(database: Database, model_id: str) -> Content:
    model = find_model(database, model_id)
    return Content(model.name, model.size_bytes, () if model.sample else models.chunks(database, model_id))


def delete_model(database: Database, model_id: str) -> None:
    """The runs of a model outlive it."""
    if model_id in _SAMPLES:
        raise ConflictError("A sample is built in, so it cannot be deleted.")
    _require_unused(database, "this model", lambda request: model_id in (request.model_id, request.converted))
    models.delete(database, model_id)


def data_file(database: Database, data_id: str) -> Content:
    data = sample_data.get(database, data_id)
    return Content(data.name, data.size_bytes, sample_data.chunks(database, data_id))


def delete_data(database: Database, data_id: str) -> None:
    _require_unused(
        database, "this data", lambda request: request.optimize and request.optimize.data_id == data_id
    )
    sample_data.delete(database, data_id)


def _require_unused(database: Database, what: str, needs: Callable[[JobRequest], object]) -> None:
    with database.read() as connection:
        users = [runs.summary(connection, job.id) for job in jobs.active(connection) if needs(job.request)]
    if users:
        raise ConflictError(f"The job {users[0].label} needs {what}. Cancel it, or wait until it ends.")
