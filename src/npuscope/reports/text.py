"""Makes users' text safe to show."""

import os
import re
import shlex
import subprocess

# Control characters start terminal escape codes, and the others reorder or break the text around them.
_UNPRINTABLE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    """`text` on one line, with each control character spelled out, as in `\\x1b`."""
    if text.isprintable():  # which is several times quicker
        return text
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def command_line(*words: str) -> str:
    """An npuscope command, quoted for this system's shell."""
    return (subprocess.list2cmdline if os.name == "nt" else shlex.join)(["npuscope", *words])


def printable_json(text: str) -> str:
    """The same JSON value. JSON must escape only the first 32 control characters, and a terminal obeys more."""
    return _UNPRINTABLE.sub(lambda match: match[0] if match[0] == "\n" else f"\\u{ord(match[0]):04x}", text)
