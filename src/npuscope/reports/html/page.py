"""Fills the templates, and wraps a fragment into one file that needs nothing else."""

import base64
import hashlib
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from npuscope import units
from npuscope.reports import wording
from npuscope.reports.html.assets import asset_path
from npuscope.reports.html.tables import shown_cells, table_data
from npuscope.reports.text import printable
from npuscope.trust import effect_on
from npuscope.version import __version__


def _shown(value: object) -> object:
    return printable(value) if type(value) is str else value


@cache
def environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("npuscope.reports.html"),
        autoescape=True,
        finalize=_shown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(units=units, wording=wording, effect_on=effect_on)
    environment.filters.update(shown_cells=shown_cells, table_data=table_data)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


def fragment(template: str, **values: object) -> Markup:
    return Markup(environment().get_template(template).render(values))


def whole_page(kind: str, title: str, content: Markup) -> str:
    scripts = [asset_path(name).read_text(encoding="utf-8") for name in ("plotly.min.js", "report.js")]
    # The page's policy lets these two scripts run and nothing else, and lets nothing load from outside.
    digests = [base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts]
    page = fragment(
        "page.html",
        kind=kind,
        title=title,
        content=content,
        version=__version__,
        style=Markup(asset_path("report.css").read_text(encoding="utf-8")),
        scripts=map(Markup, scripts),
        digests=digests,
    )
    return str(page)
