"""The program that cleans up after an npuscope that was killed. `cleanup` runs this file by its path.

Each line of stdin is a JSON list of what to clean up: process ids, and folders. Stdin closes when npuscope
ends, however it ends, and the last list is then carried out. Little is imported before that.
"""

import contextlib
import os
import signal
import sys
import time

_REMOVAL_TRIES = 20


def kill_family(pid: int) -> None:
    """Kill a process and all that descend from it, but for watchdogs, which then clean up after their own."""
    import psutil

    def kill(process: psutil.Process) -> None:
        with contextlib.suppress(psutil.Error):
            if __file__ in process.cmdline():
                return
            process.suspend()  # so that it starts no child after they are listed
            try:
                for child in process.children():
                    kill(child)
            finally:
                process.kill()

    with contextlib.suppress(psutil.Error):
        kill(psutil.Process(pid))


def remove_folder(folder: str) -> None:
    import shutil

    # A process that is still dying may add a file, or on Windows hold one.
    for _ in range(_REMOVAL_TRIES):
        shutil.rmtree(folder, ignore_errors=True)
        if not os.path.exists(folder):
            return
        time.sleep(0.05)


def main() -> None:
    # A service manager signals every process of a service at once.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    last = b"[]"
    for line in sys.stdin.buffer:
        if line.endswith(b"\n"):
            last = line

    import json

    leftovers = json.loads(last)
    for pid in (each for each in leftovers if isinstance(each, int)):
        kill_family(pid)
    for folder in (each for each in leftovers if isinstance(each, str)):
        remove_folder(folder)


if __name__ == "__main__":
    main()
