"""Who may use the hub.

On loopback anyone at the machine may, but no other site may through their browser: a foreign `Host`
means DNS rebinding, and a foreign `Origin` a cross-site request. Elsewhere, a token is needed.
"""

import ipaddress
from urllib.parse import quote, urlsplit

import anyio
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from npuscope.errors import ToolError
from npuscope.hub.state import HubState
from npuscope.store import tokens

SIGN_IN_PATH, SIGN_OUT_PATH = "/sign-in", "/sign-out"

_OPEN_PATHS = (SIGN_IN_PATH, SIGN_OUT_PATH, "/health", "/api/v1/health")
_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "frame-ancestors 'none'; base-uri 'none'; form-action 'self'"
)
# Swagger UI starts from an inline script. Its page holds no text from users.
_DOCS_POLICY = _POLICY + "; script-src 'self' 'unsafe-inline'"


def is_loopback(host: str | None) -> bool:
    try:
        return ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return host == "localhost"


def wants_page(request: Request) -> bool:
    """Whether a person is waiting for the reply, not a script."""
    return "text/html" in request.headers.get("accept", "") and not request.scope["path"].startswith("/api/")


def cookie_name(request: Request) -> str:
    """Cookies ignore ports, so two hubs on one host would sign each other's users out."""
    return f"npuscope_{request.app.state.hub.settings.port}"


class Gate:
    def __init__(self, app: ASGIApp, hub: HubState) -> None:
        self._app, self._hub = app, hub

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["Content-Security-Policy"] = _DOCS_POLICY if scope["path"] == "/docs" else _POLICY
                headers["X-Content-Type-Options"] = "nosniff"
                headers["Referrer-Policy"] = "same-origin"
                # Back shows what a browser has stored without asking us, even after a sign-out.
                headers.setdefault(
                    "Cache-Control", "no-store" if self._hub.needs_token else "private, no-cache"
                )
            await send(message)

        answer = await self._refusal(Request(scope)) or self._app
        await answer(scope, receive, send_guarded)

    async def _refusal(self, request: Request) -> Response | None:
        headers, path = request.headers, request.scope["path"]
        host = headers.get("host", "").lower()
        if not self._hub.needs_token and not is_loopback(_host_name(host)):
            return _refuse(
                403, "This hub answers only to localhost. To share it, start it on another address."
            )
        foreign = headers.get("origin", f"http://{host}").lower() not in (f"http://{host}", f"https://{host}")
        # An image or script on another site sends no Origin. A link from there is welcome.
        embedded = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if foreign or (embedded and headers.get("sec-fetch-mode") != "navigate"):
            return _refuse(403, "The hub takes no requests from other sites' pages.")
        if not self._hub.needs_token or path in _OPEN_PATHS:
            return None
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        secret = bearer.strip() if scheme.lower() == "bearer" else request.cookies.get(cookie_name(request))
        try:
            if await anyio.to_thread.run_sync(tokens.is_valid, self._hub.database, secret or ""):
                return None
        except ToolError:  # its message says where the database is, which is not for strangers
            return _refuse(503, "The hub cannot reach its database.")
        if wants_page(request):
            query = request.scope["query_string"].decode(errors="replace")
            return RedirectResponse(f"{SIGN_IN_PATH}?next={quote(path + '?' * bool(query) + query)}", 303)
        refusal = _refuse(
            401, "This hub needs a valid token. Get one from 'npuscope token create' on its host."
        )
        refusal.headers["WWW-Authenticate"] = "Bearer"
        return refusal


def _host_name(host: str) -> str | None:
    try:
        return None if "@" in host else urlsplit(f"//{host}").hostname
    except ValueError:
        return None


def _refuse(status: int, message: str) -> Response:
    return JSONResponse({"detail": message}, status)
