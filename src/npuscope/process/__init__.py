"""Runs a child process under time and memory limits, and leaves none of it behind."""

import contextlib
import os
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Literal

from npuscope.errors import CancelledError, Interrupted, NpuscopeError, ToolError
from npuscope.process.cleanup import watching
from npuscope.process.watchdog import kill_family

if TYPE_CHECKING:  # most commands run no child, and need not wait for it
    import psutil

OUTPUT_LIMIT_BYTES = 256 << 20
_POLL_S = 0.1

Limit = Literal["time", "memory", "output"]


@dataclass(frozen=True)
class Finished:
    returncode: int
    stdout: str
    stderr: str
    exceeded: Limit | None
    """The limit for which the child was ended, if any."""

    @property
    def ok(self) -> bool:
        return self.returncode == 0 and self.exceeded is None

    @property
    def log(self) -> str:
        return self.stdout + self.stderr

    @property
    def outcome(self) -> str:
        """How it ended, to follow the program's name in a sentence."""
        if self.exceeded:
            return f"was stopped at its {self.exceeded} limit"
        if self.returncode < 0:
            return f"crashed with signal {-self.returncode}"
        return f"exited with status {self.returncode}"


def start_child(
    argv: Sequence[str], *, cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> subprocess.Popen[bytes]:
    """A child for `run_child` to take over. Until then nothing limits or watches it."""
    if cwd is not None:
        env = {**(os.environ if env is None else env), "TMPDIR": str(cwd)}
    pipe = subprocess.PIPE
    try:
        return subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=pipe, cwd=cwd, env=env)
    except (OSError, ValueError) as error:
        raise ToolError(f"Cannot start {argv[0]}: {getattr(error, 'strerror', None) or error}.") from error


def run_child(
    argv: Sequence[str] | subprocess.Popen[bytes],
    *,
    timeout_s: float,
    memory_bytes: int | None = None,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: bytes | Iterable[bytes] = b"",
    hold_stdin: bool = False,
    on_line: Callable[[str], None] | None = None,
    cancel: threading.Event | None = None,
) -> Finished:
    """Run `argv`, with no shell, until it ends or passes a limit, or until we are killed.

    `cwd` is a `scratch_folder`, which also gets the child's own temporary files. `on_line` gets each line of
    stdout as it arrives, on another thread. With `hold_stdin` the child's stdin stays open after `stdin` is
    written, so that its closing tells the child that we are gone.
    """
    child = argv if isinstance(argv, subprocess.Popen) else start_child(argv, cwd=cwd, env=env)
    assert child.stdin and child.stdout and child.stderr
    out, err = bytearray(), bytearray()
    feed_errors: list[NpuscopeError] = []
    threads = [
        threading.Thread(target=_feed, args=(child.stdin, stdin, hold_stdin, feed_errors), daemon=True),
        reader := threading.Thread(target=_drain, args=(child.stdout, out, on_line), daemon=True),
        threading.Thread(target=_drain, args=(child.stderr, err, None), daemon=True),
    ]
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + timeout_s
    family: set[psutil.Process] = set()
    exceeded: Limit | None = None
    cancelled = interrupted = False
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(watching(child.pid))
            while not _ends_soon(child, reader):
                family = _family(child.pid) or family
                cancelled = cancel is not None and cancel.is_set()
                if time.monotonic() > deadline:
                    exceeded = "time"
                elif memory_bytes is not None and _resident_bytes(family) > memory_bytes:
                    exceeded = "memory"
                elif len(out) + len(err) > OUTPUT_LIMIT_BYTES:
                    exceeded = "output"
                if exceeded or cancelled or feed_errors:
                    break
        except KeyboardInterrupt:
            interrupted = True
        finally:
            _end(child, family)
    # A daemon that the child started, such as an SSH master, can hold the pipes open for ever.
    for thread in threads:
        thread.join(2)
    with contextlib.suppress(OSError):
        child.stdin.close()
    finished = Finished(
        child.returncode, out.decode(errors="replace"), err.decode(errors="replace"), exceeded
    )
    if interrupted:
        raise Interrupted(raw_log=finished.log)
    if cancelled:
        raise CancelledError("Cancelled.", raw_log=finished.log)
    if feed_errors:
        raise feed_errors[0]
    return finished


def _end(child: subprocess.Popen[bytes], family: set["psutil.Process"]) -> None:
    """`family` is as it was last seen, since an orphan can no longer be found."""
    if child.poll() is None:
        kill_family(child.pid)
    child.kill()
    child.wait()
    for member in family:
        if member.is_running():
            kill_family(member.pid)


def _ends_soon(child: subprocess.Popen[bytes], reader: threading.Thread) -> bool:
    """A timed `wait` sleeps for up to 50 ms at a time, where the end of the child's output shows at once."""
    reader.join(_POLL_S)
    try:
        child.wait(0 if reader.is_alive() else _POLL_S)
    except subprocess.TimeoutExpired:
        return False
    return True


def _family(pid: int) -> set["psutil.Process"]:
    import psutil

    try:
        parent = psutil.Process(pid)
        return {parent, *parent.children(recursive=True)}
    except psutil.Error:
        return set()


def _resident_bytes(family: set["psutil.Process"]) -> int:
    import psutil

    total = 0
    for member in family:
        with contextlib.suppress(psutil.Error):
            total += member.memory_info().rss
    return total


def _feed(pipe: IO[bytes], data: bytes | Iterable[bytes], hold: bool, errors: list[NpuscopeError]) -> None:
    try:
        pipe.writelines([data] if isinstance(data, bytes) else data)
        pipe.flush()
        if not hold:
            pipe.close()
    except (OSError, ValueError):  # the child may end before it has read everything
        pass
    except NpuscopeError as error:
        errors.append(error)


def _drain(pipe: IO[bytes], kept: bytearray, on_line: Callable[[str], None] | None) -> None:
    with pipe:
        while line := pipe.readline(OUTPUT_LIMIT_BYTES):
            kept += line
            if on_line:
                on_line(line.decode(errors="replace").rstrip("\r\n"))
