"""Shows the chips that are done while `fit` waits for a compiler."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console, Group
from rich.text import Text

from npuscope.progress import Progress, quiet
from npuscope.reports.tables.fit import chip_table
from npuscope.reports.terminal.tables import table_view
from npuscope.reports.text import printable
from npuscope.results.fit import ChipFit


@contextmanager
def fit_progress() -> Iterator[tuple[Progress, Callable[[ChipFit], None]]]:
    """A spinner with a growing table on a terminal. A pipe or a file gets nothing."""
    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        yield quiet, lambda _: None
        return
    step, rows = Text(), list[ChipFit]()

    class Steps:
        def __rich__(self) -> Group:
            return Group(step, table_view(chip_table(rows[:]))) if rows else Group(step)

    def show_step(text: str) -> None:
        step.plain = printable(text)

    with console.status(Steps(), refresh_per_second=4):
        yield show_step, rows.append
