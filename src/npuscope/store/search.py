"""What a search of the history matches."""

import re
from collections.abc import Iterator, Sequence

import sqlalchemy as sa

from npuscope.results.targets import TargetInfo
from npuscope.store.schema import runs

_Condition = sa.ColumnElement[bool]

_LEAST_ID_PREFIX = 4
_LEAST_CHIP_NAME = 3
_MOST_CHIP_WORDS = 5

# The column starts with the id, whose random digits would match any short word.
_names = sa.func.substr(runs.c.search, sa.func.length(runs.c.id) + 1, type_=runs.c.search.type)


def conditions(search: str, chips: Sequence[TargetInfo], dialect: str) -> Iterator[_Condition]:
    """Each word must be in a run's names, target or device, or start its id. Words may also name its chip."""
    words = search.casefold().split()
    at = 0
    while at < len(words):
        count, targets = _chips_named(words[at : at + _MOST_CHIP_WORDS], chips)
        plain = [_word(words[index], words[:index][-1:], dialect) for index in range(at, at + count)]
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


def _word(word: str, before: list[str], dialect: str) -> _Condition:
    # The plain test is the cheapest, and settles most rows.
    anywhere = runs.c.search.contains(word, autoescape=True)
    if word.isascii() and word.isdecimal():
        found = _whole_number(word, "".join(before), dialect)
    elif re.fullmatch(r"[0-9a-f]+", word):
        found = _names.contains(word)
    else:
        return anywhere
    if len(word) >= _LEAST_ID_PREFIX:
        found |= runs.c.id.startswith(word)
    return anywhere & found


def _whole_number(number: str, word_before: str, dialect: str) -> _Condition:
    """The search trial 7 finds trial_7 and trial7, but not trial 17, v1.7, rt700 or int7."""
    # GLOB and regular expressions share these classes. SQLite has only the first built in.
    patterns = [f"[^0-9a-z.]{number}[^0-9a-z.]", f"[^0-9a-z.]{number}[.][^0-9]"]
    if word_before.isalpha():
        patterns.append(f"{word_before}{number}[^0-9]")
    text = runs.c.search + "\n"
    if dialect == "sqlite":
        return sa.or_(*(text.bool_op("GLOB")(f"*{pattern}*") for pattern in patterns))
    return text.regexp_match("|".join(patterns))
