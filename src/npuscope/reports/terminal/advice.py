"""Advice in the terminal."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from npuscope.reports import wording
from npuscope.reports.optimization import model_stem, optimize_command, optimize_purpose, outlook_text
from npuscope.reports.tables.advice import GAINS_APART, NO_FINDINGS, NO_SIZES, size_table
from npuscope.reports.terminal.folding import Folded
from npuscope.reports.terminal.hints import Asked, hint, size_question
from npuscope.reports.terminal.parts import facts, findings_list, section, text, verdict_line
from npuscope.reports.terminal.tables import table_section
from npuscope.results.advice import Advice, Sweep, SweepPoint
from npuscope.trust import effect_on
from npuscope.units import format_against, format_budget, format_bytes


def advice_view(advice: Advice, asked: Asked) -> RenderableType:
    if effect_on("memory", advice.warnings) != "note" and (question := size_question(asked)):
        return question
    return Group(facts(_header(advice)), *_findings(advice), *_sizes(advice), *_hints(advice, asked))


def _header(advice: Advice) -> Iterator[tuple[str, str | Text]]:
    arena, limit = advice.memory.arena_bytes, advice.memory.ram_limit_bytes
    sizes = format_against(arena, limit) if arena and limit else (format_bytes(arena), format_bytes(limit))
    yield "Verdict", verdict_line(advice.verdict, wording.brief_reason(advice.reason, advice.warnings))
    if ahead := advice.optimized:
        outlook = wording.brief_reason(outlook_text(ahead, advice.budget_ms), ahead.warnings)
        yield "Optimised", verdict_line(ahead.verdict, outlook)
    yield "Total time", text(wording.total_text(advice, budget_ms=advice.budget_ms), "bold")
    if advice.budget_ms is not None:
        yield "Budget", format_budget(advice.budget_ms)
    yield "Arena", f"{wording.qualified(sizes[0], 'memory', advice.warnings)} of {sizes[1]}"
    yield "Model", str(advice.model.name)
    yield "Target", f"{advice.target}, {wording.engine_text(advice.engine, advice.accelerator)}"


def _findings(advice: Advice) -> Iterator[RenderableType]:
    listed = Folded(advice.findings, findings_list, usual=4, rest="--all gives {} more.")
    yield section("Findings", listed if advice.findings else text(NO_FINDINGS))
    if len(advice.findings) > 1:
        yield text(GAINS_APART, "dim")
    if advice.written:
        yield text(f"Wrote {advice.written}, without {len(advice.trimmable)} of the operators.", "bold")
        if advice.files[1:]:
            yield text(f"What was cut is in {' and '.join(advice.files[1:])}.")


def _sizes(advice: Advice) -> Iterator[RenderableType]:
    if sweep := advice.sweep:
        shapes = [point.shape for point in sweep.points]
        edge = shapes.index(sweep.largest_passing) if sweep.largest_passing in shapes else 0
        # The present size matters most, and then those around the largest that passes.
        ranked = sorted(
            sweep.points, key=lambda point: (not point.is_current, abs(shapes.index(point.shape) - edge))
        )
        yield Folded(ranked, lambda points: _size_section(advice, sweep, points), usual=4, least=2, rest="")
    elif advice.budget_ms is not None:
        yield section("Input sizes", text(NO_SIZES))


def _size_section(advice: Advice, sweep: Sweep, points: Sequence[SweepPoint]) -> RenderableType:
    return table_section(size_table(advice, sweep, [each for each in sweep.points if each in points]))


def _hints(advice: Advice, asked: Asked) -> Iterator[RenderableType]:
    if ahead := advice.optimized:
        flags = asked.flags.get("--no-vendor-tools", ())
        line = optimize_command(asked.model, advice.target, ahead, advice.budget_ms, *flags)
        yield Group(Text(), hint(optimize_purpose(ahead), line))
    elif advice.verdict != "pass":
        yield Group(Text(), hint("The other chips:", asked.next("fit")))
    if advice.trimmable and not advice.written and not (ahead and "--trim" in ahead.flags):
        output = f"{model_stem(asked.model)}_trimmed.tflite"
        yield hint("Save it without the operators at its ends:", asked.again("--write", output))
