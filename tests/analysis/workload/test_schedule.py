import math
import random

import pytest
from pytest import approx

from npuscope.analysis.workload.schedule import Task, load_of, worst_responses


def simulated(tasks, scheduling, offsets, rng=None):
    """The longest response that each task meets. With `rng`, requests come late and inferences end early."""
    requests = []
    for at, task in enumerate(tasks):
        time = offsets[at]
        while time < 40 * max(each.period_ms for each in tasks):
            requests.append((time, at))
            time += task.period_ms * (rng.choice([1, 1, 1, 1.3]) if rng else 1)
    requests.sort(reverse=True)
    now, waiting, worst = 0, [], [0] * len(tasks)
    while requests or waiting:
        now = now if waiting else max(now, requests[-1][0])
        while requests and requests[-1][0] <= now:
            waiting.append(requests.pop())
        if scheduling == "priority":
            waiting.sort(key=lambda request: (tasks[request[1]].deadline_ms, request[1]))
        asked, at = waiting.pop(0)
        now += tasks[at].ms * (rng.choice([1, 1, 1, 0.6]) if rng else 1)
        worst[at] = max(worst[at], now - asked)
    return worst


@pytest.mark.parametrize("scheduling", ["fifo", "priority"])
def test_no_schedule_takes_longer_than_the_bound_and_one_takes_as_long(scheduling):
    rng = random.Random(0)
    for _ in range(40):
        periods = [rng.uniform(10, 60) for _ in range(rng.randint(1, 5))]
        tasks = [Task(rng.random() * period, period, rng.uniform(5, 90)) for period in periods]
        scale = rng.uniform(0.3, 0.97) / load_of(tasks)
        tasks = [task._replace(ms=task.ms * scale) for task in tasks]
        bounds = worst_responses(tasks, scheduling)
        # Each task in turn asks just before all the others, or just after them.
        starts = [
            [(at == one) ^ first for at in range(len(tasks))] for one in range(len(tasks)) for first in (0, 1)
        ]
        runs = [simulated(tasks, scheduling, [1e-7 * late for late in each]) for each in starts]
        runs += [simulated(tasks, scheduling, [rng.uniform(0, 60) for _ in tasks], rng) for _ in range(3)]
        assert [max(each) for each in zip(*runs, strict=True)] == approx(bounds, abs=1e-5)


def test_a_later_request_can_be_the_worst():
    tasks = [Task(1, 2.5, 2.5), Task(1, 3.5, 3.25), Task(1, 3.5, 3.5)]
    assert worst_responses(tasks, "priority") == [2, 3, 3.5]


def test_an_overload_has_no_bound_except_above_it():
    tasks = [Task(4, 10, 10), Task(70, 100, 100)]
    assert worst_responses(tasks, "fifo") == [math.inf] * 2
    assert worst_responses(tasks, "priority") == [74, math.inf]


def test_a_chip_that_is_just_full_has_a_bound():
    tasks = [Task(5, 10, 10), Task(10, 20, 20), Task(1, 1e9, 1e9)]
    assert 16 <= worst_responses(tasks, "priority")[1] < 30
