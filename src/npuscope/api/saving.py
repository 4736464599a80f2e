"""Finishes a new run and saves it, or the log of one that failed.

The store is imported where it is used: a run that is not saved never pays for SQLAlchemy.
"""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from npuscope.errors import (
    CancelledError,
    Interrupted,
    NpuscopeError,
    ToolError,
    with_hint,
)
from npuscope.options import BY_KEY, chosen
from npuscope.profile import ModelInfo, Profile, Record, new_id
from npuscope.results.history import RunSummary, is_id, legible
from npuscope.trust import is_runnable

if TYPE_CHECKING:
    from npuscope.graph.model import Graph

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

        profile.interface = profile.interface or interface_of(graph)  # a saved run has its own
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
