"""The pages of packages and workloads."""

import anyio
from fastapi import APIRouter, Request, Response

from npuscope.hub import library
from npuscope.hub.pages.answers import answering
from npuscope.hub.pages.rendering import fill, render
from npuscope.hub.pages.routes import Choices
from npuscope.hub.rest.packages import PackageRequest
from npuscope.hub.rest.questions import answer
from npuscope.hub.rest.workloads import WorkloadRequest
from npuscope.hub.state import Hub
from npuscope.progress import Progress
from npuscope.reports.html.workload import workload_fragment
from npuscope.reports.package import package_facts
from npuscope.reports.workload import chosen_chip
from npuscope.results.package import Package
from npuscope.results.workload import WorkloadFit

router = APIRouter()


@router.get("/package")
def package_page(request: Request, choices: Choices) -> Response:
    return render(request, "package.html", **choices)


@router.post("/parts/package")
def package_part(hub: Hub, question: PackageRequest) -> Response:
    async def work(progress: Progress) -> str:
        package = await answer(hub, question, Package, progress)
        asked = question.model_dump(exclude_none=True)
        model = await anyio.to_thread.run_sync(library.find_model, hub.database, question.model_id)
        facts = package_facts(package)
        return fill("parts/package.html", package=package, facts=facts, asked=asked, origin=model.origin)

    return answering(hub, question, work)


@router.get("/workload")
def workload_page(request: Request, choices: Choices) -> Response:
    return render(request, "workload.html", **choices)


@router.post("/parts/workload")
def workload_part(hub: Hub, question: WorkloadRequest) -> Response:
    async def work(progress: Progress) -> str:
        fit = await answer(hub, question, WorkloadFit, progress)
        report = workload_fragment(fit)
        return fill("parts/workload.html", report=report, chip=chosen_chip(fit), question=question)

    return answering(hub, question, work)
