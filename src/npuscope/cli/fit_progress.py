"""Shows the chips that are done while `fit` waits for a compiler."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console, Group
from rich.text import Text

from npuscope.cli.console import print_note
from npuscope.progress import Progress
from npuscope.reports.tables.fit import chip_table
from npuscope.reports.terminal.fit import row_line
from npuscope.reports.terminal.tables import table_view
from npuscope.reports.text import printable
from npuscope.results.fit import ChipFit

_LONG_WAIT_BYTES = 16 << 20


@contextmanager
def fit_progress() -> Iterator[tuple[Progress, Callable[[ChipFit], None]]]:
    """A spinner with a growing table on a terminal. Elsewhere a line for each chip, if the wait may be long."""
    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        yield print_note, _print_if_large
        return
    step, rows = Text(), list[ChipFit]()

    class Steps:
        def __rich__(self) -> Group:
            return Group(step, table_view(chip_table(rows[:]))) if rows else Group(step)

    def show_step(text: str) -> None:
        step.plain = printable(text)

    with console.status(Steps(), refresh_per_second=4):
        yield show_step, rows.append


def _print_if_large(row: ChipFit) -> None:
    if (row.memory.weights_bytes or 0) >= _LONG_WAIT_BYTES:
        print_note(row_line(row))
