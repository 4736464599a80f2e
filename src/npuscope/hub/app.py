"""Puts the routes, pages and guards together, and turns errors into replies."""

import mimetypes
from collections.abc import Iterator

from fastapi import FastAPI, Request, Security
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response
from starlette.routing import Match

from npuscope.errors import NpuscopeError
from npuscope.hub.access import Gate, wants_page
from npuscope.hub.errors import BugError, FieldsError, status_of
from npuscope.hub.pages import questions as question_pages
from npuscope.hub.pages import routes, run_pages, shipping, sign_in
from npuscope.hub.pages.rendering import MEDIA_TYPES, render
from npuscope.hub.rest import farm, models, optimizing, packages, questions, runs, workloads
from npuscope.hub.rest.problems import problems
from npuscope.hub.rest.requests import explained
from npuscope.hub.state import HubState
from npuscope.hub.uploads import BodyLimit
from npuscope.version import __version__

_API = "/api/v1"


def make_app(hub: HubState) -> FastAPI:
    for suffix, media_type in MEDIA_TYPES.items():  # for the files of /docs, which Starlette serves
        mimetypes.add_type(media_type, suffix)
    app = FastAPIOffline(
        title="npuscope hub",
        version=__version__,
        summary="Profile TFLite models on NXP edge chips, simulated or on a farm of boards.",
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        swagger_ui_parameters={"validatorUrl": None, "defaultModelsExpandDepth": 0},
    )
    app.state.hub = hub
    # This only documents the token. The gate checks it, before any body is read.
    security = [Security(HTTPBearer(auto_error=False))] if hub.needs_token else []
    for module in (models, questions, workloads, runs, optimizing, packages, farm):
        app.include_router(
            module.router, prefix=_API, dependencies=security, responses=problems(401, 403, 503)
        )
    app.include_router(farm.open_router, prefix=_API)
    pages = (routes, run_pages, question_pages, shipping, sign_in)
    for router in (farm.open_router, *(module.router for module in pages)):
        app.include_router(router, include_in_schema=False)
    for kind in (NpuscopeError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _explain)
    app.add_middleware(BodyLimit, settings=hub.settings)
    app.add_middleware(Gate, hub=hub)
    return app


def _explain(request: Request, error: Exception) -> Response:
    headers = None
    if isinstance(error, RequestValidationError):
        error = _in_words(error)
    if isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, error.headers
        if status == 404:
            message = (
                "There is no page at this address." if wants_page(request) else "There is no such route."
            )
        if status == 405:  # Starlette lists the methods of only one of a path's routes
            headers = {"Allow": ", ".join(_methods(request))}
            message = f"This address takes only {headers['Allow']}."
    else:
        error = error if isinstance(error, NpuscopeError) else BugError.of(error)
        status, message = status_of(error), str(error)
    reply: dict[str, object] = {"detail": _encodable(message)}
    if isinstance(error, FieldsError):
        reply["fields"] = {_encodable(key): _encodable(problem) for key, problem in error.fields.items()}
    if wants_page(request):
        return render(request, "error.html", status, status=status, **reply)
    return JSONResponse(reply, status, headers)


def _in_words(error: RequestValidationError) -> Exception:
    errors = error.errors()
    if isinstance(error.body, bytes):  # as curl -d sends it
        return HTTPException(
            422, "The body must be JSON. Send it with the header Content-Type: application/json."
        )
    if errors[0]["type"] == "json_invalid":
        return HTTPException(422, f"The body is not valid JSON, from character {errors[0]['loc'][1]} on.")
    # A location starts with the part of the request, such as "query".
    return FieldsError(explained({**each, "loc": each["loc"][1:]} for each in errors), breaks_schema=True)


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()  # JSON can spell a lone surrogate


def _methods(request: Request) -> Iterator[str]:
    for method in ("GET", "POST", "PATCH", "DELETE"):
        scope = {**request.scope, "method": method}
        if any(route.matches(scope)[0] == Match.FULL for route in request.app.routes):
            yield method
