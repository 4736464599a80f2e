"""Where npuscope keeps a user's data."""

import os
from pathlib import Path

import platformdirs


def data_folder() -> Path:
    """The folder of the database, the device file and user targets. It may not exist yet."""
    moved = os.environ.get("NPUSCOPE_HOME")
    return Path(moved).expanduser() if moved else platformdirs.user_data_path("npuscope", appauthor=False)


def cache_folder() -> Path:
    """The folder of results that can be computed again. It may not exist yet."""
    if os.environ.get("NPUSCOPE_HOME"):
        return data_folder() / "cache"
    return platformdirs.user_cache_path("npuscope", appauthor=False)
