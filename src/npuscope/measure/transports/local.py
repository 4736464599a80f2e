"""This machine as a device."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from npuscope.measure.locks import Watcher, hold_folder
from npuscope.measure.transports.protocol import Files, Survey
from npuscope.probe.board import conditions, this_board
from npuscope.probe.chips import Chips
from npuscope.process import Finished, run_child
from npuscope.process.cleanup import scratch_folder, writing_scratch


class LocalTransport:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher

    def survey(self, chips: Chips) -> Survey:
        return Survey(this_board(chips), sys.executable)

    def conditions(self) -> dict[str, Any]:
        return conditions()

    @contextlib.contextmanager
    def workspace(self) -> Iterator[str]:
        with writing_scratch():
            temp = Path(tempfile.gettempdir())
        with hold_folder(temp, "this machine", self._watcher), scratch_folder("local") as folder:
            yield str(folder)

    def put(self, folder: str, files: Files) -> dict[str, str]:
        paths = {}
        for name, content in files.items():
            if isinstance(content, Path):
                path = content.absolute()
            else:
                path = Path(folder, name)
                with writing_scratch():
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
