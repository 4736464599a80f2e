"""Every chip side by side, ending on the answer."""

from collections.abc import Iterator

from rich.console import Group, RenderableType

from npuscope.reports.optimization import next_step
from npuscope.reports.tables.fit import (
    BECOMES,
    brief_time,
    changes_verdict,
    chip_table,
    no_chip_text,
    verdict_text,
)
from npuscope.reports.terminal.parts import command, facts, text
from npuscope.reports.terminal.tables import table_view
from npuscope.results.fit import ChipFit, Fit
from npuscope.trust import gravest_first
from npuscope.units import UNKNOWN, format_budget, format_bytes


def fit_view(fit: Fit, path: str | None = None) -> RenderableType:
    """`path` is the model as the user typed it."""
    header = [
        ("Model", f"{fit.model.name}, {format_bytes(fit.model.size_bytes)}"),
        (
            "Budget",
            "none: the verdict is about memory alone"
            if fit.budget_ms is None
            else format_budget(fit.budget_ms),
        ),
    ]
    if fit.reserve_bytes:
        header.append(("Reserve", f"{format_bytes(fit.reserve_bytes)} of RAM"))
    notes = [text(note, "dim") for note in _notes(fit)]
    answers: list[RenderableType] = [text(_answer(fit), "bold")]
    if step := next_step(fit, path):
        answers += [text(step[0], "bold"), command(step[1])]
    return Group(facts(header), text(""), table_view(chip_table(fit.targets)), text(""), *notes, *answers)


def row_line(row: ChipFit) -> str:
    ms = brief_time(row)[0]
    time = "" if ms in ("", UNKNOWN) else f", {ms} ms on its {row.engine.upper()}"
    return f"{row.target}: {verdict_text(row)}{time}"


def _notes(fit: Fit) -> Iterator[str]:
    chips: dict[str, list[str]] = {}
    for row in fit.targets:
        for warning in gravest_first(row.warnings):
            # The table shows what the other notes say, in its ranges and verdicts.
            matters = warning.effect != "note" or "layers" in warning.affects
            if matters and warning not in fit.warnings:
                chips.setdefault(warning.message, []).append(row.target)
    for message, names in chips.items():
        yield message if len(names) == len(fit.targets) else f"{', '.join(names)}: {message}"
    if any(row.derived for row in fit.targets):
        yield "* No measurements of its own: derived from a sibling, with a wider range."
    if any(map(changes_verdict, fit.targets)):
        yield f"{BECOMES} After the changes that need no retraining."
    timed = [row for row in fit.targets if row.latency.ms]
    if chosen := next(
        (row.target for verdict in ("pass", "close") for row in timed if row.verdict == verdict), None
    ):
        yield f"For its layers and fallbacks: npuscope estimate MODEL --target {chosen}"


def _answer(fit: Fit) -> str:
    if row := next((row for row in fit.targets if row.target == fit.smallest), None):
        return f"Smallest chip that passes: {row.target} ({row.name}), on its {row.engine.upper()}."
    return no_chip_text(fit)
