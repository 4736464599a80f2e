"""Removes what terminals and loggers add to a program's output."""

import re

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
_TIME = r"\d\d?:\d\d:\d\d(?:[.,:]\d{1,9}){0,2}(?: ?[AP]M)?(?:Z|[+-]\d\d:?\d\d)?"
_DATE = r"(?:\d{1,4}[-/.]\d\d?(?:[-/.]\d{1,4})?[ T_]|(?:[A-Z][a-z]{2} ){1,2} ?\d\d? )"
_STAMPS = (
    # Tera Term, minicom, PuTTY and Zephyr's logger
    rf"[\[(] ?(?:{_DATE}|\d{{1,3}} )?{_TIME}(?: \w{{3,4}})?[\])](?::| ->)? ?(?:<(?:inf|dbg|wrn|err)> \w{{1,40}}: )?",
    # The kernel's console and grabserial
    r"\[ {0,8}\d{1,12}\.\d{3,9}(?: {1,8}\d{1,12}\.\d{3,9})?\] ?",
    # journalctl and syslog
    rf"{_DATE}{_TIME} [\w.-]{{1,64}} [\w./-]{{1,64}}\[\d{{1,10}}\]:(?: |$)",
    # ts, CI logs and the Arduino monitor
    rf"{_DATE}?{_TIME}(?: ->| ?>|:)?(?:[ \t]|$)",
    r"\d{10}\.\d{3,9} ",
    # SEGGER's RTT Viewer, and a quotation in a mail or forum
    r"(?:\d\d)?>(?: |$)",
)
# The leading line end and the look-ahead let the search skip ordinary lines quickly.
_STAMP = re.compile(rf"\n(?=[\[(\d>]|[A-Z][a-z]{{2}} )(?:{'|'.join(_STAMPS)})", re.MULTILINE)


def clean(text: str) -> str:
    """`text` with plain line ends, and without colour codes, erased characters or a time before each line.

    It works in slices, and returns a text that needs no change as it is, since a log can be very large.
    """
    parts, changed, start = [], False, 0
    while start < len(text):
        end = text.find("\n", start + _SLICE_CHARS) + 1 or len(text)
        part = text[start:end]
        cleaned = _clean_lines(part)
        if not changed and cleaned != part:
            parts, changed = [text[:start]], True
        if changed:
            parts.append(cleaned)
        start = end
    return "".join(parts) if changed else text


def _clean_lines(text: str) -> str:
    if "\x1b" in text:
        text = _ESCAPE.sub("", text)
    if "\x08" in text:
        text = _ERASED.sub("", text)
    for character, plain in _PLAIN:
        text = text.replace(character, plain)
    if "   \n" in text:
        # A copy of a terminal's screen pads each line. What is left still parts the columns of a wrapped row.
        lines = text.split("\n")
        text = "\n".join(line.rstrip(" ") + "  " if line.endswith("   ") else line for line in lines)
    return _STAMP.sub("\n", "\n" + text)[1:]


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
