from typing import Annotated

import typer

from npuscope.cli import options
from npuscope.cli.console import emit


def delete(
    runs: Annotated[
        list[str], typer.Argument(metavar="RUN...", help="A run's id, a unique prefix of it, or its name.")
    ],
    as_json: options.Json = False,
) -> None:
    """Delete saved runs, with their raw logs."""
    from npuscope.api.runs import delete_run
    from npuscope.reports.terminal.history import deleted_view

    emit(delete_run(*runs), deleted_view, as_json=as_json)
