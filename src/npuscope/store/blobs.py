"""Large values, in parts: PostgreSQL cannot return one value the size of the largest model."""

import itertools
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Literal

import sqlalchemy as sa

from npuscope.errors import ToolError
from npuscope.profile import Record
from npuscope.store.database import Database, insert_new
from npuscope.store.schema import blobs

Kind = Literal["profile", "log", "optimization", "model", "origin", "data", "data_facts"]
"""The first three belong to a run, the next two to a model, and the last two to sample data."""


def put(connection: sa.Connection, kind: Kind, owner: str, parts: Iterable[bytes]) -> None:
    for number, part in enumerate(parts):
        connection.execute(blobs.insert().values(kind=kind, owner=owner, part=number, data=part))


def put_record(connection: sa.Connection, kind: Kind, owner: str, record: Record) -> bool:
    """Store a small value as one part, unless the owner has one already."""
    data = zlib.compress(record.model_dump_json().encode())
    return insert_new(connection, blobs, kind=kind, owner=owner, part=0, data=data)


def records(connection: sa.Connection, kind: Kind) -> dict[str, bytes]:
    """What `put_record` has stored, by owner."""
    found = connection.execute(sa.select(blobs.c.owner, blobs.c.data).where(blobs.c.kind == kind))
    return {owner: _unpacked(data, kind, owner) for owner, data in found}


def get(connection: sa.Connection, kind: Kind, owner: str, *, part: int | None = None) -> bytes | None:
    """The whole value, or one part of it."""
    query = sa.select(blobs.c.data).where(blobs.c.kind == kind, blobs.c.owner == owner).order_by(blobs.c.part)
    if part is not None:
        query = query.where(blobs.c.part == part)
    parts = [_unpacked(data, kind, owner) for data in connection.scalars(query)]
    return b"".join(parts) if parts else None


def chunks(
    database: Database, kind: Kind, owner: str, require: Callable[[sa.Connection, str], object]
) -> Iterator[bytes]:
    """A part at a time, so that no transaction waits for a slow reader. `require` raises if the owner is gone."""
    for part in itertools.count():
        with database.read() as connection:
            require(connection, owner)
            chunk = get(connection, kind, owner, part=part)
        if chunk is None:
            return
        yield chunk


def remove(connection: sa.Connection, owner: str, *kinds: Kind) -> None:
    connection.execute(blobs.delete().where(blobs.c.kind.in_(kinds), blobs.c.owner == owner))


def _unpacked(data: bytes, kind: Kind, owner: str) -> bytes:
    try:
        return zlib.decompress(data)
    except zlib.error as error:
        raise ToolError(
            f"The stored {kind} of {owner} is damaged. Delete it, or restore the database from a backup."
        ) from error
