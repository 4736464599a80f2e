"""The models that have been uploaded, and the samples."""

from typing import Annotated

from fastapi import APIRouter, File, Path, Request, Response, UploadFile
from pydantic import Field

from npuscope.api.models import load_model
from npuscope.hub import library
from npuscope.hub.rest.downloads import download, streamed_download
from npuscope.hub.rest.problems import problems
from npuscope.hub.rest.requests import Checked, examples
from npuscope.hub.state import Hub
from npuscope.hub.uploads import content_of
from npuscope.options import INPUT_SHAPES, MODEL
from npuscope.process.cleanup import scratch_folder
from npuscope.profile import Record
from npuscope.results import hub as bodies
from npuscope.results.history import StoredModel
from npuscope.results.inspection import Inspection
from npuscope.store import models

router = APIRouter(tags=["Models"])

ModelId = Annotated[str, Path(openapi_examples={"a sample": {"value": MODEL.example}})]


class ModelDetails(StoredModel):
    inspection: Inspection


class TrimRequest(Checked):
    model_config = examples({"operators": [12]})  # the SOFTMAX of sample:kws

    operators: list[Annotated[int, Field(ge=0, lt=1 << 31)]] = Field(
        min_length=1, description="The `trimmable` of an advice"
    )
    input_shapes: bodies.Shapes | None = bodies.key_of(INPUT_SHAPES)


@router.get("/models")
def list_models(hub: Hub) -> bodies.ModelList:
    return bodies.ModelList(models=library.all_models(hub.database))


@router.post("/models", status_code=201, responses=problems(400, 413, 422))
async def upload_model(hub: Hub, request: Request, file: Annotated[UploadFile, File()]) -> bodies.Uploaded:
    """Check and store a model. The same file under the same name gets the same id."""

    def store() -> bodies.Uploaded:
        content = content_of(hub.settings, request.scope["path"], file)
        hub.task("check_model", Record, files={"data": content}, options={"name": content.name})
        stored, same_as = models.add(hub.database, content.name, file.file)
        return bodies.Uploaded(**dict(stored), same_as=same_as)

    return await hub.with_child(store)


@router.get("/models/{model_id}", responses=problems(400, 404, 422))
async def get_model(hub: Hub, model_id: ModelId) -> ModelDetails:
    def describe() -> ModelDetails:
        model = library.find_model(hub.database, model_id)
        return ModelDetails(**dict(model), inspection=hub.inspection(model_id))

    return await hub.with_child(describe)


@router.get(
    "/models/{model_id}/file",
    response_class=Response,
    responses={200: {"content": {"application/octet-stream": {}}}, **problems(404, 422)},
)
def download_model(hub: Hub, model_id: ModelId) -> Response:
    file = library.model_file(hub.database, model_id)
    name = file.name if file.name.lower().endswith((".tflite", ".onnx")) else f"{file.name}.tflite"
    if file.size_bytes is None:
        return download(load_model(file.name).data, "application/octet-stream", name)
    return streamed_download(file, "application/octet-stream", name)


@router.post("/models/{model_id}/trim", status_code=201, responses=problems(400, 404, 413, 422))
async def trim_model(hub: Hub, model_id: ModelId, request: TrimRequest) -> StoredModel:
    """Store a copy without some operators, as an advice suggests."""

    def store() -> StoredModel:
        stem = library.find_model(hub.database, model_id).name.removeprefix("sample:").removesuffix(".tflite")
        with scratch_folder("trim") as folder:
            output = folder / "trimmed.tflite"
            options = request.model_dump() | {"output": str(output)}
            hub.task("trim", Record, model_id=model_id, options=options)
            with output.open("rb") as file:
                return models.add(hub.database, f"{stem}-trimmed.tflite", file)[0]

    return await hub.with_child(store)


@router.delete("/models/{model_id}", status_code=204, responses=problems(404, 409, 422))
def delete_model(hub: Hub, model_id: ModelId) -> None:
    """Its runs stay."""
    library.delete_model(hub.database, model_id)
