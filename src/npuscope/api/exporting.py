"""Writes a run in a format that other tools read."""

import pkgutil
from dataclasses import dataclass

from npuscope.api.runs import RunSource, load_run
from npuscope.errors import InputError


@dataclass(frozen=True)
class Format:
    title: str
    media_type: str
    suffix: str


# Each writer is named, not imported, since some need a heavy library.
_FORMATS = {
    "json": (Format("JSON", "application/json", ".json"), "json:result_json"),
    "csv": (Format("CSV", "text/csv; charset=utf-8", ".csv"), "csv:profile_csv"),
    "html": (Format("HTML report", "text/html; charset=utf-8", ".html"), "html.profile:profile_html"),
    "markdown": (Format("Markdown", "text/markdown; charset=utf-8", ".md"), "markdown:profile_markdown"),
    "perfetto": (Format("Perfetto trace", "application/octet-stream", ".pftrace"), "perfetto:profile_trace"),
    "model-explorer": (
        Format("Model Explorer overlay", "application/json", ".overlay.json"),
        "model_explorer:profile_overlay",
    ),
}
FORMATS = {name: description for name, (description, _) in _FORMATS.items()}


def export(run: RunSource, format: str) -> bytes:
    """The run as json, csv, html, markdown, perfetto or model-explorer. Text is in UTF-8."""
    if (name := format.lower()) not in _FORMATS:
        raise InputError(f"There is no format {format!r}. Choose from {', '.join(FORMATS)}.")
    content: str | bytes = pkgutil.resolve_name(f"npuscope.reports.{_FORMATS[name][1]}")(load_run(run))
    return content.encode() if isinstance(content, str) else content


def format_for(file_name: str) -> str:
    """The format that a file's name suggests."""
    names = [name for name, each in FORMATS.items() if file_name.lower().endswith(each.suffix)]
    if not names:
        raise InputError(
            f"Cannot tell the format from {file_name}. Add --format with one of {', '.join(FORMATS)}."
        )
    return max(names, key=lambda name: len(FORMATS[name].suffix))
