"""Large values, in parts: PostgreSQL cannot return one value the size of the largest model."""

import zlib
from collections.abc import Iterable
from typing import Literal

import sqlalchemy as sa

from npuscope.errors import ToolError
from npuscope.store.schema import blobs

Kind = Literal["profile", "log", "model"]


def put(connection: sa.Connection, kind: Kind, owner: str, parts: Iterable[bytes]) -> None:
    for number, part in enumerate(parts):
        connection.execute(blobs.insert().values(kind=kind, owner=owner, part=number, data=part))


def get(connection: sa.Connection, kind: Kind, owner: str, *, part: int | None = None) -> bytes | None:
    """The whole value, or one part of it."""
    query = sa.select(blobs.c.data).where(blobs.c.kind == kind, blobs.c.owner == owner).order_by(blobs.c.part)
    if part is not None:
        query = query.where(blobs.c.part == part)
    try:
        parts = [zlib.decompress(data) for data in connection.scalars(query)]
    except zlib.error as error:
        raise ToolError(
            f"The stored {kind} of {owner} is damaged. Delete it, or restore the database from a backup."
        ) from error
    return b"".join(parts) if parts else None


def remove(connection: sa.Connection, owner: str, *kinds: Kind) -> None:
    connection.execute(blobs.delete().where(blobs.c.kind.in_(kinds), blobs.c.owner == owner))
