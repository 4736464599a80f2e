"""Child processes and temporary folders that do not outlive npuscope, even if it gets SIGKILL."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from npuscope.errors import ToolError
from npuscope.process import watchdog


class _Watched:
    """What the watchdog would clean up. It runs only while there is something."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._leftovers: list[int | str] = []
        self._watchdog: subprocess.Popen[bytes] | None = None

    def add(self, leftover: int | str) -> None:
        with self._lock:
            if self._watchdog is None:
                # In a session of its own, it outlives a signal to our process group. It shares our stderr,
                # so whoever reads that to its end finds the cleaning done.
                self._watchdog = subprocess.Popen(
                    [sys.executable, "-P", watchdog.__file__],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    start_new_session=True,
                )
            self._leftovers.append(leftover)
            self._tell()

    def remove(self, leftover: int | str) -> None:
        with self._lock:
            self._leftovers.remove(leftover)
            self._tell()
            if self._watchdog and not self._leftovers:
                ending, self._watchdog = self._watchdog, None
                with suppress(OSError), ending:
                    ending.kill()

    def _tell(self) -> None:
        assert self._watchdog and self._watchdog.stdin
        with suppress(OSError):  # somebody has killed it
            self._watchdog.stdin.write(json.dumps(self._leftovers).encode() + b"\n")
            self._watchdog.stdin.flush()


_watched = _Watched()


@contextmanager
def watching(leftover: int | str) -> Iterator[None]:
    """If we die within the block, the process with this id is killed, or the folder at this path removed."""
    try:
        _watched.add(leftover)
    except OSError as error:
        raise ToolError(f"Cannot start a process: {error.strerror}.") from error
    try:
        yield
    finally:
        _watched.remove(leftover)


@contextmanager
def scratch_folder(purpose: str) -> Iterator[Path]:
    """A private temporary folder. Every copy of a user's file goes in one of these."""
    with ExitStack() as stack:
        with writing_scratch():
            folder = Path(tempfile.gettempdir(), f"npuscope-{purpose}-{secrets.token_hex(8)}.tmp").absolute()
            stack.enter_context(watching(str(folder)))
            folder.mkdir(0o700)
            stack.callback(watchdog.remove_folder, str(folder))
        with suppress(ImportError, OSError):  # Windows and some file systems have no such locks
            stack.enter_context(_locked(folder, wait=True))
            _remove_abandoned(folder.parent)
        yield folder


@contextmanager
def writing_scratch() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ToolError(
            f"Cannot write to the temporary folder: {error.strerror}. Free some space, or set TMPDIR."
        ) from error


def _remove_abandoned(temp: Path) -> None:
    """A power cut, or a kill of the watchdog too, leaves a folder that nobody has locked."""
    for folder in temp.glob("npuscope-*-*.tmp"):
        with suppress(OSError), _locked(folder, wait=False):
            if any(folder.iterdir()):  # an empty one may be about to be locked
                shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _locked(folder: Path, *, wait: bool) -> Iterator[None]:
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
