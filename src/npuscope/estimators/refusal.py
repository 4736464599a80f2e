"""Why a runtime will not run an operator, and what to do about it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from npuscope.caveats import CAVEATS
from npuscope.graph.model import Operator
from npuscope.profile import Notice

RefusalCode = Literal[
    "unsupported_operator",
    "unsupported_type",
    "unsupported_use",
    "other_accelerator",
    "custom_operator",
    "needs_newer_runtime",
]
_KINDS_NAMED = 8
_LONGEST_NAME = 60


class Problem(NamedTuple):
    code: RefusalCode
    """The warning's code. With the last two the model may run, if the application brings the kernel."""
    cause: str
    """A clause with no full stop."""
    remedy: str
    """Whole sentences. Problems that one change mends have the same remedy."""


@dataclass(frozen=True)
class Refusal:
    operator: Operator
    subgraph: int
    problem: Problem


def by_remedy(refusals: Iterable[Refusal]) -> list[list[Refusal]]:
    groups: dict[tuple[str, str], list[Refusal]] = {}
    for refusal in refusals:
        groups.setdefault((refusal.problem.code, refusal.problem.remedy), []).append(refusal)
    return list(groups.values())


def describe(group: Sequence[Refusal]) -> str:
    """The operators, the cause and the remedy of refusals that share a remedy."""
    first, others = group[0], Counter(each.operator.op[:_LONGEST_NAME] for each in group[1:])
    index = first.operator.index
    place = f"operator {index} of subgraph {first.subgraph}" if first.subgraph else f"node {index}"
    verb = "cannot run" if CAVEATS[first.problem.code].effect == "cannot_run" else "may not run"
    sentences = [f"{first.operator.op[:_LONGEST_NAME]} ({place}) {verb}: {first.problem.cause}."]
    if others:
        kinds = [f"{count} {op}" for op, count in others.most_common(_KINDS_NAMED)]
        if len(others) > _KINDS_NAMED:
            kinds.append("and others")
        sentences.append(f"Further layers need the same change: {', '.join(kinds)}.")
    return " ".join([*sentences, first.problem.remedy])


def notices(refusals: Iterable[Refusal]) -> list[Notice]:
    return [Notice(code=group[0].problem.code, message=describe(group)) for group in by_remedy(refusals)]
