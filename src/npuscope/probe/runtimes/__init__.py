"""The ways to run a model: a board's TFLite C library, LiteRT's C library, or a Python interpreter."""

from __future__ import annotations

from ..delegates import Delegate
from ..errors import ProbeError
from ..session import Session
from . import c_api, interpreter, litert


def preload(*, library: str | None, python: bool) -> None:
    """Load the runtime's code, so that the time and memory of a session are the model's own."""
    if library and not python:
        c_api.load_library(library)
    elif (python or not litert.find_library()) and interpreter.find_package():
        interpreter.load_module()


def open_session(
    model: str, delegate: Delegate, *, library: str | None, threads: int, profile: bool, python: bool
) -> Session:
    """`library` is the TFLite C library, if there is one. `python` asks for the Python interpreter."""
    if library and not python:
        return c_api.CApiSession(library, model, delegate, threads=threads, profile=profile)
    own_library = litert.find_library()
    # LiteRT's C library has no way to take a delegate from another library.
    if own_library and not python and delegate.path is None:
        return litert.LiteRtSession(own_library, model, delegate, threads=threads, profile=profile)
    if interpreter.find_package():
        return interpreter.InterpreterSession(model, delegate, threads=threads)
    raise ProbeError(
        "This device has no TFLite runtime. Install imx-image-full or ai-edge-litert on it, "
        "or set TFLITE_LIBRARY_PATH there to a TFLite C library."
    )
