"""Advice in the terminal."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from npuscope.reports import wording
from npuscope.reports.optimization import optimize_command, outlook_text
from npuscope.reports.tables.advice import GAINS_APART, NO_FINDINGS, NO_SIZES, size_table
from npuscope.reports.terminal.parts import VERDICT_STYLES, command, facts, findings_list, section, text
from npuscope.reports.terminal.tables import table_section
from npuscope.results.advice import Advice
from npuscope.units import format_budget, format_bytes


def advice_view(advice: Advice, path: str | None = None) -> RenderableType:
    return Group(facts(_header(advice)), *_sections(advice, path))


def _header(advice: Advice) -> Iterator[tuple[str, str | Text]]:
    memory = advice.memory
    yield "Model", str(advice.model.name)
    yield "Target", advice.target
    yield "Engine", wording.engine_text(advice.engine, advice.accelerator)
    yield "Total time", text(wording.total_text(advice), "bold")
    yield (
        "Arena",
        f"{wording.size_text(memory.arena_bytes, advice.warnings)} of {format_bytes(memory.ram_limit_bytes)}",
    )
    if advice.budget_ms is not None:
        yield "Budget", format_budget(advice.budget_ms)
    if advice.budget_ms is not None or advice.verdict != "pass":
        yield "Verdict", text(advice.verdict, VERDICT_STYLES[advice.verdict]) + text(f". {advice.reason}")
    if ahead := advice.optimized:
        yield (
            "Optimised",
            text(ahead.verdict, VERDICT_STYLES[ahead.verdict]) + text(f". {outlook_text(ahead)}"),
        )


def _sections(advice: Advice, path: str | None) -> Iterator[RenderableType]:
    content: list[RenderableType] = [findings_list(advice.findings)]
    if not advice.findings:
        content = [text(NO_FINDINGS)]
    elif len(advice.findings) > 1:
        content.append(text(GAINS_APART, "dim"))
    if advice.written:
        content.append(
            text(f"Wrote {advice.written}, without {len(advice.trimmable)} of the operators.", "bold")
        )
        if advice.files[1:]:
            content.append(text(f"What was cut is in {' and '.join(advice.files[1:])}."))
    elif advice.trimmable:
        content.append(text("--write FILE saves the model without the operators at its ends.", "dim"))
    if advice.optimized:
        line = optimize_command(path or advice.model.name, advice.target, advice.optimized, advice.budget_ms)
        content += [text("For the changes that need no retraining:"), command(line)]
    yield section("Findings", *content)
    if advice.sweep:
        yield table_section(size_table(advice, advice.sweep))
    elif advice.budget_ms is not None:
        yield section("Input sizes", text(NO_SIZES))
