"""The smallest chip that passes, then every chip side by side."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from npuscope.profile import Notice
from npuscope.reports.optimization import best_outlook, next_step, optimize_purpose
from npuscope.reports.tables.fit import BECOMES, changes_verdict, chip_table, nearest_chip, no_chip_text
from npuscope.reports.terminal.folding import Folded
from npuscope.reports.terminal.hints import Asked, hint, size_question
from npuscope.reports.terminal.parts import paragraphs, text
from npuscope.reports.terminal.tables import table_view
from npuscope.reports.text import command_line
from npuscope.reports.wording import DERIVED_NOTE, total_text
from npuscope.results.fit import ChipFit, Fit
from npuscope.trust import gravest_first
from npuscope.units import format_budget, format_bytes, list_text


def fit_view(fit: Fit, asked: Asked) -> RenderableType:
    if fit.warnings and (question := size_question(asked)):
        return question
    return Group(
        *(text(line, "bold") for line in answers(fit)),
        text(question_text(fit)),
        Text(),
        table_view(chip_table(fit.targets, fit.budget_ms)),
        *(text(line, "dim") for line in legend(fit)),
        Folded(_notes(fit, asked.everything), paragraphs, most=4, least=0, rest="--all gives {} more."),
        Text(),
        *_hints(fit, asked),
    )


def answers(fit: Fit) -> Iterator[str]:
    """For the model as it is, and after the changes that need no retraining."""
    if row := next((row for row in fit.targets if row.target == fit.smallest), None):
        time = total_text(row, budget_ms=fit.budget_ms)
        yield f"Smallest chip that passes: {row.target} ({row.name}), in {time} on its {row.engine.upper()}."
    else:
        yield no_chip_text(fit)
    if step := next_step(fit):
        yield step[0]


def question_text(fit: Fit) -> str:
    budget = "no budget" if fit.budget_ms is None else f"a budget of {format_budget(fit.budget_ms)}"
    reserve = f" and {format_bytes(fit.reserve_bytes)} of RAM reserved" if fit.reserve_bytes else ""
    scope = ", so the verdicts leave out time" if fit.budget_ms is None else ""
    return f"{fit.model.name} ({format_bytes(fit.model.size_bytes)}), with {budget}{reserve}{scope}."


def legend(fit: Fit) -> Iterator[str]:
    if any(row.derived for row in fit.targets):
        yield DERIVED_NOTE
    if any(map(changes_verdict, fit.targets)):
        yield f"{BECOMES} After the changes that need no retraining."


def _notes(fit: Fit, everything: bool) -> list[str]:
    """Each kind of caveat once, with its chips. Other chips' words for the same are left to `everything`."""
    kinds: dict[str, tuple[Notice, list[str]]] = {}
    for row in fit.targets:
        # The table shows what the other notes say, in its ranges and verdicts.
        caveats = [each for each in row.warnings if each.effect != "note" or "layers" in each.affects]
        if row.runnable is False and not everything:
            caveats = gravest_first(caveats)[:1]
        for each in caveats:
            kind = each.code if each.effect == "note" and not everything else each.message
            first, chips = kinds.setdefault(kind, (each, []))
            if each.message == first.message:
                chips.append(row.target)
    chips_of = {first.message: chips for first, chips in kinds.values()}
    notes = []
    for each in gravest_first(first for first, _ in kinds.values() if first not in fit.warnings):
        chips = chips_of[each.message]
        names = list_text(chips, len(chips) if everything else 2)
        notes.append(each.message if len(chips) == len(fit.targets) else f"{names}: {each.message}")
    return notes


def _hints(fit: Fit, asked: Asked) -> Iterator[RenderableType]:
    if fit.warnings and asked.is_compiled():
        yield hint("What it is compiled for:", command_line("inspect", asked.model or "MODEL"))
        return
    best, step = best_outlook(fit), next_step(fit, asked.model, *asked.flags.get("--no-vendor-tools", ()))
    if best and step:
        yield hint(optimize_purpose(best[1]), step[1])
    row = nearest_chip(fit)
    if row.verdict == "pass":
        yield hint("Its layers and fallbacks:", asked.next("estimate", *_chip_words(row)))
    else:
        yield hint("What to change, for the chip that is nearest:", asked.next("advise", *_chip_words(row)))


def _chip_words(row: ChipFit) -> list[str]:
    words = ["--target", row.target]
    if row.engine != "npu":
        words += ["--engine", row.engine]
    if row.threads > 1:
        words += ["--threads", str(row.threads)]
    return words
