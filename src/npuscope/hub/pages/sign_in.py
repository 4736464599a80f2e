"""Signing in and out. The cookie holds the token itself, so revoking one also signs its browsers out."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse
from markupsafe import Markup

from npuscope.errors import ToolError
from npuscope.hub.access import SIGN_IN_PATH, SIGN_OUT_PATH, cookie_name
from npuscope.hub.pages.rendering import render, static_files
from npuscope.hub.state import Hub
from npuscope.store import tokens

router = APIRouter()

_COOKIE_LIFE_S = 30 * 24 * 3600
# Browsers read both //host and /\host as another site.
_OWN_PAGE = re.compile(r"/(?![/\\])[ -~]*")


@router.get(SIGN_IN_PATH)
def sign_in_page(request: Request, hub: Hub, next: str = "/") -> Response:
    return _form(request, next, 200, "") if hub.needs_token else RedirectResponse("/", 303)


@router.post(SIGN_IN_PATH)
def sign_in(
    request: Request, hub: Hub, token: Annotated[str, Form()] = "", next: Annotated[str, Form()] = "/"
) -> Response:
    try:
        if not tokens.is_valid(hub.database, token.strip()):
            return _form(request, next, 401, "That token is wrong, or has been revoked.")
    except ToolError:
        return _form(request, next, 503, "The hub cannot reach its database.")
    response = RedirectResponse(next if _OWN_PAGE.fullmatch(next) else "/", 303)
    over_tls = request.headers.get("origin", str(request.url)).startswith("https:")
    response.set_cookie(cookie_name(request), token.strip(), _COOKIE_LIFE_S, secure=over_tls, httponly=True)
    return response


@router.post(SIGN_OUT_PATH)
def sign_out(request: Request) -> Response:
    """It needs no token, since the browser's may have been revoked."""
    response = RedirectResponse(SIGN_IN_PATH, 303)
    response.delete_cookie(cookie_name(request))
    return response


def _form(request: Request, next: str, status: int, error: str) -> Response:
    # Static files need a token too, so this page carries its own styles.
    style = "".join(static_files()[name][0].read_text(encoding="utf-8") for name in ("report.css", "hub.css"))
    return render(request, "sign_in.html", status, style=Markup(style), next=next, error=error)
