"""What some tests need from outside the repository. Without it they skip, but in CI they fail."""

import os
import shutil
from pathlib import Path

import pytest

from npuscope.compilers import onnx_tool

SHARED = Path(__file__).resolve().parents[3] / "shared"


def missing(reason):
    if os.environ.get("CI") == "true":
        pytest.fail(f"{reason}, and CI may not skip", pytrace=False)
    pytest.skip(reason)


def shared_path(*parts):
    """A path in the folder of real models, logs and measurements beside the checkout."""
    path = SHARED.joinpath(*parts)
    if not path.exists():
        missing(f"{Path('..', 'shared', *parts)} is absent")
    return path


def onnx_python():
    """The interpreter of onnx2tf's environment."""
    python = onnx_tool.find_python() if os.environ.get(onnx_tool.SETTING) else None
    return python or missing("onnx2tf is not installed; 'make test' installs it")


def program(name, *folders):
    """The path of a system program, looked for on PATH and then in `folders`."""
    found = shutil.which(name, path=os.pathsep.join([os.environ.get("PATH", ""), *map(str, folders)]))
    if not found:
        missing(f"{name} is not installed")
    return found
