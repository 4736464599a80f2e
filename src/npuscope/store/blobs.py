"""Large values, in parts: PostgreSQL cannot return one value the size of the largest model."""

import zlib
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import sqlalchemy as sa

from npuscope.errors import ToolError
from npuscope.store.schema import blobs

Kind = Literal["profile", "log", "model"]

_PART_LENGTH = 4 << 20


def pack(data: bytes | str, *, compress: bool = True) -> list[bytes]:
    """The parts to store. Call it before the transaction, so that no lock is held meanwhile.

    Uncompressed parts are in zlib's format too, for its checksum.
    """
    level = 1 if compress else 0

    def part(start: int) -> bytes:
        piece = data[start : start + _PART_LENGTH]
        return zlib.compress(piece.encode(errors="replace") if isinstance(piece, str) else piece, level)

    starts = range(0, len(data), _PART_LENGTH)
    if len(starts) < 2:
        return list(map(part, starts))
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(part, starts))


def put(connection: sa.Connection, kind: Kind, owner: str, parts: list[bytes]) -> None:
    for number, part in enumerate(parts):
        connection.execute(blobs.insert().values(kind=kind, owner=owner, part=number, data=part))


def get(connection: sa.Connection, kind: Kind, owner: str, *, first_part: bool = False) -> bytes | None:
    query = sa.select(blobs.c.data).where(blobs.c.kind == kind, blobs.c.owner == owner).order_by(blobs.c.part)
    try:
        parts = [zlib.decompress(part) for part in connection.scalars(query.limit(1 if first_part else None))]
    except zlib.error as error:
        raise ToolError(
            f"The stored {kind} of {owner} is damaged. Delete it, or restore the database from a backup."
        ) from error
    return b"".join(parts) if parts else None


def remove(connection: sa.Connection, owner: str, *kinds: Kind) -> None:
    connection.execute(blobs.delete().where(blobs.c.kind.in_(kinds), blobs.c.owner == owner))
