"""Facts about an operator that are worked out once, though every chip's estimate asks for them."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

_Fact = TypeVar("_Fact", bound=Callable[..., Any])


def per_operator(fact: _Fact) -> _Fact:
    """For a function of an operator and other plain values. Callers must not change what it returns.

    An operator never changes, and the results go when it does, where `functools.cache` would keep its model alive.
    """

    @functools.wraps(fact)
    def remembered(operator: Any, *others: Any) -> Any:
        key, known = (fact, *others), operator.__dict__.setdefault("_facts", {})
        if key not in known:
            known[key] = fact(operator, *others)
        return known[key]

    return cast(_Fact, remembered)
