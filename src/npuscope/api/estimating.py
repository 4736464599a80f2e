"""Simulated profiling: one chip in detail, or every chip side by side.

The estimators load only when they are needed, which an answer from the cache never does.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from npuscope.api.answers import remembered
from npuscope.api.models import ModelSource, load_model
from npuscope.api.saving import finish_run
from npuscope.api.sources import is_workload, refuse_for_workload
from npuscope.compilers.neutron import parse_flags
from npuscope.estimators.options import Options
from npuscope.graph.load import load_graph
from npuscope.options import BUDGET, RESERVE, ArenaPlace, WeightsPlace
from npuscope.profile import Profile
from npuscope.progress import Progress, quiet
from npuscope.results.fit import ChipFit, Fit
from npuscope.results.workload import WorkloadFit
from npuscope.targets.catalog import get_target, shortlist


def estimate(
    model: ModelSource,
    target: str,
    *,
    engine: str | None = None,
    threads: int = 1,
    reserve: str | int | None = None,
    clock: str | float | None = None,
    sram: str | int | None = None,
    weights: WeightsPlace = "auto",
    arena: ArenaPlace = "auto",
    input_shapes: Sequence[str] = (),
    signature: str | None = None,
    converted: ModelSource | None = None,
    vendor_tools: bool = True,
    compiler_flags: str | Sequence[str] = (),
    name: str | None = None,
    save: bool = True,
    progress: Progress = quiet,
) -> Profile:
    """Estimate a model's latency, layers and memory on a chip, with no board.

    `engine` is the NPU by default, where the chip has one. `reserve` is RAM kept for the application. `clock`
    and `sram` replace the engine's own. `weights` and `arena` say where they lie on an MCU. `converted` is
    your own Neutron conversion of the model, which then gives the placement and the sizes. Without it,
    `vendor_tools` lets NXP's compiler run when it is installed, with your further `compiler_flags`.
    """
    from npuscope.analysis.advice import quick_findings
    from npuscope.estimators.run import estimate_graph

    chip = get_target(target)
    asked: dict[str, Any] = {
        "reserve": reserve,
        "clock": clock,
        "sram": sram,
        "weights": weights,
        "arena": arena,
        "vendor_tools": vendor_tools,
        "compiler_flags": parse_flags(compiler_flags),
    }
    options = Options.parse(engine=engine, threads=threads, **asked)
    graph = load_model(model, input_shapes=input_shapes, signature=signature, progress=progress)
    conversion = None if converted is None else load_graph(converted)
    profile = estimate_graph(graph, chip, options, progress, conversion, drawn=True)
    profile.findings = quick_findings(graph, chip, options, profile, is_converted=bool(conversion))
    asked["converted"] = conversion and conversion.sha256
    return finish_run(profile, name=name, save=save, graph=graph, asked=asked)


def fit(
    model: ModelSource,
    *,
    budget: str | float | None = None,
    targets: str | Sequence[str] = (),
    reserve: str | int | None = None,
    input_shapes: Sequence[str] = (),
    signature: str | None = None,
    vendor_tools: bool = True,
    progress: Progress = quiet,
    on_row: Callable[[ChipFit], None] | None = None,
) -> Fit | WorkloadFit:
    """Judge every chip, or those in `targets`, smallest first. Saves no runs.

    With no `budget` the verdict is about running and fitting alone. `on_row` gets each chip's row as soon as
    it is ready, perhaps on another thread, unless the whole answer is in the cache. A `.toml` file is a workload,
    and goes to `fit_workload`.
    """
    if is_workload(model):
        from npuscope.api.workloads import fit_workload

        refuse_for_workload(budget=budget, input_shapes=input_shapes, signature=signature)
        return fit_workload(
            model, targets=targets, reserve=reserve, vendor_tools=vendor_tools, progress=progress
        )
    chips = shortlist([targets] if isinstance(targets, str) else targets)
    budget_ms, reserve_bytes = BUDGET.read(budget), RESERVE.read(reserve)
    graph = load_model(model, input_shapes=input_shapes, signature=signature, progress=progress)
    question = partial(_fit_chips, graph, chips, budget_ms, reserve_bytes, vendor_tools=vendor_tools)
    return remembered(Fit, question, progress=progress, on_row=on_row)


def _fit_chips(*arguments: Any, **options: Any) -> Fit:
    from npuscope.analysis.fit import fit_chips

    return fit_chips(*arguments, **options)
