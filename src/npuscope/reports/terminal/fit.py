"""Every chip side by side, ending on the answer."""

from collections.abc import Iterable, Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from npuscope.reports.optimization import next_step
from npuscope.reports.terminal.parts import VERDICT_STYLES, command, facts, table, text
from npuscope.reports.wording import has_time
from npuscope.results.fit import ChipFit, Fit
from npuscope.trust import effect_on, gravest_first
from npuscope.units import UNKNOWN, format_bytes, format_ms

_OBSTACLES = {"runtime": "cannot run", "ram": "RAM", "flash": "flash"}
_BECOMES = "\u2192"


def fit_view(fit: Fit, path: str | None = None) -> RenderableType:
    """`path` is the model as the user typed it."""
    header = [
        ("Model", f"{fit.model.name}, {format_bytes(fit.model.size_bytes)}"),
        (
            "Budget",
            "none: the verdict is about memory alone" if fit.budget_ms is None else format_ms(fit.budget_ms),
        ),
    ]
    if fit.reserve_bytes:
        header.append(("Reserve", f"{format_bytes(fit.reserve_bytes)} of RAM"))
    notes = [text(note, "dim") for note in _notes(fit)]
    answers: list[RenderableType] = [text(_answer(fit), "bold")]
    if step := next_step(fit, path):
        answers += [text(step[0], "bold"), command(step[1])]
    return Group(facts(header), text(""), chips_table(fit.targets), text(""), *notes, *answers)


def chips_table(chips: Iterable[ChipFit]) -> RenderableType:
    numbers = ("Est. ms", "Range", "Arena", "Fallbacks")
    rows = table("Target", "Engine", *numbers, "Verdict", right=numbers, wrap=("Verdict",))
    for row in chips:
        rows.add_row(
            row.target + "*" * row.derived,
            row.engine.upper() + (f" x{row.threads}" if row.threads > 1 else ""),
            *_time(row),
            format_bytes(row.memory.arena_bytes),
            str(row.fallbacks) if row.engine != "cpu" or row.fallbacks else "",
            _verdicts(row),
        )
    return rows


def row_line(row: ChipFit) -> str:
    ms = _time(row)[0]
    return f"{row.target}: {_verdict(row)}" + f", {ms} ms on its {row.engine.upper()}" * (
        ms not in ("", UNKNOWN)
    )


def _figure(ms: float | None) -> str:
    """Three digits, which is more than an estimate can promise."""
    return UNKNOWN if ms is None else f"{ms:,.0f}" if ms >= 99.95 else f"{ms:#.3g}"


def _verdicts(row: ChipFit) -> Text:
    ahead = row.optimized.verdict if row.optimized else row.verdict
    if ahead == row.verdict:
        return text(_verdict(row), VERDICT_STYLES[row.verdict])
    return Text.assemble(
        (row.verdict, VERDICT_STYLES[row.verdict]), (f" {_BECOMES} {ahead}", VERDICT_STYLES[ahead])
    )


def _time(row: ChipFit) -> tuple[str, str]:
    """The estimate and its range."""
    latency, effect = row.latency, effect_on("time", row.warnings)
    if not has_time(row):
        return "", ""
    if latency.ms is None or effect == "lower_bound":
        least = latency.lower_bound_ms or latency.ms
        return UNKNOWN, f"at least {_figure(least)}" if least else ""
    mark = "?" * (effect == "doubtful")
    return _figure(latency.ms) + mark, f"{_figure(latency.low_ms)} - {_figure(latency.high_ms)}"


def _verdict(row: ChipFit) -> str:
    causes = ["runtime"] if "runtime" in row.obstacles else row.obstacles
    return f"{row.verdict}: {', '.join(_OBSTACLES[each] for each in causes)}" if causes else row.verdict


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
    if any(row.optimized and row.optimized.verdict != row.verdict for row in fit.targets):
        yield f"{_BECOMES} After the changes that need no retraining."
    timed = [row for row in fit.targets if row.latency.ms]
    if chosen := next(
        (row.target for verdict in ("pass", "close") for row in timed if row.verdict == verdict), None
    ):
        yield f"For its layers and fallbacks: npuscope estimate MODEL --target {chosen}"


def _answer(fit: Fit) -> str:
    if row := next((row for row in fit.targets if row.target == fit.smallest), None):
        return f"Smallest chip that passes: {row.target} ({row.name}), on its {row.engine.upper()}."
    if any(row.verdict == "close" for row in fit.targets):
        return "No chip passes for certain. Measure one that is close."
    if any(row.verdict == "unknown" for row in fit.targets):
        return "No chip passes for certain, because a figure is unknown or in doubt."
    return "No chip passes."
