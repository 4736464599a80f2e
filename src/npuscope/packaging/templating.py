"""Fills the templates. A name from the user reaches a file only as an identifier, or through a quoting filter."""

import re
import unicodedata
from functools import cache
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from npuscope.errors import InputError
from npuscope.reports.markdown import escape
from npuscope.units import format_bytes
from npuscope.version import __version__

MARK = "Written by npuscope package"
"""In the first line of each text file. Only a file that has it is ever replaced."""
_LONGEST_NAME = 40
_IDENTIFIER = re.compile(rf"[a-z][a-z0-9_]{{0,{_LONGEST_NAME - 1}}}")
# C99 promises no longer a string.
_LONGEST_STRING_BYTES = 4095
_BYTES_A_LINE = 16


def identifier(given: str | None, file_name: str) -> str:
    """The name of the package, in C, CMake and Python alike."""
    if given is not None:
        if not _IDENTIFIER.fullmatch(given):
            raise InputError(
                f"Cannot use {given!r} as the package's name. Start with a letter, and use at most "
                f"{_LONGEST_NAME} small letters, digits and underscores."
            )
        return given
    stem = re.sub(r"(?i)^sample:|\.(tflite|onnx)$", "", file_name)
    plain = unicodedata.normalize("NFKD", stem).encode("ascii", "ignore").decode().lower()
    words = re.findall("[a-z0-9]+", plain)
    if words[-1:] == ["model"]:  # the files' names add it again
        words.pop()
    if not words or words[0][0].isdigit():
        words.insert(0, "model")
    return "_".join(words)[:_LONGEST_NAME].rstrip("_")


def c_string(text: str) -> str:
    """Octal escapes end after three digits, and with `?` escaped there is no trigraph."""
    data = text.encode(errors="replace")[:_LONGEST_STRING_BYTES]
    return '"' + re.sub(rb"[^\w ;:./,()+=-]", lambda match: b"\\%03o" % match[0][0], data).decode() + '"'


def c_float(value: float) -> str:
    return np.format_float_scientific(np.float32(value), unique=True, trim="0") + "f"


def c_bytes(data: bytes) -> str:
    """The inside of an array, which in C may not be empty."""
    data = data or b"\0"
    lines = (data[start : start + _BYTES_A_LINE].hex(" ") for start in range(0, len(data), _BYTES_A_LINE))
    return "\n".join(f"    0x{line.replace(' ', ', 0x')}," for line in lines)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("npuscope.packaging"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "c_string": c_string,
        "c_float": c_float,
        "c_bytes": c_bytes,
        "python": ascii,
        "markdown": escape,
        "size": format_bytes,
    }
    environment.globals["mark"] = f"{MARK} {__version__}. Packaging the model again replaces this file."
    return environment


def render(template: str, **values: Any) -> bytes:
    return _environment().get_template(f"{template}.jinja").render(**values).encode()
