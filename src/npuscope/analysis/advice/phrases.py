"""The phrases that findings share."""

from collections import Counter
from collections.abc import Iterable, Sequence

from npuscope.analysis.advice.lab import Lab, Trial
from npuscope.graph.model import Operator, Tensor, format_shape
from npuscope.units import format_estimate

_KINDS_NAMED = 3
NODES_NAMED = 6
_TENSORS_NAMED = 2
_LONGEST_REASON = 200
_LEAST_SHOWN_MS = 0.0005


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def kinds_text(operators: Iterable[Operator]) -> str:
    """As in "3 TRANSPOSE, SOFTMAX, ADD and 2 more"."""
    counts = Counter(operator.op[:60] for operator in operators)
    shown = _KINDS_NAMED + (len(counts) == _KINDS_NAMED + 1)
    named = [f"{count} {op}" if count > 1 else op for op, count in list(counts.items())[:shown]]
    if rest := sum(list(counts.values())[shown:]):
        named.append(f"{rest} more")
    return listed(named)


def nodes_text(lab: Lab, operators: Sequence[Operator]) -> str:
    ids = [str(lab.node(operator).id) for operator in operators]
    return f"{len(ids)} layers" if len(ids) > NODES_NAMED else f"node{'s' * (len(ids) > 1)} {listed(ids)}"


def tensors_text(tensors: Sequence[Tensor]) -> str:
    if len(tensors) > _TENSORS_NAMED:
        return f"{len(tensors)} {listed(list(dict.fromkeys(tensor.dtype for tensor in tensors)))} tensors"
    by_shape = sorted(tensors, key=lambda each: each.shape)
    return listed([f"{tensor.dtype} {format_shape(tensor.shape)}" for tensor in by_shape])


def fallback_text(lab: Lab, fallbacks: Sequence[Operator], subject: str | None = None) -> str:
    """Says that they fall back, and why the slowest does."""
    slowest = lab.slowest_first(fallbacks)
    reasons = [lab.node(operator).fallback_reason or "no reason is given" for operator in slowest]
    opening = f"{subject or kinds_text(slowest)} fall{'s' * (len(fallbacks) == 1)} back to the CPU"
    if len({operator.op for operator in fallbacks}) > 1 or len(set(reasons)) > 1:
        opening += f". The slowest is node {lab.node(slowest[0]).id} ({slowest[0].op[:60]})"
    reason = reasons[0].split(". ")[0] if len(reasons[0]) > _LONGEST_REASON else reasons[0]
    return f"{opening}: {reason.rstrip('.')}."


def fallback_cost_text(lab: Lab, fallbacks: Sequence[Operator], trial: Trial | None) -> str:
    """Empty if their time is unknown. The hand-offs are those that the trial does without."""
    if not fallbacks or lab.untimed(fallbacks):
        return ""
    saved_ms = lab.handoff_ms - trial.handoff_ms if trial else 0.0
    text = f"The CPU fallback takes {format_estimate(lab.spent_ms(fallbacks))}"
    if saved_ms >= _LEAST_SHOWN_MS:
        text += f", and its hand-offs {format_estimate(saved_ms)} more"
    if trial and -1 in trial.edit.origins and not lab.ends_a_fallback(trial):
        return f"{text}. The change makes it cheaper, but leaves it on the CPU."
    return f"{text}."
