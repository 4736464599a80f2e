"""The models that have been uploaded, and the samples."""

from typing import Annotated

from fastapi import APIRouter, File, Request, UploadFile

from npuscope.hub import library
from npuscope.hub.jobs.tasks import ModelFile
from npuscope.hub.rest.problems import problems
from npuscope.hub.state import Hub
from npuscope.hub.uploads import file_name, read_upload
from npuscope.results import hub as bodies
from npuscope.results.history import StoredModel
from npuscope.results.inspection import Inspection
from npuscope.store import models

router = APIRouter(tags=["Models"])


class ModelDetails(StoredModel):
    inspection: Inspection


@router.get("/models")
def list_models(hub: Hub) -> bodies.ModelList:
    return bodies.ModelList(models=library.all_models(hub.database))


@router.post("/models", status_code=201, responses=problems(400, 413, 422))
async def upload_model(hub: Hub, request: Request, file: Annotated[UploadFile, File()]) -> StoredModel:
    """Check and store a .tflite file. The same file under the same name gets the same id."""

    def store() -> StoredModel:
        name, data = file_name(file), read_upload(hub.settings, request.scope["path"], file)
        hub.task("inspect", Inspection, model=ModelFile(name, data))
        return models.add(hub.database, name, data)

    return await hub.with_child(store)


@router.get("/models/{model_id}", responses=problems(400, 404, 422))
async def get_model(hub: Hub, model_id: str) -> ModelDetails:
    def describe() -> ModelDetails:
        model = library.find_model(hub.database, model_id)
        return ModelDetails(**dict(model), inspection=hub.inspection(model_id))

    return await hub.with_child(describe)


@router.delete("/models/{model_id}", status_code=204, responses=problems(404, 409, 422))
def delete_model(hub: Hub, model_id: str) -> None:
    """Its runs stay."""
    library.delete_model(hub.database, model_id)
