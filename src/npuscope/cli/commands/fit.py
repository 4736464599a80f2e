from pathlib import Path
from typing import Annotated

import typer

from npuscope.cli import options
from npuscope.cli.console import emit
from npuscope.outputs import writing

app = typer.Typer(add_completion=False)


@app.command()
def fit(
    model: options.Model,
    budget: options.Budget = None,
    targets: Annotated[
        list[str] | None,
        typer.Option(
            "--target", "-t", metavar="CHIP", help="Judge only this chip. Repeat it for a shortlist."
        ),
    ] = None,
    reserve: options.Reserve = None,
    input_shapes: options.InputShapes = None,
    no_vendor_tools: options.NoVendorTools = False,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the result as a web page.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Find the smallest chip that holds a model and meets a budget."""
    from npuscope.api.head_start import head_start
    from npuscope.cli.fit_progress import fit_progress
    from npuscope.reports.terminal.fit import fit_view

    with writing(html) as write:
        with head_start(model, targets or ()), fit_progress() as (step, on_row):
            from npuscope.api import estimating

            result = estimating.fit(
                model,
                budget=budget,
                targets=targets or (),
                reserve=reserve,
                input_shapes=input_shapes or (),
                vendor_tools=not no_vendor_tools,
                progress=step,
                on_row=on_row,
            )
        try:
            if html:
                from npuscope.reports.html.fit import fit_html

                write(html, fit_html(result, model).encode())
        finally:
            emit(result, lambda fitted: fit_view(fitted, model), as_json=as_json)
