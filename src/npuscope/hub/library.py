"""The models that a hub can work on: its uploads, and the samples."""

from npuscope.api.models import SAMPLE_NAMES
from npuscope.hub.errors import ConflictError
from npuscope.hub.jobs.tasks import Content
from npuscope.profile import ModelInfo
from npuscope.results.history import StoredModel
from npuscope.store import jobs, models, runs
from npuscope.store.database import Database

_SAMPLES = {name: StoredModel(id=name, name=name, sample=True) for name in SAMPLE_NAMES}


def all_models(database: Database) -> list[StoredModel]:
    return [*models.newest_first(database), *_SAMPLES.values()]


def find_model(database: Database, model_id: str) -> StoredModel:
    return _SAMPLES.get(model_id) or models.get(database, model_id)


def model_of(database: Database, info: ModelInfo) -> StoredModel | None:
    """The model that a run was made with, if it is here."""
    same = models.with_hash(database, info.sha256) if info.sha256 else []
    return _SAMPLES.get(info.name or "") or min(same, key=lambda model: model.name != info.name, default=None)


def model_file(database: Database, model_id: str) -> Content:
    model = find_model(database, model_id)
    return Content(model.name, model.size_bytes, () if model.sample else models.chunks(database, model_id))


def delete_model(database: Database, model_id: str) -> None:
    """The runs of a model outlive it."""
    if model_id in _SAMPLES:
        raise ConflictError("A sample is built in, so it cannot be deleted.")
    with database.read() as connection:
        users = [
            runs.summary(connection, job.id)
            for job in jobs.active(connection)
            if model_id in (job.request.model_id, job.request.converted)
        ]
    if users:
        raise ConflictError(f"The job {users[0].label} needs this model. Cancel it, or wait until it ends.")
    models.delete(database, model_id)
