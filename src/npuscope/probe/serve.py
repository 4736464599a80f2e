"""Answers one request from the host, over stdin and stdout."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import signal
import sys
import threading

from .errors import ProbeError
from .protocol import line_writer, when_stdin_closes
from .supervisor import Supervisor


def serve() -> None:
    request = json.loads(sys.stdin.buffer.readline())
    send = line_writer(sys.stdout.buffer)
    supervisor = Supervisor(request, on_event=lambda event: send({"event": event}), on_log=_forward)
    clean_up_on_signals(supervisor, request["folder"])
    orphaned = threading.Event()

    def give_up() -> None:
        orphaned.set()
        supervisor.stop()

    when_stdin_closes(give_up)
    try:
        send({"result": supervisor.run()})
    except ProbeError as error:
        send({"error": str(error), "bad_input": error.bad_input})
    except KeyboardInterrupt:  # Ctrl-C reaches the host too, which reports it
        pass
    if orphaned.is_set():  # the host was killed, so nobody else will remove the folder
        _remove(request["folder"])
    # An orderly exit would wait for the thread that reads stdin.
    os._exit(0)


def clean_up_on_signals(supervisor: Supervisor, folder: str) -> None:
    """A closed terminal, `timeout` and a cancelled CI job signal the whole group, so no host outlives us."""

    def end(number: int, _frame: object) -> None:
        supervisor.stop()
        _remove(folder)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) != signal.SIG_IGN:  # nohup must still work
            signal.signal(number, end)


def _remove(folder: str) -> None:
    os.chdir(os.path.dirname(folder))  # Windows cannot remove the working folder
    shutil.rmtree(folder, ignore_errors=True)


def _forward(line: str) -> None:
    with contextlib.suppress(OSError):
        sys.stderr.buffer.write(line.encode())
        sys.stderr.buffer.flush()
