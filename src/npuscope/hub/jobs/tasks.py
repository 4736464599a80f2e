"""Runs one task in a child process, under limits, and gives its result or raises its error."""

import os
import secrets
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from npuscope.api.devices import remove_abandoned_files
from npuscope.errors import InputError, ToolError
from npuscope.hub.jobs import child
from npuscope.hub.jobs.boards import THIS_MACHINE
from npuscope.process import run_child
from npuscope.profile import Profile, Record
from npuscope.progress import Progress, quiet
from npuscope.units import format_bytes

MEMORY_LIMIT_BYTES = 8 << 30

_R = TypeVar("_R", bound=Record)
_STEP_START = '{"step":"'


@dataclass(frozen=True)
class ModelFile:
    name: str
    data: bytes | None
    """None for a sample."""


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
    action: child.Action,
    gives: type[_R],
    *,
    time_limit_s: float,
    model: ModelFile | None = None,
    file: bytes = b"",
    options: Mapping[str, Any] | None = None,
    progress: Progress = quiet,
    cancel: threading.Event | None = None,
) -> _R:
    """`options` are keywords of the api function that the action stands for; None means its default."""
    data = model.data if model else None
    task = child.Task(
        action=action,
        options={key: value for key, value in (options or {}).items() if value is not None},
        model_name=model.name if model else None,
        model_bytes=None if data is None else len(data),
        parent_pid=os.getpid(),
        # A run on this machine needs the shared temporary folder, which is its lock.
        scratch=None if (options or {}).get("device") == THIS_MACHINE else _scratch_path(),
    )

    def on_line(line: str) -> None:
        if line.startswith(_STEP_START) and line.endswith("}"):
            progress(child.Report.model_validate_json(line).step or "")

    with census, _tidying(task):
        finished = run_child(
            [sys.executable, "-P", "-m", child.__name__],
            stdin=b"".join((task.model_dump_json().encode(), b"\n", data or b"", file)),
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
        raise InputError(message) if report.bad_input else ToolError(message, raw_log=report.log)
    result = gives.model_validate_json(report.result)
    if isinstance(result, Profile):
        result.raw_log = report.log
    return result


def _scratch_path() -> str:
    try:
        return os.path.join(tempfile.gettempdir(), f"npuscope-task-{secrets.token_hex(8)}")
    except OSError as error:
        raise ToolError("There is no usable temporary folder. Free some space, or set TMPDIR.") from error


@contextmanager
def _tidying(task: child.Task) -> Iterator[None]:
    try:
        yield
    finally:
        if task.scratch:
            shutil.rmtree(task.scratch, ignore_errors=True)
        else:
            remove_abandoned_files()
