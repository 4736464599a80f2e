from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import RenderableType

from npuscope.cli import options
from npuscope.cli.console import emit_answer
from npuscope.cli.typed import Typed
from npuscope.outputs import writing
from npuscope.results.fit import Fit

if TYPE_CHECKING:
    from npuscope.results.workload import WorkloadFit


def fit(
    ctx: typer.Context,
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A .tflite or .onnx file, sample:NAME, or a WORKLOAD.toml.")
    ],
    budget: options.Budget = None,
    targets: options.Targets = None,
    reserve: options.Reserve = None,
    input_shapes: options.InputShapes = None,
    signature: options.Signature = None,
    no_vendor_tools: options.NoVendorTools = False,
    html: options.Html = None,
    everything: options.All = False,
    as_json: options.Json = False,
) -> None:
    """Find the smallest chip that holds a model, or a workload, and meets its budget."""
    from npuscope.api.head_start import head_start
    from npuscope.cli.fit_progress import fit_progress

    with writing(html) as write:
        with head_start(model, targets or ()), fit_progress() as (step, on_row):
            from npuscope.api import estimating

            result = estimating.fit(
                model,
                budget=budget,
                targets=targets or (),
                progress=step,
                on_row=on_row,
                **options.set_up(ctx),
            )
        try:
            if html:
                write(html, _page(result, model).encode())
        finally:
            emit_answer(result, _view, Typed(ctx, model, everything=everything), as_json=as_json)


def _page(result: "Fit | WorkloadFit", model: str) -> str:
    from npuscope.reports.html.fit import fit_html
    from npuscope.reports.html.workload import workload_html

    return fit_html(result, model) if isinstance(result, Fit) else workload_html(result)


def _view(result: "Fit | WorkloadFit", asked: Typed) -> RenderableType:
    if isinstance(result, Fit):
        from npuscope.reports.terminal.fit import fit_view

        return fit_view(result, asked)
    from npuscope.reports.terminal.workload import workload_view

    return workload_view(result, asked)
