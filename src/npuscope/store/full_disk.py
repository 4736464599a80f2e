"""Deleting from a SQLite database whose disk is full. Any change, even that, first needs room for a journal."""

import os
import shutil
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sa

from npuscope.home import make_private
from npuscope.store.database import Database, UnwritableError

# A write-ahead log is written back when it reaches 4 MiB, and then needs as much again.
_SPARE_BYTES = 8 << 20
_FIRST_STEP_PAGES, _LARGEST_STEP_PAGES = 16, 4096
_EMPTY_THE_LOG = "PRAGMA wal_checkpoint(RESTART)"


def keep_spare_room(database: Database) -> None:
    """While a hub has the database open, there is no doing without a journal. So it keeps room for one."""
    if database.path:
        with suppress(OSError), open(_spare_file(database.path), "ab") as file:
            make_private(Path(file.name))
            wanted_bytes = min(_SPARE_BYTES, shutil.disk_usage(database.path).free // 8)
            file.write(os.urandom(max(0, wanted_bytes - file.tell())))  # which no file system can compress


def delete(database: Database, change: Callable[[sa.Connection], object]) -> None:
    """One transaction that deletes rows."""
    try:
        with database.write() as connection:
            change(connection)
    except UnwritableError:
        assert database.path
        if not (os.access(database.path, os.W_OK) and os.access(database.path.parent, os.W_OK)):
            raise
        with suppress(OSError):
            _spare_file(database.path).unlink()
        with database.connect_alone() as connection:
            _delete_in_little_room(connection, change)


def _delete_in_little_room(connection: sa.Connection, change: Callable[[sa.Connection], object]) -> None:
    with suppress(sa.exc.OperationalError):  # refused while a hub has the database open
        connection.exec_driver_sql("PRAGMA journal_mode = MEMORY")
    with suppress(sa.exc.OperationalError):
        connection.exec_driver_sql(_EMPTY_THE_LOG)
    # Freed pages are neither wiped nor filled from the file's end within the transaction, so it writes little.
    connection.exec_driver_sql("PRAGMA secure_delete = FAST")
    connection.exec_driver_sql("PRAGMA auto_vacuum = INCREMENTAL")
    try:
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        change(connection)
        connection.commit()
    finally:
        connection.rollback()
        with suppress(
            sa.exc.OperationalError, sqlite3.OperationalError
        ):  # later runs can still use the pages
            _shrink(connection)


def _shrink(connection: sa.Connection) -> None:
    """Give the free pages back to the disk. Each step makes room for a larger one."""
    left, step = connection.exec_driver_sql("PRAGMA freelist_count").scalar_one(), _FIRST_STEP_PAGES
    # Only a script runs this pragma to its end.
    script = connection.connection.executescript
    while left > 0:
        script(f"{_EMPTY_THE_LOG}; PRAGMA incremental_vacuum({step})")
        left, step = left - step, min(2 * step, _LARGEST_STEP_PAGES)
    script(f"PRAGMA auto_vacuum = FULL; {_EMPTY_THE_LOG}")


def _spare_file(path: Path) -> Path:
    return path.with_name(f"{path.name}-spare")
