"""The values that are stored for a run. Nothing here needs SQLAlchemy, so `saving` can do without it."""

import hashlib
import re
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from typing import IO, Any

from npuscope.results.history import RunSummary

URL_VARIABLE = "NPUSCOPE_DATABASE_URL"
REVISION = "0002"
VERSION_TABLE = "npuscope_version"
OWN_COLUMNS = {"id", "created", "name", "type", "target", "status", "error", "step"}

_PART_LENGTH = 4 << 20
_MODEL_PART_BYTES = 1 << 20  # each pooled connection keeps buffers of several times this

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LATEST = datetime(9999, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)

# U+FFFF is a noncharacter, so real text is stored as it is.
_ESCAPE = "\uffff"
_UNSTORABLE = re.compile(f"[\x00\ud800-\udfff{_ESCAPE}]")
_ESCAPED = re.compile(f"{_ESCAPE}([0-9a-f]{{4}})")

# A number that stands alone, unlike those of v1.7 and int8; or one with the letters before it, as in trial7.
_NUMBERS = re.compile(r"(?<![0-9a-z.])[0-9]+(?![0-9a-z]|\.[0-9])|(?<![^\W\d_])[^\W\d_]+[0-9]+")


def escaped(text: str) -> str:
    return _UNSTORABLE.sub(lambda match: f"{_ESCAPE}{ord(match[0]):04x}", text)


def unescaped(text: str) -> str:
    return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), text)


def microseconds(time: datetime) -> int:
    aware = time if time.tzinfo else time.replace(tzinfo=UTC)
    return (min(max(aware, _EPOCH), _LATEST) - _EPOCH) // _MICROSECOND


def instant(count: int) -> datetime:
    return _EPOCH + count * _MICROSECOND


def search_text(*names: str | None) -> str:
    """The names, case-folded since SQLite folds only ASCII, and then each of their numbers between tabs."""
    text = " ".join(" ".join(filter(None, names)).casefold().split())
    return "\t".join([text, *_NUMBERS.findall(text), ""])


def columns(run: RunSummary) -> dict[str, Any]:
    """The values of the row that stands for `run`."""
    return run.model_dump(include=OWN_COLUMNS) | {
        "summary": run.model_dump_json(exclude={*OWN_COLUMNS, "effect"}),
        "model_sha256": run.model.sha256 and run.model.sha256[:64],  # PostgreSQL cannot index long text
        "search": search_text(run.name, run.model.name, run.target, run.device, run.accelerator),
    }


def file_id(name: str, sha256: str) -> str:
    return hashlib.sha256((sha256 + name).encode()).hexdigest()[:12]


def model_columns(name: str, sha256: str, size_bytes: int) -> dict[str, Any]:
    facts = {"name": name, "sha256": sha256, "size_bytes": size_bytes}
    return {"id": file_id(name, sha256), "created": datetime.now(UTC), **facts, "uploaded": False}


def pack(text: str) -> list[bytes]:
    """The parts to store. Call it before the transaction, so that no lock is held meanwhile."""

    def part(start: int) -> bytes:
        return zlib.compress(text[start : start + _PART_LENGTH].encode(errors="replace"), 1)

    starts = range(0, len(text), _PART_LENGTH)
    if len(starts) < 2:
        return list(map(part, starts))
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(part, starts))


def parts_of(file: IO[bytes]) -> Iterator[bytes]:
    """The parts of a model. Weights hardly compress, so zlib's format serves only for its checksum."""
    while piece := file.read(_MODEL_PART_BYTES):
        yield zlib.compress(piece, 0)
