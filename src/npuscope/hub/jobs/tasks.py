"""Runs one task in a child process, under limits, and gives its result or raises its error."""

import io
import itertools
import logging
import sys
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import IO, Any, TypeVar

from npuscope.errors import InputError, ToolError
from npuscope.hub.errors import BugError
from npuscope.hub.jobs import child
from npuscope.process import run_child
from npuscope.profile import Profile, Record
from npuscope.progress import Progress, quiet
from npuscope.units import format_bytes

MEMORY_LIMIT_BYTES = 8 << 30

_R = TypeVar("_R", bound=Record)
_CHUNK_BYTES = 1 << 20
_STEP_START = '{"step":"'

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Content:
    """A file that is read once, a piece at a time, so that the hub never holds it whole."""

    name: str
    size_bytes: int | None
    """None for a sample, which has only a name."""
    chunks: Iterable[bytes] = ()

    @classmethod
    def of(cls, name: str, file: IO[bytes]) -> "Content":
        size_bytes = file.seek(0, io.SEEK_END)
        file.seek(0)
        return cls(name, size_bytes, iter(lambda: file.read(_CHUNK_BYTES), b""))


class _Census:
    """Counts this process's children, since one disturbs another that is timing this machine."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.started = self.ended = 0

    def __enter__(self) -> None:
        with self._lock:
            self.started += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self.ended += 1


census = _Census()


def run_task(
    action: str,
    gives: type[_R],
    *,
    time_limit_s: float,
    model: Content | None = None,
    files: Mapping[str, Content] | None = None,
    options: Mapping[str, Any] | None = None,
    progress: Progress = quiet,
    cancel: threading.Event | None = None,
) -> _R:
    """`files` and `options` are keywords of the function in `child.ACTIONS`. An option of None is left out."""
    files = files or {}
    task = child.Task(
        action=action,
        options={key: value for key, value in (options or {}).items() if value is not None},
        model_name=model.name if model else None,
        model_bytes=model.size_bytes if model else None,
        file_bytes={keyword: file.size_bytes or 0 for keyword, file in files.items()},
    )
    contents = (each.chunks for each in (model, *files.values()) if each)

    def on_line(line: str) -> None:
        if line.startswith(_STEP_START) and line.endswith("}"):
            progress(child.Report.model_validate_json(line).step or "")

    progress("Starting")
    with census:
        finished = run_child(
            [sys.executable, "-P", "-m", child.__name__],
            stdin=itertools.chain([task.model_dump_json().encode() + b"\n"], *contents),
            timeout_s=time_limit_s,
            memory_bytes=MEMORY_LIMIT_BYTES,
            on_line=on_line,
            cancel=cancel,
        )
    last_line = finished.stdout.rstrip("\n").rpartition("\n")[2]
    if not finished.ok or not last_line or last_line.startswith(_STEP_START):
        limits = {"time": f" of {time_limit_s:g} s", "memory": f" of {format_bytes(MEMORY_LIMIT_BYTES)}"}
        limit = limits.get(finished.exceeded or "", "")
        raise ToolError(f"The work {finished.outcome}{limit}.", raw_log=finished.stderr)
    report = child.Report.model_validate_json(last_line)
    if report.result is None:
        message = str(report.error)
        if report.is_bug:
            log.error("The task %s failed\n%s", action, report.log)
            raise BugError(message, raw_log=report.log)
        raise InputError(message) if report.bad_input else ToolError(message, raw_log=report.log)
    result = gives.model_validate_json(report.result)
    if isinstance(result, Profile):
        result.raw_log = report.log
    return result
