from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from npuscope.cli import options
from npuscope.cli.pairs import parse_pairs
from npuscope.options import chosen


def check(
    ctx: typer.Context,
    run: Annotated[
        str,
        typer.Argument(
            metavar="RUN", help="A saved run or profile, a model with --target, or a WORKLOAD.toml."
        ),
    ],
    budget: options.Budget = None,
    max_arena: options.MaxArena = None,
    max_flash: options.MaxFlash = None,
    baseline: options.Baseline = None,
    max_regression: options.MaxRegression = None,
    no_new_fallbacks: options.NoNewFallbacks = False,
    same_interface: options.SameInterface = False,
    min_fps: Annotated[float | None, typer.Option(metavar="N", help="A pipeline's least frame rate.")] = None,
    min_accuracy: Annotated[
        list[str] | None,
        typer.Option(metavar="METRIC=SCORE", help="Such as top1=0.7 or map=35%. Repeat it for several."),
    ] = None,
    verified: Annotated[
        bool, typer.Option("--verified", help="Require that 'run --verify' found the outputs right.")
    ] = False,
    targets: Annotated[
        list[str] | None,
        typer.Option(
            "--target", "-t", metavar="CHIP", help="The chip for a model, or in place of a workload's."
        ),
    ] = None,
    engine: options.Engine = None,
    threads: options.Threads = 1,
    reserve: options.Reserve = None,
    weights: options.Weights = "auto",
    arena: options.Arena = "auto",
    input_shapes: options.InputShapes = None,
    signature: options.Signature = None,
    converted: options.Converted = None,
    no_vendor_tools: options.NoVendorTools = False,
    markdown: options.Markdown = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write JUnit XML.")] = None,
    everything: options.All = False,
    as_json: options.Json = False,
) -> None:
    """Gate CI on a run, a model or a workload. Exit 0 passes, 1 fails, 4 is inconclusive."""
    from npuscope.api import decisions
    from npuscope.cli.console import emit, progress
    from npuscope.outputs import writing
    from npuscope.reports.junit import check_junit

    with writing(markdown, junit) as write:
        with progress() as step:
            result = decisions.check(
                run,
                budget=budget,
                max_arena=max_arena,
                max_flash=max_flash,
                baseline=baseline,
                max_regression=max_regression,
                no_new_fallbacks=no_new_fallbacks,
                same_interface=same_interface,
                min_fps=min_fps,
                min_accuracy=parse_pairs(min_accuracy, "--min-accuracy"),
                verified=verified,
                target=targets or (),
                progress=step,
                **chosen(options.set_up(ctx)),
            )
        as_markdown, view = _renderers(is_workload=hasattr(result, "workload"))
        try:
            for path, writer in ((markdown, as_markdown), (junit, check_junit)):
                if path:
                    write(path, writer(result).encode())
        finally:
            emit(result, view, as_json=as_json, everything=everything)
    raise typer.Exit(result.exit_code)


def _renderers(*, is_workload: bool) -> tuple[Callable[[Any], str], Callable[[Any], Any]]:
    from npuscope.reports import markdown, workload
    from npuscope.reports.terminal.check import check_view
    from npuscope.reports.terminal.workload import workload_check_view

    if is_workload:
        return workload.check_markdown, workload_check_view
    return markdown.check_markdown, check_view
