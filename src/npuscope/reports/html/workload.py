"""A workload in HTML."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from markupsafe import Markup

from npuscope.reports import workload
from npuscope.reports.html.charts import Chart, Json, hover, label, limit_line, rows_axis
from npuscope.reports.html.page import fragment, whole_page
from npuscope.results.workload import ChipLoad, WorkloadFit
from npuscope.units import format_figure

_MOST_INFERENCES = 400
_LARGEST_LOAD_PERCENT = 150
_UNITS = ("npu", "gpu", "cpu")


class Turn(NamedTuple):
    model: int
    asked_ms: float
    start_ms: float
    end_ms: float


def workload_fragment(fit: WorkloadFit) -> Markup:
    chip = workload.chosen_chip(fit)
    return fragment(
        "workload.html",
        fit=fit,
        chip=chip,
        words=workload,
        load=_load_chart(fit),
        timeline=_timeline(fit, chip),
    )


def workload_html(fit: WorkloadFit) -> str:
    return whole_page("Which chip", fit.name, workload_fragment(fit))


def _load_chart(fit: WorkloadFit) -> Chart | None:
    timed = {row: chip for row, chip in enumerate(fit.targets) if chip.load is not None}
    if not timed:
        return None
    hovers = [hover(chip.name, workload.load_text(chip), chip.reason) for chip in timed.values()]
    shares = {unit: [100 * getattr(chip, f"{unit}_load") for chip in timed.values()] for unit in _UNITS}
    data: list[Json] = [
        {
            "type": "bar",
            "orientation": "h",
            "name": unit.upper(),
            "x": percents,
            "y": list(timed),
            "width": 0.6,
            "marker": {"color": f"--{unit}"},
            "hovertext": hovers,
        }
        for unit, percents in shares.items()
        if any(percents)
    ]
    ends = [[100 * (end or 0) for end in (c.load_low, c.load, c.load_high)] for c in timed.values()]
    data.append(
        {
            "type": "scatter",
            "mode": "markers",
            "showlegend": False,
            "x": [load for _, load, _ in ends],
            "y": list(timed),
            "marker": {"color": "--text", "size": 3},
            "error_x": {
                "array": [high - load for _, load, high in ends],
                "arrayminus": [load - low for low, load, _ in ends],
                "color": "--text",
                "thickness": 1.2,
            },
            "hovertext": hovers,
        }
    )
    highest = max(high for _, _, high in ends)
    layout = {
        "height": 110 + 28 * len(fit.targets),
        "barmode": "stack",
        "showlegend": True,
        "xaxis": {
            "title": {"text": "% of the time"},
            "range": [0, min(highest * 1.05, _LARGEST_LOAD_PERCENT)],
            "showgrid": True,
        },
        "yaxis": rows_axis([label(chip.name) for chip in fit.targets]),
        "shapes": [limit_line("x", 100, "full")] if highest > 100 else [],
    }
    note = "The line is the range."
    if len(timed) < len(fit.targets):
        note += " A chip with no bar has no known time."
    return Chart("Load by chip", data, layout, note)


def turns(chip: ChipLoad, *, by_priority: bool) -> Iterator[Turn]:
    """The inferences of the longest period, if every model asks at its start."""
    periods = [1e3 / each.rate_hz for each in chip.models]
    asked, end_ms, now = [(0.0, at, 0) for at in range(len(periods))], max(periods), 0.0
    while asked:
        now = max(now, asked[0][0])
        request = asked[0]
        if by_priority:
            waiting = (each for each in asked if each[0] <= now)
            request = min(waiting, key=lambda each: (chip.models[each[1]].deadline_ms, each[1]))
        asked.remove(request)
        asked_ms, at, count = request
        if (next_ms := (count + 1) * periods[at]) < end_ms * (1 - 1e-9):
            asked.append((next_ms, at, count + 1))
        asked.sort()
        start_ms, now = now, now + (chip.models[at].latency.ms or 0)
        yield Turn(at, asked_ms, start_ms, now)


def _timeline(fit: WorkloadFit, chip: ChipLoad) -> Chart | None:
    if chip.load is None:
        return None
    shown = list(islice(turns(chip, by_priority=fit.scheduling == "priority"), _MOST_INFERENCES))
    period_ms = max(1e3 / each.rate_hz for each in chip.models)
    is_cut = len(shown) == _MOST_INFERENCES

    def bars(name: str, colour: str, width: float, spans: list[tuple[Turn, float, float]]) -> Json:
        return {
            "type": "bar",
            "orientation": "h",
            "name": name,
            "base": [start for _, start, _ in spans],
            "x": [end - start for _, start, end in spans],
            "y": [turn.model for turn, _, _ in spans],
            "width": width,
            # The outline keeps a short inference in a long period visible.
            "marker": {"color": colour, "line": {"color": colour, "width": 1}},
            "hovertext": [
                hover(
                    chip.models[turn.model].name,
                    f"asks at {format_figure(turn.asked_ms)} ms",
                    f"is answered after {format_figure(turn.end_ms - turn.asked_ms)} ms",
                )
                for turn, _, _ in spans
            ],
        }

    data = []
    for unit in _UNITS:
        if runs := [(t, t.start_ms, t.end_ms) for t in shown if chip.models[t.model].engine == unit]:
            data.append(bars(f"running, {unit.upper()}", f"--{unit}", 0.6, runs))
    if waits := [(turn, turn.asked_ms, turn.start_ms) for turn in shown if turn.start_ms > turn.asked_ms]:
        data.append(bars("waiting", "--muted", 0.12, waits))
    layout = {
        "height": 110 + 28 * len(chip.models),
        "barmode": "overlay",
        "showlegend": True,
        "xaxis": {
            "title": {"text": "ms"},
            "range": [0, max(shown[-1].end_ms, 0 if is_cut else period_ms)],
            "showgrid": True,
        },
        "yaxis": rows_axis([label(each.name, 30) for each in chip.models]),
    }
    note = "Every model asks at the start, and takes its estimated time."
    if is_cut:
        note += f" These are the first {_MOST_INFERENCES} inferences."
    return Chart(f"One period on the {chip.name}", data, layout, note)
