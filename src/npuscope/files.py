"""Reads and writes users' files, turning the operating system's refusals into our own errors."""

import codecs
import contextlib
import os
import re
import secrets
from pathlib import Path

from npuscope.errors import InputError
from npuscope.units import format_bytes

_OPEN_STREAM = re.compile(r"/dev/std(?:out|err)|/(?:dev|proc/self)/fd/\d+")


def read_limited(path: Path, limit_bytes: int, what: str) -> bytes:
    """The content of `path`. `what` names the kind of file in errors, as in "a model"."""
    try:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Give the path of {what}.")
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


def decode_text(data: bytes) -> str:
    """Text as editors and shells save it: UTF-8, with or without a BOM, UTF-16, or a Windows code page."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", errors="replace")
    head = data[:64]
    for encoding, high_bytes in (("utf-16-le", head[1::2]), ("utf-16-be", head[::2])):
        if len(head) >= 4 and not any(high_bytes) and head.count(0) == len(high_bytes):
            return data.decode(encoding, errors="replace")
    text = data.decode("utf-8-sig", errors="replace")
    # A stray byte from a serial line is no code page: text in one has no valid UTF-8 sequence at all.
    if "\ufffd" in text and text.replace("\ufffd", "").isascii() and not data.startswith(codecs.BOM_UTF8):
        return data.decode("cp1252", errors="replace")
    return text


def write_whole(path: Path, data: bytes) -> None:
    """Write `path` so that a crash or a full disk leaves either its old content or the new."""
    try:
        # A pipe or a device must be written to, not replaced. So must the file behind /dev/stdout.
        if _OPEN_STREAM.fullmatch(path.as_posix()) or (path.exists() and not path.is_file()):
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
        partial.write_bytes(data)
        os.replace(partial, path)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
