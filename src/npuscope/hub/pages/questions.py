"""The pages that ask a question, and the parts that answer them."""

import anyio
from fastapi import APIRouter, Request, Response

from npuscope.hub.pages.answers import answering
from npuscope.hub.pages.flags import reword
from npuscope.hub.pages.rendering import fill, render
from npuscope.hub.pages.routes import Choices
from npuscope.hub.rest.questions import AdviceRequest, FitRequest, answer
from npuscope.hub.rest.runs import Gates, check_run
from npuscope.hub.state import Hub
from npuscope.progress import Progress
from npuscope.reports.html.advice import advice_fragment
from npuscope.reports.html.check import check_fragment
from npuscope.reports.html.fit import fit_fragment
from npuscope.results.advice import Advice
from npuscope.results.fit import BEST_FIRST, ChipFit, Fit

router = APIRouter()


@router.get("/fit")
def fit_page(request: Request, choices: Choices) -> Response:
    return render(request, "fit.html", **choices)


@router.post("/parts/fit")
def fit_part(hub: Hub, question: FitRequest) -> Response:
    async def work(progress: Progress) -> str:
        fit = await answer(hub, question, Fit, progress)
        best = min(fit.targets, key=_prospects, default=None)
        setup = question.model_dump(exclude={"targets"})
        return fill(
            "parts/fit.html", fit=fit, best=best, report=fit_fragment(fit, with_command=False), setup=setup
        )

    return answering(hub, question, work)


def _prospects(chip: ChipFit) -> tuple[int, int]:
    """The best verdict within reach, and of those the best as the model is."""
    now = BEST_FIRST.index(chip.verdict)
    return min(now, BEST_FIRST.index(chip.optimized.verdict)) if chip.optimized else now, now


@router.get("/advice")
def advice_page(request: Request, choices: Choices) -> Response:
    return render(request, "advice.html", **choices)


@router.post("/parts/advice")
def advice_part(hub: Hub, question: AdviceRequest) -> Response:
    async def work(progress: Progress) -> str:
        advice = await answer(hub, question, Advice, progress)
        setup = question.model_dump() | {"target": advice.target, "engine": advice.engine}
        return fill("parts/advice.html", advice=advice, report=advice_fragment(advice), setup=setup)

    return answering(hub, question, work)


@router.post("/parts/runs/{run_id}/check")
def check_part(hub: Hub, run_id: str, gates: Gates) -> Response:
    async def work(_: Progress) -> str:
        check = await anyio.to_thread.run_sync(check_run, hub, run_id, gates)
        reword(check.gates)
        return check_fragment(check)

    return answering(hub, gates, work)
