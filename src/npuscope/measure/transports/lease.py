"""The connection that holds a board for a run. However it ends, the board's side cleans up."""

import contextlib
import queue
import subprocess
import threading
from collections.abc import Sequence

from npuscope.measure.locks import Watcher
from npuscope.process import Finished

SILENCE_S = 60
"""The board gives the lease up when it has heard nothing for a whole span of this length."""
_BEAT_WHILE_WAITING_S = 0.25
_CLEAN_UP_TIMEOUT_S = 15


class Lease:
    def __init__(self, command: Sequence[str], greeting: bytes) -> None:
        pipe = subprocess.PIPE
        # In a session of its own it outlives Ctrl-C, so that we can wait for the board to clean up.
        self._ssh = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True)
        self._lines: queue.Queue[str | None] = queue.Queue()
        self._complaints = ""
        self._held, self._closing = threading.Event(), threading.Event()
        self._threads = [
            threading.Thread(target=self._beat, args=(greeting,), daemon=True),
            threading.Thread(target=self._listen, daemon=True),
            threading.Thread(target=self._keep_complaints, daemon=True),
        ]
        for thread in self._threads:
            thread.start()

    def wait(self, watcher: Watcher, name: str) -> str | None:
        """The run's folder, once the board is free. `None` if the board's side ended first."""
        told = False
        while True:
            watcher.check()
            with contextlib.suppress(queue.Empty):
                line = self._lines.get(timeout=0.1)
                if line is None:
                    return None
                if line.startswith("npuscope-ready "):
                    self._held.set()
                    return line.removeprefix("npuscope-ready ")
                if line == "npuscope-busy" and not told:
                    watcher.say_busy(name)
                    told = True

    def close(self) -> Finished:
        self._closing.set()
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._ssh.wait(_CLEAN_UP_TIMEOUT_S)
        finally:
            self._ssh.kill()
            self._ssh.wait()
        for thread in self._threads:
            thread.join(1)
        return Finished(self._ssh.returncode, "", self._complaints, None)

    def _beat(self, greeting: bytes) -> None:
        assert self._ssh.stdin
        with contextlib.suppress(OSError), self._ssh.stdin as stdin:
            stdin.write(greeting)
            stdin.flush()
            # Each line wakes the board, so they are rare while it measures.
            while not self._closing.wait(SILENCE_S / 6 if self._held.is_set() else _BEAT_WHILE_WAITING_S):
                stdin.write(b"\n")
                stdin.flush()

    def _listen(self) -> None:
        assert self._ssh.stdout
        with self._ssh.stdout as lines:
            for line in lines:
                self._lines.put(line.decode(errors="replace").rstrip("\r\n"))
        self._lines.put(None)

    def _keep_complaints(self) -> None:
        assert self._ssh.stderr
        with self._ssh.stderr as lines:
            for line in lines:
                self._complaints += line.decode(errors="replace")
