"""Installs and finds onnx2tf. It pins all its packages and needs Python 3.12, so it has an environment of its own."""

import os
import shutil
import sys
from pathlib import Path

from npuscope.errors import ToolError
from npuscope.home import data_folder
from npuscope.process import run_child
from npuscope.process.cleanup import scratch_folder
from npuscope.progress import Progress, quiet

VERSION = "2.6.9"
SETTING = "NPUSCOPE_ONNX_FOLDER"
INSTALL = "npuscope doctor --install-onnx"
_TIME_LIMIT_S = 3600.0


def _folder() -> Path:
    return (
        Path(os.environ.get(SETTING) or data_folder() / "onnx").expanduser().absolute() / f"onnx2tf-{VERSION}"
    )


def _python(environment: Path) -> Path:
    return environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def find_python() -> Path | None:
    """The Python that has onnx2tf, if its install ran to the end."""
    return _python(_folder()) if (_folder() / "installed").exists() and _python(_folder()).exists() else None


def install(progress: Progress = quiet) -> None:
    """Download onnx2tf with uv, which also downloads a Python if this machine has none that is new enough."""
    if find_python():
        return
    folder = _folder()
    shutil.rmtree(folder, ignore_errors=True)
    # pyenv hides every Python but the one that this variable names.
    environment = {**os.environ, "PYENV_VERSION": "3.12", "UV_NO_CACHE": "1"}
    wanted = sys.executable if sys.version_info >= (3, 12) else "3.12"
    with scratch_folder("uv") as scratch:
        pip, uv = ([str(_python(scratch)), "-m", name] for name in ("pip", "uv"))
        steps = {
            "Making an environment for uv": [sys.executable, "-m", "venv", str(scratch)],
            "Installing uv": [*pip, "install", "uv"],
            "Making an environment for onnx2tf": [*uv, "venv", "--python", wanted, str(folder)],
            f"Installing onnx2tf {VERSION}, about 600 MB": [
                *(*uv, "pip", "install", "--compile-bytecode"),
                *("--python", str(_python(folder)), f"onnx2tf=={VERSION}"),
            ],
        }
        for step, command in steps.items():
            progress(step)
            finished = run_child(command, timeout_s=_TIME_LIMIT_S, cwd=scratch, env=environment)
            if not finished.ok:
                cause = finished.log.strip().rpartition("\n")[2].strip()[:200] or finished.outcome
                raise ToolError(
                    f"{step} failed: {cause}\nIt needs the network, or Python 3.12 and a mirror of the packages.",
                    raw_log=finished.log,
                )
    (folder / "installed").touch()
