"""Every chip side by side, in HTML."""

import math

from markupsafe import Markup

from npuscope.reports.html.charts import Chart, Json, hover, label, limit_line, rows_axis
from npuscope.reports.html.page import fragment, whole_page
from npuscope.reports.optimization import next_step
from npuscope.reports.tables.fit import chip_table, no_chip_text
from npuscope.reports.wording import engine_text, has_time, total_text
from npuscope.results.fit import ChipFit, Fit
from npuscope.units import format_budget

_COLOURS = {"pass": "--good", "close": "--warn", "fail": "--bad", "unknown": "--muted"}


def fit_fragment(fit: Fit, path: str | None = None, *, with_command: bool = True) -> Markup:
    """`path` is the model as the user typed it, for the command that optimises it."""
    return fragment(
        "fit.html",
        fit=fit,
        smallest=next((chip for chip in fit.targets if chip.target == fit.smallest), None),
        no_chip=no_chip_text(fit),
        close=[chip.name for chip in fit.targets if chip.verdict == "close"],
        step=next_step(fit, path),
        with_command=with_command,
        chart=_chart(fit),
        chips=chip_table(fit.targets, fit.budget_ms),
    )


def fit_html(fit: Fit, path: str | None = None) -> str:
    return whole_page("Which chip", fit.model.name or "Model", fit_fragment(fit, path))


def _known_ms(chip: ChipFit) -> float | None:
    return (chip.latency.ms or chip.latency.lower_bound_ms) if has_time(chip) else None


def _chart(fit: Fit) -> Chart | None:
    timed = filter(has_time, fit.targets)
    times = [ms for c in timed for ms in (_known_ms(c), c.latency.low_ms, c.latency.high_ms) if ms]
    if not times:
        return None
    if fit.budget_ms:
        times.append(fit.budget_ms)
    low, high = math.log10(min(times)) - 0.15, math.log10(max(times)) + 0.15
    steps = (1,) if high - low > 4 else (1, 2, 5)
    ticks = [step * 10.0**power for power in range(math.floor(low), math.ceil(high)) for step in steps]
    names = [f"{label(chip.name)} \u00b7 {chip.engine.upper()}" for chip in fit.targets]
    budget = fit.budget_ms
    anchor = "left" if budget and math.log10(budget) < (low + high) / 2 else "right"
    layout = {
        "height": 130 + 28 * len(names),
        "showlegend": True,
        "legend": {"orientation": "h", "x": 0, "y": 1 + 0.7 / len(names), "yanchor": "bottom"},
        "xaxis": {
            "type": "log",
            "title": {"text": "ms, logarithmic"},
            "range": [low, high],
            "tickvals": ticks,
            "ticktext": [f"{tick:,.10g}" for tick in ticks],
            "showgrid": True,
        },
        "yaxis": rows_axis(names),
        "shapes": [limit_line("x", budget, f"budget {format_budget(budget)}", anchor)] if budget else [],
    }
    note = "Each bar should hold the true time four times in five."
    if any(chip.latency.ms is None for chip in fit.targets):
        note += " A triangle is a lower bound."
    if any(chip.memory.fits is False for chip in fit.targets):
        note += " A hollow mark is a chip with too little memory."
    data = [_points(fit, verdict) for verdict in _COLOURS if any(c.verdict == verdict for c in fit.targets)]
    return Chart("Estimated latency by chip", data, layout, note)


def _points(fit: Fit, verdict: str) -> Json:
    chips = {
        place: (chip, ms)
        for place, chip in enumerate(fit.targets)
        if chip.verdict == verdict and (ms := _known_ms(chip))
    }
    symbols = [
        ("triangle-right" if chip.latency.ms is None else "circle") + "-open" * (chip.memory.fits is False)
        for chip, _ in chips.values()
    ]
    return {
        "type": "scatter",
        "mode": "markers",
        "name": verdict,
        "x": [ms for _, ms in chips.values()],
        "y": list(chips),
        "marker": {"color": _COLOURS[verdict], "size": 11, "symbol": symbols, "line": {"width": 0}},
        "error_x": {
            "array": [(chip.latency.high_ms or ms) - ms for chip, ms in chips.values()],
            "arrayminus": [ms - (chip.latency.low_ms or ms) for chip, ms in chips.values()],
            "color": _COLOURS[verdict],
            "thickness": 2,
            "width": 4,
        },
        "hovertext": [
            hover(
                chip.name,
                engine_text(chip.engine, chip.accelerator),
                total_text(chip, budget_ms=fit.budget_ms),
                chip.reason,
            )
            for chip, _ in chips.values()
        ],
    }
