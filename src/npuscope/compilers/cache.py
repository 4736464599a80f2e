"""Keeps compilers' results on disk, so that a model is compiled once for each configuration."""

import contextlib
import hashlib
import json
import zipfile
import zlib
from collections.abc import Callable
from io import BytesIO
from pathlib import Path

from npuscope.errors import InputError
from npuscope.files import write_whole
from npuscope.home import cache_folder

LIMIT_BYTES = 1 << 30

Files = dict[str, bytes]


def cached(model: bytes, configuration: list[str], compile_model: Callable[[], Files]) -> Files:
    """The files that `compile_model` gives. `configuration` holds all else that shapes them: tool, version, flags.

    The cache is only a convenience: an entry that is damaged or cannot be written costs one more compile.
    """
    key = hashlib.sha256(hashlib.sha256(model).digest() + json.dumps(configuration).encode()).hexdigest()
    path = cache_folder() / "compiled" / f"{key}.zip"
    with (
        contextlib.suppress(OSError, EOFError, zipfile.BadZipFile, zlib.error),
        zipfile.ZipFile(path) as entry,
    ):
        found = {name: entry.read(name) for name in entry.namelist()}
        path.touch()
        return found
    files = compile_model()
    packed = BytesIO()
    with zipfile.ZipFile(packed, "w") as entry:
        for name, content in files.items():
            entry.writestr(name, content)
    with contextlib.suppress(InputError, OSError):
        write_whole(path, packed.getvalue())
        _drop_least_recently_used(path.parent)
    return files


def _drop_least_recently_used(folder: Path) -> None:
    entries = [(path.stat(), path) for path in folder.glob("*.zip")]
    kept_bytes = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        kept_bytes += status.st_size
        if kept_bytes > LIMIT_BYTES:
            path.unlink()
