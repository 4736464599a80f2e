"""What a job that optimises leaves beside its run: the proof, and models that know where they came from."""

from pathlib import Path

import sqlalchemy as sa

from npuscope.results.history import Origin
from npuscope.results.hub import StoredOptimization
from npuscope.results.optimization import Optimization
from npuscope.store import blobs, models, rows
from npuscope.store.database import Database
from npuscope.store.jobs import Job
from npuscope.trust import caveat_on


def add(connection: sa.Connection, job: Job, result: Optimization, folder: Path) -> None:
    """The result's `files` are in `folder`."""
    model_ids = {}
    for name in result.files:
        with (folder / name).open("rb") as file:
            model_ids[name] = models.put(connection, name, file)
    caveat = caveat_on("outputs", result.warnings)
    origin = Origin(
        source_id=job.request.model_id,
        source_name=result.model.name or job.request.model_id,
        target=result.target,
        run_id=job.id,
        caveat=caveat.message if caveat else None,
        model_ids=model_ids,
    )
    for model_id in model_ids.values():
        blobs.remove(connection, model_id, "origin")  # that of an earlier run with the same result
        blobs.put_record(connection, "origin", model_id, origin)
    stored = StoredOptimization(**dict(result), model_ids=model_ids)
    blobs.put(connection, "optimization", job.id, rows.pack(stored.model_dump_json()))


def get(database: Database, run_id: str) -> StoredOptimization | None:
    with database.read() as connection:
        data = blobs.get(connection, "optimization", run_id)
    return None if data is None else StoredOptimization.model_validate_json(data)
