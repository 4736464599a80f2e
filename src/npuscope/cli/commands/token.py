from typing import Annotated

import typer

from npuscope.cli import options
from npuscope.cli.console import emit, print_note

app = typer.Typer(add_completion=False, help="Make, list and revoke the tokens of this host's hub.")


@app.command()
def create(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Who or what it is for.")] = None,
    as_json: options.Json = False,
) -> None:
    """Make a token, and print it this once."""
    from npuscope.api.tokens import create_token

    token = create_token(name)
    print_note(f"Made the token {token.id}. Copy it now: only its hash is kept.")
    if as_json:
        emit(token, str, as_json=True)
    else:
        print(token.token)  # unwrapped, however narrow the terminal


@app.command("list")
def list_(as_json: options.Json = False) -> None:
    """List the tokens, without their secrets."""
    from npuscope.api.tokens import list_tokens
    from npuscope.reports.terminal.tokens import tokens_view

    emit(list_tokens(), tokens_view, as_json=as_json)


@app.command()
def revoke(
    token: Annotated[str, typer.Argument(metavar="ID|NAME", help="From 'npuscope token list'.")],
    as_json: options.Json = False,
) -> None:
    """Revoke a token. A running hub refuses it at once."""
    from npuscope.api.tokens import revoke_token

    emit(revoke_token(token), lambda revoked: f"Revoked the token {revoked.id}.", as_json=as_json)
