"""Questions about a model that are answered while the request waits, and that save no runs."""

import threading
from typing import TypeVar

from fastapi import APIRouter
from pydantic import Field

from npuscope.api.targets import list_targets, resolve_engine
from npuscope.hub.jobs.child import Action
from npuscope.hub.rest.problems import problems
from npuscope.hub.state import Hub, HubState
from npuscope.profile import Record
from npuscope.progress import Progress, quiet
from npuscope.results import hub as bodies
from npuscope.results.advice import Advice
from npuscope.results.fit import Fit
from npuscope.results.targets import TargetList
from npuscope.units import parse_bytes, parse_ms

router = APIRouter(tags=["Chips"])

_R = TypeVar("_R", bound=Record)


class FitRequest(bodies.Request):
    model_id: bodies.Label = Field(examples=["sample:kws"])
    budget: bodies.Label | float | None = Field(None, description="Such as 10ms. A number is milliseconds")
    reserve: bodies.Label | int | None = Field(None, description="RAM kept for the application")
    input_shapes: bodies.Shapes | None = None


class AdviceRequest(FitRequest):
    target: bodies.Label = Field(examples=["imxrt700"])
    engine: bodies.Label | None = Field(None, description="npu, cpu or gpu")
    threads: int | None = Field(None, ge=1, le=1024)


async def answer(
    hub: HubState,
    action: Action,
    gives: type[_R],
    question: FitRequest,
    progress: Progress = quiet,
    cancel: threading.Event | None = None,
) -> _R:
    options = {key: value for key, value in question.model_dump(exclude={"model_id"}).items() if value != ""}
    # A mistyped value is refused at once, without waiting for a child.
    for key, parse in (("budget", parse_ms), ("reserve", parse_bytes)):
        if options.get(key) is not None:
            options[key] = parse(options[key], key)
    if isinstance(question, AdviceRequest):
        options["engine"] = resolve_engine(question.target, question.engine or None)

    def work() -> _R:
        progress("Reading the model")
        details = {"options": options, "progress": progress, "cancel": cancel}
        return hub.task(action, gives, model_id=question.model_id, **details)

    return await hub.with_child(work, slow=True)


@router.post("/fit", responses=problems(400, 404, 413, 422))
async def fit(hub: Hub, request: FitRequest) -> Fit:
    """Judge every chip, as `npuscope fit` does."""
    return await answer(hub, "fit", Fit, request)


@router.post("/advice", responses=problems(400, 404, 413, 422))
async def advise(hub: Hub, request: AdviceRequest) -> Advice:
    """Rank what to change in a model for one chip, as `npuscope advise` does."""
    return await answer(hub, "advise", Advice, request)


@router.get("/targets")
def get_targets() -> TargetList:
    return list_targets()
