"""Results go to stdout. Progress, warnings and errors go to stderr."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console, RenderableType
from rich.text import Text

from npuscope.profile import Notice, Record
from npuscope.progress import Progress
from npuscope.reports.text import printable

R = TypeVar("R", bound=Record)


def _console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def emit(result: R, view: Callable[[R], RenderableType], *, as_json: bool) -> None:
    """Print a result as JSON or through `view`, after its warnings if it has any."""
    print_warnings(getattr(result, "warnings", ()))
    if as_json:
        sys.stdout.write(result.model_dump_json(indent=2) + "\n")
    else:
        _console().print(view(result))


def print_note(message: str, label: str = "", style: str = "") -> None:
    text = "\n".join(printable(line) for line in message.split("\n"))
    _console(stderr=True).print(Text.assemble((label, style), text), soft_wrap=True)


def print_warnings(warnings: Iterable[Notice]) -> None:
    for warning in warnings:
        print_note(warning.message, "warning: ", "yellow")


def print_error(message: str) -> None:
    print_note(message, "error: ", "bold red")


@contextmanager
def progress() -> Iterator[Progress]:
    """A spinner on a terminal, and a line for each step elsewhere."""
    console = _console(stderr=True)
    if not console.is_terminal:
        yield print_note
        return
    with console.status("") as status:
        yield lambda step: status.update(Text(printable(step)))
