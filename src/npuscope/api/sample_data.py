"""Sample data that comes as one file: a zip of images, a `.npy` or a `.npz`."""

import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Literal

from npuscope.errors import InputError
from npuscope.measure.pipeline.folder import SUFFIXES as IMAGE_SUFFIXES
from npuscope.process.cleanup import writing_scratch
from npuscope.units import format_bytes

__all__ = ["IMAGE_SUFFIXES", "survey", "unpack"]

MAX_DATA_BYTES = 1 << 30

_MOST_UNPACKED_BYTES = 4 << 30
_MOST_FILES = 100_000
_NPY_MAGIC = b"\x93NUMPY"
_WANTED = "Give JPEG, PNG or BMP images, a zip of them, or a .npy or .npz file."


def survey(data: bytes, name: str) -> tuple[Literal["images", "arrays"], int]:
    """What the file holds, and how many."""
    if data.startswith(_NPY_MAGIC):
        return "arrays", 1
    with _archive(data, name) as archive:
        images, arrays = _members(archive, name)
        if damaged := archive.testzip():
            raise InputError(f"{name} is damaged at {damaged}. Make it again.")
    return ("images", len(images)) if images else ("arrays", len(arrays))


def unpack(data: bytes, name: str, path: Path) -> None:
    """Make `path` what `optimize` takes as `data`: a folder of images, or the file of arrays."""
    if data.startswith(_NPY_MAGIC):
        with writing_scratch():
            path.write_bytes(data)
        return
    with _archive(data, name) as archive, writing_scratch():
        images, arrays = _members(archive, name)
        if images:
            for number, image in enumerate(images):
                # Its own path may be too long, or clash with another's. Its name stays for the messages.
                own = PurePosixPath(image.filename.replace("\\", "/")).name[-50:]
                image.filename = f"{number:06}/{own}"
                archive.extract(image, path)
        elif arrays[0].filename.lower().endswith(".npz"):
            path.write_bytes(archive.read(arrays[0]))
        else:
            path.write_bytes(data)


@contextmanager
def _archive(data: bytes, name: str) -> Iterator[zipfile.ZipFile]:
    if not data.startswith(b"PK"):
        raise InputError(f"{name} is {'not sample data' if data else 'empty'}. {_WANTED}")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            yield archive
    except NotImplementedError:
        raise InputError(
            f"{name} has a compression that npuscope cannot read. Zip it with Deflate."
        ) from None
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, ValueError):
        raise InputError(f"{name} is damaged, or was cut short. Make it again.") from None


def _members(archive: zipfile.ZipFile, name: str) -> tuple[list[zipfile.ZipInfo], list[zipfile.ZipInfo]]:
    """The images, by name, and the arrays. macOS adds a hidden twin of each file."""
    every = sorted(archive.infolist(), key=lambda member: member.filename)
    shown = [member for member in every if not _is_hidden(member.filename)]
    images = [member for member in shown if member.filename.lower().endswith(IMAGE_SUFFIXES)]
    arrays = [member for member in shown if member.filename.lower().endswith((".npy", ".npz"))]
    if not (images or arrays):
        raise InputError(f"{name} holds no image and no array. {_WANTED}")
    if not images and arrays[1:] and any(member.filename.lower().endswith(".npz") for member in arrays):
        raise InputError(f"{name} holds several files of arrays. Upload the one with the samples.")
    if any(member.flag_bits & 1 for member in every):
        raise InputError(f"{name} has a password. Zip it without one.")
    if len(every) > _MOST_FILES or sum(member.file_size for member in every) > _MOST_UNPACKED_BYTES:
        limit = f"{_MOST_FILES:,} files or {format_bytes(_MOST_UNPACKED_BYTES)}"
        raise InputError(f"{name} holds more than {limit}. About 200 samples are enough.")
    return images, arrays


def _is_hidden(path: str) -> bool:
    parts = path.replace("\\", "/").split("/")
    return any(part.startswith(".") and part not in (".", "..") for part in parts)
