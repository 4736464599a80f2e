"""A diff in HTML."""

from markupsafe import Markup

from npuscope.reports import decisions
from npuscope.reports.html.charts import Chart, Json, hover
from npuscope.reports.html.page import fragment, whole_page
from npuscope.results.diff import Diff


def diff_fragment(diff: Diff) -> Markup:
    rows = decisions.layer_rows(diff)
    unit = "cycles" if decisions.in_cycles(diff) else "ms"
    charts = []
    if any(row.delta for row in rows):
        ways = (("slower in B", "--bad", 1), ("faster in B", "--good", -1))
        data = [
            _bars(name, colour, [(n, row) for n, row in enumerate(rows, 1) if (row.delta or 0) * sign > 0], 2)
            for name, colour, sign in ways
        ]
        charts.append(Chart("Change by layer", data, _layout(len(rows), f"B - A, {unit}", "overlay")))
    if rows:
        numbered = list(enumerate(rows, 1))
        data = [_bars("A", "--stage-0", numbered, 0), _bars("B", "--accent", numbered, 1)]
        charts.append(Chart("Both runs by layer", data, _layout(len(rows), unit, "group")))
    return fragment("diff.html", diff=diff, decisions=decisions, rows=rows, charts=charts, unit=unit)


def diff_html(diff: Diff) -> str:
    names = (
        run.name or f"{run.model.name or run.id} on {run.target or 'unknown'}" for run in (diff.a, diff.b)
    )
    return whole_page("Comparison", " \u2192 ".join(names), diff_fragment(diff))


def _bars(name: str, colour: str, rows: list[tuple[int, decisions.LayerRow]], column: int) -> Json:
    def lines(row: decisions.LayerRow) -> list[str]:
        return [f"{side}: {text}" for side, text in zip(("A", "B", "B - A"), row.texts, strict=True) if text]

    return {
        "type": "bar",
        "name": name,
        "x": [number for number, _ in rows],
        "y": [row.costs[column] for _, row in rows],
        "hovertext": [hover(row.name, f"{row.op}, {row.unit}, {row.change}", *lines(row)) for _, row in rows],
        "marker": {"color": colour},
    }


def _layout(count: int, unit: str, mode: str) -> Json:
    return {
        "xaxis": {
            "title": {"text": "layer"},
            "range": [0.4, count + 0.6],
            "dtick": 1 if count < 20 else None,
        },
        "yaxis": {"title": {"text": unit}},
        "barmode": mode,
        "bargap": 0.2 if count <= 150 else 0,
        "showlegend": True,
    }
