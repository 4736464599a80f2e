"""Saved runs: finishing one, finding one, listing and deleting them.

The store is imported where it is used: a run that is not saved never pays for SQLAlchemy.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, get_args

from npuscope.errors import (
    CancelledError,
    InputError,
    Interrupted,
    NotFoundError,
    NpuscopeError,
    ToolError,
    with_hint,
)
from npuscope.files import read_limited
from npuscope.options import BY_KEY, chosen
from npuscope.profile import ModelInfo, Profile, Record, RunType, new_id
from npuscope.results.history import History, RunSummary, Status, is_id, legible
from npuscope.results.targets import TargetInfo
from npuscope.trust import is_runnable

if TYPE_CHECKING:
    from npuscope.graph.model import Graph

RunSource = Profile | str | os.PathLike[str]
"""A profile, the path of a saved one, or a run's id, unique id prefix or name."""

_KEPT_MODEL_BYTES = 64 << 20

_R = TypeVar("_R", bound=Record)


def finish_run(
    profile: Profile,
    *,
    name: str | None,
    save: bool,
    graph: "Graph | None" = None,
    asked: Mapping[str, Any] | None = None,
) -> Profile:
    """Name a new profile, give it findings if it has none, and save it with its raw log and model.

    `asked` has the options as they were given. The other settings say what came of them, which cannot repeat a run.
    """
    profile.name, profile.runnable = legible(name) or legible(profile.name), is_runnable(profile)
    asked = {**(asked or {}), "signature": graph and graph.signature}
    given = {key: value for key, value in chosen(asked).items() if key != "threads"}
    # Of an option that no form has, such as a path, only the use is noted.
    if given := {
        key: value if key in BY_KEY else True for key, value in given.items() if value or key in BY_KEY
    }:
        profile.settings["asked"] = given
    if graph:
        from npuscope.graph.signatures import interface_of

        profile.interface = interface_of(graph)
        if graph.input_shapes:
            profile.settings.setdefault("input_shapes", list(graph.input_shapes))
    if not is_id(profile.id):
        profile.id = new_id()
    if profile.type != "simulated" and not profile.findings:
        _add_findings(profile)
    log, profile = profile.raw_log, _encodable(profile)
    profile.raw_log = log
    if save:
        from npuscope.store.saving import save_run

        kept = graph and not graph.name.startswith("sample:") and len(graph.data) <= _KEPT_MODEL_BYTES
        with surviving_a_failed_save(profile):
            while not save_run(profile, graph.data if graph and kept else None):
                profile.id = new_id()  # a saved profile, imported again
    return profile


@contextmanager
def surviving_a_failed_save(profile: Profile) -> Iterator[None]:
    """A result may have cost an hour of a board, so it is returned all the same, and says what went wrong."""
    try:
        yield
    except NpuscopeError as error:
        profile.save_failed = True
        profile.warn("not_saved", f"This run was not saved when it was made. {error}".replace("\n", " "))


def _failed_run(error: ToolError, attempt: RunSummary, *, save: bool) -> ToolError:
    """Keep what a board printed as a run with no profile. Returns the error to raise, which says where the log is."""
    if not save or not error.raw_log:
        return error
    from npuscope.store import database, runs

    attempt.error = str(error)
    if isinstance(error, CancelledError):
        attempt.status = "cancelled"
    try:
        runs.save_failure(database.open_database(), _encodable(attempt), error.raw_log)
    except NpuscopeError:  # the board's failure is the one that the user must hear of
        return error
    kind = CancelledError if attempt.status == "cancelled" else ToolError
    return kind(
        with_hint(str(error), f"For its log: npuscope show {attempt.id} --raw"), raw_log=error.raw_log
    )


@contextmanager
def keeping_the_log(
    *, name: str | None, save: bool, model: ModelInfo, device: str, target: str | None
) -> Iterator[RunSummary]:
    """Keep the log of a board run that fails, or is ended by Ctrl-C. Gives the run as it would then be stored."""
    attempt = RunSummary(
        name=name or None, type="on_device", status="failed", target=target, device=device, model=model
    )
    try:
        yield attempt
    except CancelledError:  # the program that cancelled it has the log
        raise
    except ToolError as error:
        raise _failed_run(error, attempt, save=save) from error.__cause__
    except Interrupted as stop:
        cancelled = CancelledError(str(stop), raw_log=f"{stop.raw_log}{stop}\n")
        kept = _failed_run(cancelled, attempt, save=save)
        raise Interrupted(str(kept), raw_log=stop.raw_log) from None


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


def _add_findings(profile: Profile) -> None:
    from npuscope.analysis.bottlenecks import bottleneck_findings
    from npuscope.targets.catalog import all_targets

    target = next((target for target in all_targets() if target.id == profile.target), None)
    profile.findings = bottleneck_findings(profile, target)


def _encodable(record: _R) -> _R:
    """A name that was not UTF-8 on the command line or the disk holds lone surrogates, which JSON cannot."""
    try:
        record.model_dump_json()
    except ValueError:
        text = json.dumps(record.model_dump(), default=str, ensure_ascii=False)
        return record.model_validate_json(re.sub("[\ud800-\udfff]", "\ufffd", text))
    return record
