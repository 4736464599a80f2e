"""Reads and writes users' files, turning the operating system's refusals into our own errors."""

import contextlib
import os
import re
import secrets
import shutil
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path

from npuscope.errors import InputError
from npuscope.units import format_bytes

CONSOLE_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
"""UTF-16 with no BOM is not among these, since the NULs of a serial line look like it."""
_ENCODINGS = (*CONSOLE_ENCODINGS, "utf-16-le", "utf-16-be")
_OPEN_STREAM = re.compile(r"/dev/std(?:out|err)|/(?:dev|proc/self)/fd/\d+")

on_read: ContextVar[Callable[[Path], None] | None] = ContextVar("on_read", default=None)
"""Hears of each file before it is read. `outputs.writing` learns a command's inputs so."""


def read_limited(path: Path, limit_bytes: int, what: str) -> bytes:
    """The content of `path`. `what` names the kind of file in errors, as in "a model"."""
    try:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Give the path of {what}.")
        if listener := on_read.get():
            listener(path)
        # A pipe reports a size of 0, so the read is bounded as well.
        if path.stat().st_size <= limit_bytes:
            with path.open("rb") as file:
                data = file.read() if path.is_file() else file.read(limit_bytes + 1)
            if len(data) <= limit_bytes:
                return data
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Check the path.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {_cause(error)}.") from error
    raise InputError(f"{path} is larger than {format_bytes(limit_bytes)}, the limit for {what}.")


def decode_text(data: bytes, encodings: tuple[str, ...] = _ENCODINGS) -> str:
    """Text as editors and shells save it: UTF-8, UTF-16 as from PowerShell, or Windows' Western code page."""
    import chardet

    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=encodings)
    return data.decode(found["encoding"] or "utf-8", errors="replace")


def is_stream(path: Path) -> bool:
    """A pipe or a device must be written to, not replaced. So must the file behind /dev/stdout."""
    return bool(_OPEN_STREAM.fullmatch(path.as_posix())) or (
        os.path.exists(path) and not os.path.isfile(path)
    )


def write_whole(path: Path, data: bytes) -> None:
    """Write one of our own files, so that a crash or a full disk leaves either its old content or the new.

    For a path that a user gave, use `outputs.writing`.
    """
    try:
        if is_stream(path):
            with path.open("ab") as stream:
                stream.write(data)
        else:
            _replace(Path(os.path.realpath(path)), data)  # a link stays a link
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot write {path}: {_cause(error)}.") from error


def _replace(path: Path, data: bytes) -> None:
    partial = path.parent / f".{path.name[:100]}.{secrets.token_hex(4)}.partial"
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with partial.open("wb") as file:
            with contextlib.suppress(OSError):  # a private file stays so
                shutil.copymode(path, partial)
            file.write(data)
        os.replace(partial, path)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
