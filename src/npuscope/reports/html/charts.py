"""What the charts share. A chart is a plotly.js figure, in which a colour `--name` is that CSS variable."""

import html
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from npuscope.reports.text import printable
from npuscope.reports.wording import short_name

Json = dict[str, Any]

# A browser takes seconds over thousands of bars. Above `MOST_BARS`, about `FEW_BARS` stand for them all.
MOST_BARS, FEW_BARS = 500, 200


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


def drawn_places(count: int, size: Callable[[int], float | None]) -> list[int]:
    """Which of `count` bars to draw: all, or the largest of each stretch, so that no spike goes missing."""
    step = stretch(count)
    stretches = (range(start, min(start + step, count)) for start in range(0, count, step))
    return [max(places, key=lambda place: abs(size(place) or 0)) for places in stretches]


def stretch(count: int) -> int:
    """How many layers one bar stands for."""
    return math.ceil(count / FEW_BARS) if count > MOST_BARS else 1


def stretch_note(count: int) -> str:
    return f"Each bar is the largest of {stretch(count):,} in a row." if count > MOST_BARS else ""


def layer_layout(ids: Sequence[object], y_axis: Json, **more: object) -> Json:
    """Bars stand at their places from 0, and the axis shows their `ids`."""
    steps = (step * 10**power for power in range(9) for step in (1, 2, 5))
    places = range(0, len(ids), next(step for step in steps if len(ids) <= 12 * step))
    x_axis = {
        "title": {"text": "node"},
        "range": [-0.6, len(ids) - 0.4],
        "tickvals": list(places),
        "ticktext": [str(ids[place]) for place in places],
    }
    return {"xaxis": x_axis, "yaxis": y_axis, "showlegend": True, **more}


def rows_axis(names: list[str]) -> Json:
    """A row for each name, from the top down."""
    return {"tickvals": list(range(len(names))), "ticktext": names, "range": [len(names) - 0.5, -0.7]}


def bar_width(count: int) -> float:
    return 0.8 if count <= 150 else stretch(count)


def limit_line(axis: str, value: float, text: str, anchor: str = "right") -> Json:
    """A dashed line across the chart at `value` on the axis "x" or "y". Plotly cuts its text at the chart's edge."""
    across = "y" if axis == "x" else "x"
    place = {"textposition": "end", "textangle": 0, "yanchor": "bottom", "xanchor": anchor}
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
