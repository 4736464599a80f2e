"""The child process that does one task, so that no file or board can hang or crash a hub or worker.

Its stdin holds a `Task` on one line, then the model, then the file. Its stdout holds a `Report` a line.
"""

import base64
import contextlib
import os
import shutil
import signal
import sys
import tempfile
import threading
import time
import zlib
from typing import Any, Literal

import psutil

from npuscope.errors import InputError, NpuscopeError
from npuscope.profile import Record
from npuscope.progress import Progress

Action = Literal["inspect", "trim", "fit", "advise", "simulated", "on_device", "import", "profile"]


class Task(Record):
    action: Action
    options: dict[str, Any]
    model_name: str | None
    model_bytes: int | None
    """None for a sample, which the name alone gives."""
    parent_pid: int
    scratch: str | None
    """A folder to make for temporary files, since a child that is killed cannot remove its own."""


class NewModel(Record):
    packed: str

    @property
    def data(self) -> bytes:
        return base64.b64decode(self.packed)


class Report(Record):
    """A step, or the end: a result or an error."""

    step: str | None = None
    result: str | None = None
    error: str | None = None
    bad_input: bool = False
    packed_log: str | None = None

    @property
    def log(self) -> str | None:
        return self.packed_log and zlib.decompress(base64.b64decode(self.packed_log)).decode()


def _packed(log: str | None) -> str | None:
    # A log may be as long as all that a child is allowed to print.
    return log and base64.b64encode(zlib.compress(log.encode(errors="replace"), 1)).decode()


def _perform(task: Task, model_data: bytes, file: bytes, progress: Progress) -> Record:
    options = dict(task.options)
    model: Any = task.model_name
    if task.model_name and task.model_bytes is not None:
        from npuscope.api.models import read_model

        model = read_model(model_data, task.model_name, input_shapes=options.get("input_shapes", ()))
    if task.action == "inspect":
        from npuscope.api.models import inspect

        return inspect(model)
    if task.action == "trim":
        from npuscope.api.models import trim

        return NewModel(packed=base64.b64encode(trim(model, **options)).decode())
    if task.action == "fit":
        from npuscope.api.estimating import fit

        return fit(model, progress=progress, **options)
    if task.action == "advise":
        from npuscope.api.advice import advise

        return advise(model, progress=progress, **options)
    if task.action == "simulated":
        from npuscope.api.estimating import estimate

        return estimate(model, save=False, progress=progress, **options)
    if task.action == "on_device":
        from npuscope.api.running import run

        return run(model, save=False, progress=progress, **options)
    if task.action == "import":
        from npuscope.api.importing import import_profile

        return import_profile(file, model=model, save=False, **options)
    from npuscope.results.saved import parse_profile

    return parse_profile(file, **options)


def _end_with(task: Task) -> None:
    """A worker that is killed cannot end its children, and they must not keep a board busy."""
    with contextlib.suppress(psutil.Error):
        parent = psutil.Process(task.parent_pid)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.25)
    _end_family(task)


def _end_family(task: Task) -> None:
    for descendant in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            descendant.kill()
    if task.scratch:
        shutil.rmtree(task.scratch, ignore_errors=True)
    os._exit(1)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C the worker hands the job back, then ends us
    task = Task.model_validate_json(sys.stdin.buffer.readline())
    if task.scratch:
        with contextlib.suppress(OSError):  # a task that needs the disk will say what is wrong with it
            os.mkdir(task.scratch, 0o700)
            tempfile.tempdir = task.scratch
    threading.Thread(target=_end_with, args=(task,), daemon=True).start()
    model_data, file = sys.stdin.buffer.read(task.model_bytes or 0), sys.stdin.buffer.read()
    reports = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints stays out of the reports

    def send(report: Report) -> None:
        try:
            reports.write(report.model_dump_json().encode() + b"\n")
            reports.flush()
        except OSError:  # the worker is gone
            _end_family(task)

    try:
        result = _perform(task, model_data, file, lambda step: send(Report(step=step)))
    except NpuscopeError as error:
        log = _packed(getattr(error, "raw_log", None))
        send(Report(error=str(error), bad_input=isinstance(error, InputError), packed_log=log))
    else:
        send(Report(result=result.model_dump_json(), packed_log=_packed(getattr(result, "raw_log", None))))


if __name__ == "__main__":
    main()
