"""Several models on one chip. Their files come from the library, and never from a path."""

import re
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request
from pydantic import Field

from npuscope import options
from npuscope.api.models import parse_shapes
from npuscope.api.targets import resolve_target
from npuscope.api.workloads import parse_workload
from npuscope.errors import InputError
from npuscope.hub import library
from npuscope.hub.rest.problems import problems
from npuscope.hub.rest.questions import Asked, answer_while_connected
from npuscope.hub.rest.requests import examples
from npuscope.hub.state import Hub
from npuscope.profile import Unit
from npuscope.results import hub as bodies
from npuscope.results.history import StoredModel
from npuscope.results.hub import Label, Shapes, key_of
from npuscope.results.workload import Scheduling, WorkloadCheck, WorkloadFit
from npuscope.store.database import Database
from npuscope.units import parse_budget, parse_mw, parse_mwh, parse_rate, with_unit

router = APIRouter(tags=["Chips"])

_FILE_KEYS = ("models", "battery", "scheduling", "arenas", "sdram", "power")
_EXAMPLE = {
    "models": [
        {"model_id": "sample:kws", "rate": "10Hz", "budget": "50ms"},
        {"model_id": "sample:resnet8", "rate": "1Hz"},
    ],
    "targets": ["imxrt700"],
    "battery": "660mWh",
}


class WorkloadModel(bodies.Request):
    model_id: Label = key_of(options.MODEL, ...)
    rate: Label = key_of(options.RATE, ...)
    budget: Label | None = key_of(options.BUDGET)
    name: Label | None = None
    engine: Unit | None = key_of(options.ENGINE)
    threads: int | None = key_of(options.THREADS)
    input_shapes: Shapes | None = key_of(options.INPUT_SHAPES)


class WorkloadRequest(Asked):
    """Either the keys of a workload file, or that file as `text`."""

    model_config = examples(_EXAMPLE)
    action = "fit_workload"

    models: Annotated[list[WorkloadModel], Field(max_length=200)] | None = None
    battery: Label | None = key_of(options.BATTERY)
    scheduling: Scheduling | None = key_of(options.SCHEDULING)
    arenas: Literal["auto", "separate", "shared"] | None = key_of(options.ARENAS)
    sdram: bool | None = key_of(options.SDRAM)
    power: dict[Label, dict[Literal["cpu", "npu", "gpu", "sleep"], Label]] | None = key_of(options.POWER)
    text: Annotated[str, Field(max_length=10_000)] | None = key_of(options.WORKLOAD_TEXT)
    targets: Annotated[list[Label], Field(max_length=256)] | None = key_of(options.TARGETS)
    reserve: Label | int | None = key_of(options.RESERVE)
    vendor_tools: bool | None = key_of(options.VENDOR_TOOLS)

    @classmethod
    def problems(cls, given: dict[str, Any]) -> Iterator[tuple[str, str]]:
        if "text" in given:
            yield from ((key, "Put this in the workload's text.") for key in _FILE_KEYS if key in given)
        elif "models" not in given:
            yield "models", "Give at least one model, or a workload file as text."
        for key, read, value in _readings(given):
            try:
                read(value)
            except (InputError, ValueError) as error:
                yield key, f"{str(error).removesuffix('.')}."
        yield from super().problems(given)

    def task(self, database: Database) -> dict[str, Any]:
        given = options.chosen(self.model_dump(exclude_none=True))
        source = given.pop("text", None) or {key: given.pop(key) for key in _FILE_KEYS if key in given}
        for entry in [] if isinstance(source, str) else source["models"]:
            entry["file"] = entry.pop("model_id")
        entries = parse_workload(source).models
        known = library.all_models(database)
        named = (file for entry in entries for file in (entry.file, *entry.converted.values()))
        found = {file: _model_called(file, known) for file in named}
        uploads = {file: model for file, model in found.items() if not model.sample}
        given |= {
            "source": source,
            "uploads": {file: (model.id, model.name) for file, model in uploads.items()},
        }
        files = {f"file_{model.id}": library.model_file(database, model.id) for model in uploads.values()}
        return {"options": given, "files": files}


class WorkloadCheckRequest(WorkloadRequest):
    model_config = examples(_EXAMPLE | {"max_flash": "1MiB"})
    action = "check_workload"

    max_arena: Label | int | None = key_of(options.MAX_ARENA)
    max_flash: Label | int | None = key_of(options.MAX_FLASH)


def _readings(given: dict[str, Any]) -> Iterator[tuple[str, Callable[[Any], object], object]]:
    """Each value that must be read, with its key and its reader. A value of the wrong type is refused anyway."""
    if "text" in given:
        yield "text", lambda text: parse_workload(text, "The workload"), given["text"]
    if "battery" in given:
        yield "battery", with_unit(parse_mwh, "660mWh"), given["battery"]
    for number, entry in enumerate(given.get("models", ())):
        readers = {"rate": with_unit(parse_rate, "10Hz"), "budget": with_unit(parse_budget, "20ms")}
        entry = entry if isinstance(entry, dict) else {}
        for key in readers.keys() & {key for key, value in entry.items() if value is not None}:
            yield f"models.{number}.{key}", readers[key], entry[key]
        if isinstance(shapes := entry.get("input_shapes"), list):
            yield f"models.{number}.input_shapes", parse_shapes, list(map(str, shapes))
    for chip, draws in given.get("power", {}).items():
        yield "power", resolve_target, chip
        for state, draw in draws.items():
            yield f"power.{chip}.{state}", with_unit(parse_mw, "30mW"), draw


def _model_called(file: str, known: list[StoredModel]) -> StoredModel:
    """By its id, or by the last part of the path in a workload file."""
    name = re.split(r"[/\\]", file)[-1]
    found = [model for model in known if model.id == file.lower()]
    found = found or [model for model in known if model.name == name and not model.sample]
    if not found:
        raise InputError(f"The hub has no model called {name!r}. Upload it under Models.")
    if found[1:]:
        ids = ", ".join(model.id for model in found)
        raise InputError(f"Several models are called {name!r}. Delete the old ones, or give an id: {ids}.")
    return found[0]


@router.post("/workload", responses=problems(400, 404, 413, 422))
async def fit_workload(hub: Hub, request: Request, question: WorkloadRequest) -> WorkloadFit:
    """Judge several models together on each chip, with load and battery life, as `npuscope fit` does."""
    return await answer_while_connected(hub, request, question, WorkloadFit)


@router.post("/workload/check", responses=problems(400, 404, 413, 422))
async def check_workload(hub: Hub, request: Request, question: WorkloadCheckRequest) -> WorkloadCheck:
    """The verdict of `npuscope check` on each of the `targets`. The status is 200 whatever the verdict."""
    return await answer_while_connected(hub, request, question, WorkloadCheck)
