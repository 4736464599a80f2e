"""The longest wait for an answer, when one inference runs at a time and none is interrupted.

A model's requests are at least one period apart, and may fall at any moment against those of the others.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from npuscope.analysis.noise import ROUNDING
from npuscope.results.workload import Scheduling

_MOST_STEPS = 2000


class Task(NamedTuple):
    ms: float
    period_ms: float
    deadline_ms: float


def load_of(tasks: Sequence[Task]) -> float:
    return sum(task.ms / task.period_ms for task in tasks)


def worst_responses(tasks: Sequence[Task], scheduling: Scheduling) -> list[float]:
    """For each task, and infinite where its requests can pile up."""
    if scheduling == "fifo":
        # Work arrives no faster than it is done, so the queue is longest when every model asks at once.
        return [sum(task.ms for task in tasks) if load_of(tasks) <= 1 + ROUNDING else math.inf] * len(tasks)
    order = sorted(range(len(tasks)), key=lambda at: tasks[at].deadline_ms)
    ranked, responses = [tasks[at] for at in order], [0.0] * len(tasks)
    for rank, at in enumerate(order):
        blocking_ms = max((task.ms for task in ranked[rank + 1 :]), default=0)
        responses[at] = _by_priority(tasks[at], ranked[:rank], blocking_ms)
    return responses


def _by_priority(task: Task, higher: Sequence[Task], blocking_ms: float) -> float:
    """A lower task has just started when all the others ask. The task's first request need not be its worst."""
    free = 1 - load_of(higher)
    if free <= 0 or math.isinf(blocking_ms) or task.ms / task.period_ms > free + ROUNDING:
        return math.inf

    def ceiling(request: int) -> float:
        """No later request of the task takes longer than this."""
        start = (blocking_ms + request * task.ms + sum(each.ms for each in higher)) / free
        return start + task.ms - request * task.period_ms

    worst, request, start = 0.0, 0, 0.0
    for _ in range(_MOST_STEPS):
        ahead = sum((math.floor(start / each.period_ms + ROUNDING) + 1) * each.ms for each in higher)
        if (later := blocking_ms + request * task.ms + ahead) > start:
            start = later
            continue
        worst = max(worst, start + task.ms - request * task.period_ms)
        request += 1
        if ceiling(request) <= worst:
            break
    return max(worst, ceiling(request))
