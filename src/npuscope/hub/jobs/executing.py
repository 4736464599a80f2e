"""Runs the jobs that a worker has taken, and stores how each ended."""

import functools
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import sqlalchemy as sa

from npuscope.errors import CancelledError, InputError, NpuscopeError, ToolError
from npuscope.hub import library
from npuscope.hub.errors import BugError
from npuscope.hub.jobs import optimizing
from npuscope.hub.jobs.boards import THIS_MACHINE, Boards
from npuscope.hub.jobs.tasks import census, run_task
from npuscope.hub.settings import TIME_LIMIT_S
from npuscope.process.cleanup import scratch_folder
from npuscope.profile import Profile
from npuscope.results.history import RunSummary
from npuscope.results.hub import OPTIONS
from npuscope.results.optimization import Optimization
from npuscope.store import farm, jobs, optimizations, runs
from npuscope.store.database import Database

MOST_ATTEMPTS = 3

_STOP_NOTICE_S = 0.3

_T = TypeVar("_T")

log = logging.getLogger(__name__)


@dataclass
class Attempt:
    job: jobs.Job
    run: RunSummary
    cancel: threading.Event = field(default_factory=threading.Event)
    step: str | None = None
    scratch: ExitStack = field(default_factory=ExitStack)
    optimized: tuple[Optimization, Path] | None = None
    """With the folder that holds its files until the run is stored."""


class Executor:
    def __init__(self, database: Database, worker: str, boards: Boards, device_file: Path | None) -> None:
        self._database, self._worker = database, worker
        self._boards, self._device_file = boards, device_file
        self._stopping = threading.Event()
        self._owned: set[str] = set()
        self._freed = threading.Condition()
        self.attempts: dict[str, Attempt] = {}

    @property
    def busy(self) -> bool:
        return bool(self._owned)

    def stop(self) -> None:
        """End every child. Their jobs go back to wait for a worker."""
        self._stopping.set()
        for attempt in list(self.attempts.values()):
            attempt.cancel.set()

    def execute(self, run_id: str) -> None:
        """Safe to call any number of times, at once too, and after a crash at any point: see `store.jobs`."""
        with self._owning(run_id):
            if self._stopping.is_set():
                return
            attempt = self._insist(lambda connection: self._start(connection, run_id))
            if attempt is None:
                return
            self.attempts[run_id] = attempt
            try:
                with attempt.scratch:
                    self._store(attempt, self._outcome(attempt))
            finally:
                del self.attempts[run_id]

    @contextmanager
    def _owning(self, run_id: str) -> Iterator[None]:
        """A job that was handed back and taken again has two workflows. The later one waits, and finds it over."""
        with self._freed:
            self._freed.wait_for(lambda: run_id not in self._owned)
            self._owned.add(run_id)
        try:
            yield
        finally:
            with self._freed:
                self._owned.remove(run_id)
                self._freed.notify_all()

    def _start(self, connection: sa.Connection, run_id: str) -> Attempt | None:
        job = jobs.start(connection, run_id, self._worker)
        if job is None:
            farm.release(connection, self._worker, run_id)
            return None
        return Attempt(job, runs.summary(connection, run_id))

    def _outcome(self, attempt: Attempt) -> Profile | NpuscopeError:
        if self._stopping.is_set():
            return CancelledError("Cancelled.")
        if attempt.job.attempt > MOST_ATTEMPTS:
            return ToolError(f"Its worker died {MOST_ATTEMPTS} times while running it, so it was given up.")
        try:
            return self._profile(attempt)
        except ToolError as error:
            # A service manager signals the job's processes together with the worker, and they may end first.
            return CancelledError("Cancelled.") if self._stopping.wait(_STOP_NOTICE_S) else error
        except NpuscopeError as error:
            return error
        except Exception as error:  # otherwise the run would say "running" for ever
            log.exception("The job %s failed", attempt.job.id)
            return BugError.of(error)

    def _profile(self, attempt: Attempt) -> Profile | NpuscopeError:
        request, run = attempt.job.request, attempt.run
        options = request.model_dump(include=set(OPTIONS[request.type]))
        if request.type == "on_device":
            # The board is the one leased from this worker's own file, whatever the request says.
            device_file = self._device_file and str(self._device_file)
            options |= {"device": run.device, "device_file": device_file, "target": run.target}
        files = {}
        if request.converted:
            files["converted"] = library.model_file(self._database, options.pop("converted"))
            options["converted_name"] = files["converted"].name
        perform = functools.partial(
            run_task,
            time_limit_s=request.time_limit_s or TIME_LIMIT_S,
            model=library.model_file(self._database, request.model_id),
            progress=lambda step: setattr(attempt, "step", step),
            cancel=attempt.cancel,
        )
        ended_before = census.ended
        if request.optimize:
            folder = attempt.scratch.enter_context(scratch_folder("optimize"))
            task = optimizing.task(self._database, request.optimize, options, folder)
            result = perform("optimize", Optimization, **task)
            attempt.optimized = result, folder
            if result.failure:  # so that no gate can pass on its figures
                return InputError(result.failure)
            profile = optimizing.profile_of(result)
        else:
            profile = perform(request.type, Profile, files=files, options=options)
        profile.id, profile.created = run.id, run.created
        if run.device == THIS_MACHINE and census.started - ended_before > 1:
            profile.warn("machine_busy", "The hub did other work meanwhile, so these times may be too high.")
        return profile

    def _store(self, attempt: Attempt, outcome: Profile | NpuscopeError) -> None:
        job = attempt.job
        profile = outcome if isinstance(outcome, Profile) else None
        packed = runs.Packed.of(profile, getattr(outcome, "raw_log", None))
        if isinstance(outcome, ToolError) and attempt.run.device:
            self._boards.suspect(attempt.run.device)

        def store(connection: sa.Connection) -> None:
            if jobs.holds(connection, job):
                if attempt.optimized:
                    optimizations.add(connection, job, *attempt.optimized)
                if isinstance(outcome, Profile):
                    jobs.succeed(connection, outcome, packed)
                elif isinstance(outcome, CancelledError):
                    jobs.hand_back(connection, job)
                else:
                    jobs.end(connection, job.id, outcome)
                    packed.put(connection, job.id)
            farm.release(connection, self._worker, job.id)

        self._insist(store)

    def _insist(self, change: Callable[[sa.Connection], _T]) -> _T:
        """Write, waiting out a database that is away or full: a result may have cost an hour of a board."""
        while True:
            try:
                with self._database.write() as connection:
                    return change(connection)
            except ToolError:
                if self._stopping.wait(1):
                    raise
