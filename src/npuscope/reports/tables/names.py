"""Shortens the names of layers and tensors, and keeps them apart."""

from collections import Counter
from collections.abc import Iterable

_GAP = "\u2026"


def shortened(names: Iterable[str], most: int) -> dict[str, str]:
    """Each name in at most `most` characters. Different names stay different.

    A name is a path, and what many others have too tells least about it, so that goes first.
    """
    # The converter joins the names of fused tensors with semicolons. The layer's own comes first.
    paths = {name: (name.partition(";")[0] or name).split("/") for name in names}
    uses = Counter(part for path in paths.values() for part in set(path))
    short: dict[str, str] = {}
    taken: set[str] = set()
    twins: Counter[str] = Counter()
    # A name that needs no cut has the first claim to its text.
    for name in sorted(paths, key=lambda name: len(name) > most or ";" in name):
        text = plain = _abridged(paths[name], uses, most)
        while text in taken:
            twins[plain] += 1
            mark = f"~{twins[plain] + 1}"
            text = _abridged(paths[name], uses, most - len(mark)) + mark
        short[name] = text
        taken.add(text)
    return short


def _abridged(path: list[str], uses: Counter[str], most: int) -> str:
    text = "/".join(path)
    if len(text) <= most:
        return text
    *spare, rarest = sorted(range(len(path)), key=lambda index: -uses[path[index]])
    kept = list(path)
    for index in spare:
        kept[index] = _GAP
        text = "/".join(part for at, part in enumerate(kept) if part != _GAP or kept[at - 1 : at] != [_GAP])
        if len(text) <= most:
            return text
    part = path[rarest]
    if len(part) <= most:
        return part
    start = max(most - 1, 0) // 2
    return part[:start] + _GAP + part[len(part) - max(most - 1 - start, 0) :]
