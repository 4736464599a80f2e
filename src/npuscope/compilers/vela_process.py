"""Starts Vela's process, which takes a fifth of a compile to load its own modules.

This module is light, so that a command can start one before it has loaded its own.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from npuscope.process import start_child

# It waits for its folder and arguments on stdin, and so ends by itself if we die before we give them.
# Collecting garbage among its imports, and tearing them down at the end, would only take time.
_SCRIPT = """\
import gc, json, os, sys
gc.disable()
from ethosu.vela.vela import main
gc.freeze()
gc.enable()
if job := sys.stdin.readline():
    folder, *arguments = json.loads(job)
    os.chdir(folder)
    status = main(arguments)
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status or 0)
"""
# The last word only names it in a list of processes.
COMMAND = (sys.executable, "-P", "-c", _SCRIPT, "ethosu.vela")

_waiting: ContextVar[subprocess.Popen[bytes] | None] = ContextVar("waiting", default=None)


@contextmanager
def standing_by() -> Iterator[subprocess.Popen[bytes]]:
    """A Vela for the next compile in this block. It does not outlive the block."""
    child = _waiting.get() or start_child(
        COMMAND, env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONUTF8": "1"}
    )
    _waiting.set(child)
    try:
        yield child
    finally:
        _waiting.set(None)
        with child:
            child.kill()


def give_job(child: subprocess.Popen[bytes], folder: Path, arguments: list[str]) -> None:
    """The caller then passes the process to `run_child`."""
    assert child.stdin
    with suppress(OSError):  # it has died, which its exit status will say
        os.write(child.stdin.fileno(), json.dumps([str(folder), *arguments]).encode() + b"\n")
