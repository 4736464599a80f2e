"""Where npuscope keeps a user's data. It is private: it holds their models, logs and boards' addresses."""

import os
import stat
from contextlib import suppress
from pathlib import Path

import platformdirs

DATABASE_NAME = "npuscope.db"


def data_folder() -> Path:
    """The folder of the database, the device file and user targets. It is absent if it cannot be made."""
    moved = os.environ.get("NPUSCOPE_HOME")
    usual = platformdirs.user_data_path("npuscope", appauthor=False)
    return _private_folder(Path(moved).expanduser() if moved else usual)


def cache_folder() -> Path:
    """The folder of results that can be computed again. It may not exist yet."""
    if os.environ.get("NPUSCOPE_HOME"):
        return data_folder() / "cache"
    return _private_folder(platformdirs.user_cache_path("npuscope", appauthor=False))


def make_private(path: Path) -> None:
    """Take away what others may do with a file or folder of ours, if we can."""
    with suppress(OSError):
        status = path.stat()
        ours = hasattr(os, "geteuid") and status.st_uid == os.geteuid()
        if ours and status.st_mode & 0o077 and not _is_everybodys(path, status.st_mode):
            path.chmod(status.st_mode & 0o700)


def _is_everybodys(path: Path, mode: int) -> bool:
    """Root also owns /tmp, /dev/null and /home, and a slip may name one of those."""
    if stat.S_ISDIR(mode):
        return bool(mode & stat.S_ISVTX) or path.resolve() in Path(os.path.expanduser("~")).parents
    return not stat.S_ISREG(mode)


def _private_folder(folder: Path) -> Path:
    with suppress(OSError):  # whoever writes there says what is wrong
        folder.mkdir(0o700, parents=True, exist_ok=True)
    make_private(folder)
    return folder
