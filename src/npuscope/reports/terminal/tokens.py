"""A hub's tokens."""

from rich.console import RenderableType

from npuscope.reports.terminal.parts import table, text
from npuscope.results.hub import TokenList


def tokens_view(tokens: TokenList) -> RenderableType:
    if not tokens.tokens:
        return text("There are no tokens. Make one with: npuscope token create my-laptop")
    rows = table("ID", "Name", "Made", wrap=["Name"])
    for token in tokens.tokens:
        rows.add_row(token.id, token.name or "", f"{token.created.astimezone():%Y-%m-%d %H:%M}")
    return rows
