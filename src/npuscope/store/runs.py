"""Runs: a history row each, with its profile and raw log."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, get_args

import sqlalchemy as sa

from npuscope.errors import InputError, NotFoundError, NpuscopeError, ToolError
from npuscope.profile import Profile
from npuscope.results.history import ACTIVE, History, RunSummary, Status, legible
from npuscope.results.saved import parse_profile
from npuscope.results.targets import TargetInfo
from npuscope.store import blobs, farm, full_disk, models
from npuscope.store.database import Database, insert_new
from npuscope.store.rows import OWN_COLUMNS, columns, pack
from npuscope.store.schema import runs
from npuscope.store.search import conditions

_SUMMARY_COLUMNS = [runs.c[name] for name in (*sorted(OWN_COLUMNS), "summary")]
_NEWEST_FIRST = (runs.c.created.desc(), runs.c.id.desc())
_MAX_ROWS = 1 << 62
# Nearly every run has. For an equality SQLite would still take the index of statuses, and then sort them all.
_SUCCEEDED = runs.c.status.not_in([status for status in get_args(Status) if status != "succeeded"])


@dataclass(frozen=True)
class Packed:
    """A run's profile and raw log, compressed ahead of the transaction that stores them."""

    profile: list[bytes]
    log: list[bytes]

    @classmethod
    def of(cls, profile: Profile | None, raw_log: str | None) -> "Packed":
        return cls(pack(profile.model_dump_json() if profile else ""), pack(raw_log or ""))

    def put(self, connection: sa.Connection, run_id: str) -> None:
        blobs.put(connection, "profile", run_id, self.profile)
        blobs.put(connection, "log", run_id, self.log)


def select_summaries(connection: sa.Connection, query: sa.Select[Any]) -> list[RunSummary]:
    """The runs that `query` selects from their table."""
    try:
        rows = connection.execute(query.with_only_columns(*_SUMMARY_COLUMNS)).mappings()
        found = [RunSummary.model_validate({**json.loads(row["summary"]), **row}) for row in rows]
    except (ValueError, TypeError, OverflowError) as error:
        raise ToolError("The history in the database is damaged. Restore it from a backup.") from error
    # A worker that has died cannot take back its last step, and no hub may be running to do it.
    if active := [run for run in found if run.status in ACTIVE]:
        stalled = farm.stalled_steps(connection, Database.now(connection))
        for run in active:
            run.step = stalled.get(run.id, run.step)
    return [run if "caveats" in run.model_fields_set else _with_caveats(connection, run) for run in found]


def _with_caveats(connection: sa.Connection, run: RunSummary) -> RunSummary:
    """Release 0.1 kept a run's warnings in its profile alone."""
    try:
        if (data := blobs.get(connection, "profile", run.id)) is None:
            return run
        whole = RunSummary.of(parse_profile(data, f"The run {run.id}"))
    except NpuscopeError:  # a damaged run must still be listed, and deleted
        return run
    return run.model_copy(update=whole.model_dump(include={"runnable", "fits", "caveats"}))


def summary(connection: sa.Connection, run_id: str, *, lock: bool = False) -> RunSummary:
    query = runs.select().where(runs.c.id == run_id)
    found = select_summaries(connection, query.with_for_update() if lock else query)
    if not found:
        raise NotFoundError(f"There is no run with the id {run_id!r}. It may have been deleted.")
    return found[0]


def save(database: Database, profile: Profile, model_file: bytes | None = None) -> bool:
    """Store a finished run. False, and nothing changes, if its id is taken."""
    packed, model = Packed.of(profile, profile.raw_log), profile.model
    with database.write() as connection:
        if not insert_new(connection, runs, **columns(RunSummary.of(profile))):
            return False
        packed.put(connection, profile.id)
        if model_file and model.name and model.sha256:
            models.keep(connection, model.name, model.sha256, model_file)
    return True


def save_failure(database: Database, run: RunSummary, raw_log: str) -> None:
    packed = Packed.of(None, raw_log)
    with database.write() as connection:
        connection.execute(runs.insert().values(columns(run)))
        packed.put(connection, run.id)


def get(database: Database, run_id: str) -> RunSummary:
    with database.read() as connection:
        return summary(connection, run_id)


def among(database: Database, run_ids: Sequence[str]) -> list[RunSummary]:
    """Those of these runs that exist, oldest first."""
    with database.read() as connection:
        return select_summaries(
            connection, runs.select().where(runs.c.id.in_(run_ids)).order_by(runs.c.created)
        )


def find(database: Database, text: str, *, newest: bool = True) -> RunSummary:
    """The run with this id, name or id prefix. Of several with one name: the newest, if that is allowed."""
    prefix = sa.func.substr(runs.c.id, 1, len(text), type_=runs.c.id.type) == text.lower()
    with database.read() as connection:
        for match in (runs.c.id == text, runs.c.name == text, prefix) if text else ():
            found = select_summaries(connection, runs.select().where(match).order_by(*_NEWEST_FIRST).limit(4))
            if len(found) == 1 or (found and newest and match is not prefix):
                return found[0]
            if found:
                ids = ", ".join(run.id for run in found[:3]) + (" and more" if found[3:] else "")
                raise InputError(f"{text!r} could mean several runs: {ids}. Give one of these ids.")
    raise NotFoundError(f"No run or saved profile is called {text!r}. See 'npuscope history'.")


def load(database: Database, run_id: str) -> Profile:
    with database.read() as connection:
        run = summary(connection, run_id)
        data = blobs.get(connection, "profile", run_id)
    if data is None:
        state = {"failed": "failed", "cancelled": "was cancelled"}.get(run.status, f"is still {run.status}")
        cause = run.error.partition("\n")[0] if run.error else ""
        raise InputError(f"The run {run.label} {state}, so it has no profile. {cause}".rstrip())
    profile = parse_profile(data, f"The run {run.label}")
    profile.name = run.name
    return profile


def raw_log(database: Database, run_id: str, *, start_only: bool = False) -> str | None:
    with database.read() as connection:
        summary(connection, run_id)
        data = blobs.get(connection, "log", run_id, part=0 if start_only else None)
    return None if data is None else data.decode(errors="replace")


def page(
    database: Database,
    *,
    search: str | None = None,
    chips: Sequence[TargetInfo] = (),
    type: str | None = None,
    target: str | None = None,
    status: str | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> History:
    """The runs that match, newest first. `search` knows `chips` by all of their names."""
    wanted = {"type": type, "target": target}
    filters: list[sa.ColumnElement[bool]] = [runs.c[name] == value for name, value in wanted.items() if value]
    if status:
        filters.append(_SUCCEEDED if status == "succeeded" else runs.c.status == status)
    filters += conditions(search or "", chips)
    query = sa.select(runs.c.id).where(*filters).order_by(*_NEWEST_FIRST)
    query = query.limit(_MAX_ROWS if limit is None else min(limit, _MAX_ROWS)).offset(min(offset, _MAX_ROWS))
    with database.read() as connection:
        found = select_summaries(
            connection, runs.select().where(runs.c.id.in_(query)).order_by(*_NEWEST_FIRST)
        )
        if len(found) != limit and (found or not offset):  # the last page, so a second pass is not needed
            return History(runs=found, total=offset + len(found))
        total = connection.scalar(sa.select(sa.func.count()).select_from(runs).where(*filters))
        return History(runs=found, total=total or 0)


def comparable(database: Database, run: RunSummary, limit: int) -> list[RunSummary]:
    """The newest other runs that have a profile, with those of the same model first."""
    others = runs.select().where(runs.c.id != run.id)
    found: dict[str, RunSummary] = {}
    with database.read() as connection:
        same_model = others.where(runs.c.model_sha256 == run.model.sha256, runs.c.status == "succeeded")
        for query in (same_model, others.where(_SUCCEEDED)):
            newest = select_summaries(connection, query.order_by(*_NEWEST_FIRST).limit(limit))
            found |= {each.id: each for each in newest}
    return list(found.values())[:limit]


def rename(database: Database, run_id: str, name: str | None) -> RunSummary:
    with database.write() as connection:
        run = summary(connection, run_id, lock=True)
        run.name = legible(name)
        connection.execute(runs.update().where(runs.c.id == run_id).values(columns(run)))
    return run


def delete(database: Database, run_ids: Sequence[str]) -> None:
    """Delete all of these runs or none. A worker ends a job when it sees that its run is gone."""

    def change(connection: sa.Connection) -> None:
        for run_id in run_ids:
            run = summary(connection, run_id, lock=True)
            connection.execute(runs.delete().where(runs.c.id == run_id))
            blobs.remove(connection, run_id, "profile", "log", "optimization")
            models.drop_unused(connection, run.model.sha256)

    full_disk.delete(database, change)
