"""Fills the hub's templates."""

import logging
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from urllib.parse import urlencode

from jinja2 import ChoiceLoader, Environment, PackageLoader
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse, StreamingResponse

from npuscope.hub.errors import BugError
from npuscope.hub.uploads import upload_limit
from npuscope.options import BY_KEY
from npuscope.reports.html.assets import ASSETS, asset_path
from npuscope.reports.html.page import environment
from npuscope.reports.tables.history import outcome
from npuscope.results.hub import HUB_DELEGATES
from npuscope.version import __version__

# Named here, since Windows takes media types from its registry, where that of .js is often wrong.
MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

_ADDRESS_KEYS = {"model_id": "model", "input_shapes": "shapes", "data_id": "data"}
_REPORT = Markup("<!--report-->")

log = logging.getLogger(__name__)


@cache
def static_files() -> dict[str, tuple[Path, str]]:
    """Each file that a page may load, with its media type."""
    own = (Path(__file__).parent / "static").iterdir()
    files = {path.name: (path, MEDIA_TYPES[path.suffix]) for path in own if path.suffix in MEDIA_TYPES}
    return files | {name: (asset_path(name), media_type) for name, media_type in ASSETS.items()}


def render(request: Request, template: str, status_code: int = 200, /, **values: object) -> HTMLResponse:
    page = fill(template, hub=request.app.state.hub, query=request.query_params, **values)
    return HTMLResponse(page, status_code)


def render_with_report(
    request: Request, template: str, report: Callable[[], str], /, **values: object
) -> StreamingResponse:
    """The page's start is sent first, so that the browser loads plotly.js while a long report is written."""
    page = fill(template, hub=request.app.state.hub, query=request.query_params, report=_REPORT, **values)
    start, end = page.split(_REPORT)

    def pieces() -> Iterator[str]:
        yield start
        try:
            middle = report()
        except Exception as error:  # the reply has begun, so the app's own handler cannot say it
            log.exception("A report failed")
            middle = str(Markup('<p class="alert" role="alert">{}</p>').format(BugError.of(error)))
        yield "".join((middle, end))

    return StreamingResponse(pieces(), media_type="text/html")


def fill(template: str, /, **values: object) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    loader = ChoiceLoader([PackageLoader("npuscope.hub.pages"), PackageLoader("npuscope.reports.html")])
    own = environment().overlay(loader=loader)
    own.globals = own.globals | {
        "version": __version__,
        "link": link,
        "options": BY_KEY,
        "address_keys": _ADDRESS_KEYS,
        "hub_delegates": HUB_DELEGATES,
        "outcome": outcome,
        "upload_limit": upload_limit,
    }
    own.filters = own.filters | {"plain": lambda record: record.model_dump(mode="json")}
    return own


def link(path: str, **values: object) -> str:
    """The address that opens a page with these values in its form. They have the keys of a request."""
    pairs = [
        (_ADDRESS_KEYS.get(key, key), text) for key, value in values.items() for text in _texts(key, value)
    ]
    return f"{path}?{urlencode(pairs)}" if pairs else path


def _texts(key: str, value: object) -> Iterator[str]:
    if isinstance(value, list):
        yield from ["; ".join(map(str, value))] if key == "input_shapes" and value else map(str, value)
    elif value not in (None, ""):
        yield str(value).lower() if isinstance(value, bool) else str(value)
