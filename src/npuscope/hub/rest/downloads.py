"""Answers that a browser saves as a file."""

import itertools
import re

from fastapi import Response
from fastapi.responses import StreamingResponse

from npuscope.hub.jobs.tasks import Content


def download(content: bytes | str, media_type: str, name: str) -> Response:
    return Response(content, media_type=media_type, headers=_attachment(name))


def streamed_download(content: Content, media_type: str, name: str) -> Response:
    """A failure at the start gets an error reply. With the length, a client notices a later one."""
    chunks = iter(content.chunks)
    first = next(chunks, b"")
    headers = _attachment(name) | {"Content-Length": str(content.size_bytes)}
    return StreamingResponse(itertools.chain([first], chunks), media_type=media_type, headers=headers)


def _attachment(name: str) -> dict[str, str]:
    plain_name = re.sub(r"[^\w.-]+", "_", name, flags=re.ASCII)[-100:]
    return {"Content-Disposition": f'attachment; filename="{plain_name}"'}
