"""Facts about an operator or a graph that are worked out once, though every chip's estimate asks for them."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

_Fact = TypeVar("_Fact", bound=Callable[..., Any])


def remembered(fact: _Fact) -> _Fact:
    """For a function of an operator or a graph, and other plain values. Callers must not change its result.

    Neither ever changes, and the results go when it does, where `functools.cache` would keep its model alive.
    """

    @functools.wraps(fact)
    def recall(owner: Any, *others: Any) -> Any:
        key, known = (fact, *others), owner.__dict__.setdefault("_facts", {})
        if key not in known:
            known[key] = fact(owner, *others)
        return known[key]

    return cast(_Fact, recall)
