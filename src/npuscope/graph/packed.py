"""The zip archive that TFLite's metadata tools append to a model, with its labels or vocabulary."""

import io

from npuscope.errors import InputError

_END_RECORD = b"PK\x05\x06"
_LONGEST_END_BYTES = 22 + 0xFFFF
_MOST_BYTES = 512 << 20


def has_archive(data: bytes) -> bool:
    return _END_RECORD in data[-_LONGEST_END_BYTES:]


def with_archive(model: bytes, original: bytes) -> bytes:
    """`model` with the files that are packed in `original`. An archive's offsets count from the file's start."""
    if not original:
        return model
    import zipfile
    import zlib

    result = io.BytesIO(model)
    result.seek(0, io.SEEK_END)
    try:
        with zipfile.ZipFile(io.BytesIO(original)) as old, zipfile.ZipFile(result, "w") as new:
            if sum(entry.file_size for entry in old.infolist()) > _MOST_BYTES:
                raise InputError("The files packed in the model take over 512 MiB. Pack it without them.")
            for entry in old.infolist():
                new.writestr(entry, old.read(entry))
    except (zipfile.BadZipFile, zlib.error, ValueError, RuntimeError, EOFError, OSError):
        return model  # weights that only look like an archive, or one that no tool could read
    return result.getvalue()
