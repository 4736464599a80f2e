"""What a search of the history matches."""

import re
from collections.abc import Iterator, Sequence

import sqlalchemy as sa

from npuscope.results.history import is_id
from npuscope.results.targets import TargetInfo
from npuscope.store.schema import runs

_Condition = sa.ColumnElement[bool]

_LEAST_ID_PREFIX = 4
_LEAST_CHIP_NAME = 3
_MOST_CHIP_WORDS = 5


def conditions(search: str, chips: Sequence[TargetInfo]) -> Iterator[_Condition]:
    """Each word must be in a run's names, target or device, or start its id. Words may also name its chip."""
    words = search.casefold().split()
    at = 0
    while at < len(words):
        count, targets = _chips_named(words[at : at + _MOST_CHIP_WORDS], chips)
        plain = [_word(words[index], "".join(words[:index][-1:])) for index in range(at, at + count)]
        yield sa.or_(runs.c.target.in_(targets), sa.and_(*plain)) if targets else plain[0]
        at += count


def _chips_named(words: list[str], chips: Sequence[TargetInfo]) -> tuple[int, list[str]]:
    """How many of the first words are part of a chip's name, however it is spaced, and those chips."""
    for count in range(len(words), 0, -1):
        parts = [_squashed(word) for word in words[:count]]
        phrase = "".join(parts)
        may_be_name = all(parts) and len(phrase) >= _LEAST_CHIP_NAME and not parts[0].isdecimal()
        if may_be_name and (found := [chip.id for chip in chips if _is_called(chip, phrase)]):
            return count, found
    return 1, []


def _is_called(chip: TargetInfo, phrase: str) -> bool:
    """Words such as nano or evk may mean other things, so a part from within a name needs a digit."""
    has_digit = any(map(str.isdecimal, phrase))
    names = [_squashed(chip.id), _squashed(chip.name)]
    is_part = any(phrase in name if has_digit else name.startswith(phrase) for name in names)
    return is_part or phrase in map(_squashed, chip.aliases)


def _squashed(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())


def _word(word: str, word_before: str) -> _Condition:
    """The search trial 7 finds trial_7 and trial7, but not trial 17, v1.7, rt700 or int7."""
    texts = [word]
    if word.isascii() and word.isdecimal():
        texts = [f"\t{word}\t", *[f"{word_before}{word}\t"] * word_before.isalpha()]
    found = [runs.c.search.contains(text, autoescape=True) for text in texts]
    if len(word) >= _LEAST_ID_PREFIX and is_id(word):
        found.append(runs.c.id.startswith(word))
    return sa.or_(*found)
