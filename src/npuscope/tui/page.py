"""What the pages share."""

import os
from collections.abc import Iterable

from rich.text import Text
from textual.containers import Vertical

from npuscope.errors import NpuscopeError
from npuscope.profile import Notice
from npuscope.reports.terminal.parts import text
from npuscope.reports.wording import labelled


class Page(Vertical):
    def enter(self) -> None:
        """Called each time that the page comes to the front."""
        self.query("*").filter(".first").focus()


def error_text(error: Exception) -> Text:
    message = (
        str(error) if isinstance(error, NpuscopeError) else f"npuscope failed: {error!r}. This is a bug."
    )
    return text(message.replace("\n", " "), "bold red")


def warning_lines(warnings: Iterable[Notice]) -> list[Text]:
    return [
        text(f"{label}: {each.message}", "dim" if each.effect == "note" else "yellow")
        for label, each in labelled(warnings)
    ]


def typed_path(value: str) -> str | None:
    """A path as it is typed or dropped into a field, where no shell takes off quotes or expands `~`."""
    value = value.strip()
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
        value = value[1:-1]
    return os.path.expanduser(value) or None
