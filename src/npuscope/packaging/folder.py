"""Writes a package into a folder, which may be a project's own."""

import os
import re
from contextlib import suppress
from pathlib import Path

from npuscope.errors import InputError
from npuscope.outputs import writing
from npuscope.packaging.contents import README, Contents
from npuscope.packaging.templating import MARK


def write_package(contents: Contents, folder: Path) -> list[str]:
    """The paths of its files. Nothing is written unless all may be."""
    name, files = contents.package.name, dict(contents.files)
    # The folder's README may be the project's, or that of another package.
    if os.path.lexists(folder / README) and not _is_ours(folder / README, f"{name}_model"):
        files = {f"{name}_{README}": files.pop(README), **files}
    changed = {folder / each: data for each, data in files.items() if _content(folder / each) != data}
    for path in changed:
        # A model or an array has no room for the mark. It is ours if our script reads it.
        is_ours = _is_ours(path) or _is_ours(folder / f"{name}_model.py", path.name)
        if os.path.lexists(path) and not is_ours:
            raise InputError(
                f"{path} exists, and is not part of a package.\nMove it, or give another --name or folder."
            )
    with writing(*changed) as write:
        for path, data in changed.items():
            write(path, data)
    return [str(folder / each) for each in files]


def _is_ours(path: Path, mention: str = "") -> bool:
    content = _content(path) or b""
    is_marked = MARK.encode() in content.partition(b"\n")[0]
    return is_marked and bool(re.search(rb"\b%b\b" % re.escape(mention).encode(), content))


def _content(path: Path) -> bytes | None:
    with suppress(OSError, ValueError):
        return path.read_bytes() if path.is_file() else None
    return None
