"""How the host, the probe and its workers talk: JSON lines one way, and an open stdin as a sign of life."""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import threading
import time
from collections.abc import Callable
from typing import IO, Any

Message = dict[str, Any]


def line_writer(stream: IO[bytes]) -> Callable[[Message], None]:
    """A function that sends a message, from any thread. A lost reader is noticed on stdin instead."""
    lock = threading.Lock()

    def send(message: Message) -> None:
        line = json.dumps(message, separators=(",", ":")).encode() + b"\n"
        with lock, contextlib.suppress(OSError):
            stream.write(line)
            stream.flush()

    return send


def parse_line(line: str | bytes) -> Message:
    """The message in a line. Other text, such as a login script's greeting, gives an empty one."""
    try:
        message = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return message if isinstance(message, dict) else {}


def when_stdin_closes(action: Callable[[], object]) -> None:
    def watch() -> None:
        with contextlib.suppress(OSError):
            while _stdin_is_open():
                pass
        action()

    threading.Thread(target=watch, daemon=True).start()


def _stdin_is_open() -> bool:
    if os.name != "nt":
        return bool(os.read(0, 4096))
    # On Windows, a read that waits on stdin blocks every DLL that inspects the handle while it loads.
    time.sleep(0.2)
    handle = importlib.import_module("msvcrt").get_osfhandle(0)
    importlib.import_module("_winapi").PeekNamedPipe(handle, 0)  # raises OSError once the writer has gone
    return True
