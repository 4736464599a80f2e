from pathlib import Path
from typing import Annotated

import typer

from npuscope.cli import options
from npuscope.cli.console import emit_answer, progress
from npuscope.cli.typed import Typed


def advise(
    ctx: typer.Context,
    model: options.Model,
    target: options.Target,
    engine: options.Engine = None,
    threads: options.Threads = 1,
    budget: options.Budget = None,
    reserve: options.Reserve = None,
    clock: options.Clock = None,
    sram: options.Sram = None,
    weights: options.Weights = "auto",
    arena: options.Arena = "auto",
    input_shapes: options.InputShapes = None,
    signature: options.Signature = None,
    no_vendor_tools: options.NoVendorTools = False,
    compiler_flags: options.CompilerFlags = None,
    write: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Save the model without the conversions and post-processing named."
        ),
    ] = None,
    html: options.Html = None,
    markdown: options.Markdown = None,
    everything: options.All = False,
    as_json: options.Json = False,
) -> None:
    """Rank what to change in a model by the time or memory it would gain."""
    from npuscope.api.advice import advise as advise_model
    from npuscope.outputs import writing
    from npuscope.reports.markdown import advice_markdown
    from npuscope.reports.terminal.advice import advice_view

    with writing(html, markdown) as write_report:
        with progress() as step:
            advice = advise_model(
                model, target, budget=budget, write=write, progress=step, **options.set_up(ctx)
            )
        try:
            if html:
                from npuscope.reports.html.advice import advice_html

                write_report(html, advice_html(advice).encode())
            if markdown:
                write_report(markdown, advice_markdown(advice).encode())
        finally:
            emit_answer(advice, advice_view, Typed(ctx, model, everything=everything), as_json=as_json)
