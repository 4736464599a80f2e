"""What loggers, containers and CI services put before each line."""

import re
from collections import Counter

from npuscope.importers.openings import OPENING

_TIME = r"\d\d?:\d\d:\d\d(?:[.,:]\d{1,9}){0,2}(?: ?[AP]M)?(?:Z| ?[+-]\d\d:?\d\d)?"
_DATE = r"(?:\d{1,4}[-/.]\d\d?(?:[-/.]\d{1,4})?(?: {1,2}|[T_])|(?:[A-Z][a-z]{2} ){1,2} ?\d\d? )"
# docker compose and kubectl name the container that printed the line.
_CONTAINER = r"[a-z0-9][\w.-]{0,80}[-_]\d{1,3} {1,40}\|(?: |$)|\[pod/[\w./-]{1,200}\](?: |$)"
_NAMED_CONTAINER = r"[\w.-]{1,80} {1,40}\|(?: |$)"
_KNOWN = (
    # Tera Term, minicom, PuTTY, Jenkins and Zephyr's logger
    rf"[\[(] ?(?:{_DATE}|\d{{1,3}} )?{_TIME}(?: \w{{3,4}})?[\])](?::| ->)? ?(?:<(?:inf|dbg|wrn|err)> \w{{1,40}}: )?",
    # The kernel's console and grabserial
    r"\[ {0,8}\d{1,12}\.\d{3,9}(?: {1,8}\d{1,12}\.\d{3,9})?\] ?",
    # journalctl and syslog
    rf"{_DATE}{_TIME} [\w.-]{{1,64}} (?:[\w./@-]{{1,64}}\[\d{{1,10}}\]|kernel):(?: |$)",
    # ts, CI logs, a container runtime's files and the Arduino monitor
    rf"{_DATE}?{_TIME}(?: ->| ?>|:| std(?:out|err) F)?(?:[ \t]|$)",
    r"\d{10}\.\d{3,9} ",
    # SEGGER's RTT Viewer, and a quotation in a mail or forum
    r"(?:\d\d)?>(?: |$)",
)
# The look-ahead lets a search skip ordinary lines, and a driver's numbered ones, quickly.
_STAMP = rf"(?=[\[(\d>]|[A-Z][a-z]{{2}} )(?!\[ *+\d++\])(?:{'|'.join(_KNOWN)})"
_PROMPT = re.compile(r"\n[\w.-]{1,32}@[\w.-]{1,64}(?::\S{0,200}?)? ?[$#%\u276f] ")
_JSON_OPENING = re.compile(r'\{ *"|"\w+": ')
_LONGEST_CHARS, _LINES_LEARNED = 200, 200


class Prefixes:
    """The usual time stamps, and whatever else stands before most of the lines that we know in `sample`."""

    def __init__(self, sample: list[str]) -> None:
        stamps = f"(?:{_STAMP}){{0,3}}"
        pattern, self._container = stamps, None
        learned = _learn(sample, stamps)
        if any(re.match(_CONTAINER, line) for line in sample[:200]):
            self._container = _CONTAINER
        elif re.match(_NAMED_CONTAINER, learned):
            self._container = _NAMED_CONTAINER
        if self._container:
            pattern += f"(?:{self._container})?{stamps}"
            learned = _learn(sample, pattern)
        if learned:
            pattern += rf"(?:{_shape(learned)}[ \t]?)?{stamps}"
        self._line = re.compile(pattern, re.MULTILINE)
        self._lines = re.compile(
            "\n" + (pattern if learned or self._container else f"(?:{_STAMP}){{1,3}}"), re.MULTILINE
        )

    @property
    def names_containers(self) -> bool:
        return self._container is not None

    def begins(self, text: str) -> bool:
        found = self._line.match(text)
        return bool(found and found.end())

    def strip(self, text: str) -> str:
        text = self._lines.sub("\n", "\n" + text)
        return (_PROMPT.sub("\n", text) if "@" in text else text)[1:]

    def by_container(self, text: str) -> str:
        """Containers print at once, so each one's lines are brought together."""
        if self._container is None:
            return text
        mark = re.compile(f"(?:{_STAMP})?({self._container})", re.MULTILINE)
        lines: dict[str, list[str]] = {}
        name = ""
        for line in text.removesuffix("\n").split("\n"):
            if found := mark.match(line):
                name = found[1].strip()
            lines.setdefault(name, []).append(line)
        if len(lines.keys() - {""}) < 2:
            return text
        # A last line that is cut off has to stay the last.
        lines[name] = lines.pop(name)
        return "\n".join(line for each in lines.values() for line in each) + "\n" * text.endswith("\n")


def _learn(sample: list[str], known: str) -> str:
    """An example of the prefix that `known` leaves, or nothing."""
    skip = re.compile(known, re.MULTILINE)
    prefixes = []
    for line in sample[:: 1 + len(sample) // _LINES_LEARNED]:
        rest = skip.sub("", line[: 2 * _LONGEST_CHARS], 1)
        starts = [found.start() for each in (OPENING, _JSON_OPENING) if (found := each.search(rest))]
        if starts and min(starts) <= _LONGEST_CHARS:
            prefixes.append(rest[: min(starts)])
    shapes = [_shape(prefix) for prefix in prefixes]
    for shape, count in Counter(shapes).most_common(1):
        prefix = prefixes[shapes.index(shape)]
        # These are a table's own: the end of a row that is joined to the next, and its first columns.
        is_of_a_table = prefix.strip() == "|" or prefix.rstrip().endswith((",", ";"))
        if shape and not is_of_a_table and count >= 2 and count > len(shapes) / 2:
            return prefix
    return ""


def _shape(prefix: str) -> str:
    """The pattern of the same text with other figures in it."""
    words = [r"[ \t]{1,80}+".join(map(re.escape, part.split())) for part in re.split(r"\d+", prefix)]
    return r"[ \t]{0,80}+\d{1,20}+[ \t]{0,80}?".join(words).removesuffix(r"[ \t]{0,80}?")
