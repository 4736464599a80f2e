"""Refuses a request body that is too large, while it still streams."""

import re

from starlette.datastructures import Headers, UploadFile
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from npuscope.api.importing import MAX_IMPORT_BYTES
from npuscope.api.models import MAX_MODEL_BYTES
from npuscope.api.sample_data import MAX_DATA_BYTES
from npuscope.hub.jobs.tasks import Content
from npuscope.hub.settings import HubSettings
from npuscope.results.history import legible
from npuscope.results.saved import PROFILE_LIMIT_BYTES
from npuscope.units import format_bytes

_LIMITS = {
    "/api/v1/models": (MAX_MODEL_BYTES, "a model"),
    "/api/v1/sample-data": (MAX_DATA_BYTES, "sample data"),
    "/api/v1/imports": (MAX_IMPORT_BYTES, "an imported file"),
    "/api/v1/profiles": (PROFILE_LIMIT_BYTES + MAX_IMPORT_BYTES, "a profile with its log"),
}
_FORM_BYTES = 64 << 10  # a body with no file, or all that surrounds one


def upload_limit(settings: HubSettings, path: str) -> tuple[int, str]:
    """The most bytes that a file sent to `path` may have, and the refusal of a larger one."""
    if path not in _LIMITS:
        return 0, f"The request is larger than {format_bytes(_FORM_BYTES)}, the limit for one with no file."
    limit, what = _LIMITS[path]
    limit = min(limit, settings.max_upload_bytes or limit)
    return limit, f"The file is larger than {format_bytes(limit)}, the limit for {what}."


def content_of(settings: HubSettings, path: str, file: UploadFile) -> Content:
    """Its name is only a label, and never becomes a path."""
    limit, refusal = upload_limit(settings, path)
    if (file.size or 0) > limit:
        raise HTTPException(413, refusal)
    name = re.split(r"[/\\]", file.filename or "")[-1][-200:].encode(errors="replace").decode()
    return Content.of(legible(name) or "upload", file.file)


class BodyLimit:
    def __init__(self, app: ASGIApp, settings: HubSettings) -> None:
        self._app, self._settings = app, settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        limit, refusal = upload_limit(self._settings, scope["path"])
        room = limit + _FORM_BYTES

        async def receive_counted() -> Message:
            nonlocal room
            message = await receive()
            room -= len(message.get("body", b""))
            if room < 0:
                raise HTTPException(413, refusal)
            return message

        if int(Headers(scope=scope).get("content-length", 0)) > room:
            await JSONResponse({"detail": refusal}, 413)(scope, receive, send)
        else:
            await self._app(scope, receive_counted, send)
