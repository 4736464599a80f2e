"""Saved runs: finding one, listing and deleting them. The store loads only when it is needed."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from npuscope.errors import (
    InputError,
    NotFoundError,
)
from npuscope.files import read_limited
from npuscope.profile import Profile, RunType
from npuscope.results.history import History, RunSummary, Status
from npuscope.results.targets import TargetInfo

if TYPE_CHECKING:
    pass

RunSource = Profile | str | os.PathLike[str]
"""A profile, the path of a saved one, or a run's id, unique id prefix or name."""


def load_run(run: RunSource) -> Profile:
    """The profile of a run. Of several runs with one name, that of the newest."""
    found = _resolve(run)
    if isinstance(found, Profile):
        return found
    from npuscope.store import database, runs

    return runs.load(database.open_database(), found.id)


def raw_log(run: RunSource) -> str | None:
    """What the board or tool printed for a run, even a failed one. None if nothing was kept."""
    found = _resolve(run)
    if isinstance(found, Profile) and found.raw_log is not None:
        return found.raw_log
    from npuscope.store import database, runs

    try:
        return runs.raw_log(database.open_database(), found.id)
    except NotFoundError:
        return None


def stored_model(sha256: str) -> bytes | None:
    """The model file with this hash, if it was uploaded or kept with a run. Samples are not kept."""
    from npuscope.store import database, models

    return models.content_by_hash(database.open_database(), sha256)


def history(
    *,
    search: str | None = None,
    type: str | None = None,
    target: str | None = None,
    status: str | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> History:
    """The saved runs, newest first. Each word of `search` must be in a run's names or chip, or start its id."""
    from npuscope.store import database, runs

    for what, value, known in (("type", type, get_args(RunType)), ("status", status, get_args(Status))):
        if value and value not in known:
            raise InputError(f"There is no {what} {value!r}. Use one of: {', '.join(known)}.")
    if min(limit or 0, offset) < 0:
        raise InputError("The limit and the offset cannot be negative.")
    chips: list[TargetInfo] = []
    if search or target:
        from npuscope.api.targets import list_targets, resolve_target

        chips = list_targets().targets
        target = resolve_target(target).id if target and target != "host" else target
    return runs.page(
        database.open_database(),
        search=search,
        chips=chips,
        type=type,
        target=target,
        status=status,
        limit=limit,
        offset=offset,
    )


def delete_run(run: Profile | str, *more: Profile | str) -> History:
    """Delete runs from the history, with their raw logs: all of them or none. It never deletes a file."""
    from npuscope.store import database, runs

    store = database.open_database()
    named = [each.id if isinstance(each, Profile) else os.fspath(each) for each in (run, *more)]
    found = {}
    for text in named:
        try:
            summary = runs.find(store, text, newest=False)
        except NotFoundError:
            if os.path.isfile(text):
                raise InputError(f"{text} is a file. Give the id or name of a run to delete.") from None
            raise
        found[summary.id] = summary
    runs.delete(store, list(found))
    return History(runs=list(found.values()), total=len(found))


def _resolve(run: RunSource) -> Profile | RunSummary:
    if isinstance(run, Profile):
        return run
    if not isinstance(run, str):
        return _read_profile(Path(run))
    file_error = None
    if os.path.exists(run):
        try:
            return _read_profile(Path(run))
        except InputError as error:  # a run may be named after a model or folder that is here too
            file_error = error
    from npuscope.store import database, runs

    try:
        return runs.find(database.open_database(), run)
    except NotFoundError as error:
        raise file_error or error from None


def _read_profile(path: Path) -> Profile:
    from npuscope.results.saved import PROFILE_LIMIT_BYTES, parse_profile

    return parse_profile(read_limited(path, PROFILE_LIMIT_BYTES, "a saved profile"), str(path))
