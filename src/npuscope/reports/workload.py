"""A workload in words and tables, so that the terminal, Markdown and the web all say the same thing."""

import re
from collections.abc import Callable, Sequence

from npuscope.options import POWER, worded
from npuscope.reports import markdown
from npuscope.reports.energy import life_text, power_text, ranged
from npuscope.reports.tables import Column, Remark, Table, of_rows
from npuscope.reports.tables.comparison import gate_table
from npuscope.reports.tables.fit import verdict_column, verdict_text
from npuscope.reports.wording import Facts, has_time, qualified, size_text, threads_text
from npuscope.results.fit import BEST_FIRST
from npuscope.results.workload import ChipLoad, ModelFit, WorkloadCheck, WorkloadFit
from npuscope.trust import effect_on
from npuscope.units import UNKNOWN, count_text, format_bytes, format_figure

_ORDERS = {"fifo": "in the order of their requests", "priority": "the tightest limit first"}
_PERCENT = ((0.01, "%"),)


def workload_facts(fit: WorkloadFit) -> Facts:
    models = count_text(len(fit.targets[0].models), "model")
    name = "" if fit.name == "workload" else f"{fit.name}: "
    facts = [("Workload", f"{name}{models}, one at a time, {_ORDERS[fit.scheduling]}")]
    if fit.reserve_bytes:
        facts.append(("Reserve", f"{format_bytes(fit.reserve_bytes)} of RAM"))
    return facts


def chosen_chip(fit: WorkloadFit) -> ChipLoad:
    """The one to show in detail: the smallest of those with the best verdict."""

    def merit(chip: ChipLoad) -> tuple[int, bool, float]:
        miss = (chip.load or 0) * (chip.verdict == "fail")
        return BEST_FIRST.index(chip.verdict), chip.runnable is False or not chip.memory.fits, miss

    return min(fit.targets, key=merit)


def answer_text(fit: WorkloadFit) -> str:
    chip = chosen_chip(fit)
    if chip.verdict == "pass":
        return f"Smallest chip that passes: {chip.target} ({chip.name})."
    return (
        f"No chip passes{'' if chip.verdict == 'fail' else ' for certain'}. On {chip.target}: {chip.reason}"
    )


def load_text(chip: ChipLoad) -> str:
    if chip.load is None and chip.load_low:
        return f"{UNKNOWN}, at least {ranged(chip.load_low, None, None, _PERCENT)}"
    return qualified(ranged(chip.load, chip.load_low, chip.load_high, _PERCENT), "time", chip.warnings)


def chip_facts(chip: ChipLoad, fit: WorkloadFit) -> Facts:
    memory = chip.memory
    arenas = f"{size_text(chip.separate_arena_bytes, chip.warnings)} separate"
    if chip.shared_arena_bytes is not None and chip.models[1:]:
        arenas += f", or {format_bytes(chip.shared_arena_bytes)} shared"
    ram = f"{format_bytes(chip.ram_bytes)} of {format_bytes(memory.ram_limit_bytes)}"
    limit = f" of {format_bytes(memory.flash_limit_bytes)}" if memory.flash_limit_bytes else ""
    facts = [
        ("Load", load_text(chip)),
        ("Arenas", arenas),
        ("RAM", f"{ram}, with one shared arena" if chip.arenas == "shared" else ram),
        ("Flash", size_text(memory.flash_bytes, chip.warnings) + limit),
        ("Mean power", ", ".join(filter(None, (_power(chip), chip.power_scope)))),
    ]
    if fit.battery_mwh:
        facts.append(("Battery", f"{_life(chip)} on {format_figure(fit.battery_mwh)} mWh"))
    return facts


def _power(chip: ChipLoad) -> str:
    if chip.power_missing:
        where = worded(f"[power.{chip.target}]", str(POWER))
        return f"{UNKNOWN}: give {', '.join(chip.power_missing)} under {where}"
    figure = power_text(chip.average_mw, chip.average_low_mw, chip.average_high_mw)
    return figure if chip.average_mw is None else qualified(figure, "time", chip.warnings)


def _life(chip: ChipLoad) -> str:
    figure = life_text(chip.battery_hours, chip.battery_low_hours, chip.battery_high_hours)
    return figure if chip.battery_hours is None else qualified(figure, "time", chip.warnings)


def chip_table(fit: WorkloadFit) -> Table:
    chips = fit.targets
    remarks = [[Remark(each.message) for each in chip.warnings] for chip in chips]

    def percents(title: str, shares: Sequence[float | None]) -> Column:
        return Column(title, [_percent(share) if share else "" for share in shares], "number", shares)

    def sizes(title: str, sizes_bytes: Sequence[int | None], notes: Sequence[str] = ()) -> Column:
        return Column(title, [*map(format_bytes, sizes_bytes)], "number", sizes_bytes, notes=notes)

    columns = [
        Column("Chip", [chip.name for chip in chips], as_text=[Column("Target", [c.target for c in chips])]),
        percents("CPU %", [chip.cpu_load for chip in chips]),
        percents("NPU %", [chip.npu_load for chip in chips]),
        *([percents("GPU %", [c.gpu_load for c in chips])] if any(c.gpu_load for c in chips) else []),
        Column("Load %", [*map(_load_range, chips)], "number", [chip.load for chip in chips]),
        sizes("RAM", [c.ram_bytes for c in chips], ["shared arena" * (c.arenas == "shared") for c in chips]),
        sizes("Flash", [chip.memory.flash_bytes for chip in chips]),
        verdict_column(chips, [*map(verdict_text, chips)], "prose"),
        Column("Why", [chip.reason for chip in chips], "prose", remarks=remarks, as_text=()),
    ]
    return Table("Chips, smallest first", columns, tags=[[chip.verdict] for chip in chips])


def _percent(share: float) -> str:
    return "<0.1" if share < 0.001 else format_figure(share * 100, 100)


def _load_range(chip: ChipLoad) -> str:
    if chip.load_low is None or chip.load_high is None:
        return f"over {_percent(chip.load_low)}" if chip.load_low else ""
    low, high = _percent(chip.load_low), _percent(chip.load_high)
    return (high if low == high else f"{low} - {high}") + "?" * (effect_on("time", chip.warnings) != "note")


def power_table(fit: WorkloadFit) -> Table:
    """In order of size, since the figures cover unlike things and must not be ranked."""
    chips = [chip for chip in fit.targets if chip.average_mw is not None and fit.targets[1:]]

    def figures(title: str, text: Callable[[ChipLoad], str]) -> Column:
        """One line of text has no room for the ranges."""
        cells = [*map(text, chips)]
        brief = [re.sub(r" \(.*\)", "", cell) for cell in cells]
        return Column(title, cells, "number", as_text=[Column(title, brief, "number")])

    columns = [
        Column("Target", [chip.target for chip in chips]),
        figures("Mean power", _power),
        *([figures("Battery", _life)] if fit.battery_mwh else []),
        Column("Covers", [chip.power_scope or "" for chip in chips], "prose"),
    ]
    return Table("Power, where it is known", columns)


def model_table(chip: ChipLoad, models: Sequence[ModelFit] | None = None) -> Table:
    models = chip.models if models is None else models
    rows = [
        (
            each.name,
            threads_text(each.engine.upper(), each.threads),
            f"{each.rate_hz:.3g}" if each.rate_hz < 100 else f"{each.rate_hz:,.0f}",
            format_figure(each.latency.ms) if each.latency.ms and has_time(each) else UNKNOWN,
            _response(each, chip),
            format_figure(each.deadline_ms),
        )
        for each in models
    ]
    headings = ("Model", "Engine", "Hz", "Alone, ms", "Worst response, ms", "Limit, ms")
    verdicts = [each.verdict for each in models]
    columns = [*of_rows("", headings, rows, numbers=range(2, 6)).columns]
    return Table(f"On the {chip.name}", [*columns, Column("Verdict", verdicts, "badge", tones=verdicts)])


def _response(model: ModelFit, chip: ChipLoad) -> str:
    if model.response_ms is None:
        return "piles up" if chip.load is not None else UNKNOWN
    return qualified(
        ranged(model.response_ms, model.response_low_ms, model.response_high_ms), "time", chip.warnings
    )


def check_markdown(check: WorkloadCheck) -> str:
    fit = check.workload
    return markdown.document(
        [f"# npuscope check: {check.verdict}"],
        markdown.facts("", workload_facts(fit)),
        markdown.table(gate_table(check)),
        markdown.warnings(check.warnings),
        *(
            (*markdown.table(model_table(chip)), *markdown.facts("", chip_facts(chip, fit)))
            for chip in fit.targets
        ),
    )
