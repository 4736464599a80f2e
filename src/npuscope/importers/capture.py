"""Removes what terminals and loggers add to a program's output."""

import re

from npuscope.importers.prefixes import Prefixes
from npuscope.importers.wraps import find_wrapping, roughly_joined

WHOLE = r"\d{1,18}(?!\d)"
"""The pattern of a count. Its length is bounded, so that it converts quickly and fits 64 bits."""
REAL = r"\d{1,15}(?:\.\d{1,20})?(?:e[+-]?(?:1[0-2]|0?\d))?(?![\de])"
"""The pattern of a measured figure as C and C++ print it, such as `1.05037e+06`."""

_SLICE_CHARS = 1 << 20
_ESCAPE = re.compile(
    r"\x1b(?:\[[0-?]{0,40}[ -/]{0,4}[@-~]|\][^\x07\x1b\n]{0,400}(?:\x07|\x1b\\)|[()][0-~]|[=>78c])"
)
_ERASED = re.compile(r"[^\n\x08]\x08")
_PLAIN = (
    *((invisible, "") for invisible in "\x00\x07\x08\x1a\ufeff\u200b"),
    ("\xa0", " "),
    ("\r\r\n", "\n"),
    ("\r\n", "\n"),
    ("\r", "\n"),
)
_SAMPLE_CHARS, _SAMPLE_LINES = 1 << 17, 1500


def clean(text: str) -> str:
    """`text` as the program printed it: no colour codes, erased characters, prefixes or wrapped lines.

    It works in slices, and returns a text that needs no change as it is, since a log can be very large.
    """
    sample = _sample(text)
    prefixes = Prefixes(roughly_joined(sample))
    # A terminal wraps lines with their prefixes, and a logger puts a prefix before lines that are wrapped.
    outer = find_wrapping(sample, prefixes)
    inner = None if outer else find_wrapping(prefixes.strip("\n".join(sample)).split("\n"), prefixes)
    if outer or inner or prefixes.names_containers:  # these reach across any slice
        text = _plain(text)
        text = prefixes.strip(prefixes.by_container(outer.undo(text) if outer else text))
        return _unpadded(inner.undo(text) if inner else text)
    parts, changed, start = [], False, 0
    while start < len(text):
        end = text.find("\n", start + _SLICE_CHARS) + 1 or len(text)
        part = text[start:end]
        cleaned = _unpadded(prefixes.strip(_plain(part)))
        if not changed and cleaned != part:
            parts, changed = [text[:start]], True
        if changed:
            parts.append(cleaned)
        start = end
    return "".join(parts) if changed else text


def _sample(text: str) -> list[str]:
    """The lines at both ends."""
    if len(text) > 2 * _SAMPLE_CHARS:
        text = text[:_SAMPLE_CHARS].rpartition("\n")[0] + "\n\n" + text[-_SAMPLE_CHARS:].partition("\n")[2]
    lines = _plain(text).split("\n")
    return [*lines[:_SAMPLE_LINES], "", *lines[-_SAMPLE_LINES:]] if len(lines) > 2 * _SAMPLE_LINES else lines


def _plain(text: str) -> str:
    if "\x1b" in text:
        text = _ESCAPE.sub("", text)
    if "\x08" in text:
        text = _ERASED.sub("", text)
    for character, plain in _PLAIN:
        text = text.replace(character, plain)
    return text


def _unpadded(text: str) -> str:
    """A copy of a terminal's screen pads each line. What is left still parts the columns of a wrapped row."""
    if "   \n" not in text:
        return text
    return "\n".join(line.rstrip(" ") + "  " if line.endswith("   ") else line for line in text.split("\n"))


def ends(text: str) -> str:
    """All of a log but the middle of a huge one, which only a loop's records fill."""
    return text if len(text) <= 2 * _SLICE_CHARS else f"{text[:_SLICE_CHARS]}\n{text[-_SLICE_CHARS:]}"


def phrase(pattern: str) -> re.Pattern[str]:
    """`pattern` with any white space, or none, for each of its spaces, since a wrap between words loses them."""
    return re.compile(pattern.replace(" ", r"\s{0,40}+"))


def line_at(text: str, position: int) -> str:
    """The line that holds `position`, short enough to quote in a message."""
    start = max(text.rfind("\n", 0, position) + 1, position - 80)
    return text[start : start + 200].partition("\n")[0].strip()


def last_line(text: str) -> str:
    """What follows the last line end: nothing, unless the file stops inside a line or lacks its final one."""
    return text[max(text.rfind("\n") + 1, len(text) - 4000) :].strip()


def file_name(path: str) -> str:
    """The last part of a path from any operating system."""
    return re.split(r"[/\\]", path.strip())[-1]
