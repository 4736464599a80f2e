from pathlib import Path
from typing import Annotated

import typer

from npuscope.cli import options
from npuscope.cli.console import emit_answer, progress
from npuscope.cli.typed import Typed

app = typer.Typer(add_completion=False)


@app.command()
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
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a web page.")] = None,
    markdown: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write Markdown.")] = None,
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
                model,
                target,
                engine=engine,
                threads=threads,
                budget=budget,
                reserve=reserve,
                clock=clock,
                sram=sram,
                weights=weights,  # type: ignore[arg-type]
                arena=arena,  # type: ignore[arg-type]
                input_shapes=input_shapes or (),
                signature=signature,
                vendor_tools=not no_vendor_tools,
                compiler_flags=compiler_flags or (),
                write=write,
                progress=step,
            )
        try:
            if html:
                from npuscope.reports.html.advice import advice_html

                write_report(html, advice_html(advice).encode())
            if markdown:
                write_report(markdown, advice_markdown(advice).encode())
        finally:
            emit_answer(advice, advice_view, Typed(ctx, model, everything=everything), as_json=as_json)
