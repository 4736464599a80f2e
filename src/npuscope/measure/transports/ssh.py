"""A Linux board, through the system's `ssh`, so that `~/.ssh/config`, jump hosts and host keys just work."""

import contextlib
import functools
import io
import os
import re
import shlex
import tarfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from npuscope.errors import InputError, ToolError
from npuscope.files import read_limited
from npuscope.measure.device_file import Device
from npuscope.measure.locks import Watcher, hold_named
from npuscope.measure.transports.lease import SILENCE_S, Lease
from npuscope.measure.transports.protocol import Files, Survey
from npuscope.probe import board
from npuscope.probe.chips import Chips
from npuscope.process import Finished, run_child

_SSH_PORT = 22
_SSH_FAILED = 255
_OPTIONS = (
    "BatchMode=yes",
    "ConnectTimeout=10",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=4",
    "ClearAllForwardings=yes",
    "RemoteCommand=none",
    "LogLevel=ERROR",
)
_SURVEY_TIMEOUT_S = 60
_UPLOAD_TIMEOUT_S = 3600
_BATCH_BYTES = 64 << 20
_FILE_LIMIT_BYTES = 1 << 30
# When a disk fills in the middle of a block, tar gives no error number.
_DISK_FULL = re.compile("No space left|quota exceeded|File too large|Wrote only|short write")
_SECTION = re.compile(r"^npuscope-section (.*)\n", re.MULTILINE)


class SshTransport:
    def __init__(self, device: Device, watcher: Watcher) -> None:
        self._device, self._watcher = device, watcher
        self._facts: dict[str, str] = {}

    def survey(self, chips: Chips) -> Survey:
        self._facts = facts = self._read(
            *(f"read:{pattern}" for pattern in board.IDENTITY_FILES),
            *(f"list:{pattern}" for pattern in board.listed_paths(chips)),
            *(f"version:{pattern}" for pattern in board.NEUTRON_DRIVERS),
        )
        cores = int(facts["cores"]) if facts["cores"].isdecimal() else None
        return Survey(
            board.describe(facts, chips, root=facts["root"], cores=cores, library=facts["library"]),
            facts["python"] or None,
            facts["zero_copy"] or None,
        )

    def conditions(self) -> dict[str, Any]:
        return board.conditions(self._read(*(f"read:{pattern}" for pattern in board.CONDITION_FILES)))

    @contextlib.contextmanager
    def workspace(self) -> Iterator[str]:
        with contextlib.ExitStack() as stack:
            if not self._facts.get("flock"):  # then we can keep out only this user's other runs
                address = self._device.address
                key = f"{address.host.lower()}:{address.port or _SSH_PORT}"
                stack.enter_context(hold_named(key, self._device.name, self._watcher))
            lease = Lease(self._command("lease"), self._words([str(SILENCE_S)]))
            stack.callback(lease.close)
            folder = lease.wait(self._watcher, self._device.name)
            if folder is None:
                raise self._failure(lease.close(), "make a temporary folder")
            yield folder

    def put(self, folder: str, files: Files) -> dict[str, str]:
        for archive in _archives(files):
            finished = self._script("put", [folder], stdin=archive, timeout_s=_UPLOAD_TIMEOUT_S)
            if not finished.ok:
                raise self._failure(finished, "store the files")
        return {name: f"{folder}/{name}" for name in files}

    def run(
        self,
        folder: str,
        argv: Sequence[str],
        *,
        timeout_s: float,
        env: Mapping[str, str] | None = None,
        stdin: bytes = b"",
        on_line: Callable[[str], None] | None = None,
    ) -> Finished:
        finished = self._script(
            "run",
            [folder, *argv],
            env=env,
            stdin=stdin,
            hold_stdin=True,
            on_line=on_line,
            timeout_s=timeout_s,
        )
        if finished.returncode == _SSH_FAILED:
            raise self._failure(finished, "run the model")
        return finished

    def _read(self, *actions: str) -> dict[str, str]:
        finished = self._script(
            "survey", [board.NEUTRON_VERSION_PATTERN, *actions], timeout_s=_SURVEY_TIMEOUT_S
        )
        _greeting, *parts = _SECTION.split(finished.stdout)
        sections = {name: text.strip() for name, text in zip(parts[::2], parts[1::2], strict=True)}
        if "end" not in sections:
            raise self._failure(finished, "run a POSIX shell script")
        return sections

    def _script(
        self,
        name: str,
        arguments: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        stdin: bytes = b"",
        **limits: Any,
    ) -> Finished:
        self._watcher.check()
        words = self._words(arguments, env)
        return run_child(self._command(name), stdin=words + stdin, cancel=self._watcher.cancel, **limits)

    def _words(self, arguments: Sequence[str], env: Mapping[str, str] | None = None) -> bytes:
        variables = {**self._device.entry.env, **(env or {})}
        words = [*(f"{name}={value}" for name, value in variables.items()), "--", *arguments]
        if broken := next((word for word in words if re.search("[\0\r\n]", word)), None):
            raise InputError(f"{broken!r} holds a line break, which cannot be sent to a board. Remove it.")
        return "".join(f"={word}\n" for word in words).encode(errors="surrogateescape") + b"\n"

    def _command(self, script: str) -> list[str]:
        return [*self._ssh, f"exec sh -c {shlex.quote(_source('prelude') + _source(script))}"]

    @functools.cached_property
    def _ssh(self) -> list[str]:
        address = self._device.address
        config = self._device.entry.ssh_config or os.environ.get("NPUSCOPE_SSH_CONFIG")
        if config and not Path(config).exists():
            raise InputError(f"The SSH configuration {config} does not exist. Check the path.")
        flags = {"-F": config, "-l": address.user, "-p": address.port}
        given = [word for flag, value in flags.items() if value for word in (flag, str(value))]
        host = ["--", address.host.strip("[]")]
        options = list(_OPTIONS)
        # With nobody to ask, a new board's key is accepted. A changed key, or a stricter setting, still refuses.
        settings = run_child(["ssh", "-G", *given, *host], timeout_s=_SURVEY_TIMEOUT_S).stdout.splitlines()
        if "stricthostkeychecking ask" in settings:
            options.append("StrictHostKeyChecking=accept-new")
        return ["ssh", "-T", *given, *(word for option in options for word in ("-o", option)), *host]

    def _failure(self, finished: Finished, task: str) -> ToolError:
        name, said = self._device.name, finished.stderr
        lines = [line.strip() for line in said.splitlines() if line.strip() and "previous errors" not in line]
        cause = lines[-1][:200].rstrip(".") if lines else f"it {finished.outcome}"
        if _DISK_FULL.search(said) and finished.returncode != _SSH_FAILED:
            message = (
                f"The temporary folder of {name} is full. "
                "Free some space, or set TMPDIR in the device's env to a folder on a larger disk."
            )
        elif finished.returncode != _SSH_FAILED:
            message = f"{name} could not {task}: {cause}."
        elif self._facts:
            message = (
                f"The connection to {name} was lost. Check whether the board has restarted, then run again."
            )
        elif "Permission denied" in said and "connect to host" not in said:
            message = f"{name} refused the SSH key. Install yours with ssh-copy-id, or load it with ssh-add."
        elif "IDENTIFICATION HAS CHANGED" in said:
            message = f"The host key of {name} has changed. If it was reflashed, drop the old one with ssh-keygen -R."
        elif "Host key verification failed" in said:
            message = f"The host key of {name} is not known. Log in once with ssh, to accept it."
        else:
            message = (
                f"Cannot reach {name}: {cause.removeprefix('ssh: ')}. Check its power, network and address."
            )
        return ToolError(message, raw_log=f"{said or finished.stdout}{message}\n")


@functools.cache
def _source(script: str) -> str:
    lines = (Path(__file__).with_name("scripts") / f"{script}.sh").read_text(encoding="utf-8").splitlines()
    return "".join(f"{line}\n" for line in lines if not line.lstrip().startswith("#"))


def _archives(files: Files) -> Iterator[bytes]:
    """The files as tar archives of a bounded size, since an image folder may not fit in memory."""
    waiting = list(files.items())[::-1]
    while waiting:
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w", format=tarfile.USTAR_FORMAT) as archive:
            while waiting and buffer.tell() < _BATCH_BYTES:
                name, source = waiting.pop()
                content = (
                    read_limited(source, _FILE_LIMIT_BYTES, "a file") if isinstance(source, Path) else source
                )
                member = tarfile.TarInfo(name)
                # tar warns of a date before 1970 or after now, and a board's clock may never have been set.
                member.size, member.mtime = len(content), 1
                archive.addfile(member, io.BytesIO(content))
        yield buffer.getvalue()
