import sys
from typing import Annotated

import typer

from npuscope.cli.console import print_note


def login(
    url: Annotated[str, typer.Argument(metavar="URL", help="The hub's address, such as http://lab:8000.")],
    token: Annotated[
        str | None, typer.Option(metavar="TEXT", help="By default it is asked for, or read from stdin.")
    ] = None,
) -> None:
    """Remember a hub and its token, for 'publish' and --hub."""
    from npuscope.client import runs

    try:
        address = runs.login(url, token=token)
    except runs.TokenError:
        if token:
            raise
        asked = (
            typer.prompt("Token", hide_input=True, err=True) if sys.stdin.isatty() else sys.stdin.readline()
        )
        address = runs.login(url, token=asked)
    print_note(f"Logged in to {address}")
