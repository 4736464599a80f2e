"""Large values, in parts: PostgreSQL cannot return one value the size of the largest model."""

import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Literal

import sqlalchemy as sa

from npuscope.errors import ToolError
from npuscope.store.schema import blobs

Kind = Literal["profile", "log", "model"]

_PART_LENGTH = 4 << 20
_MODEL_PART_BYTES = 1 << 20  # each pooled connection keeps buffers of several times this


def pack(text: str) -> list[bytes]:
    """The parts to store. Call it before the transaction, so that no lock is held meanwhile."""

    def part(start: int) -> bytes:
        return zlib.compress(text[start : start + _PART_LENGTH].encode(errors="replace"), 1)

    starts = range(0, len(text), _PART_LENGTH)
    if len(starts) < 2:
        return list(map(part, starts))
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(part, starts))


def parts_of(file: IO[bytes]) -> Iterator[bytes]:
    """The parts of a model. Weights hardly compress, so zlib's format serves only for its checksum."""
    while piece := file.read(_MODEL_PART_BYTES):
        yield zlib.compress(piece, 0)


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
