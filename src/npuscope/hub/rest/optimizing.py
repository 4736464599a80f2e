"""Optimising a model for a chip, and the sample data that it takes."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Annotated

from fastapi import APIRouter, File, Request, UploadFile

from npuscope import options
from npuscope.api.sample_data import IMAGE_SUFFIXES
from npuscope.errors import InputError, NotFoundError
from npuscope.hub import library
from npuscope.hub.jobs.tasks import Content
from npuscope.hub.rest.problems import problems
from npuscope.hub.rest.questions import ChipQuestion
from npuscope.hub.rest.requests import examples
from npuscope.hub.rest.runs import queue
from npuscope.hub.state import Hub
from npuscope.hub.uploads import content_of
from npuscope.process.cleanup import scratch_folder, writing_scratch
from npuscope.results import hub as bodies
from npuscope.results.history import RunSummary
from npuscope.store import optimizations, runs, sample_data

router = APIRouter(tags=["Shipping"])


class OptimizeRequest(bodies.OptimizeOptions, ChipQuestion):
    model_config = examples({"model_id": "sample:kws", "target": "imxrt700", "budget": "10ms", "trim": True})

    name: bodies.Label | None = bodies.key_of(options.NAME)


@router.post("/optimize", status_code=202, responses=problems(400, 404, 413, 422))
async def optimize(hub: Hub, request: OptimizeRequest) -> RunSummary:
    """Queue `npuscope optimize` as a simulation of its result. The run fails if the proof does."""
    own = set(bodies.OptimizeOptions.model_fields)
    wanted = bodies.OptimizeOptions(**options.chosen(request.model_dump(include=own)))
    return await queue(
        hub, bodies.JobRequest(type="simulated", optimize=wanted, **request.model_dump(exclude=own))
    )


@router.get("/runs/{run_id}/optimization", responses=problems(404, 422))
def get_optimization(hub: Hub, run_id: str) -> bodies.StoredOptimization:
    """Before and after, the changes, the proof, and the models that a job of `POST /optimize` has made."""
    run = runs.get(hub.database, run_id)
    if (result := optimizations.get(hub.database, run_id)) is None:
        raise NotFoundError(f"The run {run.label}, which is {run.status}, has no optimised model.")
    return result


@router.get("/sample-data")
def list_sample_data(hub: Hub) -> bodies.SampleDataList:
    return bodies.SampleDataList(sample_data=sample_data.newest_first(hub.database))


@router.post("/sample-data", status_code=201, responses=problems(400, 413, 422))
async def upload_sample_data(
    hub: Hub,
    request: Request,
    file: Annotated[
        list[UploadFile],
        File(min_length=1, description="Up to 1,000 images, or a zip of them, a .npy or a .npz"),
    ],
) -> bodies.UploadedData:
    """Store real samples of a model's input, about 200. The same files get the same id."""

    def store() -> bodies.UploadedData:
        contents = [content_of(hub.settings, request.scope["path"], each) for each in file]
        with _as_one(contents, file[0].file) as (name, whole):
            files = {"data": Content.of(name, whole)}
            facts = hub.task("survey", bodies.SampleData, files=files, options={"name": name})
            is_new = sample_data.add(hub.database, facts, whole)
        stored = sample_data.get(hub.database, facts.id)
        return bodies.UploadedData(**dict(stored), same_as=None if is_new else name)

    return await hub.with_child(store)


@contextmanager
def _as_one(contents: list[Content], first: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    """Loose images become a zip, and loose arrays the .npz of a model with several inputs."""
    if len(contents) == 1 and not contents[0].name.lower().endswith(IMAGE_SUFFIXES):
        yield contents[0].name, first
        return
    contents = sorted(contents, key=lambda each: each.name)
    if archives := [each.name for each in contents if each.name.lower().endswith((".zip", ".npz"))]:
        raise InputError(f"{archives[0]} is a set of samples by itself. Upload it alone.")
    with scratch_folder("data") as folder, (folder / "data.zip").open("w+b") as whole:
        with writing_scratch(), zipfile.ZipFile(whole, "w") as archive:
            taken = set()
            for number, each in enumerate(contents):
                # Folders of classes repeat their files' names.
                name = f"{number}/{each.name}" if each.name in taken else each.name
                taken.add(name)
                with archive.open(zipfile.ZipInfo(name), "w") as member:
                    member.writelines(each.chunks)
        yield contents[0].name + f" and {len(contents) - 1:,} more" * (len(contents) > 1), whole


@router.delete("/sample-data/{data_id}", status_code=204, responses=problems(404, 409, 422))
def delete_sample_data(hub: Hub, data_id: str) -> None:
    """The models that were made with it stay."""
    library.delete_data(hub.database, data_id)
