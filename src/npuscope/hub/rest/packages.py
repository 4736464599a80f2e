"""What a project needs to run a model, as a zip."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import anyio
from fastapi import APIRouter, Request, Response

from npuscope import options
from npuscope.hub import library
from npuscope.hub.errors import ConflictError, FieldsError
from npuscope.hub.jobs.tasks import Content
from npuscope.hub.rest.downloads import streamed_download
from npuscope.hub.rest.problems import problems
from npuscope.hub.rest.questions import Question, answer_while_connected
from npuscope.hub.rest.requests import examples
from npuscope.hub.rest.runs import QueryText
from npuscope.hub.setups import setup_of
from npuscope.hub.state import Hub
from npuscope.options import ArenaPlace, WeightsPlace
from npuscope.process.cleanup import scratch_folder
from npuscope.results.hub import Label, Shapes, key_of
from npuscope.results.package import Package
from npuscope.store import models, runs
from npuscope.store.database import Database

router = APIRouter(tags=["Shipping"])

_ZIP = "application/zip"
_REPLIES = {200: {"content": {_ZIP: {}}}, **problems(400, 404, 409, 413, 422)}


class PackageRequest(Question):
    model_config = examples({"model_id": "sample:kws", "target": "imxrt1170"})
    action = "package"

    target: Label = key_of(options.TARGET, ...)
    engine: Label | None = key_of(options.ENGINE)
    threads: int | None = key_of(options.THREADS)
    reserve: Label | int | None = key_of(options.RESERVE)
    weights: WeightsPlace | None = key_of(options.WEIGHTS)
    arena: ArenaPlace | None = key_of(options.ARENA)
    input_shapes: Shapes | None = key_of(options.INPUT_SHAPES)
    converted: Label | None = key_of(options.CONVERTED)
    package_name: Label | None = key_of(options.PACKAGE_NAME)

    def task(self, database: Database) -> dict[str, Any]:
        task = super().task(database)
        task["options"] |= {"target": self.target, "threads": self.threads}  # by default, every core
        if converted := task["options"].pop("converted", None):
            converted = library.model_file(database, converted)
            if converted.size_bytes is None:
                raise FieldsError({"converted": "A sample is not converted. Upload the converter's output."})
            task["files"], task["options"]["converted_name"] = {"converted": converted}, converted.name
        return task


@router.post("/package", response_class=Response, responses=_REPLIES)
async def package_model(hub: Hub, request: Request, question: PackageRequest) -> Response:
    """The files of `npuscope package`. A Neutron needs `converted`, or NXP's compiler on the hub."""
    with ExitStack() as stack:
        output = stack.enter_context(scratch_folder("package")) / "package.zip"
        package = await answer_while_connected(hub, request, question, Package, output=str(output))
        zipped = Content.of(f"{package.stem}.zip", stack.enter_context(output.open("rb")))
        cleanup = stack.pop_all()

    def chunks() -> Iterator[bytes]:
        with cleanup:
            yield from zipped.chunks

    return streamed_download(Content(zipped.name, zipped.size_bytes, chunks()), _ZIP, zipped.name)


@router.get("/runs/{run_id}/package", response_class=Response, responses=_REPLIES)
async def package_run(hub: Hub, request: Request, run_id: str, converted: QueryText = "") -> Response:
    """The package of a run's model, for its chip and with its options. `converted` is a model's id."""

    def question() -> PackageRequest:
        runs.load(hub.database, run_id)  # which refuses a run that has no result
        run = hub.run_state(run_id)
        if run.target in (None, "host"):
            raise ConflictError(f"The run {run.label} is for no chip. Package its model for one.")
        if (model := library.model_of(hub.database, run)) is None:
            raise ConflictError(f"The hub does not have the model of {run.label}. Upload it first.")
        setup = setup_of(run, model.id)[0]
        same = models.with_hash(hub.database, setup["converted"]) if "converted" in setup else []
        setup["converted"] = converted or next((each.id for each in same), None)
        return PackageRequest.model_validate({key: setup.get(key) for key in PackageRequest.model_fields})

    return await package_model(hub, request, await anyio.to_thread.run_sync(question))
