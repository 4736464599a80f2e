"""Joins the lines that a terminal, a mail program or `fold` broke at a fixed width."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from npuscope.importers.openings import OPENING
from npuscope.importers.prefixes import Prefixes

_NARROWEST, _WIDEST = 8, 1024
_LOOK_AHEAD_CHARS, _SHAPE_CHARS = 120, 4
# A terminal program's own heading is not wrapped with the rest.
_LONGER_LINES = 2
_FIGURE = re.compile(r" *\d+")
_CHUNK_SIZE = re.compile(r"[0-9a-fA-F]{1,6}")
_AFTER_A_LAST_FIGURE = re.compile(r"[a-z]{3,}[ :]| {8}")
_LAST_WORDS = ("ms).", '"Ticks"', "that tag.", 'that tag."')
_LIKE_A_NEW_LINE = re.compile(r"\s*+(?:[A-Z][a-z]|[=*#\[-]{2})|[^()]{1,80} took \d")


@dataclass(frozen=True)
class Wrapping:
    width: int
    prefixes: Prefixes
    by_words: bool = False
    """Whether lines break between words, and so may end well short of the width."""
    trimmed: bool = False
    """Whether a space at the end of a line is lost."""
    padded: bool = False
    """Whether spaces fill every line, as in a copy of a terminal's screen."""

    def undo(self, text: str) -> str:
        lines = text.split("\n")
        ends = ["\n"] * (len(lines) - 1) + [""]
        for position, joint in self.breaks(lines):
            ends[position] = joint
        return "".join(map(str.__add__, lines, ends))

    def breaks(self, lines: list[str]) -> Iterator[tuple[int, str]]:
        """Each line that goes on in the next, and what stood between the two."""
        shortest = 1 if self.by_words else self.width - self.trimmed
        for position, line in enumerate(lines[:-1]):
            if not shortest <= len(line) <= self.width or line.endswith(_LAST_WORDS):
                continue
            if self.padded and line.endswith("  "):
                continue
            following = lines[position + 1]
            if not following or self.has_room(line, following) or _are_rows(line, following):
                continue
            if not self._opens_a_line(line, self.rest(lines, position + 1)):
                lost_a_space = (self.by_words or len(line) < self.width) and not line.endswith(" ")
                yield position, " " if lost_a_space else ""

    def has_room(self, line: str, following: str) -> bool:
        """Whether the next line's first word would have fitted."""
        return len(line) + 1 + len(following.partition(" ")[0]) <= self.width

    def rest(self, lines: list[str], position: int) -> str:
        """Enough of the text from this line on to tell what it is."""
        text = lines[position]
        while len(text) < _LOOK_AHEAD_CHARS and position + 1 < len(lines):
            missing = self.width - len(lines[position])
            if not 0 <= missing <= self.trimmed:
                break
            position += 1
            text += " " * missing + lines[position]
        return text

    def _opens_a_line(self, line: str, rest: str) -> bool:
        if rest.startswith("\t") or self.prefixes.begins(rest):
            return True
        if line[-1].isdigit() and _AFTER_A_LAST_FIGURE.match(rest):
            return True
        # The line before is there to be looked back at, since a break may fall inside an operator's name.
        indent = len(rest) - len(rest.lstrip(" "))
        before = line[-1] if line[-1].isalpha() or line[-1] == "_" else " "
        return OPENING.match(before + rest, 1 + indent) is not None


def _are_rows(line: str, following: str) -> bool:
    """Whether both have the same columns, as in a spreadsheet's file."""
    has_brackets = any(mark in line or mark in following for mark in "[]{}|")
    return not has_brackets and any(line.count(mark) == following.count(mark) > 1 for mark in ",;")


def roughly_joined(lines: list[str]) -> list[str]:
    """Each longest line with the next, which is close enough to show what the lines begin with."""
    width = max(map(len, lines))
    if not _NARROWEST <= width <= _WIDEST:
        return lines
    pieces = (
        line if len(line) == width and not line.endswith(("   ", *_LAST_WORDS)) else line + "\n"
        for line in lines
    )
    return "".join(pieces).split("\n")


def find_wrapping(lines: list[str], prefixes: Prefixes) -> Wrapping | None:
    if any(_CHUNK_SIZE.fullmatch(line) and after.startswith("{") for line, after in pairwise(lines)):
        return None  # HTTP cut these lines, and gave each its size
    lengths = sorted(map(len, lines), reverse=True)
    widths = [
        width for width in dict.fromkeys(lengths[: _LONGER_LINES + 1]) if _NARROWEST <= width <= _WIDEST
    ]
    best, most = None, 0
    for width in widths:
        full = [line for line in lines if len(line) == width]
        padded = len(full) >= sum(map(bool, lines)) - 1 and any(line.endswith("   ") for line in full)
        wrapping = Wrapping(width, prefixes, padded=padded)
        count = len(_odd_breaks(wrapping, lines))
        if count > most and (width == lengths[0] or count > 2 * _LONGER_LINES):
            best, most = wrapping, count
    if not widths or (best and best.padded):
        return best
    width = best.width if best else widths[0]
    by_words = Wrapping(width, prefixes, by_words=True)
    early = [position for position in _odd_breaks(by_words, lines) if len(lines[position]) < width - 1]
    if len(early) > max(most, 2) and not (best and _breaks_a_word(best, lines)):
        return by_words
    if best and not any(line.endswith(" ") for line in lines):
        return Wrapping(width, prefixes, trimmed=True)
    return best


def _odd_breaks(wrapping: Wrapping, lines: list[str]) -> list[int]:
    """The breaks at which no line would end by itself. Without one, the longest lines are just long."""
    breaks = [position for position, _ in wrapping.breaks(lines)]
    if not breaks:
        return []
    beginnings = {_shape(line) for before, line in pairwise(["", *lines]) if wrapping.has_room(before, line)}
    odd, rows = [], set()
    for position in breaks:
        shape = _shape(lines[position + 1])
        is_row = shape in beginnings or shape == _shape(lines[position])
        if is_row and len(shape) == _SHAPE_CHARS and len(set(shape)) > 1:
            rows.add(shape)
        elif re.search(r"\S $|[,;]$", lines[position][-2:]) or not _LIKE_A_NEW_LINE.match(
            wrapping.rest(lines, position + 1)
        ):
            odd.append(position)
    # The rows of a table are all as long as each other.
    return odd if len({_shape(lines[position + 1]) for position in odd}) > len(rows) else []


def _shape(line: str) -> str:
    return _FIGURE.sub("0", " ".join(line[:_LOOK_AHEAD_CHARS].split()))[:_SHAPE_CHARS]


def _breaks_a_word(wrapping: Wrapping, lines: list[str]) -> bool:
    """Whether a break falls inside a figure, or inside a word that stands whole elsewhere."""
    words = {word for line in lines for word in line.split()}
    for position, _ in wrapping.breaks(lines):
        before, after = lines[position].rpartition(" ")[2], lines[position + 1].partition(" ")[0]
        if before and after and (before + after in words or (before[-1] + after[0]).isdigit()):
            return True
    return False
