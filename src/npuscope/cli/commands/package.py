from typing import Annotated

import typer

from npuscope.cli import options
from npuscope.cli.console import emit, progress
from npuscope.options import PACKAGE_NAME


def package(
    ctx: typer.Context,
    model: options.Model,
    target: options.Target,
    output: Annotated[str, typer.Option("--output", "-o", metavar="DIR", help="The folder to write into.")],
    name: Annotated[str | None, options.flag(PACKAGE_NAME)] = None,
    engine: options.Engine = None,
    threads: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="CPU threads on Linux. By default, every core.")
    ] = None,
    reserve: options.Reserve = None,
    weights: options.Weights = "auto",
    arena: options.Arena = "auto",
    input_shapes: options.InputShapes = None,
    signature: options.Signature = None,
    converted: options.Converted = None,
    compiler_flags: options.CompilerFlags = None,
    as_json: options.Json = False,
) -> None:
    """Write what firmware, or a Linux application, needs to run a model."""
    from npuscope.api import packaging
    from npuscope.reports.terminal.package import package_view

    with progress() as step:
        result = packaging.package(model, target, output, name=name, progress=step, **options.set_up(ctx))
    emit(result, package_view, as_json=as_json)
