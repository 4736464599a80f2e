"""`npuscope check`"""

from pathlib import Path
from typing import Annotated

import typer

from npuscope.cli import options
from npuscope.cli.pairs import parse_pairs

app = typer.Typer(add_completion=False)


@app.command()
def check(
    run: options.Run,
    budget: options.Budget = None,
    max_arena: Annotated[
        str | None, typer.Option(metavar="SIZE", help="The largest tensor arena, such as 256KiB.")
    ] = None,
    max_flash: Annotated[
        str | None, typer.Option(metavar="SIZE", help="The most flash for the model and its runtime.")
    ] = None,
    baseline: Annotated[str | None, typer.Option(metavar="RUN", help="The run to compare with.")] = None,
    max_regression: Annotated[
        str | None, typer.Option(metavar="SHARE", help="How much slower than the baseline, such as 5%.")
    ] = None,
    no_new_fallbacks: Annotated[
        bool, typer.Option("--no-new-fallbacks", help="Allow only the CPU fallbacks that the baseline has.")
    ] = False,
    min_fps: Annotated[float | None, typer.Option(metavar="N", help="A pipeline's least frame rate.")] = None,
    min_accuracy: Annotated[
        list[str] | None,
        typer.Option(metavar="METRIC=SCORE", help="Such as top1=0.7 or map=35%. Repeat it for several."),
    ] = None,
    verified: Annotated[
        bool, typer.Option("--verified", help="Require that 'run --verify' found the outputs right.")
    ] = False,
    markdown: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write Markdown.")] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write JUnit XML.")] = None,
    as_json: options.Json = False,
) -> None:
    """Gate CI on a run. Exit 0 passes, 1 fails, 4 is inconclusive."""
    from npuscope.api import decisions
    from npuscope.cli.console import emit
    from npuscope.outputs import writing
    from npuscope.reports.junit import check_junit
    from npuscope.reports.markdown import check_markdown
    from npuscope.reports.terminal.check import check_view

    with writing(markdown, junit) as write:
        result = decisions.check(
            run,
            budget=budget,
            max_arena=max_arena,
            max_flash=max_flash,
            baseline=baseline,
            max_regression=max_regression,
            no_new_fallbacks=no_new_fallbacks,
            min_fps=min_fps,
            min_accuracy=parse_pairs(min_accuracy, "--min-accuracy"),
            verified=verified,
        )
        try:
            for path, writer in ((markdown, check_markdown), (junit, check_junit)):
                if path:
                    write(path, writer(result).encode())
        finally:
            emit(result, check_view, as_json=as_json)
    raise typer.Exit(result.exit_code)
