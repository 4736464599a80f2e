"""Locks that the operating system frees when their holder ends, however it ends."""

import contextlib
import hashlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from npuscope.errors import CancelledError, ToolError
from npuscope.home import cache_folder
from npuscope.progress import Progress, quiet

_RETRY_S = 0.1


@dataclass(frozen=True)
class Watcher:
    """Whoever waits for a run: they hear of its steps, and may cancel it."""

    progress: Progress = quiet
    cancel: threading.Event | None = None
    impatient: bool = False
    """Whether to give up, as if cancelled, when the device is busy."""

    def check(self) -> None:
        if self.cancel is not None and self.cancel.is_set():
            raise CancelledError("Cancelled.")

    def say_busy(self, what: str) -> None:
        if self.impatient:
            raise CancelledError(f"{what} is busy.")
        self.progress(f"Waiting for {what}, which another run is using")

    def wait_for(self, acquire: Callable[[], bool], what: str) -> None:
        self.check()
        if acquire():
            return
        self.say_busy(what)
        while not acquire():
            self.check()
            time.sleep(_RETRY_S)


UNWATCHED = Watcher()


def hold_folder(folder: Path, what: str, watcher: Watcher) -> contextlib.AbstractContextManager[None]:
    """Lock a folder itself, as a board's shell does with `flock`. Windows needs a file in it."""
    return _hold(folder / "npuscope.lock" if sys.platform == "win32" else folder, what, watcher)


def hold_named(key: str, what: str, watcher: Watcher = UNWATCHED) -> contextlib.AbstractContextManager[None]:
    """Lock something that cannot be locked itself, against this user's other runs."""
    digest = hashlib.sha256(os.fsencode(key)).hexdigest()[:16]
    return _hold(cache_folder() / "locks" / digest, what, watcher)


@contextlib.contextmanager
def _hold(path: Path, what: str, watcher: Watcher) -> Iterator[None]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR | os.O_CREAT, 0o666)
    except OSError as error:
        raise ToolError(f"Cannot lock {path}: {error.strerror}. Check its permissions and disk.") from error
    try:
        watcher.wait_for(lambda: _try_lock(descriptor), what)
        yield
    finally:
        os.close(descriptor)


if sys.platform == "win32":
    import msvcrt

    def _try_lock(descriptor: int) -> bool:
        try:
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        except PermissionError:
            return False
        return True
else:
    import fcntl

    def _try_lock(descriptor: int) -> bool:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:  # any other error means a file system with no locks
            return not isinstance(error, BlockingIOError)
        return True
