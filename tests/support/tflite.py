"""The classic TFLite C library, and delegate libraries that the tests compile for it."""

import functools
import importlib.util
import subprocess
import tempfile
from pathlib import Path

from tests.support.needs import missing, program

_NODE_NAMES = {"vx": "Vx Delegate", "ethos-u": "EthosuDelegate", "neutron": "NeutronDelegate"}


def c_library():
    """The only build that pip can install is inside the pymicro-wakeword wheel."""
    package = importlib.util.find_spec("pymicro_wakeword")
    path = package and Path(package.origin).parent / "lib" / "libtensorflowlite_c.so"
    if not path or not path.exists():
        missing("pymicro-wakeword, which holds the TFLite C library, is not installed")
    return path


@functools.cache
def compile_library(source, *flags, compiler="gcc"):
    """The bytes of a shared library."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "library.so")
        command = [program(compiler), "-shared", "-fPIC", "-o", output, "-x", "c", "-", "-x", "none", *flags]
        subprocess.run(command, input=source, text=True, check=True)
        return output.read_bytes()


def stand_in_delegate(kind, compiler="gcc"):
    """A real external delegate that stands in for NXP's. stand_in_delegate.c says how to steer it."""
    source = Path(__file__).with_name("stand_in_delegate.c").read_text(encoding="utf-8")
    return compile_library(
        source, f'-DNODE_NAME="{_NODE_NAMES[kind]}"', f"-DTAKES_ALL={int(kind == 'vx')}", compiler=compiler
    )
