"""A workload on every chip, ending on the answer."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from npuscope.reports import workload
from npuscope.reports.decisions import check_text
from npuscope.reports.tables.comparison import gate_table
from npuscope.reports.terminal.parts import VERDICT_STYLES, facts, text
from npuscope.reports.terminal.tables import table_section, table_view
from npuscope.reports.wording import count_text
from npuscope.results.fit import BEST_FIRST
from npuscope.results.workload import ChipLoad, WorkloadCheck, WorkloadFit

_MOST_ROWS = 10


def workload_view(fit: WorkloadFit) -> RenderableType:
    chip = workload.chosen_chip(fit)
    return Group(
        facts(workload.workload_facts(fit)),
        Text(),
        table_view(workload.chip_table(fit)),
        table_section(workload.power_table(fit)),
        *_models(chip),
        Text(),
        facts(workload.chip_facts(chip, fit)),
        Text(),
        *([text("For another chip's models and reasons, add --target.", "dim")] if fit.targets[1:] else []),
        text(workload.answer_text(fit), "bold"),
    )


def _models(chip: ChipLoad) -> Iterator[RenderableType]:
    models = chip.models
    if len(models) > _MOST_ROWS:
        models = sorted(models, key=lambda each: (-BEST_FIRST.index(each.verdict), each.deadline_ms))
    yield table_section(workload.model_table(chip, models[:_MOST_ROWS]))
    if rest := models[_MOST_ROWS:]:
        yield text(f"--json and --html also give the {count_text(len(rest), 'model')} with more room.", "dim")


def workload_check_view(check: WorkloadCheck) -> RenderableType:
    shown = check.gates
    if len(shown) > _MOST_ROWS:
        shown = sorted(shown, key=lambda gate: ("fail", "inconclusive", "pass").index(gate.verdict))[
            :_MOST_ROWS
        ]
    hidden = len(check.gates) - len(shown)
    verdict = text(check.verdict.upper(), f"bold {VERDICT_STYLES[check.verdict]}")
    return Group(
        facts(workload.workload_facts(check.workload)),
        Text(),
        table_view(gate_table(check.model_copy(update={"gates": shown}))),
        *([text(f"--json and --markdown also give {hidden} more.", "dim")] if hidden else []),
        Text(),
        Text.assemble(verdict, f": {check_text(check)}"),
    )
