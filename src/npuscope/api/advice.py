"""What to change in a model, for one chip."""

from collections.abc import Sequence

from npuscope.analysis.advice import advise_graph
from npuscope.estimators.options import Options
from npuscope.graph.load import ModelSource, load_graph
from npuscope.progress import Progress, quiet
from npuscope.results.advice import Advice
from npuscope.targets.catalog import get_target
from npuscope.units import parse_bytes, parse_ms


def advise(
    model: ModelSource,
    target: str,
    *,
    engine: str | None = None,
    threads: int = 1,
    budget: str | float | None = None,
    reserve: str | int = 0,
    input_shapes: Sequence[str] = (),
    vendor_tools: bool = True,
    progress: Progress = quiet,
) -> Advice:
    """Rank changes to a model by the time or memory that they would gain, and try other input sizes.

    With a `budget`, the sweep names the largest input that meets it. Saves no runs.
    """
    chip = get_target(target)
    budget_ms = None if budget is None else parse_ms(budget)
    options = Options(
        engine=engine,
        threads=threads,
        reserve_bytes=parse_bytes(reserve, "reserve"),
        vendor_tools=vendor_tools,
    )
    return advise_graph(load_graph(model, input_shapes), chip, options, budget_ms, progress)
