"""The table of an advice: the same architecture at other input sizes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from npuscope.reports.tables import Column, Table, bars
from npuscope.reports.wording import latency_text, range_text, shapes_text
from npuscope.results.advice import Advice, Sweep, SweepPoint
from npuscope.units import format_budget, format_bytes, format_count

NO_FINDINGS = "No change that was tried gains enough to matter."
GAINS_APART = "Each gain is for that change alone, so they do not add up."
NO_SIZES = "No other size was tried: the model has no single image input, or its layers fix its size."


def size_table(advice: Advice, sweep: Sweep, points: Sequence[SweepPoint] = ()) -> Table:
    """Of all the sweep's points, unless some are given."""
    points = points or sweep.points
    tones = ["strong" if point.is_current else "" for point in points]
    times = [point.latency.ms or point.latency.lower_bound_ms or 0 for point in points]
    verdicts = [point.verdict for point in points]
    texts = [latency_text(point.latency, with_range=False, budget_ms=advice.budget_ms) for point in points]
    columns = [
        Column("Input", [shapes_text([point.shape]) for point in points], tones=tones),
        Column("MACs", [format_count(point.macs) for point in points], "number"),
        Column("Time", texts, "number", tones=tones),
        Column("Range", [range_text(point.latency) or "" for point in points], "number", as_text=()),
        Column("Arena", [format_bytes(point.arena_bytes) for point in points], "number"),
    ]
    if advice.budget_ms is not None or set(verdicts) != {"pass"}:
        columns.append(Column("Verdict", verdicts, "badge", tones=verdicts))
    marks = [", ".join(["now"] * point.is_current + ["cliff"] * bool(point.cliff)) for point in points]
    shares = bars([ms / (max(times) or 1) for ms in times])
    columns += [Column("", marks, tones=tones), replace(shares, as_text=())]
    title = "Input sizes, in int8" if sweep.is_quantised else "Input sizes"
    return Table(title, columns, "\n".join(_notes(advice, sweep, points)))


def _notes(advice: Advice, sweep: Sweep, points: Sequence[SweepPoint]) -> Iterator[str]:
    for point in points:
        if point.cliff:
            yield f"Cliff at {shapes_text([point.shape])}: {point.cliff}."
    goal = "fits" if advice.budget_ms is None else f"safely meets {format_budget(advice.budget_ms)}"
    if sweep.largest_passing is None:
        yield f"No size that was tried {goal}."
    elif sweep.largest_passing != sweep.points[-1].shape:
        yield f"The largest size that {goal} is {shapes_text([sweep.largest_passing])}."
    elif advice.budget_ms is not None:
        yield f"Even {shapes_text([sweep.largest_passing])}, the largest size tried, {goal}."
