"""Answers that a browser saves as a file."""

import itertools
import re
from urllib.parse import quote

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
    """Browsers read the second name (RFC 6266). `curl -J` reads only the first, which must be ASCII."""
    name = "".join(each if each.isprintable() else "_" for each in name)
    name = re.sub(r"[^a-zA-Z0-9.\-\x80-\U0010ffff]+", "_", name)[-100:]
    plain_name = re.sub(r"[^a-zA-Z0-9.-]+", "_", name)
    if plain_name == name:
        return {"Content-Disposition": f'attachment; filename="{name}"'}
    plain_name = "npuscope" * plain_name.startswith("_") + plain_name
    return {"Content-Disposition": f"attachment; filename=\"{plain_name}\"; filename*=UTF-8''{quote(name)}"}
