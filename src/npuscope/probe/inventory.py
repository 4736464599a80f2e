"""What the board's Python can load, for `npuscope doctor`."""

from __future__ import annotations

import importlib
import importlib.util
import shutil
from typing import Any

from .board import this_board
from .errors import ProbeError
from .runtimes import c_api, interpreter, litert


def inventory() -> dict[str, Any]:
    found: dict[str, Any] = {
        "runtime": None,
        "runtime_error": None,
        "layers": False,
        "numpy": importlib.util.find_spec("numpy") is not None,
        "pillow": importlib.util.find_spec("PIL") is not None,
        "perf": shutil.which("perf"),
    }
    if path := this_board({}).library:
        try:
            library = c_api.load_library(path)
        except ProbeError as error:
            found["runtime_error"] = str(error)
        else:
            found["runtime"] = f"TFLite {library.TfLiteVersion().decode()} ({path})"
            found["layers"] = c_api.has_profiler(library)
    elif package := interpreter.find_package():
        found["runtime"] = f"{package} {getattr(importlib.import_module(package), '__version__', '')}".strip()
        found["layers"] = litert.find_library() is not None
    return found
