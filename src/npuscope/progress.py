"""How long work tells a front end what it is doing."""

from collections.abc import Callable

Progress = Callable[[str], None]
"""Receives one short line for each step, such as "Compiling with Vela"."""


def quiet(_step: str) -> None:
    """The default `Progress`, which shows nothing."""
