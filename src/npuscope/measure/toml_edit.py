"""Changes a TOML file that a person also edits, and keeps their comments and layout."""

import tomllib
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import tomlkit
from tomlkit import items
from tomlkit.container import Container

Table = dict[str, Any]


def edited(text: str, before: Table, after: Table) -> str:
    """`text` with the changes that lead from `before` to `after`. Both may leave out keys that it has."""
    document, wanted = tomlkit.parse(text), tomllib.loads(text)
    comments = _lift_comments(document)
    _apply(document, before, after)
    for table, comment in comments:
        table.trivia.indent = comment + table.trivia.indent
    _apply(wanted, before, after)
    result = tomlkit.dumps(document)
    try:
        if tomllib.loads(result) == wanted:
            return result
    except tomllib.TOMLDecodeError:
        pass
    # tomlkit can misplace a table that is added among dotted keys. The settings matter more than the layout.
    return tomlkit.dumps(wanted)


def _apply(table: Any, before: Table, after: Table) -> None:
    for key in before.keys() - after.keys():
        del table[key]
    for key, value in after.items():
        if isinstance(value, dict) and key in table:
            _apply(table[key], before.get(key, {}), value)
        elif value != before.get(key):
            table[key] = value


def _lift_comments(document: Container) -> list[tuple[items.Table, str]]:
    """tomlkit files the comment above a header under the table before, and would delete it with that one."""
    lifted = []
    for table, following in pairwise(list(_headed_tables(document))):
        body = table.value.body
        while body and body[-1][0] is None:
            lifted.append((following, body.pop()[1].as_string()))
    return lifted


def _headed_tables(container: Container) -> Iterator[items.Table]:
    for _, item in container.body:
        if isinstance(item, items.Table):
            if not item.is_super_table():
                yield item
            yield from _headed_tables(item.value)
