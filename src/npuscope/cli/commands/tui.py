import sys
from typing import Annotated

import typer

from npuscope.errors import InputError


def tui(
    model: Annotated[
        str | None, typer.Argument(metavar="[MODEL]", help="Start on the profile form, with this model.")
    ] = None,
    delegate: Annotated[
        str | None, typer.Option(metavar="NAME|PATH", help="As for 'run'. The app then asks for none.")
    ] = None,
    device: Annotated[
        str | None, typer.Option(metavar="NAME|USER@HOST", help="The board to start with.")
    ] = None,
) -> None:
    """Profile and browse runs in a full-screen terminal app."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise InputError("The terminal app needs a terminal. Use 'ssh -t', or 'npuscope run' in a script.")
    from npuscope.tui.app import ProfilerApp

    profiler = ProfilerApp(model=model, delegate=delegate, device=device)
    profiler.run()
    raise typer.Exit(3 if profiler.return_code else 0)
