"""What every transport can do."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from npuscope.probe.board import Board
from npuscope.probe.chips import Chips
from npuscope.process import Finished

Files = Mapping[str, bytes | Path]
"""Content by name. The names are plain relative paths of our own making, never a user's."""


@dataclass(frozen=True)
class Survey:
    board: Board
    python: str | None
    """A Python that can run the probe."""
    zero_copy: str | None = None
    """A remote board's own NEUTRON_ENABLE_ZERO_COPY."""


class Transport(Protocol):
    def survey(self, chips: Chips) -> Survey:
        """What the machine is and has. It disturbs no run, so it waits for none."""

    def conditions(self) -> dict[str, Any]:
        """Its temperature and clock, now."""

    def workspace(self) -> AbstractContextManager[str]:
        """Wait until the machine is free, and give a new folder on it. Leaving removes all trace of the run."""

    def put(self, folder: str, files: Files) -> dict[str, str]:
        """Make the files readable on the machine, and give the path of each."""

    def run(
        self,
        folder: str,
        argv: Sequence[str],
        *,
        timeout_s: float,
        env: Mapping[str, str] | None = None,
        stdin: bytes = b"",
        on_line: Callable[[str], None] | None = None,
    ) -> Finished:
        """Run a program in the folder. Its stdin stays open for as long as we are there."""
