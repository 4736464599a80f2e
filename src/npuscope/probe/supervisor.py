"""Runs each pass in a worker, watches it, and tries again another way where that can help."""

from __future__ import annotations

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable

from . import FORMAT_KEY, FORMAT_VERSION
from .delegates import ZERO_COPY, Delegate, environment, with_counters
from .errors import ProbeError, RuntimeRefusedError
from .protocol import Message, parse_line
from .request import Request

# A driver may compile the model during the first inference, which has been seen to take two minutes.
_ACCELERATOR_TIMEOUT_S = 600
_CPU_TIMEOUT_S = 60
_LOG_LIMIT_CHARS = 32 << 20
_COMPLAINT = re.compile(r"error|fail|mismatch|assert|abort|unsupported|^E \[", re.IGNORECASE)
_NOISE = re.compile(r"^(INFO|WARNING)|Restored original execution plan|^ERROR: (Node number|failed to|\[)")


class CrashError(ProbeError):
    """The worker ended with no answer."""


def default_timeout_s(delegate: Delegate) -> float:
    return _CPU_TIMEOUT_S if delegate.path is None else _ACCELERATOR_TIMEOUT_S


class Supervisor:
    """`on_event` gets the workers' live events, and `on_log` each line that the runtime prints."""

    def __init__(
        self, request: Request, *, on_event: Callable[[Message], None], on_log: Callable[[str], None]
    ) -> None:
        self._request: Message = {**request, "python": False}
        self._delegate = Delegate(**request["delegate"])
        self._on_event, self._on_log = on_event, on_log
        self._environment = {**os.environ, **request["environment"]}
        self._zero_copy_failure: str | None = None
        self._worker: subprocess.Popen[bytes] | None = None
        self._stopped = False

    def run(self) -> Message:
        if self._request["job"] != "measure":
            return self._attempt(self._request["job"])[0]
        latency, log = self._attempt("latency")
        report = {
            FORMAT_KEY: FORMAT_VERSION,
            "model": self._request["identity"],
            "board": self._request["board"],
            "delegate": self._delegate._asdict(),
            "threads": self._request["threads"],
            "seed": None if self._request["inputs"] else self._request["seed"],
            "zero_copy_variable": self._environment.get(ZERO_COPY),
            "zero_copy_failure": self._zero_copy_failure,
            "layers_wanted": self._request["layers"],
            "latency": {**latency, "log": log},
            "layers": None,
        }
        # The VX and Ethos-U drivers print their figures, with or without the runtime's profiler.
        if self._request["layers"] and (latency["can_profile"] or self._delegate.kind in ("vx", "ethos-u")):
            report["layers"] = self._layers()
        return report

    def stop(self) -> None:
        """End the worker, from any thread."""
        self._stopped = True
        if self._worker:
            self._worker.kill()

    def _layers(self) -> Message:
        changes = {"delegate": with_counters(self._delegate)._asdict()}
        if self._request["ticks_model"]:
            # Only with zero-copy off does the driver write into the model's own profile tensor.
            self._environment[ZERO_COPY] = "0"
            changes["model"] = self._request["ticks_model"]
        try:
            layers, log = self._run_worker("layers", changes)
        except ProbeError as error:
            if self._stopped:
                raise
            return {"error": str(error)}
        return {**layers, "log": log}

    def _attempt(self, job: str) -> tuple[Message, str]:
        try:
            return self._run_worker(job, {})
        except RuntimeRefusedError:
            self._request["python"] = True
        except CrashError as error:
            if self._delegate.kind != "neutron" or self._environment.get(ZERO_COPY) == "0":
                raise
            self._zero_copy_failure = str(error).partition(". ")[0]
            self._environment[ZERO_COPY] = "0"
        return self._attempt(job)

    def _run_worker(self, job: str, changes: Message) -> tuple[Message, str]:
        variables = {**self._environment, **environment(self._delegate, instrumented=job == "layers")}
        pipe = subprocess.PIPE
        self._worker = worker = subprocess.Popen(
            _worker_command(),
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            env=variables,
            cwd=self._request["folder"],  # the VX driver leaves files there
        )
        watch = _Watch(worker, self._on_event, self._on_log)
        timeout_s = self._request["timeout_s"] or default_timeout_s(self._delegate)
        assert worker.stdin
        try:
            with contextlib.suppress(OSError):
                worker.stdin.write(json.dumps({**self._request, "job": job, **changes}).encode() + b"\n")
                worker.stdin.flush()
            in_time = not self._stopped and watch.wait(timeout_s)
        finally:
            worker.kill()
            with contextlib.suppress(OSError):
                worker.stdin.close()
            watch.finish()
        log, answer = "".join(watch.log), watch.answer
        if self._stopped:
            raise ProbeError("Cancelled.")
        if "result" in answer:
            return answer["result"], log
        if not in_time:
            raise ProbeError(
                f"The model did not return within {timeout_s:g} s, so it was stopped. "
                "If it is only slow, raise --timeout."
            )
        if "error" not in answer:
            raise CrashError(self._crash_message(worker.returncode, log))
        message = answer["error"]
        if not message.endswith("."):  # the runtime gives its reason only in what it prints
            message += _complaint(log) if ":" not in message else "."
            message += self._next_step(message)
        if answer.get("refused") and not self._request["python"]:
            raise RuntimeRefusedError(message)
        raise ProbeError(message, bad_input=answer.get("bad_input", False))

    def _next_step(self, message: str) -> str:
        """For a model that the runtime would not run."""
        if not re.search("model|inference", message.partition(":")[0]):
            return ""
        if self._delegate.path:
            return " Try --backend cpu, to see whether the model is at fault."
        if "xnnpack" in message.lower():
            return " Try --delegate none."
        return " 'npuscope inspect' lists the model's operators."

    def _crash_message(self, status: int, log: str) -> str:
        delegate = self._delegate
        who = f"The {delegate.title} delegate" if delegate.path else "The runtime"
        try:
            how = signal.Signals(-status).name
        except ValueError:
            how = f"exit status {status}"
        if how == "SIGKILL":
            return f"{who} was killed, most likely for want of memory. Use a smaller model or input."
        step = "--backend cpu" if delegate.path else "--delegate none"
        return f"{who} crashed with {how}{_complaint(log)} Try {step}, to see whether the model is at fault."


class _Watch:
    """Reads a worker's two streams, and notes when it last gave a sign of life."""

    def __init__(
        self,
        worker: subprocess.Popen[bytes],
        on_event: Callable[[Message], None],
        on_log: Callable[[str], None],
    ) -> None:
        self.answer: Message = {}
        self.log: list[str] = []
        self._worker, self._on_event, self._on_log = worker, on_event, on_log
        self._heard = time.monotonic()
        self._threads = [threading.Thread(target=read, daemon=True) for read in (self._messages, self._text)]
        for thread in self._threads:
            thread.start()

    def wait(self, silence_s: float) -> bool:
        """Wait for the worker's end. False if it fell silent first."""
        reader = self._threads[0]
        while reader.is_alive() and self._worker.poll() is None:
            if time.monotonic() - self._heard > silence_s:
                return False
            reader.join(0.25)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._worker.wait(2)
        return True

    def finish(self) -> None:
        # A process that is stuck inside a driver outlives even SIGKILL.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._worker.wait(5)
        for thread in self._threads:
            thread.join(5)

    def _messages(self) -> None:
        assert self._worker.stdout
        with self._worker.stdout as lines:
            for message in map(parse_line, lines):
                self._heard = time.monotonic()
                if "event" in message:
                    self._on_event(message["event"])
                elif message:
                    self.answer = message

    def _text(self) -> None:
        assert self._worker.stderr
        size = 0
        with self._worker.stderr as stream:
            while line := stream.readline(1 << 16).decode(errors="replace"):
                size += len(line)
                if size < _LOG_LIMIT_CHARS:
                    self.log.append(line)
                    self._on_log(line)


def _worker_command() -> list[str]:
    """Starts this very package, be it in a zipapp or installed."""
    root = os.path.abspath(__file__)
    for _ in __name__.split("."):
        root = os.path.dirname(root)
    start = f"import sys; sys.path[0] = sys.argv[1]; from {__package__}.worker import work; work()"
    return [sys.executable, "-c", start, root]


def _complaint(log: str) -> str:
    """The runtime's own first complaint, as the end of a sentence."""
    lines = [line.strip() for line in log.splitlines() if _COMPLAINT.search(line)]
    chosen = next((line for line in lines if not _NOISE.search(line)), None)
    chosen = chosen or next((line for line in lines if line.startswith("ERROR: Node")), None)
    return f": {chosen.removeprefix('ERROR: ').partition('. ')[0][:200].rstrip('.')}." if chosen else "."
