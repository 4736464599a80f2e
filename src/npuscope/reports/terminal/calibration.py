"""A refit's errors, before and after."""

from rich.console import Group, RenderableType

from npuscope.reports.terminal.hints import Asked, hint
from npuscope.reports.terminal.parts import facts, table, text
from npuscope.results.calibration import Calibration
from npuscope.units import UNKNOWN, format_ms


def calibration_view(result: Calibration, asked: Asked) -> RenderableType:
    numbers = ("Measured", "Before", "After")
    rows = table("Run", "Model", "Engine", *numbers, right=numbers, wrap=("Model",))
    for run in result.runs:
        errors = (
            UNKNOWN if ms is None else f"{ms / run.measured_ms - 1:+.0%}"
            for ms in (run.before_ms, run.after_ms)
        )
        rows.add_row(run.id, run.model, run.engine.upper(), format_ms(run.measured_ms), *errors)
    after = UNKNOWN if result.error_after is None else f"{result.error_after:.1%}"
    summary = [
        ("Median error", f"{result.error_before:.1%} before, {after} after (each model left out in turn)")
    ]
    if result.path:
        summary.append(("Saved", result.path))
    use = hint("Estimate with it:", asked.next("estimate", "--target", result.target))
    return Group(rows, text(""), facts(summary), *([use] if result.path else []))
