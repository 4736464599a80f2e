"""Saves a run. Loading SQLAlchemy takes longer than an estimate, so the usual case goes through sqlite3 alone."""

import hashlib
import io
import os
import sqlite3
from collections.abc import Iterable
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from npuscope.home import DATABASE_NAME, data_folder, make_private
from npuscope.profile import Profile
from npuscope.results.history import RunSummary
from npuscope.store import rows


def save_run(profile: Profile, model_file: bytes | None = None) -> bool:
    """Store a finished run. False, and nothing changes, if its id is taken."""
    if not os.environ.get(rows.URL_VARIABLE, "").strip():
        # Whatever goes wrong is rolled back, and the full path then mends or explains it.
        with suppress(sqlite3.Error, OSError):
            if _saved_directly(data_folder().absolute() / DATABASE_NAME, profile, model_file):
                return True
    from npuscope.store import database, runs

    return runs.save(database.open_database(), profile, model_file)


def _saved_directly(path: Path, profile: Profile, model_file: bytes | None) -> bool:
    """Only to a database that exists, is up to date and is not locked."""
    if not path.exists():
        return False
    texts = {"profile": rows.pack(profile.model_dump_json()), "log": rows.pack(profile.raw_log or "")}
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True, timeout=0)) as connection, connection:
        for suffix in ("", "-wal", "-shm", "-journal"):
            make_private(Path(f"{path}{suffix}"))
        connection.execute("BEGIN IMMEDIATE")
        if connection.execute(f"SELECT version_num FROM {rows.VERSION_TABLE}").fetchone() != (rows.REVISION,):
            return False
        _insert(connection, "npuscope_runs", rows.columns(RunSummary.of(profile)))
        for kind, parts in texts.items():
            _put(connection, kind, profile.id, parts)
        if model_file and profile.model.name and profile.model.sha256:
            _keep_model(connection, profile.model.name, profile.model.sha256, model_file)
    return True


def _keep_model(connection: sqlite3.Connection, name: str, sha256: str, data: bytes) -> None:
    is_new = not connection.execute("SELECT 1 FROM npuscope_models WHERE sha256 = ?", [sha256]).fetchone()
    if is_new and hashlib.sha256(data).hexdigest() == sha256:
        row = rows.model_columns(name, sha256, len(data))
        _insert(connection, "npuscope_models", row)
        _put(connection, "model", row["id"], rows.parts_of(io.BytesIO(data)))


def _put(connection: sqlite3.Connection, kind: str, owner: str, parts: Iterable[bytes]) -> None:
    for number, part in enumerate(parts):
        _insert(connection, "npuscope_blobs", {"kind": kind, "owner": owner, "part": number, "data": part})


def _insert(connection: sqlite3.Connection, table: str, row: dict[str, Any]) -> None:
    statement = f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
    connection.execute(statement, [_stored(value) for value in row.values()])


def _stored(value: object) -> object:
    if isinstance(value, datetime):
        return rows.microseconds(value)
    return rows.escaped(value) if isinstance(value, str) else value
