"""One function a page. Those under /parts give the pieces that a page fetches while it is open."""

from collections import Counter
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from npuscope.api.targets import list_targets
from npuscope.errors import InputError, NotFoundError
from npuscope.hub import library
from npuscope.hub.pages.rendering import render, static_files
from npuscope.hub.state import Hub
from npuscope.reports.tables import model as model_tables
from npuscope.store import runs, sample_data

router = APIRouter()


def _choices(hub: Hub) -> dict[str, object]:
    """What the forms offer."""
    models = library.all_models(hub.database)
    data = sample_data.newest_first(hub.database)
    names = Counter([*(model.name for model in models), *(each.name for each in data)])
    namesakes = {name for name, count in names.items() if count > 1}
    return {"models": models, "namesakes": namesakes, "targets": list_targets().targets, "sample_data": data}


Choices = Annotated[dict[str, object], Depends(_choices)]


@router.get("/static/{name}")
def static_file(name: str) -> Response:
    if name not in static_files():
        raise NotFoundError("There is no such file.")
    path, media_type = static_files()[name]
    # A browser takes a second to compile plotly.js, and keeps the result with the file. Its address has our version.
    life_s = 30 * 24 * 3600 if name == "plotly.min.js" else 600
    # In one piece, since each further one would wait for a thread that is writing a long report.
    headers = {"Cache-Control": f"private, max-age={life_s}"}
    return Response(path.read_bytes(), media_type=media_type, headers=headers)


@router.get("/")
@router.get("/models")
def models_page(request: Request, choices: Choices) -> Response:
    return render(request, "models.html", **choices)


@router.get("/parts/models")
def models_part(request: Request, choices: Choices) -> Response:
    return render(request, "parts/models.html", **choices)


@router.get("/models/{model_id}")
async def model_page(request: Request, hub: Hub, choices: Choices, model_id: str) -> Response:
    def page() -> Response:
        model = library.find_model(hub.database, model_id)
        has_proof = model.origin and runs.among(hub.database, [model.origin.run_id])
        values = choices | {"model": model, "has_proof": has_proof, "tables": model_tables}
        try:
            return render(request, "model.html", found=hub.inspection(model_id), **values)
        except InputError as error:  # such as an ONNX model's open size, which the other pages ask for
            return render(request, "model.html", found=None, unread=str(error), **values)

    return await hub.with_child(page)


@router.get("/simulate")
def simulate_page(request: Request, choices: Choices) -> Response:
    return render(request, "simulate.html", **choices)


@router.get("/on-device")
def on_device_page(request: Request, hub: Hub, choices: Choices) -> Response:
    return render(request, "on_device.html", farm=hub.farm(), **choices)


@router.get("/mcu")
def mcu_page(request: Request, choices: Choices) -> Response:
    return render(request, "mcu.html", **choices)


@router.get("/devices")
def devices_page(request: Request, hub: Hub) -> Response:
    return render(request, "devices.html", farm=hub.farm())


@router.get("/parts/devices")
def devices_part(request: Request, hub: Hub) -> Response:
    return render(request, "parts/devices.html", farm=hub.farm())
