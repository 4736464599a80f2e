"""A run from the command line names flags in its messages. A page names the hub's fields in their place."""

import re
from collections.abc import Iterable

from npuscope.options import BY_KEY
from npuscope.profile import Finding, Notice
from npuscope.results.check import Gate

# Of two options with one flag, the first is a run's.
_LABELS = {option.flag: f'"{option.label}"' for option in reversed(BY_KEY.values())}
# A flag stays as it is within a command, which is quoted or follows its program's name.
_COMMAND_OR_FLAG = re.compile(r"(?<!\w)['`][^'`]*['`]|(?:npuscope|-compiler) [^.\n]*|(?<!\S)--[a-z][a-z-]*")


def without_flags(text: str) -> str:
    return _COMMAND_OR_FLAG.sub(lambda match: _LABELS.get(match[0], match[0]), text)


def reword(records: Iterable[Notice | Finding | Gate]) -> None:
    for record in records:
        record.message = without_flags(record.message)
