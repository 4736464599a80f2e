"""Questions about a model that are answered while the request waits, and that save no runs.

A new kind is a `Question`, a row in `child.ACTIONS`, and a route that calls `answer_while_connected`.
"""

import asyncio
from typing import Any, ClassVar, TypeVar

from fastapi import APIRouter, Request
from pydantic import Field

from npuscope.api.targets import list_targets, resolve_engine
from npuscope.errors import CancelledError
from npuscope.hub.rest.problems import problems
from npuscope.hub.state import Hub, HubState
from npuscope.profile import Record
from npuscope.progress import Progress, quiet
from npuscope.results import hub as bodies
from npuscope.results.advice import Advice
from npuscope.results.fit import Fit
from npuscope.results.targets import TargetList
from npuscope.units import parse_budget, parse_bytes

router = APIRouter(tags=["Chips"])

_POLL_S = 0.2

_R = TypeVar("_R", bound=Record)


class Question(bodies.Request):
    action: ClassVar[str]

    model_id: bodies.Label = Field(examples=["sample:kws"])

    def options(self) -> dict[str, Any]:
        """The keywords of its action. A mistyped value is refused here, without waiting for a child."""
        return {key: value for key, value in self.model_dump(exclude={"model_id"}).items() if value != ""}


class FitRequest(Question):
    action = "fit"

    budget: bodies.Label | float | None = Field(
        None, description="Such as 10ms or 30fps. A number is milliseconds"
    )
    reserve: bodies.Label | int | None = Field(None, description="RAM kept for the application")
    input_shapes: bodies.Shapes | None = None

    def options(self) -> dict[str, Any]:
        options = super().options()
        for key, parse in (("budget", parse_budget), ("reserve", parse_bytes)):
            if options.get(key) is not None:
                options[key] = parse(options[key], key)
        return options


class AdviceRequest(FitRequest):
    action = "advise"

    target: bodies.Label = Field(examples=["imxrt700"])
    engine: bodies.Label | None = Field(None, description="npu, cpu or gpu")
    threads: int | None = Field(None, ge=1, le=1024)

    def options(self) -> dict[str, Any]:
        return super().options() | {"engine": resolve_engine(self.target, self.engine or None)}


async def answer(hub: HubState, question: Question, gives: type[_R], progress: Progress = quiet) -> _R:
    return await hub.slow_task(
        question.action, gives, model_id=question.model_id, options=question.options(), progress=progress
    )


async def answer_while_connected(hub: HubState, request: Request, question: Question, gives: type[_R]) -> _R:
    """Starlette lets a route run on after its client has left, and this one would hold up everybody's."""
    work = asyncio.create_task(answer(hub, question, gives))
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
