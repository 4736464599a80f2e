"""How long work tells a front end what it is doing."""

from collections.abc import Callable

Progress = Callable[[str], None]
"""Receives one short line for each step, such as "Compiling with Vela"."""


def quiet(_step: str) -> None:
    """The default `Progress`, which shows nothing."""


class Counted(str):
    """A step that knows how far it is. It reads as any other, and a terminal can draw a bar from it."""

    step: str
    done: int
    total: int

    def __new__(cls, step: str, done: int, total: int) -> "Counted":
        counted = super().__new__(cls, f"{step}: {done:,} of {total:,}")
        counted.step, counted.done, counted.total = step, done, total
        return counted
