import sys
from typing import Annotated

import typer

from npuscope.cli import options
from npuscope.cli.typed import Typed


def import_(
    ctx: typer.Context,
    file: Annotated[str, typer.Argument(metavar="FILE", help="A log or JSON file, or - for standard input.")],
    target: Annotated[
        str | None, typer.Option("--target", "-t", metavar="CHIP", help="The chip that it ran on.")
    ] = None,
    model: Annotated[
        str | None,
        typer.Option("--model", metavar="MODEL", help="The .tflite file that ran, or its original."),
    ] = None,
    clock: options.Clock = None,
    name: options.Name = None,
    no_save: options.NoSave = False,
    everything: options.All = False,
    as_json: options.Json = False,
) -> None:
    """Make a profile of an MCU's JSON, a board's log or a compiler's.

    The format is recognised by its content. To capture one:

    \b
    NXP model runner  send `run`, then `model`, and save the console
    TFLite Micro      call MicroProfiler::Log() after Invoke()
    Linux board       benchmark_model --graph=M --enable_op_profiling=true
    i.MX 8M Plus      also set VIV_VX_DEBUG_LEVEL=1 CNN_PERF=1 VIV_VX_PROFILE=1
    label_image       save all that it prints
    Neutron compiler  add --dump-statistics, and save the console
    """
    from npuscope.api.importing import import_profile
    from npuscope.cli.console import emit_profile

    source = sys.stdin.buffer if file == "-" else file
    profile = import_profile(source, target=target, model=model, clock=clock, name=name, save=not no_save)
    emit_profile(profile, Typed(ctx, model, everything=everything), as_json=as_json)
