"""A diff in HTML."""

from markupsafe import Markup

from npuscope.reports import decisions
from npuscope.reports.html import charts
from npuscope.reports.html.charts import Chart, Json, hover
from npuscope.reports.html.page import fragment, whole_page
from npuscope.reports.tables.comparison import TONES, layer_table, runs_table
from npuscope.reports.wording import kind_text
from npuscope.results.diff import ComparedRun, Diff


def diff_fragment(diff: Diff) -> Markup:
    rows, in_cycles = decisions.layer_rows(diff), decisions.in_cycles(diff)
    unit = "cycles" if in_cycles else "ms"
    return fragment(
        "diff.html",
        diff=diff,
        decisions=decisions,
        tone="close" if diff.verdict == "within_noise" else TONES.get(diff.verdict, ""),
        runs=runs_table({"A": diff.a, "B": diff.b}),
        layers=layer_table(rows, in_cycles=in_cycles),
        charts=[_changes(rows, unit), _both(diff, rows, unit)],
    )


def diff_html(diff: Diff) -> str:
    return whole_page("Comparison", f"{_title(diff.a)} \u2192 {_title(diff.b)}", diff_fragment(diff))


def _title(run: ComparedRun) -> str:
    place = f" on {run.target}" if run.target else ""
    return run.name or f"{run.model.name or run.id}, {kind_text(run.latency)}{place}"


def _changes(rows: list[decisions.LayerRow], unit: str) -> Chart | None:
    if not any(row.delta for row in rows):
        return None
    places = charts.drawn_places(len(rows), lambda place: rows[place].delta)
    data = [
        _bars(name, colour, rows, [at for at in places if (rows[at].delta or 0) * sign > 0], 2)
        | {"width": charts.bar_width(len(rows))}
        for name, colour, sign in (("slower in B", "--bad", 1), ("faster in B", "--good", -1))
    ]
    return _chart("Change by layer", rows, data, f"B - A, {unit}")


def _both(diff: Diff, rows: list[decisions.LayerRow], unit: str) -> Chart | None:
    if not rows:
        return None
    places = charts.drawn_places(len(rows), lambda place: max(cost or 0 for cost in rows[place].costs[:2]))
    half = charts.bar_width(len(rows)) / 2
    data = [
        _bars(f"A, {kind_text(diff.a.latency)}", "--stage-0", rows, places, 0)
        | {"width": half, "offset": -half},
        _bars(f"B, {kind_text(diff.b.latency)}", "--accent", rows, places, 1) | {"width": half, "offset": 0},
    ]
    return _chart("Both runs by layer", rows, data, unit)


def _bars(name: str, colour: str, rows: list[decisions.LayerRow], places: list[int], column: int) -> Json:
    def text(row: decisions.LayerRow) -> str:
        sides = zip(("A", "B", "B - A"), row.texts, strict=True)
        figures = (f"{side}: {figure}" for side, figure in sides if figure)
        return hover(row.name, f"node {row.ids}: {row.op}, {row.unit}, {row.change}", *figures)

    return {
        "type": "bar",
        "name": name,
        "x": places,
        "y": [rows[place].costs[column] for place in places],
        "hovertext": [text(rows[place]) for place in places],
        "marker": {"color": colour},
    }


def _chart(title: str, rows: list[decisions.LayerRow], data: list[Json], unit: str) -> Chart:
    layout = charts.layer_layout([row.ids for row in rows], {"title": {"text": unit}}, barmode="overlay")
    return Chart(title, data, layout, charts.stretch_note(len(rows)))
