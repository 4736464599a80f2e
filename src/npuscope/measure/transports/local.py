"""This machine as a device."""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from npuscope.errors import ToolError
from npuscope.measure.locks import Watcher, hold_folder
from npuscope.measure.transports.protocol import Files, Survey
from npuscope.probe.board import conditions, this_board
from npuscope.process import Finished, run_child

_PREFIX = "npuscope-local-"


class LocalTransport:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher

    def survey(self) -> Survey:
        return Survey(this_board(), sys.executable)

    def conditions(self) -> dict[str, Any]:
        return conditions()

    @contextlib.contextmanager
    def workspace(self) -> Iterator[str]:
        with _writing():
            temp = Path(tempfile.gettempdir())
        with hold_folder(temp, "this machine", self._watcher):
            _sweep(temp)
            with _writing():
                folder = tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True)
            with folder as path:
                yield path

    def put(self, folder: str, files: Files) -> dict[str, str]:
        paths = {}
        for name, content in files.items():
            path = content.absolute() if isinstance(content, Path) else Path(folder, name)
            if not isinstance(content, Path):
                with _writing():
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(content)
            paths[name] = str(path)
        return paths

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
        return run_child(
            argv,
            timeout_s=timeout_s,
            cwd=Path(folder),
            env={**os.environ, **(env or {})},
            stdin=stdin,
            hold_stdin=True,
            on_line=on_line,
            cancel=self._watcher.cancel,
        )


def remove_abandoned() -> None:
    """Remove what a killed run has left. If another run has this machine, it has done so already."""
    with contextlib.suppress(ToolError, OSError):
        temp = Path(tempfile.gettempdir())
        with hold_folder(temp, "this machine", Watcher(impatient=True)):
            _sweep(temp)


def _sweep(temp: Path) -> None:
    """With the lock held no run is under way, so any such folder was left by one that was killed."""
    for stale in temp.glob(f"{_PREFIX}*"):
        shutil.rmtree(stale, ignore_errors=True)


@contextlib.contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ToolError(
            f"Cannot write to the temporary folder: {error.strerror}. Free some space, or set TMPDIR."
        ) from error
