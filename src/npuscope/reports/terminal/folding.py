"""Keeps an answer to one screen, by leaving out the ends of its lists."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from rich.console import Group, RenderableType

from npuscope.reports.terminal.parts import text

SCREEN_LINES = 50

T = TypeVar("T")


class Folded(Generic[T]):
    """A list with its most important items first. It is whole until `fold` shortens it.

    It then has no more than `most` items, and no fewer than `least`. `usual` is its claim on a full screen.
    `rest` words the number left out.
    """

    def __init__(
        self,
        items: Sequence[T],
        draw: Callable[[Sequence[T]], RenderableType],
        *,
        most: int = SCREEN_LINES,
        usual: float = 1,
        least: int = 1,
        rest: str = "and {:,} more",
    ) -> None:
        self.items, self.draw, self.rest = items, draw, rest
        self.most, self.usual, self.least = most, usual, least
        self.shown = len(items)

    def __rich__(self) -> Group:
        parts = [self.draw(self.items[: self.shown])] if self.shown else []
        if self.rest and (left := len(self.items) - self.shown):
            parts.append(text(self.rest.format(left), "dim"))
        return Group(*parts)


def lists_in(view: RenderableType) -> Iterator[Folded[Any]]:
    if isinstance(view, Folded):
        yield view
    elif isinstance(view, Group):
        for part in view.renderables:
            yield from lists_in(part)


def fold(lists: Sequence[Folded[Any]], height: Callable[[], int]) -> None:
    """Takes an item from the list that is furthest over its claim, until the lines fit the screen."""
    for each in lists:
        each.shown = min(each.shown, each.most)
    while height() > SCREEN_LINES and (spare := [each for each in lists if each.shown > each.least]):
        max(spare, key=lambda each: each.shown / each.usual).shown -= 1
