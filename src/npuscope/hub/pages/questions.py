"""The pages that ask a slow question. The answer streams as lines of JSON: steps, then HTML or an error."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from typing import TypeVar

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse

from npuscope.errors import NpuscopeError
from npuscope.hub.pages.rendering import fill, render
from npuscope.hub.pages.routes import Choices
from npuscope.hub.rest.questions import AdviceRequest, FitRequest, Question, answer
from npuscope.hub.state import Hub, HubState
from npuscope.profile import Record
from npuscope.reports.html.advice import advice_fragment
from npuscope.reports.html.fit import fit_fragment
from npuscope.results.advice import Advice
from npuscope.results.fit import Fit

router = APIRouter()

_STEP_PERIOD_S = 0.2

_R = TypeVar("_R", bound=Record)


@router.get("/fit")
def fit_page(request: Request, choices: Choices) -> Response:
    return render(request, "fit.html", **choices)


@router.get("/advice")
def advice_page(request: Request, choices: Choices) -> Response:
    return render(request, "advice.html", **choices)


@router.post("/parts/fit")
def fit_part(hub: Hub, question: FitRequest) -> Response:
    def show(fit: Fit) -> str:
        return fill(
            "parts/fit.html", fit=fit, report=fit_fragment(fit, with_command=False), question=question
        )

    return StreamingResponse(_lines(hub, question, Fit, show), media_type="application/x-ndjson")


@router.post("/parts/advice")
def advice_part(hub: Hub, question: AdviceRequest) -> Response:
    def show(advice: Advice) -> str:
        return fill("parts/advice.html", advice=advice, report=advice_fragment(advice), question=question)

    return StreamingResponse(_lines(hub, question, Advice, show), media_type="application/x-ndjson")


async def _lines(
    hub: HubState, question: Question, gives: type[_R], show: Callable[[_R], str]
) -> AsyncIterator[str]:
    steps = ["Waiting for others' questions to be answered"]

    async def last_line() -> dict[str, str]:
        try:
            return {"html": show(await answer(hub, question, gives, steps.append))}
        except NpuscopeError as error:
            return {"detail": str(error)}

    work = asyncio.create_task(last_line())
    try:
        while (await asyncio.wait([work], timeout=_STEP_PERIOD_S))[1]:
            yield json.dumps({"step": steps[-1]}) + "\n"
        yield json.dumps(work.result()) + "\n"
    finally:
        work.cancel()  # whoever leaves the page frees its core
