"""Answers that a browser saves as a file."""

import re

from fastapi import Response


def download(content: bytes | str, media_type: str, name: str) -> Response:
    plain_name = re.sub(r"[^\w.-]+", "_", name, flags=re.ASCII)[-100:]
    disposition = {"Content-Disposition": f'attachment; filename="{plain_name}"'}
    return Response(content, media_type=media_type, headers=disposition)
