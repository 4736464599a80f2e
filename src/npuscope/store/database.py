"""Opens the database, brings it up to date, and turns its failures into our own errors."""

import functools
import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NoReturn

import sqlalchemy as sa

from npuscope.errors import InputError, ToolError
from npuscope.home import DATABASE_NAME, data_folder, make_private
from npuscope.store.rows import REVISION, URL_VARIABLE, VERSION_TABLE
from npuscope.version import __version__

IDLE_TRANSACTION_S = 20

_LOCK_WAIT_S = 60
_CONNECT_WAIT_S = 10
_POOL = {"pool_size": 8, "max_overflow": 12, "pool_timeout": _LOCK_WAIT_S}
_MIGRATION_LOCK = 0x6E707573  # any number, as long as every process takes the same advisory lock
_NO_SHARED_MEMORY = "PRAGMA locking_mode = EXCLUSIVE"  # the index of a write-ahead log then needs no file
_UNWRITABLE = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN")
_alembic_in_use = threading.Lock()  # Alembic keeps its state in module globals


class UnwritableError(ToolError):
    """SQLite's disk is full or read-only."""


class Database:
    """An up-to-date database. All work on it goes through `read` and `write`."""

    def __init__(self, engine: sa.Engine) -> None:
        self.engine = engine
        self.is_sqlite = engine.dialect.name == "sqlite"
        self.path = Path(engine.url.database) if self.is_sqlite and engine.url.database else None

    def __str__(self) -> str:
        url = self.engine.url
        if self.is_sqlite:
            return str(url.database)
        # The query may hold a password too.
        return url.set(drivername="postgresql", query={}).render_as_string(hide_password=True)

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """A connection that sees one state of the database throughout."""
        with self.connect() as connection:
            snapshot = "BEGIN" if self.is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
            connection.exec_driver_sql(snapshot)
            yield connection

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """A transaction: all of it is stored, or none."""
        with self.connect() as connection:
            if self.is_sqlite:
                # A transaction that takes its write lock late fails at once when another holds it.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection
            connection.commit()

    @staticmethod
    def now(connection: sa.Connection) -> datetime:
        """The database's clock, which is the only one that several hosts agree on."""
        if connection.dialect.name == "sqlite":
            return datetime.now(UTC)
        now: datetime = connection.scalars(sa.select(sa.func.clock_timestamp())).one()
        return now

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        """A bare connection, for SQLite's pragmas, which cannot run in a transaction."""
        with self._explaining(), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def connect_alone(self) -> Iterator[sa.Connection]:
        """A bare connection that is never used again, so that its pragmas end with it."""
        with self._explaining(), _engine(self.engine.url, False).connect() as connection:
            yield connection

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.DBAPIError, sa.exc.TimeoutError, sqlite3.Error) as error:
            cause = getattr(error, "orig", error)
            code = getattr(cause, "sqlite_errorname", None) or getattr(cause, "sqlstate", None) or ""
            kind = UnwritableError if code.startswith(_UNWRITABLE) else ToolError
            raise kind(self._explain(cause, code)) from error

    def _explain(self, error: BaseException, code: str) -> str:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")):
            return (
                f"The database {self} is damaged: {cause}.\n"
                "Restore it from a backup, or move it away to start an empty history."
            )
        if code.startswith(("SQLITE_FULL", "SQLITE_IOERR", "53100")):
            step = "The disk may be full. What was stored is safe. Free some space, then try again."
        elif code.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
            step = "Another program has it locked. Close that program and try again."
        elif self.is_sqlite:
            step = "Check its permissions, or set NPUSCOPE_HOME to a folder that you can write to."
        else:
            step = f"Check the server and {URL_VARIABLE}."
        return f"Cannot use the database {self}: {cause}.\n{step}"


class _ReadOnly(Database):
    """A SQLite file that cannot be opened as usual, as that writes: it is absent, old, or was a hub's."""

    def __init__(self, engine: sa.Engine, refusal: UnwritableError) -> None:
        super().__init__(engine)
        self._refusal = refusal
        assert self.path
        path = self.path
        try:
            with self._explaining():
                self._reader = sa.create_engine(
                    "sqlite://", creator=lambda: _peek(path), poolclass=sa.NullPool
                )
                with self.read() as connection:
                    current = _is_current(self, connection)
                if not current:  # a copy in memory is migrated instead
                    copy = sqlite3.connect(":memory:", check_same_thread=False)
                    with closing(_peek(path)) as original:
                        original.backup(copy)
                    self._reader = sa.create_engine(
                        "sqlite://", creator=lambda: copy, poolclass=sa.StaticPool
                    )
                    _migrate(Database(self._reader))
        except OSError:
            raise refusal from None

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        with self._explaining(), self._reader.connect() as connection:
            yield connection

    def write(self) -> NoReturn:
        raise self._refusal

    @contextmanager
    def connect_alone(self) -> Iterator[sa.Connection]:
        with super().connect_alone() as connection:
            connection.exec_driver_sql(_NO_SHARED_MEMORY)
            yield connection


def _peek(path: Path) -> sqlite3.Connection:
    """A connection that makes no file and takes no lock. If anybody could write, we could have opened it."""
    try:
        path.stat()
    except FileNotFoundError:
        return sqlite3.connect(":memory:")
    if not any(os.path.exists(f"{path}{suffix}") for suffix in ("-wal", "-journal")):
        return sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)
    lockless = "win32-none" if os.name == "nt" else "unix-none"
    connection = sqlite3.connect(f"{path.as_uri()}?mode=ro&vfs={lockless}", uri=True)
    connection.execute(_NO_SHARED_MEMORY)
    return connection


def open_database(*, serving: bool = False) -> Database:
    """The user's database, made or migrated if need be. A process that is `serving` keeps it open."""
    database = Database(_engine(_url(), serving))
    try:
        if database.path:
            _make_folder(database.path.parent)
        with database.read() as connection:
            if database.path:  # which exists by now. SQLite gives its new side files the same mode
                for suffix in ("", "-wal", "-shm", "-journal"):
                    make_private(Path(f"{database.path}{suffix}"))
            current = _is_current(database, connection)
        if not current:
            _migrate(database)
    except UnwritableError as error:
        if serving:
            raise
        return _ReadOnly(database.engine, error)
    if serving and database.is_sqlite:
        _use_write_ahead_log(database)
    return database


def insert_new(connection: sa.Connection, table: sa.Table, **values: Any) -> bool:
    """Insert a row unless one with its key exists, even one being written at this moment."""
    from sqlalchemy import dialects

    insert = getattr(dialects, connection.dialect.name).insert(table).values(values)
    return connection.execute(insert.on_conflict_do_nothing().returning(sa.literal(1))).first() is not None


def _url() -> sa.URL:
    text = os.environ.get(URL_VARIABLE, "").strip()
    if not text:
        return sa.URL.create("sqlite", database=str(data_folder().absolute() / DATABASE_NAME))
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        url = sa.URL.create("")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.drivername == "sqlite" and url.database not in (None, "", ":memory:"):
        return sa.URL.create("sqlite", database=os.path.abspath(str(url.database)))
    raise InputError(f"Cannot use {URL_VARIABLE}. Write it like postgresql://USER:PASSWORD@HOST/DATABASE.")


@functools.lru_cache(maxsize=4)
def _engine(url: sa.URL, serving: bool) -> sa.Engine:
    # Without a pool no file stays open, so Windows lets the user move or delete it.
    pool: dict[str, Any] = _POOL if serving else {"poolclass": sa.NullPool}
    if url.drivername == "sqlite":
        engine = sa.create_engine(url, connect_args={"timeout": _LOCK_WAIT_S}, **pool)
        # DBOS shares this engine, and its tables rely on cascading deletes.
        sa.event.listen(engine, "connect", lambda connection, _: connection.execute("PRAGMA foreign_keys=ON"))
        return engine
    try:
        options = {"connect_timeout": _CONNECT_WAIT_S, "client_encoding": "utf8"}
        engine = sa.create_engine(url, connect_args=options, pool_pre_ping=True, **pool)
    except ImportError as error:
        raise InputError(
            'PostgreSQL needs the hub extra. In a clone of npuscope, run: pip install ".[hub]"'
        ) from error
    sa.event.listen(engine, "connect", _limit_idle_transactions)
    return engine


def _limit_idle_transactions(connection: Any, _record: object) -> None:
    """A host that freezes or loses its network within a transaction would hold its locks for hours."""
    connection.execute(f"SET idle_in_transaction_session_timeout = '{IDLE_TRANSACTION_S}s'")
    connection.commit()


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise UnwritableError(
            f"Cannot make the data folder {folder}: {error.strerror}.\n"
            "Set NPUSCOPE_HOME to a folder that you can write to."
        ) from error


def _is_current(database: Database, connection: sa.Connection) -> bool:
    if not connection.dialect.has_table(connection, VERSION_TABLE):
        return False
    revision = str(connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar() or "")
    if revision > REVISION:
        raise InputError(
            f"The database {database} was written by a newer npuscope than this one ({__version__}).\n"
            "Upgrade npuscope, or set NPUSCOPE_HOME to another folder."
        )
    return revision == REVISION


def _use_write_ahead_log(database: Database) -> None:
    """Let readers pass a writer. Only a hub needs that, and it fails on network drives and full disks."""
    with database.connect() as connection:
        for _ in range(50):  # this pragma does not wait for a lock
            with suppress(sa.exc.OperationalError):
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
                return
            time.sleep(0.1)


def _migrate(database: Database) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", "npuscope.store:migrations")
    with _alembic_in_use, database.connect() as connection:
        if database.is_sqlite:
            # Deleting a run then shrinks the file. Only a database with no tables yet takes this setting.
            connection.exec_driver_sql("PRAGMA auto_vacuum = FULL")
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        if not _is_current(database, connection):  # another process may have got here first
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
        connection.commit()
