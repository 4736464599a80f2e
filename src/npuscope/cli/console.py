"""Results go to stdout. Progress, warnings and errors go to stderr."""

import errno
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TextIO, TypeVar

from rich.console import Console, RenderableType
from rich.text import Text

from npuscope.errors import InputError, ToolError
from npuscope.profile import Notice, Record
from npuscope.progress import Counted, Progress
from npuscope.reports.json import result_json
from npuscope.reports.text import printable
from npuscope.trust import gravest_first

R = TypeVar("R", bound=Record)


class _Console(Console):
    def on_broken_pipe(self) -> None:  # Rich would exit with 1, which means that a check failed
        raise BrokenPipeError


def _console(*, stderr: bool = False) -> Console:
    return _Console(stderr=stderr, markup=False, highlight=False, emoji=False)


@contextmanager
def _writing(stream: TextIO) -> Iterator[None]:
    """A reader that leaves early, as `head` does, changes no exit code. A lost result is an error."""
    try:
        yield
        stream.flush()
    except OSError as error:
        # Python flushes the stream again as it exits.
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        # Windows reports a closed pipe as an invalid argument.
        closed = isinstance(error, BrokenPipeError) or error.errno == errno.EINVAL
        if not closed and stream is sys.stdout:
            raise InputError(f"Cannot write to standard output: {error.strerror}.") from error


def write_out(data: bytes) -> None:
    """Put a file's content on stdout, with its own line ends."""
    with _writing(sys.stdout):
        sys.stdout.buffer.write(data)


def emit(result: R, view: Callable[[R], RenderableType], *, as_json: bool) -> None:
    """Print a result as JSON or through `view`, after its warnings if it has any."""
    print_warnings(getattr(result, "warnings", ()))
    with _writing(sys.stdout):
        if as_json:
            sys.stdout.write(result_json(result))
        else:
            _console().print(view(result), crop=False)
    require_saved(result)


def require_saved(*results: Record) -> None:
    """A script must not go on to judge an older run of the same name."""
    if any(getattr(result, "save_failed", False) for result in results):
        raise ToolError("The result is printed, but not saved. To do without the history, give --no-save.")


def print_note(message: str, label: str = "", style: str = "") -> None:
    text = "\n".join(printable(line) for line in message.split("\n"))
    with _writing(sys.stderr):
        _console(stderr=True).print(Text.assemble((label, style), text), soft_wrap=True)


def print_warnings(warnings: Iterable[Notice]) -> None:
    for warning in gravest_first(warnings):
        if warning.effect == "note":
            print_note("", f"note: {printable(warning.message)}", "dim")
        else:
            print_note(
                warning.message, "warning: ", "bold red" if warning.effect == "cannot_run" else "yellow"
            )


def print_error(message: str) -> None:
    print_note(message, "error: ", "bold red")


@contextmanager
def progress() -> Iterator[Progress]:
    """A spinner on a terminal, with a bar for a step that is counted, and a line for each step elsewhere."""
    console = _console(stderr=True)
    if not console.is_terminal:
        yield _print_step
        return
    with console.status("") as status:
        yield lambda step: status.update(_step_view(step))


def _print_step(step: str) -> None:
    if not isinstance(step, Counted):
        print_note(step)
    elif not step.done:
        print_note(step.step)


def _step_view(step: str) -> RenderableType:
    if not isinstance(step, Counted):
        return Text(printable(step))
    from rich.columns import Columns
    from rich.progress_bar import ProgressBar

    return Columns([Text(printable(step)), ProgressBar(step.total, step.done, width=24)])
