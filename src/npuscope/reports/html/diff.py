"""A diff in HTML."""

from markupsafe import Markup

from npuscope.reports import decisions
from npuscope.reports.html.charts import Chart, Json, hover
from npuscope.reports.html.page import fragment, whole_page
from npuscope.reports.wording import kind_text
from npuscope.results.diff import ComparedRun, Diff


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
        # Overlaid bars would each grow to the distance between the bars of their own colour.
        data = [bars | {"width": 1 - _gap(len(rows))} for bars in data]
        charts.append(Chart("Change by layer", data, _layout(len(rows), f"B - A, {unit}", "overlay")))
    if rows:
        numbered = list(enumerate(rows, 1))
        data = [
            _bars(f"A, {kind_text(diff.a.latency)}", "--stage-0", numbered, 0),
            _bars(f"B, {kind_text(diff.b.latency)}", "--accent", numbered, 1),
        ]
        charts.append(Chart("Both runs by layer", data, _layout(len(rows), unit, "group")))
    return fragment("diff.html", diff=diff, decisions=decisions, rows=rows, charts=charts, unit=unit)


def diff_html(diff: Diff) -> str:
    return whole_page("Comparison", f"{_title(diff.a)} \u2192 {_title(diff.b)}", diff_fragment(diff))


def _title(run: ComparedRun) -> str:
    place = f" on {run.target}" if run.target else ""
    return run.name or f"{run.model.name or run.id}, {kind_text(run.latency)}{place}"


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


def _gap(count: int) -> float:
    return 0.2 if count <= 150 else 0


def _layout(count: int, unit: str, mode: str) -> Json:
    return {
        "xaxis": {
            "title": {"text": "layer"},
            "range": [0.4, count + 0.6],
            "dtick": 1 if count < 20 else None,
        },
        "yaxis": {"title": {"text": unit}},
        "barmode": mode,
        "bargap": _gap(count),
        "showlegend": True,
    }
