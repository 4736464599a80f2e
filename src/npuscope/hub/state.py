"""What every route of one hub shares."""

import functools
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeVar

import anyio
from fastapi import Depends, Request

from npuscope.errors import InputError, ToolError
from npuscope.hub import library
from npuscope.hub.errors import BugError
from npuscope.hub.jobs.tasks import run_task
from npuscope.hub.settings import HubSettings
from npuscope.profile import Record
from npuscope.results.hub import Farm, RunState
from npuscope.results.inspection import Inspection
from npuscope.store import farm, jobs, runs
from npuscope.store.database import Database

_TASK_LIMIT_S = 600.0

_T = TypeVar("_T")
_R = TypeVar("_R", bound=Record)


def _few_at_once() -> anyio.CapacityLimiter:
    return anyio.CapacityLimiter(max(2, min(4, os.cpu_count() or 1)))


@dataclass(eq=False)
class HubState:
    database: Database
    settings: HubSettings
    needs_token: bool
    _quick: anyio.CapacityLimiter = field(default_factory=_few_at_once)
    _slow: anyio.CapacityLimiter = field(default_factory=_few_at_once)

    async def with_child(self, work: Callable[[], _T]) -> _T:
        """Do work that starts a child. Only a few run at once, and the others wait without a thread."""
        return await anyio.to_thread.run_sync(work, limiter=self._quick)

    async def slow_task(self, action: str, gives: type[_R], **details: Any) -> _R:
        """A `task` that waits in a line of its own, so that it never holds up an upload.

        Cancelling the call takes it out of the line, or ends its child.
        """
        cancel = threading.Event()
        work = functools.partial(self.task, action, gives, cancel=cancel, **details)
        try:
            return await anyio.to_thread.run_sync(work, limiter=self._slow, abandon_on_cancel=True)
        finally:
            cancel.set()

    def task(self, action: str, gives: type[_R], *, model_id: str | None = None, **details: Any) -> _R:
        """A task that a request waits for. If it crashes or runs away, the file is taken to be at fault."""
        if model_id is not None:
            details["model"] = library.model_file(self.database, model_id)
        try:
            return run_task(action, gives, time_limit_s=_TASK_LIMIT_S, **details)
        except BugError:
            raise
        except ToolError as error:
            raise InputError(f"The hub could not finish with this file. {error}") from error

    @functools.lru_cache(maxsize=8)  # noqa: B019 - a hub lives as long as its process
    def inspection(self, model_id: str, input_shapes: tuple[str, ...] = ()) -> Inspection:
        """An id always means the same bytes, so the answer keeps."""
        return self.task("inspect", Inspection, model_id=model_id, options={"input_shapes": input_shapes})

    def run_state(self, run_id: str) -> RunState:
        run = runs.get(self.database, run_id)
        return RunState(
            **dict(run), profile=runs.load(self.database, run_id) if run.status == "succeeded" else None
        )

    def farm(self) -> Farm:
        with self.database.read() as connection:
            now = self.database.now(connection)
            return Farm(
                devices=farm.all_boards(connection, now),
                workers=farm.worker_states(connection, now),
                queue=jobs.active_runs(connection),
            )


async def _hub_of(request: Request) -> HubState:
    hub: HubState = request.app.state.hub
    return hub


Hub = Annotated[HubState, Depends(_hub_of)]
