"""The child process that does one task, so that no file or board can hang or crash a hub or worker.

Its stdin holds a `Task` on one line, then the model, then the other files. Its stdout holds a `Report` a line.
"""

import base64
import inspect
import os
import pkgutil
import signal
import sys
import traceback
import zlib
from typing import Any

from npuscope.errors import InputError, NpuscopeError
from npuscope.hub.errors import BugError
from npuscope.options import wording_for_hub
from npuscope.profile import Record
from npuscope.progress import Progress

# The function behind each action. It gets a task's options, model and files as keywords, and gives a `Record`.
ACTIONS = {
    "inspect": "api.models:inspect",
    "check_model": "hub.jobs.actions:check_model",
    "trim": "hub.jobs.actions:write_trimmed",
    "fit": "api.estimating:fit",
    "advise": "api.advice:advise",
    "fit_workload": "hub.jobs.shipping:fit_workload",
    "check_workload": "hub.jobs.shipping:check_workload",
    "survey": "hub.jobs.shipping:survey",
    "optimize": "hub.jobs.shipping:optimize",
    "package": "hub.jobs.shipping:package",
    "simulated": "hub.jobs.simulating:simulate",
    "on_device": "hub.jobs.actions:run_on_board",
    "import": "api.importing:import_profile",
    "profile": "results.saved:parse_profile",
}


class Task(Record):
    action: str
    options: dict[str, Any]
    model_name: str | None
    model_bytes: int | None
    """None for a sample, which the name alone gives."""
    file_bytes: dict[str, int]
    """The size of each other file, by its keyword."""


class Report(Record):
    """A step, or the end: a result or an error."""

    step: str | None = None
    result: str | None = None
    error: str | None = None
    bad_input: bool = False
    is_bug: bool = False
    packed_log: str | None = None

    @property
    def log(self) -> str | None:
        return self.packed_log and zlib.decompress(base64.b64decode(self.packed_log)).decode()


def _packed(log: str | None) -> str | None:
    # A log may be as long as all that a child is allowed to print.
    return log and base64.b64encode(zlib.compress(log.encode(errors="replace"), 1)).decode()


def _perform(task: Task, progress: Progress) -> Record:
    keywords = dict(task.options)
    if task.model_name and task.model_bytes is not None:
        from npuscope.api.models import read_model

        shapes = keywords.pop("input_shapes", ())  # those of an ONNX model would not fit its conversion
        keywords["model"] = read_model(
            sys.stdin.buffer.read(task.model_bytes), task.model_name, input_shapes=shapes
        )
    elif task.model_name:
        keywords["model"] = task.model_name
    for keyword, size_bytes in task.file_bytes.items():
        keywords[keyword] = sys.stdin.buffer.read(size_bytes)
    function = pkgutil.resolve_name(f"npuscope.{ACTIONS[task.action]}")
    for keyword, value in (("progress", progress), ("save", False)):
        if keyword in inspect.signature(function).parameters:
            keywords[keyword] = value
    result: Record = function(**keywords)
    return result


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C the worker hands the job back, then ends us
    task = Task.model_validate_json(sys.stdin.buffer.readline())
    reports = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints stays out of the reports

    def send(report: Report) -> None:
        reports.write(report.model_dump_json().encode() + b"\n")
        reports.flush()

    try:
        with wording_for_hub():
            result = _perform(task, lambda step: send(Report(step=step)))
    except NpuscopeError as error:
        log = _packed(getattr(error, "raw_log", None))
        send(Report(error=str(error), bad_input=isinstance(error, InputError), packed_log=log))
    except MemoryError:  # the file's doing, which the hub reports as such
        raise
    except Exception as error:
        send(Report(error=str(BugError.of(error)), is_bug=True, packed_log=_packed(traceback.format_exc())))
    else:
        send(Report(result=result.model_dump_json(), packed_log=_packed(getattr(result, "raw_log", None))))


if __name__ == "__main__":
    main()
