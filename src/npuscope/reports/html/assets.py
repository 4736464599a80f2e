"""The style sheet and scripts that every HTML report needs."""

from importlib.util import find_spec
from pathlib import Path

ASSETS = {"report.css": "text/css", "report.js": "text/javascript", "plotly.min.js": "text/javascript"}


def asset_path(name: str) -> Path:
    """The file of one of `ASSETS`."""
    if name not in ASSETS:
        raise KeyError(name)
    if name != "plotly.min.js":
        return Path(__file__).parent / "static" / name
    # Only the script is needed, so the plotly package itself is never imported.
    spec = find_spec("plotly")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("No module named 'plotly'")
    return Path(spec.origin).parent / "package_data" / name
