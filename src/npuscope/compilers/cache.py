"""Keeps compilers' results on disk, so that a model is compiled once for each configuration."""

import contextlib
import hashlib
import hmac
import json
import zipfile
from collections.abc import Callable
from io import BytesIO
from pathlib import Path

from npuscope.errors import InputError, ToolError
from npuscope.files import write_whole
from npuscope.home import cache_folder

LIMIT_BYTES = 1 << 30
_SEAL_BYTES = 32

Files = dict[str, bytes]

_failed_compiles = 0


def cached(model: bytes, configuration: list[str], compile_model: Callable[[], Files]) -> Files:
    """The files that `compile_model` gives. `configuration` holds all else that shapes them: tool, version, flags.

    The cache is only a convenience: an entry that is damaged or cannot be written costs one more compile.
    A failure may not recur, so it is not kept, and nor is a result that made do without one.
    """
    global _failed_compiles
    key = hashlib.sha256(hashlib.sha256(model).digest() + json.dumps(configuration).encode()).hexdigest()
    path = _folder() / f"{len(model)}-{key}.zip"
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if stored[:_SEAL_BYTES] == _seal(key, archive := stored[_SEAL_BYTES:]):
            with contextlib.suppress(OSError):
                path.touch()
            with zipfile.ZipFile(BytesIO(archive)) as entry:
                return {name: entry.read(name) for name in entry.namelist()}
    failed_before = _failed_compiles
    try:
        files = compile_model()
    except ToolError:
        _failed_compiles += 1
        raise
    if _failed_compiles != failed_before:
        return files
    packed = BytesIO()
    with zipfile.ZipFile(packed, "w") as entry:
        for name, content in files.items():
            entry.writestr(name, content)
    with contextlib.suppress(InputError, OSError):
        write_whole(path, _seal(key, packed.getvalue()) + packed.getvalue())
        _drop_least_recently_used(path.parent)
    return files


def may_hold(model_bytes: int) -> bool:
    """Whether a model of this size has an entry, which is far quicker to learn than whether one model has."""
    return any(_folder().glob(f"{model_bytes}-*"))


def _folder() -> Path:
    return cache_folder() / "compiled"


def _seal(key: str, archive: bytes) -> bytes:
    """A zip file's own checksums leave out its names and its layout."""
    return hmac.digest(key.encode(), archive, "sha256")


def _drop_least_recently_used(folder: Path) -> None:
    entries = [(path.stat(), path) for path in folder.iterdir()]  # with any that a kill left half written
    kept_bytes = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        kept_bytes += status.st_size
        if kept_bytes > LIMIT_BYTES:
            path.unlink()
