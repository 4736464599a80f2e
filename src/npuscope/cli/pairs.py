"""Flags that take KEY=VALUE, any number of times."""

from npuscope.errors import InputError


def parse_pairs(texts: list[str] | None, flag: str) -> dict[str, str]:
    pairs = {}
    for text in texts or ():
        key, equals, value = text.partition("=")
        if not key or not equals:
            raise InputError(f"Cannot use {text!r} for {flag}. Write it as KEY=VALUE.")
        pairs[key] = value
    return pairs
