"""Uploaded samples of a model's input, which calibrate and prove an optimisation."""

from collections.abc import Iterator
from typing import IO

import sqlalchemy as sa

from npuscope.errors import NotFoundError
from npuscope.results.hub import SampleData
from npuscope.store import blobs, full_disk, rows
from npuscope.store.database import Database


def add(database: Database, facts: SampleData, file: IO[bytes]) -> bool:
    """False, and nothing changes, if it is here already."""
    file.seek(0)
    with database.write() as connection:
        if is_new := blobs.put_record(connection, "data_facts", facts.id, facts):
            blobs.put(connection, "data", facts.id, rows.parts_of(file))
        return is_new


def get(database: Database, data_id: str) -> SampleData:
    with database.read() as connection:
        return _get(connection, data_id)


def newest_first(database: Database) -> list[SampleData]:
    with database.read() as connection:
        found = map(SampleData.model_validate_json, blobs.records(connection, "data_facts").values())
        return sorted(found, key=lambda each: each.created, reverse=True)


def chunks(database: Database, data_id: str) -> Iterator[bytes]:
    return blobs.chunks(database, "data", data_id, _get)


def delete(database: Database, data_id: str) -> None:
    def change(connection: sa.Connection) -> None:
        _get(connection, data_id)
        blobs.remove(connection, data_id, "data", "data_facts")

    full_disk.delete(database, change)


def _get(connection: sa.Connection, data_id: str) -> SampleData:
    if (facts := blobs.get(connection, "data_facts", data_id)) is None:
        raise NotFoundError(
            f"The hub has no sample data with the id {data_id!r}. It may have been deleted: upload it again."
        )
    return SampleData.model_validate_json(facts)
