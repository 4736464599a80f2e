"""What the charts share. A chart is a plotly.js figure, in which a colour `--name` is that CSS variable."""

import html
from dataclasses import dataclass, field
from typing import Any

from npuscope.reports.text import printable
from npuscope.reports.wording import short_name

Json = dict[str, Any]


@dataclass(frozen=True)
class Chart:
    title: str
    data: list[Json]
    layout: Json = field(default_factory=dict)
    note: str = ""


def label(text: str, most: int = 70) -> str:
    """Users' text for plotly.js, which reads tags and entities in all of its labels."""
    text = printable(text)
    return html.escape(text if len(text) <= most else text[: most - 1] + "\u2026", quote=False)


def hover(title: str, *lines: str) -> str:
    title = short_name(title)
    if len(title) > 70 and "/" in title[-68:]:
        title = "\u2026" + title[-68:].partition("/")[2]
    return "<br>".join((f"<b>{label(title)}</b>", *(label(line, 90) for line in lines)))


def limit_line(axis: str, value: float, text: str) -> Json:
    """A dashed line across the chart at `value` on the axis "x" or "y"."""
    across = "y" if axis == "x" else "x"
    place = {"textposition": "end", "textangle": 0, "yanchor": "bottom"}
    place["xanchor"] = "center" if axis == "x" else "right"
    return {
        "type": "line",
        f"{axis}0": value,
        f"{axis}1": value,
        f"{across}ref": "paper",
        f"{across}0": 0,
        f"{across}1": 1,
        "line": {"color": "--bad", "width": 1.5, "dash": "dash"},
        "label": {"text": text, "font": {"color": "--bad"}, **place},
    }
