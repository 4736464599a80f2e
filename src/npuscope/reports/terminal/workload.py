"""A workload on every chip, after the answer."""

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from npuscope.reports import workload
from npuscope.reports.terminal.check import gates_view
from npuscope.reports.terminal.folding import Folded
from npuscope.reports.terminal.hints import Asked, hint
from npuscope.reports.terminal.parts import facts, text
from npuscope.reports.terminal.tables import table_section, table_view
from npuscope.results.fit import BEST_FIRST
from npuscope.results.workload import ModelFit, WorkloadCheck, WorkloadFit


def workload_view(fit: WorkloadFit, asked: Asked) -> RenderableType:
    chip, power = workload.chosen_chip(fit), workload.power_table(fit)
    tightest = sorted(chip.models, key=lambda each: (-BEST_FIRST.index(each.verdict), each.deadline_ms))

    def models(shown: Sequence[ModelFit]) -> RenderableType:
        return table_section(workload.model_table(chip, [each for each in chip.models if each in shown]))

    hints = []
    if not asked.everything:
        hints.append(hint("Every model and note, and each chip's power:", asked.again("--all")))
    at, worst = max(enumerate(chip.models), key=lambda pair: (pair[1].runnable is False, pair[1].load or 0))
    if chip.verdict != "pass" and (member := asked.member(at)):
        line = member.next("advise", "--target", chip.target, "--budget", f"{worst.deadline_ms:.3g}ms")
        hints.append(hint(f"What to change in {worst.name}:", line))
    return Group(
        text(workload.answer_text(fit), "bold"),
        facts([*workload.workload_facts(fit), *workload.chip_facts(chip, fit)]),
        Text(),
        table_view(workload.chip_table(fit)),
        Folded(tightest, models, most=10, usual=5, rest="and {:,} with more room"),
        Folded([power] if power else [], lambda _: table_section(power), usual=0.5, least=0, rest=""),
        Text(),
        *hints,
    )


def workload_check_view(check: WorkloadCheck) -> RenderableType:
    return Group(facts(workload.workload_facts(check.workload)), gates_view(check))
