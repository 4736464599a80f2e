"""Advice in the terminal."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from npuscope.reports import wording
from npuscope.reports.optimization import optimize_command, outlook_text
from npuscope.reports.terminal.listing import Column, Listing
from npuscope.reports.terminal.parts import VERDICT_STYLES, command, facts, findings_list, section, text
from npuscope.results.advice import Advice, Sweep, SweepPoint
from npuscope.units import format_bytes, format_count, format_ms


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
        yield "Budget", format_ms(advice.budget_ms)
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
        content = [text("No change that was tried gains enough to matter.")]
    elif len(advice.findings) > 1:
        content.append(text("Each gain is for that change alone, so they do not add up.", "dim"))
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
        title = "Input sizes, in int8" if advice.sweep.is_quantised else "Input sizes"
        yield section(title, _points(advice.sweep, advice), *map(text, _notes(advice.sweep, advice)))
    elif advice.budget_ms is not None:
        yield section(
            "Input sizes",
            text("No other size was tried: the model has no single image input, or its layers fix its size."),
        )


def _time(point: SweepPoint) -> str:
    latency = point.latency
    return f">{format_ms(latency.lower_bound_ms)}" if latency.lower_bound_ms else format_ms(latency.ms)


def _points(sweep: Sweep, advice: Advice) -> Listing:
    points = sweep.points
    styles = ["bold" * point.is_current for point in points]
    notes = [", ".join(["now"] * point.is_current + ["cliff"] * bool(point.cliff)) for point in points]
    columns = [
        Column("Input", [wording.shapes_text([point.shape]) for point in points], styles=styles),
        Column("MACs", [format_count(point.macs) for point in points], right=True),
        Column("Time", [_time(point) for point in points], right=True, styles=styles),
        Column("Arena", [format_bytes(point.arena_bytes) for point in points], right=True),
    ]
    verdicts = [point.verdict for point in points]
    if advice.budget_ms is not None or set(verdicts) != {"pass"}:
        columns.append(Column("Verdict", verdicts, styles=[VERDICT_STYLES[each] for each in verdicts]))
    return Listing([*columns, Column("", notes, styles=styles)])


def _notes(sweep: Sweep, advice: Advice) -> Iterator[str]:
    for point in sweep.points:
        if point.cliff:
            yield f"Cliff at {wording.shapes_text([point.shape])}: {point.cliff}."
    goal = "fits" if advice.budget_ms is None else f"safely meets {format_ms(advice.budget_ms)}"
    if sweep.largest_passing is None:
        yield f"No size that was tried {goal}."
    elif sweep.largest_passing != sweep.points[-1].shape:
        yield f"The largest size that {goal} is {wording.shapes_text([sweep.largest_passing])}."
    elif advice.budget_ms is not None:
        yield f"Even {wording.shapes_text([sweep.largest_passing])}, the largest size tried, {goal}."
