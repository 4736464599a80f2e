"""The one way to write a file that a user has named. No output replaces an input, or another output.

    with writing(html, junit) as write:
        result = work(model, baseline)
        write(html, page)

Every file that `read_limited` reads within the block, and every model that `load_graph` is given, counts as an
input without being listed. A clash is refused when it is first seen, and so before the work is done.
"""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from npuscope.errors import InputError
from npuscope.files import is_stream, on_read, write_whole
from npuscope.home import DATABASE_NAME, data_folder

FileName = str | os.PathLike[str]
Write = Callable[[FileName, bytes], None]

_OWN_FILES = (
    DATABASE_NAME,
    f"{DATABASE_NAME}-wal",
    f"{DATABASE_NAME}-shm",
    "devices.toml",
    "targets",
    "login",
)
# A report's name is easily swapped with that of the run's model. Each kind has its signature at an offset.
_KEPT_KINDS = {"a model": (4, b"TFL3"), "a database": (0, b"SQLite format 3\0")}


class _Guard:
    def __init__(self) -> None:
        self._inputs: list[Path] = []
        self._models: set[tuple[int, str]] = set()
        self._outputs: list[Path] = []
        self._written: list[Path] = []

    def add_input(self, path: Path) -> None:
        self._inputs.append(path)
        for output in self._outputs:
            _refuse_input(output, path)

    def add_model(self, size_bytes: int, sha256: str) -> None:
        self._models.add((size_bytes, sha256))
        for output in self._outputs:
            _refuse_model(output, size_bytes, sha256)

    def add_output(self, path: Path) -> None:
        if not is_stream(path):
            _refuse_twice(path, self._outputs)
            self._check(path)
            self._outputs.append(path)

    def write(self, name: FileName, data: bytes) -> None:
        path = Path(name)
        if not is_stream(path):
            if path in self._outputs:
                self._outputs.remove(path)  # reading it back is no clash
            _refuse_twice(path, self._outputs + self._written)
            self._check(path)
            _refuse_other_kind(path, data)
            self._written.append(path)
        write_whole(path, data)

    def _check(self, output: Path) -> None:
        home = data_folder()
        if any(_is_within(output, home / name) for name in _OWN_FILES):
            raise InputError(f"{output} is one of npuscope's own files. Write to another file.")
        for source in self._inputs:
            _refuse_input(output, source)
        for model in self._models:
            _refuse_model(output, *model)


_guard: ContextVar[_Guard | None] = ContextVar("guard", default=None)


@contextmanager
def writing(*outputs: FileName | None, inputs: Iterable[FileName | None] = ()) -> Iterator[Write]:
    """Gives the function that writes a file. It also takes a path that was not known at the start.

    `inputs` are the folders, and the files that a library, a child or another thread reads. A block within
    another shares its inputs and outputs.
    """
    guard = _guard.get() or _Guard()
    guarded, reading = _guard.set(guard), on_read.set(guard.add_input)
    try:
        for source in inputs:
            if source is not None:
                guard.add_input(Path(source))
        for output in outputs:
            if output is not None:
                guard.add_output(Path(output))
        yield guard.write
    finally:
        on_read.reset(reading)
        _guard.reset(guarded)


def note_model(size_bytes: int, sha256: str) -> None:
    """A model that is already loaded has no path, so its file is known by its content."""
    if guard := _guard.get():
        guard.add_model(size_bytes, sha256)


def _refuse_input(output: Path, source: Path) -> None:
    if os.path.isfile(_real(output)) and _is_within(output, source):
        what = f"in the input folder {source}" if os.path.isdir(source) else f"the input {source}"
        what = "an input too" if output == source else what
        raise InputError(f"{output} is {what}, and would be lost. Write to another file.")


def _refuse_model(output: Path, size_bytes: int, sha256: str) -> None:
    with suppress(OSError), _real(output).open("rb") as file:
        same_size = os.fstat(file.fileno()).st_size == size_bytes
        if same_size and hashlib.file_digest(file, "sha256").hexdigest() == sha256:
            raise InputError(f"{output} is the model itself, and would be lost. Write to another file.")


def _refuse_twice(output: Path, others: list[Path]) -> None:
    if any(_is_same(output, other) for other in others):
        raise InputError(f"Two outputs would be written to {output}. Give each a file of its own.")


def _refuse_other_kind(output: Path, data: bytes) -> None:
    with suppress(OSError), _real(output).open("rb") as file:
        head = file.read(32)
        for kind, (offset, signature) in _KEPT_KINDS.items():
            if head.startswith(signature, offset) and not data.startswith(signature, offset):
                raise InputError(f"{output} is {kind}, and would be lost. Write to another file.")


def _is_within(path: Path, source: Path) -> bool:
    """Whether `path` is `source` by any name, or a file of that folder, which may hold links."""
    if _is_same(path, source):
        return True
    if not os.path.isfile(_real(path)):
        return False
    seen = set()
    for folder, folders, names in os.walk(source, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:  # a loop of links
            folders.clear()
        elif any(_is_same(path, Path(folder, name)) for name in names):
            return True
        seen.add(real)
    return False


def _is_same(one: Path, other: Path) -> bool:
    try:
        return _real(one).samefile(_real(other))
    except OSError:
        return _real(one) == _real(other)


def _real(path: Path) -> Path:
    """The name that is written to. `absent/../model.tflite` cannot be opened, but leads to the model."""
    try:
        return Path(os.path.realpath(path))
    except ValueError as error:
        raise InputError(f"Cannot use {str(path)!r} as a path: {error}.") from error
