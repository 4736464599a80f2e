"""Model files, uploaded or kept with a run. In the database, a worker needs only its URL for them."""

import hashlib
import io
from collections.abc import Iterator
from typing import IO

import sqlalchemy as sa

from npuscope.errors import NotFoundError
from npuscope.results.history import Origin, StoredModel
from npuscope.store import blobs, full_disk, rows
from npuscope.store.database import Database, insert_new
from npuscope.store.schema import models, runs


def add(database: Database, name: str, file: IO[bytes]) -> tuple[StoredModel, str | None]:
    """Store an upload. Also gives the name under which that file was here already, if it was.

    The same file under the same name has the same id, and is stored once.
    """
    sha256 = _sha256(file)
    with database.write() as connection:
        names = connection.scalars(sa.select(models.c.name).where(models.c.sha256 == sha256)).all()
        stored = _get(connection, put(connection, name, file, sha256))
        return stored, name if name in names else next(iter(names), None)


def put(connection: sa.Connection, name: str, file: IO[bytes], sha256: str | None = None) -> str:
    """Store a model that stays until it is deleted, and give its id."""
    model_id = _insert(connection, name, sha256 or _sha256(file), file)
    connection.execute(models.update().where(models.c.id == model_id).values(uploaded=True))
    return model_id


def keep(connection: sa.Connection, name: str, sha256: str, data: bytes) -> None:
    """Keep the file behind a run, unless it is already here or `data` is not that file."""
    if _id_of(connection, sha256) is None and hashlib.sha256(data).hexdigest() == sha256:
        _insert(connection, name, sha256, io.BytesIO(data))


def drop_unused(connection: sa.Connection, sha256: str | None) -> None:
    """Delete a model that was only kept for runs that are now gone."""
    used = sa.exists().where(runs.c.model_sha256 == sha256)
    query = models.delete().where(models.c.sha256 == sha256, ~models.c.uploaded, ~used)
    for model_id in connection.scalars(query.returning(models.c.id)).all():
        blobs.remove(connection, model_id, "model")


def content_by_hash(database: Database, sha256: str) -> bytes | None:
    with database.read() as connection:
        model_id = _id_of(connection, sha256)
        return None if model_id is None else blobs.get(connection, "model", model_id)


def with_hash(database: Database, sha256: str) -> list[StoredModel]:
    """The models that are this file, under any name, oldest first."""
    with database.read() as connection:
        query = models.select().where(models.c.sha256 == sha256).order_by(models.c.created)
        return [StoredModel.model_validate(dict(row)) for row in connection.execute(query).mappings()]


def get(database: Database, model_id: str) -> StoredModel:
    with database.read() as connection:
        return _get(connection, model_id)


def chunks(database: Database, model_id: str) -> Iterator[bytes]:
    return blobs.chunks(database, "model", model_id, _get)


def newest_first(database: Database) -> list[StoredModel]:
    with database.read() as connection:
        origins = blobs.records(connection, "origin")
        found = connection.execute(models.select().order_by(models.c.created.desc())).mappings()
        return [_stored(row, origins.get(row["id"])) for row in found]


def delete(database: Database, model_id: str) -> None:
    def change(connection: sa.Connection) -> None:
        _get(connection, model_id)
        connection.execute(models.delete().where(models.c.id == model_id))
        blobs.remove(connection, model_id, "model", "origin")

    full_disk.delete(database, change)


def _get(connection: sa.Connection, model_id: str) -> StoredModel:
    row = connection.execute(models.select().where(models.c.id == model_id)).mappings().first()
    if row is None:
        raise NotFoundError(
            f"The hub has no model with the id {model_id!r}. It may have been deleted: upload it again."
        )
    return _stored(row, blobs.get(connection, "origin", model_id))


def _stored(row: sa.RowMapping, origin: bytes | None) -> StoredModel:
    return StoredModel.model_validate({**row, "origin": origin and Origin.model_validate_json(origin)})


def _sha256(file: IO[bytes]) -> str:
    file.seek(0)
    return str(hashlib.file_digest(file, "sha256").hexdigest())  # type: ignore[call-overload]


def _id_of(connection: sa.Connection, sha256: str) -> str | None:
    model_id: str | None = connection.scalar(sa.select(models.c.id).where(models.c.sha256 == sha256))
    return model_id


def _insert(connection: sa.Connection, name: str, sha256: str, file: IO[bytes]) -> str:
    size_bytes = file.seek(0, io.SEEK_END)
    file.seek(0)
    row = rows.model_columns(name, sha256, size_bytes)
    if insert_new(connection, models, **row):
        blobs.put(connection, "model", row["id"], rows.parts_of(file))
    return str(row["id"])
