"""Questions about a model that are answered while the request waits, and that save no runs.

A new kind is a `Question`, a row in `child.ACTIONS`, and a route that calls `answer_while_connected`.
"""

import asyncio
from typing import Annotated, Any, ClassVar, TypeVar

import anyio
from fastapi import APIRouter, Request
from pydantic import Field

from npuscope import options
from npuscope.api.targets import list_targets
from npuscope.errors import CancelledError
from npuscope.hub import library
from npuscope.hub.rest.problems import problems
from npuscope.hub.rest.requests import Checked, examples
from npuscope.hub.state import Hub, HubState
from npuscope.options import ArenaPlace, WeightsPlace
from npuscope.profile import Record
from npuscope.progress import Progress, quiet
from npuscope.results.advice import Advice
from npuscope.results.fit import Fit
from npuscope.results.hub import Label, Shapes, key_of
from npuscope.results.targets import TargetList
from npuscope.store.database import Database

router = APIRouter(tags=["Chips"])

_POLL_S = 0.2

_R = TypeVar("_R", bound=Record)


class Asked(Checked):
    action: ClassVar[str]

    def task(self, database: Database) -> dict[str, Any]:
        """The `model`, `files` and `options` of `run_task`."""
        raise NotImplementedError


class Question(Asked):
    """About one model."""

    model_id: Label = key_of(options.MODEL, ...)

    def task(self, database: Database) -> dict[str, Any]:
        return {"model": library.model_file(database, self.model_id), "options": self.keywords()}

    def keywords(self) -> dict[str, Any]:
        """Those of its action."""
        return options.chosen(self.model_dump(exclude={"model_id"}))


class FitRequest(Question):
    model_config = examples({"model_id": "sample:kws", "budget": "30fps", "targets": ["mcxn94x", "imxrt700"]})
    action = "fit"

    budget: Label | float | None = key_of(options.BUDGET)
    targets: Annotated[list[Label], Field(max_length=256)] | None = key_of(options.TARGETS)
    reserve: Label | int | None = key_of(options.RESERVE)
    input_shapes: Shapes | None = key_of(options.INPUT_SHAPES)
    vendor_tools: bool | None = key_of(options.VENDOR_TOOLS)


class ChipQuestion(Question):
    """About a model on one chip, with the options of an estimate."""

    target: Label = key_of(options.TARGET, ...)
    engine: Label | None = key_of(options.ENGINE)
    threads: int | None = key_of(options.THREADS)
    reserve: Label | int | None = key_of(options.RESERVE)
    clock: Label | float | None = key_of(options.CLOCK)
    sram: Label | int | None = key_of(options.SRAM)
    weights: WeightsPlace | None = key_of(options.WEIGHTS)
    arena: ArenaPlace | None = key_of(options.ARENA)
    input_shapes: Shapes | None = key_of(options.INPUT_SHAPES)
    vendor_tools: bool | None = key_of(options.VENDOR_TOOLS)

    def keywords(self) -> dict[str, Any]:
        return super().keywords() | {"target": self.target}


class AdviceRequest(ChipQuestion):
    model_config = examples({"model_id": "sample:kws", "target": "imxrt1170", "budget": "5ms"})
    action = "advise"

    budget: Label | float | None = key_of(options.BUDGET)


async def answer(
    hub: HubState, question: Asked, gives: type[_R], progress: Progress = quiet, **more: Any
) -> _R:
    """`more` are options of the hub's own."""
    task = await anyio.to_thread.run_sync(question.task, hub.database)
    task["options"] |= more
    return await hub.slow_task(question.action, gives, progress=progress, **task)


async def answer_while_connected(
    hub: HubState, request: Request, question: Asked, gives: type[_R], **more: Any
) -> _R:
    """Starlette lets a route run on after its client has left, and this one would hold up everybody's."""
    work = asyncio.create_task(answer(hub, question, gives, **more))
    try:
        while not (await asyncio.wait([work], timeout=_POLL_S))[0]:
            if await request.is_disconnected():
                raise CancelledError("The client has left.")
        return work.result()
    finally:
        work.cancel()


@router.post("/fit", responses=problems(400, 404, 413, 422))
async def fit(hub: Hub, request: Request, question: FitRequest) -> Fit:
    """Judge every chip, as `npuscope fit` does."""
    return await answer_while_connected(hub, request, question, Fit)


@router.post("/advice", responses=problems(400, 404, 413, 422))
async def advise(hub: Hub, request: Request, question: AdviceRequest) -> Advice:
    """Rank what to change in a model for one chip, as `npuscope advise` does."""
    return await answer_while_connected(hub, request, question, Advice)


@router.get("/targets")
def get_targets() -> TargetList:
    return list_targets()
