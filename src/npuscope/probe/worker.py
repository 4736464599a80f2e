"""The process in which a model runs, so that a crash or a hang takes nothing else with it.

It reads one request from stdin and writes JSON lines to stdout. All that the runtime prints goes to stderr.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any, NoReturn

from .errors import ProbeError, RuntimeRefusedError
from .job import Job
from .passes import latency_pass, layer_pass
from .protocol import line_writer, when_stdin_closes

_LINE_BUFFERED = 1


def work() -> NoReturn:
    request = json.loads(sys.stdin.buffer.readline())
    send = line_writer(os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)
    _prepare_process()
    when_stdin_closes(lambda: os._exit(1))
    try:
        send({"result": _task(request["job"])(Job(request, send))})
    except ProbeError as error:
        refused = isinstance(error, RuntimeRefusedError)
        send({"error": str(error), "bad_input": error.bad_input, "refused": refused})
    except Exception as error:
        traceback.print_exc()
        send({"error": f"The probe failed with {error!r}"})
    sys.stdout.flush()
    # Some drivers crash or hang while they shut down.
    os._exit(0)


def _task(name: str) -> Callable[[Job], Any]:
    if name == "pipeline":  # the other jobs do without its code, which would count in their memory
        from .pipeline import run

        return run
    return {"latency": latency_pass, "layers": layer_pass}[name]


def _prepare_process() -> None:
    if sys.platform != "linux":
        return
    import resource

    # A core file could fill a board's small disk.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Drivers print with printf. Unless it is sent line by line, a crash loses it and stderr cuts into it.
    with contextlib.suppress(OSError, ValueError):
        libc = ctypes.CDLL(None)
        libc.setvbuf(ctypes.c_void_p.in_dll(libc, "stdout"), None, _LINE_BUFFERED, ctypes.c_size_t(4096))
