"""Every chip side by side, ending on the answer."""

from collections.abc import Iterator

from rich.console import Group, RenderableType

from npuscope.reports.terminal.parts import VERDICT_STYLES, facts, table, text
from npuscope.results.fit import ChipFit, Fit
from npuscope.units import UNKNOWN, format_bytes, format_ms

# The table itself shows these, or they are the model's and are printed once.
_SHOWN_CODES = ("ram_exceeded", "flash_exceeded", "no_measurements")


def fit_view(fit: Fit) -> RenderableType:
    header = [
        ("Model", f"{fit.model.name}, {format_bytes(fit.model.size_bytes)}"),
        (
            "Budget",
            "none: the verdict is about memory alone" if fit.budget_ms is None else format_ms(fit.budget_ms),
        ),
    ]
    if fit.reserve_bytes:
        header.append(("Reserve", f"{format_bytes(fit.reserve_bytes)} of RAM"))
    numbers = ("Est. ms", "Range", "Arena", "Fallbacks")
    rows = table("Target", "Engine", *numbers, "Verdict", right=numbers, wrap=("Verdict",))
    for row in fit.targets:
        latency = row.latency
        rows.add_row(
            row.target + "*" * _warned(row, "no_measurements"),
            row.engine.upper() + (f" x{row.threads}" if row.threads > 1 else ""),
            _figure(latency.ms),
            f"{_figure(latency.low_ms)} - {_figure(latency.high_ms)}" if latency.ms else _at_least(row),
            format_bytes(row.memory.arena_bytes),
            str(row.fallbacks) if row.engine != "cpu" or row.fallbacks else "",
            text(_verdict(row), VERDICT_STYLES[row.verdict]),
        )
    notes = [text(note, "dim") for note in _notes(fit)]
    return Group(facts(header), text(""), rows, text(""), *notes, text(_answer(fit), "bold"))


def _figure(ms: float | None) -> str:
    """Three digits, which is more than an estimate can promise."""
    return UNKNOWN if ms is None else f"{ms:,.0f}" if ms >= 99.95 else f"{ms:#.3g}"


def _at_least(row: ChipFit) -> str:
    return f"at least {_figure(row.latency.lower_bound_ms)}" if row.latency.lower_bound_ms else ""


def _warned(row: ChipFit, code: str) -> bool:
    return any(warning.code == code for warning in row.warnings)


def _verdict(row: ChipFit) -> str:
    short = [
        name for name, code in (("RAM", "ram_exceeded"), ("flash", "flash_exceeded")) if _warned(row, code)
    ]
    return f"{row.verdict}: {', '.join(short)}" if short else row.verdict


def _notes(fit: Fit) -> Iterator[str]:
    chips: dict[str, list[str]] = {}
    for row in fit.targets:
        for warning in row.warnings:
            if warning.code not in _SHOWN_CODES and warning not in fit.warnings:
                chips.setdefault(warning.message, []).append(row.target)
    for message, names in chips.items():
        yield message if len(names) == len(fit.targets) else f"{', '.join(names)}: {message}"
    if any(_warned(row, "no_measurements") for row in fit.targets):
        yield "* No measurements of its own: derived from a sibling, with a wider range."
    if chosen := fit.smallest or next((row.target for row in fit.targets if row.verdict == "close"), None):
        yield f"For its layers and fallbacks: npuscope estimate MODEL --target {chosen}"


def _answer(fit: Fit) -> str:
    if row := next((row for row in fit.targets if row.target == fit.smallest), None):
        return f"Smallest chip that passes: {row.target} ({row.name}), on its {row.engine.upper()}."
    if any(row.verdict == "close" for row in fit.targets):
        return "No chip passes for certain. Measure one that is close."
    if any(row.verdict == "unknown" for row in fit.targets):
        return "No chip passes for certain, because the total is unknown."
    return "No chip passes."
