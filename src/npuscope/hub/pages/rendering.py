"""Fills the hub's templates."""

from functools import cache
from pathlib import Path
from urllib.parse import urlencode

from jinja2 import ChoiceLoader, Environment, PackageLoader
from starlette.requests import Request
from starlette.responses import HTMLResponse

from npuscope.hub.uploads import upload_limit
from npuscope.reports.html.assets import ASSETS, asset_path
from npuscope.reports.html.page import environment
from npuscope.version import __version__

# Named here, since Windows takes media types from its registry, where that of .js is often wrong.
MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


@cache
def static_files() -> dict[str, tuple[Path, str]]:
    """Each file that a page may load, with its media type."""
    own = (Path(__file__).parent / "static").iterdir()
    files = {path.name: (path, MEDIA_TYPES[path.suffix]) for path in own if path.suffix in MEDIA_TYPES}
    return files | {name: (asset_path(name), media_type) for name, media_type in ASSETS.items()}


def render(request: Request, template: str, status_code: int = 200, /, **values: object) -> HTMLResponse:
    page = fill(template, hub=request.app.state.hub, query=request.query_params, **values)
    return HTMLResponse(page, status_code)


def fill(template: str, /, **values: object) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    loader = ChoiceLoader([PackageLoader("npuscope.hub.pages"), PackageLoader("npuscope.reports.html")])
    own = environment().overlay(loader=loader)
    own.globals = own.globals | {
        "version": __version__,
        "link": _link,
        "upload_limit": upload_limit,
    }
    own.filters = own.filters | {"plain": lambda record: record.model_dump(mode="json")}
    return own


def _link(path: str, **query: object) -> str:
    given = {key: value for key, value in query.items() if value}
    return f"{path}?{urlencode(given)}" if given else path
