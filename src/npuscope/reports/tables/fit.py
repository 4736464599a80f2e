"""The table of every chip side by side."""

from collections.abc import Sequence

from npuscope.profile import Notice
from npuscope.reports.tables import EFFECT_TONES, Column, Kind, Remark, Table
from npuscope.reports.wording import (
    engine_text,
    has_time,
    labelled,
    range_text,
    size_text,
    threads_text,
    total_text,
)
from npuscope.results.fit import BEST_FIRST, ChipFit, Fit
from npuscope.results.workload import ChipLoad
from npuscope.trust import effect_on
from npuscope.units import UNKNOWN, format_bytes, format_figure

BECOMES = "\u2192"

_OBSTACLES = {"runtime": "cannot run", "ram": "RAM", "flash": "flash"}


def chip_table(chips: Sequence[ChipFit], budget_ms: float | None = None) -> Table:
    shown = [str(chip.fallbacks) if chip.engine != "cpu" or chip.fallbacks else "" for chip in chips]
    remarks = [_remarks(chip.warnings, chip.reason) for chip in chips]
    columns = [
        _chips(chips),
        _times(chips, budget_ms),
        _arenas(chips),
        Column("Fallbacks", shown, "number", [chip.fallbacks for chip in chips], is_extra=True),
        verdict_column(chips, [*map(_verdicts_text, chips)]),
        *([_outlooks(chips, budget_ms)] if any(chip.optimized for chip in chips) else []),
        Column("Why", [chip.reason for chip in chips], "prose", remarks=remarks, as_text=()),
    ]
    return Table("Chips, smallest first", columns, tags=[[chip.verdict] for chip in chips])


def no_chip_text(fit: Fit) -> str:
    """The answer when no chip passes."""
    verdicts = {chip.verdict for chip in fit.targets}
    if "close" in verdicts:
        return "No chip passes for certain. Measure one that is close."
    if "unknown" in verdicts:
        return "No chip passes for certain, because a figure is unknown or in doubt."
    return "No chip passes."


def nearest_chip(fit: Fit) -> ChipFit:
    """The smallest that passes or is close. Failing that, the fastest of those that hold the model."""

    def distance(chip: ChipFit) -> tuple[int, bool, bool, float]:
        is_late = chip.verdict == "fail" and not chip.obstacles
        ms = (chip.latency.ms or chip.latency.lower_bound_ms or 0) if is_late else 0
        return BEST_FIRST.index(chip.verdict), chip.runnable is False, chip.memory.fits is False, ms

    return min(fit.targets, key=distance)


def _chips(chips: Sequence[ChipFit]) -> Column:
    ids = Column("Target", [f"{chip.target}*" if chip.derived else chip.target for chip in chips])
    engines = Column("Engine", [threads_text(chip.engine.upper(), chip.threads) for chip in chips])
    notes = [threads_text(engine_text(chip.engine, chip.accelerator), chip.threads) for chip in chips]
    return Column("Chip", [chip.name for chip in chips], notes=notes, as_text=[ids, engines])


def _times(chips: Sequence[ChipFit], budget_ms: float | None) -> Column:
    brief = [_brief_time(chip, budget_ms) for chip in chips]
    return Column(
        "Estimate",
        [total_text(chip, with_range=False, budget_ms=budget_ms) for chip in chips],
        "number",
        [chip.latency.ms if has_time(chip) else None for chip in chips],
        notes=[(has_time(chip) and range_text(chip.latency, budget_ms)) or "" for chip in chips],
        as_text=[
            Column("Est. ms", [ms for ms, _ in brief], "number"),
            Column("Range", [span for _, span in brief], "number"),
        ],
    )


def _brief_time(chip: ChipFit, budget_ms: float | None) -> tuple[str, str]:
    """The estimate and its range, in milliseconds."""
    latency, effect = chip.latency, effect_on("time", chip.warnings)
    if not has_time(chip):
        return "", ""
    if latency.ms is None or effect == "lower_bound":
        least = latency.lower_bound_ms or latency.ms
        return UNKNOWN, f"over {format_figure(least, budget_ms)}" if least else ""
    mark = "?" if effect == "doubtful" else ""
    ms, low, high = (format_figure(each, budget_ms) for each in (latency.ms, latency.low_ms, latency.high_ms))
    return ms + mark, f"{low}-{high}"


def _arenas(chips: Sequence[ChipFit]) -> Column:
    sizes = [chip.memory.arena_bytes for chip in chips]
    brief = [
        format_bytes(size) + "?" * (effect_on("memory", chip.warnings) in ("doubtful", "lower_bound"))
        for size, chip in zip(sizes, chips, strict=True)
    ]
    return Column(
        "Arena",
        [size_text(chip.memory.arena_bytes, chip.warnings) for chip in chips],
        "number",
        sizes,
        notes=[f"of {format_bytes(chip.memory.ram_limit_bytes)}" for chip in chips],
        as_text=[Column("Arena", brief, "number", is_extra=True)],
    )


def verdict_column(chips: Sequence[ChipFit | ChipLoad], lines: Sequence[str], kind: Kind = "text") -> Column:
    """`lines` stand for the badges where a row is one line of text."""
    verdicts, notes = [chip.verdict for chip in chips], [*map(_obstacles_text, chips)]
    as_text = [Column("Verdict", lines, kind, tones=verdicts)]
    return Column("Verdict", verdicts, "badge", tones=verdicts, notes=notes, as_text=as_text)


def _verdicts_text(chip: ChipFit) -> str:
    if chip.optimized and changes_verdict(chip):
        return f"{verdict_text(chip)} {BECOMES} {chip.optimized.verdict}"
    return verdict_text(chip)


def changes_verdict(chip: ChipFit) -> bool:
    """Whether optimising the model would."""
    return chip.optimized is not None and chip.optimized.verdict != chip.verdict


def verdict_text(chip: ChipFit | ChipLoad) -> str:
    return ": ".join(filter(None, (chip.verdict, _obstacles_text(chip))))


def _obstacles_text(chip: ChipFit | ChipLoad) -> str:
    causes = ["runtime"] if "runtime" in chip.obstacles else chip.obstacles
    return ", ".join(_OBSTACLES[each] for each in causes)


def _outlooks(chips: Sequence[ChipFit], budget_ms: float | None) -> Column:
    verdicts, notes, remarks = [], [], []
    for each in (chip.optimized for chip in chips):
        verdicts.append(each.verdict if each else "")
        time = each and total_text(each, with_range=False, budget_ms=budget_ms)
        notes.append(f"{time}, {each.engine.upper()}" if each else "")
        sentences = [*(change.message for change in each.changes), each.reason] if each else []
        remarks.append([Remark(sentence) for sentence in sentences])
    return Column("Optimised", verdicts, "badge", tones=verdicts, notes=notes, remarks=remarks, as_text=())


def _remarks(warnings: list[Notice], said: str) -> list[Remark]:
    return [
        Remark(
            each.message if each.effect == "note" else f"{label.capitalize()}: {each.message}",
            EFFECT_TONES[each.effect],
        )
        for label, each in labelled(warnings)
        if each.message not in said
    ]
