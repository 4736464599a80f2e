"""Keeps watch on the boards of one worker's device file."""

import logging
import math
import threading
import time
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path

from npuscope.api.devices import check_device, list_devices
from npuscope.errors import NpuscopeError
from npuscope.results.devices import DeviceInfo
from npuscope.results.hub import Board

THIS_MACHINE = "local"

# A check takes a little of the board's time, so a board that answers is seldom asked again.
_RECHECK_S = {"online": 60.0, "offline": 10.0}

log = logging.getLogger(__name__)


@dataclass
class _Watched:
    stored: DeviceInfo
    """Its entry in the device file. When that changes, the board is checked anew."""
    board: Board
    due: float = 0.0
    """When to check it next; infinite while a check is under way."""


class Boards:
    """A board is never checked during a job, nor given a job during a check."""

    def __init__(self, worker: str, device_file: Path | None, *, this_machine: bool) -> None:
        self._worker, self._device_file = worker, device_file
        self._local = [self._watch(check_device(THIS_MACHINE))] if this_machine else []
        self._watched: dict[str, _Watched] = {}
        self._file_error: str | None = None
        self._read_file()

    def offered(self) -> list[Board]:
        return [watched.board for watched in self._watched.values()]

    def free(self, busy: Container[str]) -> list[Board]:
        ready = [watched.board for watched in self._watched.values() if watched.due != math.inf]
        return [board for board in ready if board.status == "online" and board.name not in busy]

    def suspect(self, name: str) -> None:
        """A job failed there, so check the board before it gets another."""
        if (watched := self._watched.get(name)) and name != THIS_MACHINE:
            watched.due = 0.0

    def reread(self) -> None:
        """Follow edits of the device file. While it is unusable, keep the boards that it last had."""
        try:
            self._read_file()
        except NpuscopeError as error:
            if str(error) != self._file_error:
                log.warning("%s", error)
            self._file_error = str(error)

    def start_due_checks(self, busy: Container[str]) -> None:
        for name, watched in self._watched.items():
            if watched.due <= time.monotonic() and name not in busy and name != THIS_MACHINE:
                watched.due = math.inf
                threading.Thread(target=self._check, args=(watched,), daemon=True).start()

    def _read_file(self) -> None:
        found = {watched.board.name: watched for watched in self._local}
        for device in list_devices(device_file=self._device_file, local=False).devices:
            known = self._watched.get(device.name)
            found[device.name] = known if known and known.stored == device else self._watch(device)
        self._watched, self._file_error = found, None

    def _watch(self, device: DeviceInfo) -> _Watched:
        facts = device.model_dump(include={"name", "target", "board", "image", "release", "backends"})
        state = {"status": "online"} if device.online else {"error": "It has not answered yet."}
        return _Watched(device, Board(worker=self._worker, **facts | state))

    def _check(self, watched: _Watched) -> None:
        try:
            watched.board = self._watch(check_device(watched.board.name, device_file=self._device_file)).board
        except NpuscopeError as error:
            watched.board = watched.board.model_copy(update={"status": "offline", "error": str(error)})
        finally:
            watched.due = time.monotonic() + _RECHECK_S[watched.board.status]
