"""Runs what was cut from a trimmed model before and after it, on the CPU, as its application would."""

from __future__ import annotations

from collections.abc import Sequence

from ..session import Session


class Chain:
    """Sessions that each take all the outputs of the one before."""

    def __init__(self, sessions: Sequence[Session]) -> None:
        self.first, self.last = sessions[0], sessions[-1]
        self._sessions = sessions

    def invoke(self) -> None:
        self.first.invoke()
        for before, session in zip(self._sessions, self._sessions[1:]):
            for position in range(len(session.inputs)):
                session.write(position, before.read(position))
            session.invoke()
