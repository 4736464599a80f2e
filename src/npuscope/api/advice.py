"""What to change in a model, for one chip."""

import os
from collections.abc import Sequence

from npuscope.analysis.advice import advise_graph
from npuscope.api.models import ModelSource, load_model
from npuscope.compilers.neutron import parse_flags
from npuscope.estimators.options import Options
from npuscope.graph.edits.trim import split
from npuscope.graph.sidecars import write_parts
from npuscope.graph.writer import require_weights, rewritten_file
from npuscope.options import BUDGET, ArenaPlace, WeightsPlace
from npuscope.outputs import writing
from npuscope.profile import Notice
from npuscope.progress import Progress, quiet
from npuscope.results.advice import Advice
from npuscope.targets.catalog import get_target


def advise(
    model: ModelSource,
    target: str,
    *,
    engine: str | None = None,
    threads: int = 1,
    budget: str | float | None = None,
    reserve: str | int | None = None,
    clock: str | float | None = None,
    sram: str | int | None = None,
    weights: WeightsPlace = "auto",
    arena: ArenaPlace = "auto",
    input_shapes: Sequence[str] = (),
    signature: str | None = None,
    vendor_tools: bool = True,
    compiler_flags: str | Sequence[str] = (),
    write: str | os.PathLike[str] | None = None,
    progress: Progress = quiet,
) -> Advice:
    """Rank changes to a model by the time or memory that they would gain, and try other input sizes.

    With a `budget`, the sweep names the largest input that meets it. `write` is a path for a copy of the
    model without the conversions and post-processing that the findings name; what is cut goes beside it, as
    with `optimize`. Saves no runs.
    """
    chip = get_target(target)
    budget_ms = BUDGET.read(budget)
    options = Options.parse(
        engine=engine,
        threads=threads,
        reserve=reserve,
        clock=clock,
        sram=sram,
        weights=weights,
        arena=arena,
        vendor_tools=vendor_tools,
        compiler_flags=parse_flags(compiler_flags),
    )
    with writing(write):
        graph = load_model(model, input_shapes=input_shapes, signature=signature, progress=progress)
        if write is not None:
            require_weights(graph, "write")
        advice = advise_graph(graph, chip, options, budget_ms, progress)
        if write is not None and advice.trimmable:
            parts = split(graph, [graph.main.operators[at] for at in advice.trimmable])
            advice.files = write_parts(parts, write, rewritten_file(parts.model))
            advice.written = os.fspath(write)
        elif write is not None:
            message = f"No finding only trims the model's ends, so {write} was not written."
            advice.warnings.append(Notice(code="nothing_to_write", message=message))
    return advice
