import re
import sys
from typing import Annotated

import typer

from npuscope.cli import options
from npuscope.cli.console import emit_profile, write_out
from npuscope.cli.typed import Typed
from npuscope.errors import InputError
from npuscope.reports.text import printable


def show(
    ctx: typer.Context,
    run: options.Run,
    raw: Annotated[bool, typer.Option("--raw", help="Print what the board or tool printed.")] = False,
    everything: options.All = False,
    as_json: options.Json = False,
) -> None:
    """Show a saved run."""
    from npuscope.api import runs

    if not raw:
        emit_profile(runs.load_run(run), Typed(ctx, everything=everything), as_json=as_json)
    elif as_json:
        raise InputError("A raw log is not JSON. Give either --raw or --json.")
    elif (log := runs.raw_log(run)) is None:
        raise InputError(f"The run {run} has no raw log: only a board, a compiler or an import leaves one.")
    elif sys.stdout.isatty():  # a board's escape codes must not drive the user's terminal
        print(re.sub(r"[^\t\n]+", lambda part: printable(part[0]), log.replace("\r\n", "\n").rstrip("\n")))
    else:
        write_out(log.encode())
