"""Answers one request from the host, over stdin and stdout."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import sys
import threading

from .errors import ProbeError
from .protocol import line_writer, when_stdin_closes
from .supervisor import Supervisor


def serve() -> None:
    request = json.loads(sys.stdin.buffer.readline())
    send = line_writer(sys.stdout.buffer)
    supervisor = Supervisor(request, on_event=lambda event: send({"event": event}), on_log=_forward)
    orphaned = threading.Event()

    def give_up() -> None:
        orphaned.set()
        supervisor.stop()

    threading.Thread(target=when_stdin_closes, args=(give_up,), daemon=True).start()
    try:
        send({"result": supervisor.run()})
    except ProbeError as error:
        send({"error": str(error), "bad_input": error.bad_input})
    except KeyboardInterrupt:  # Ctrl-C reaches the host too, which reports it
        pass
    if orphaned.is_set():  # the host was killed, so nobody else will remove the folder
        os.chdir(os.path.dirname(request["folder"]))
        shutil.rmtree(request["folder"], ignore_errors=True)
    # An orderly exit would wait for the thread that reads stdin.
    os._exit(0)


def _forward(line: str) -> None:
    with contextlib.suppress(OSError):
        sys.stderr.buffer.write(line.encode())
        sys.stderr.buffer.flush()
