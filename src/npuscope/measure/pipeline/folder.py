"""The user's images, and how a ground-truth file's names lead to them."""

import contextlib
import os
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from npuscope.errors import InputError
from npuscope.profile import Notice
from npuscope.units import list_text

SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp")
_OTHER_PICTURES = (".webp", ".gif", ".tif", ".tiff", ".heic", ".heif", ".avif", ".ppm", ".pgm")


@dataclass(frozen=True)
class ImageFolder:
    root: Path
    names: list[str]
    """Paths below the root, with forward slashes, sorted."""
    warnings: tuple[Notice, ...] = ()

    def find(self, name: str) -> list[int]:
        """The images that `name` may mean. Either side may have more folders, and it may lack the suffix."""
        if name in self._by_name:
            return [self._by_name[name]]
        *folders, file = _parts(name)
        found = []
        for item in self._by_file.get(file, ()):
            own = _parts(self.names[item])[:-1]
            if own == folders:
                found.append((True, item))
            elif all(a == b for a, b in zip(reversed(own), reversed(folders), strict=False)):
                found.append((False, item))
        return [item for exact, item in found if exact] or [item for _, item in found]

    def find_one(self, name: str, where: str) -> int | None:
        found = self.find(name)
        if len(found) > 1:
            first, second = (self.names[item] for item in found[:2])
            raise InputError(f"{where}: {name!r} could be {first} or {second}. Write its whole path.")
        return found[0] if found else None

    @cached_property
    def _by_name(self) -> dict[str, int]:
        return {name: item for item, name in enumerate(self.names)}

    @cached_property
    def _by_file(self) -> dict[str, list[int]]:
        items = defaultdict(list)
        for item, name in enumerate(self.names):
            file = _parts(name)[-1]
            items[file].append(item)
            items[file.rpartition(".")[0]].append(item)
        return items


def list_images(path: Path) -> ImageFolder:
    """The images in a folder and those below it, or a single image."""
    if os.path.isfile(path):
        return ImageFolder(path.parent, [path.name])
    if not os.path.isdir(path):
        raise InputError(f"{path} is not a folder. Give --images a folder of JPEG or PNG files.")
    files = []
    for folder, below, found in os.walk(path, onerror=_refuse):
        # Hidden files are thumbnails, or the "._" twins that macOS leaves on foreign disks.
        below[:] = [name for name in below if not name.startswith(".")]
        prefix = Path(folder).relative_to(path)
        files += [(prefix / name).as_posix() for name in found if not name.startswith(".")]
    names = sorted(name for name in files if name.lower().endswith(SUFFIXES))
    others = sorted(name for name in files if name.lower().endswith(_OTHER_PICTURES))
    if not names:
        advice = f"Convert files such as {others[0]}." if others else "Check the path."
        raise InputError(f"{path} holds no JPEG, PNG or BMP file. {advice}")
    if not others:
        return ImageFolder(path, names)
    message = f"Only JPEG, PNG and BMP files are read. Left out: {listed(others)}."
    return ImageFolder(path, names, (Notice(code="images_left_out", message=message),))


def storable(name: str) -> str:
    """A file name that is not valid Unicode could not be written as JSON."""
    return name.encode(errors="backslashreplace").decode()


def listed(names: list[str]) -> str:
    return storable(list_text(names, 5))


def _parts(name: str) -> list[str]:
    # In an ASCII locale, the bytes of a file's name arrive undecoded.
    with contextlib.suppress(UnicodeError):
        name = name.encode(errors="surrogateescape").decode()
    # macOS stores accents as separate characters, Windows ignores case, and pasted spaces may be no-break.
    folded = unicodedata.normalize("NFKC", name).strip().casefold().replace("\\", "/")
    return [part for part in folded.split("/") if part not in ("", ".")] or [""]


def _refuse(error: OSError) -> None:
    raise InputError(f"Cannot read {error.filename}: {error.strerror}.")
