"""Reads what a terminal view shows."""

import io

from rich.cells import cell_len
from rich.console import Console


def rendered(view, width=80, *, crop=True):
    """The view as plain text. Markup is left on, so that a name that is taken for markup goes missing."""
    file = io.StringIO()
    Console(file=file, width=width, color_system=None, legacy_windows=False).print(view, crop=crop)
    return file.getvalue()


def widest(text):
    """The widest line but the commands, which must stay whole to be pasted."""
    return max(cell_len(line) for line in text.splitlines() if not line.startswith("  npuscope "))


def line_with(text, word):
    """The first line that holds `word`, with single spaces."""
    return next(" ".join(line.split()) for line in text.splitlines() if word in line)
