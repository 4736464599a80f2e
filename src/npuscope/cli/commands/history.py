from typing import Annotated

import typer

from npuscope.cli import options
from npuscope.cli.console import emit

_TABLE_ROWS = 25


def history(
    search: Annotated[
        str | None,
        typer.Option(
            metavar="WORDS", help="Words in the name, model, chip or device, or the start of an id."
        ),
    ] = None,
    type_: Annotated[
        str | None, typer.Option("--type", metavar="TYPE", help="simulated, on_device or mcu.")
    ] = None,
    target: Annotated[str | None, typer.Option("--target", "-t", metavar="CHIP", help="One chip.")] = None,
    status: Annotated[
        str | None, typer.Option(metavar="STATE", help="queued, running, succeeded, failed or cancelled.")
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help=f"Runs to list: {_TABLE_ROWS} by default, or all with --json."),
    ] = None,
    offset: Annotated[int, typer.Option(min=0, metavar="N", help="Skip the newest N runs.")] = 0,
    as_json: options.Json = False,
) -> None:
    """List the saved runs, newest first."""
    from npuscope.api import runs
    from npuscope.reports.terminal.history import history_view

    limit = limit or (None if as_json else _TABLE_ROWS)
    found = runs.history(search=search, type=type_, target=target, status=status, limit=limit, offset=offset)
    emit(found, history_view, as_json=as_json)
