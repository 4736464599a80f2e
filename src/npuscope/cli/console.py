"""Results go to stdout. Progress, warnings and errors go to stderr."""

import errno
import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TextIO, TypeVar

from rich.console import Console, Group, RenderableType
from rich.segment import Segment
from rich.text import Text

from npuscope.errors import InputError, ToolError
from npuscope.profile import Notice, Profile, Record
from npuscope.progress import Counted, Progress, quiet
from npuscope.reports.json import result_json
from npuscope.reports.terminal.folding import Folded, fold, lists_in
from npuscope.reports.terminal.hints import Asked, Question
from npuscope.reports.text import printable
from npuscope.trust import gravest_first, refusals

R = TypeVar("R", bound=Record)
A = TypeVar("A", bound=Asked)

_GRAVE_SHOWN = 2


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


def emit(result: R, view: Callable[[R], RenderableType], *, as_json: bool, everything: bool = True) -> None:
    """Print a result as JSON or through `view`, then those of its warnings that the view does not quote.

    Unless `everything` is wanted, the two share one screen.
    """
    warnings = gravest_first(getattr(result, "warnings", ()))
    if as_json:
        with _writing(sys.stdout):
            sys.stdout.write(result_json(result))
        remarks = _remarks(warnings)
    else:
        console = _console()
        lines, remarks = _laid_out(console, view(result), warnings, everything)
        with _writing(sys.stdout):
            console.print(Text("\n").join(lines), soft_wrap=True)
    with _writing(sys.stderr):
        _console(stderr=True).print(remarks, soft_wrap=True)
    require_saved(result)


def emit_answer(result: R, view: Callable[[R, A], RenderableType], asked: A, *, as_json: bool) -> None:
    """As `emit`, for a view whose hints build on the command line."""
    emit(result, lambda each: view(each, asked), as_json=as_json, everything=asked.everything)


def emit_profile(profile: Profile, asked: Asked, *, as_json: bool) -> None:
    def view(profile: Profile) -> RenderableType:
        from npuscope.api.next_steps import verdict_on
        from npuscope.reports.terminal.profile import profile_view

        return profile_view(profile, asked, verdict_on(profile))

    emit(profile, view, as_json=as_json, everything=asked.everything)


def _laid_out(
    console: Console, view: RenderableType, warnings: list[Notice], everything: bool
) -> tuple[list[Text], RenderableType]:
    """The view's lines, and what is left to say."""
    if isinstance(view, Question):
        warnings = []
    notes = Folded(warnings, _remarks, usual=2, least=0, rest="note: --all gives {} more.")
    # Beside a refusal, the caveats on figures are moot.
    grave = refusals(warnings) or [each for each in warnings if each.effect != "note"]
    lines: list[Text] = []

    def height() -> int:
        lines[:] = _lines(console, view)
        said = "".join("".join(line.plain for line in lines).split())
        notes.items = [each for each in warnings if "".join(printable(each.message).split()) not in said]
        notes.least = min(_GRAVE_SHOWN, sum(each in grave for each in notes.items))
        notes.shown = min(
            notes.shown, notes.least if refusals(warnings) and not everything else len(notes.items)
        )
        remarks = _lines(console, notes, no_wrap=True)
        return sum(max(1, math.ceil(line.cell_len / console.width)) for line in lines + remarks)

    if everything:
        height()
    else:
        fold([*lists_in(view), notes], height)
    return lines, notes


def _lines(console: Console, view: RenderableType, *, no_wrap: bool = False) -> list[Text]:
    """They have no trailing spaces. A command to paste may be wider than the terminal."""
    options = console.options.update(no_wrap=True, overflow="ignore") if no_wrap else None
    lines = []
    for segments in Segment.split_lines(console.render(view, options)):
        lines.append(Text.assemble(*((each.text, each.style or "") for each in segments)))
        lines[-1].rstrip()
    return lines


def _remarks(warnings: Iterable[Notice]) -> RenderableType:
    lines = []
    for warning in {each.message: each for each in warnings}.values():
        message = printable(warning.message.strip())
        if warning.effect == "note":
            lines.append(Text(f"note: {message}", "dim"))
        else:
            style = "bold red" if warning.effect == "cannot_run" else "yellow"
            lines.append(Text.assemble(("warning: ", style), message))
    return Group(*lines)


def require_saved(*results: Record) -> None:
    """A script must not go on to judge an older run of the same name."""
    if any(getattr(result, "save_failed", False) for result in results):
        raise ToolError("The result is printed, but not saved. To do without the history, give --no-save.")


def print_note(message: str, label: str = "", style: str = "") -> None:
    text = "\n".join(printable(line) for line in message.split("\n"))
    with _writing(sys.stderr):
        _console(stderr=True).print(Text.assemble((label, style), text), soft_wrap=True)


def print_error(message: str) -> None:
    print_note(message, "error: ", "bold red")


@contextmanager
def progress() -> Iterator[Progress]:
    """A spinner on a terminal, with a bar for a step that is counted. A pipe or a file gets nothing."""
    console = _console(stderr=True)
    if not console.is_terminal:
        yield quiet
        return
    with console.status("") as status:
        yield lambda step: status.update(_step_view(step))


def _step_view(step: str) -> RenderableType:
    if not isinstance(step, Counted):
        return Text(printable(step))
    from rich.columns import Columns
    from rich.progress_bar import ProgressBar

    return Columns([Text(printable(step)), ProgressBar(step.total, step.done, width=24)])
