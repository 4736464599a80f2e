import pytest

import npuscope.api.decisions as api
from npuscope.errors import InputError
from npuscope.profile import Latency, Memory
from tests.support.profiles import delegated, estimate, jittered, measured, node, piped


def verdict(run, **gates):
    return api.check(run, **gates).verdict


def timed(**latency):
    return estimate([node(0)], latency=Latency(**{"basis": "vendor"} | latency))


def fallback(index, op="SOFTMAX", **fields):
    return node(index, op, unit="cpu", fallback_reason=f"no {op} on this NPU", **fields)


@pytest.mark.parametrize(
    ("budget", "expected"),
    [("7.9ms", "fail"), (8, "inconclusive"), ("12ms", "inconclusive"), ("12500us", "pass")],
)
def test_an_estimate_passes_only_with_its_whole_range_inside_the_budget(budget, expected):
    assert verdict(timed(ms=10, low_ms=8, high_ms=12.5), budget=budget) == expected


def test_a_measurement_passes_only_clear_of_its_noise():
    steady, unsteady = measured(jittered(10, 0.01)), measured([8.0] * 50 + [12.0] * 50)
    assert [verdict(steady, budget=ms) for ms in (9.7, 10.02, 10.3)] == ["fail", "inconclusive", "pass"]
    assert verdict(unsteady, budget=11) == "inconclusive"


def test_wild_outliers_do_not_hide_a_run_that_is_far_over_budget():
    assert verdict(timed(basis="measured", ms=150, std_ms=250), budget=10) == "fail"


@pytest.mark.parametrize(
    "run",
    [timed(lower_bound_ms=5), timed(ms=5, scope="npu_only"), timed(ms=5)],
    ids=["bound", "npu", "no range"],
)
def test_a_partial_figure_can_fail_a_budget_but_never_pass(run):
    assert [verdict(run, budget=4), verdict(run, budget=1000)] == ["fail", "inconclusive"]


@pytest.mark.parametrize("run", [timed(), timed(cycles=9), timed(ms=0, low_ms=0, high_ms=0)])
def test_an_unknown_total_is_inconclusive(run):
    assert verdict(run, budget=10) == "inconclusive"
    assert verdict(run, baseline=estimate([node(0)]), max_regression="5%") == "inconclusive"
    assert verdict(estimate([node(0)]), baseline=run, max_regression="5%") == "inconclusive"


@pytest.mark.parametrize("code", ["simulator", "instrumented"])
def test_a_time_that_is_not_the_boards_latency_neither_passes_nor_fails(code):
    distorted, plain = measured([40.0]), measured([10.0])
    distorted.warn(code, "Not for latency.")
    assert [verdict(distorted, budget=budget) for budget in (1, 1000)] == ["inconclusive"] * 2
    assert verdict(distorted, baseline=plain, max_regression="5%") == "inconclusive"
    result = api.check(plain, baseline=distorted, max_regression="5%")
    assert (result.verdict, result.warnings[0].message) == ("inconclusive", "Baseline: Not for latency.")


def test_the_budget_gate_says_whether_its_figure_was_measured():
    messages = [api.check(run, budget=9).gates[0].message for run in (estimate([node(0)]), measured([1.0]))]
    assert [message.split(" (")[0] for message in messages] == [
        "The estimated 1.0 ms",
        "The measured 1.000 ms",
    ]


def test_a_model_that_does_not_fit_meets_no_budget():
    assert verdict(estimate([node(0)], memory=Memory(fits=False)), budget=1000) == "fail"


def test_the_arena_is_held_to_the_byte():
    run = estimate([node(0)])
    assert [verdict(run, max_arena=size) for size in ("24KiB", 24_575, 0)] == ["pass", "fail", "fail"]
    assert verdict(delegated(), max_arena="1GiB") == "inconclusive"
    assert verdict(timed(ms=1, scope="npu_only"), max_arena="1GiB") == "inconclusive"


@pytest.mark.parametrize(
    ("ms", "limit", "expected"),
    [(10.5, "5%", "pass"), (10.51, "5%", "fail"), (10, "0%", "pass"), (10.01, 0, "fail"), (5, "5%", "pass")],
)
def test_regression_between_like_estimates_is_exact(ms, limit, expected):
    baseline, run = estimate([node(0, ms=10.0)]), estimate([node(0, ms=ms)], sha256="b")
    assert verdict(run, baseline=baseline, max_regression=limit) == expected


@pytest.mark.parametrize(
    ("ms", "jitter", "expected"),
    [(10.2, 0.01, "pass"), (10.5, 0.01, "inconclusive"), (10.8, 0.01, "fail"), (10.8, 0.4, "inconclusive")],
)
def test_regression_between_measurements_must_clear_the_noise(ms, jitter, expected):
    baseline, run = measured(jittered(10, jitter)), measured(jittered(ms, jitter, seed=1))
    assert verdict(run, baseline=baseline, max_regression="5%") == expected


def test_a_partial_figure_can_show_a_regression_but_not_its_absence():
    baseline, npu_only = estimate([node(0, ms=10.0)]), timed(ms=5, scope="npu_only")
    assert verdict(timed(lower_bound_ms=11), baseline=baseline, max_regression="5%") == "fail"
    assert verdict(timed(lower_bound_ms=5), baseline=baseline, max_regression="5%") == "inconclusive"
    assert verdict(npu_only, baseline=npu_only, max_regression="5%") == "inconclusive"


def test_a_baseline_that_was_made_differently_gets_a_warning():
    baseline = estimate([node(0)], settings={"threads": 2})
    result = api.check(estimate([node(0)], settings={"threads": 1}), baseline=baseline, max_regression="5%")
    assert result.verdict == "inconclusive"
    assert result.warnings[0].message.endswith("more than its model: threads.")


def test_a_fallback_that_the_baseline_has_is_not_new_even_if_it_moved():
    baseline = estimate([node(0), fallback(1)])
    run = estimate([node(0), node(1, "ADD"), fallback(2)], sha256="b")
    assert verdict(run, baseline=baseline, no_new_fallbacks=True) == "pass"


def test_swapping_one_fallback_for_another_fails_and_names_it():
    baseline = estimate([node(0), node(1, "TANH"), fallback(2)])
    run = estimate([node(0), fallback(1, "TANH"), node(2, "SOFTMAX")], sha256="b")
    [gate] = api.check(run, baseline=baseline, no_new_fallbacks=True).gates
    assert (gate.verdict, gate.actual) == ("fail", 1)
    assert gate.message == "New on the CPU: TANH layer_1 (no TANH on this NPU)."


def test_without_a_baseline_every_fallback_is_new():
    assert verdict(estimate([node(0), fallback(1)]), no_new_fallbacks=True) == "fail"
    assert verdict(estimate([node(0)]), no_new_fallbacks=True) == "pass"


def test_a_run_that_left_the_accelerator_altogether_fails():
    on_cpu = measured([1.0], [node(0, unit="cpu")], engine="cpu")
    assert verdict(on_cpu, baseline=estimate([node(0)]), no_new_fallbacks=True) == "fail"
    assert verdict(on_cpu, baseline=on_cpu, no_new_fallbacks=True) == "pass"
    on_cpu.warn("fell_back_to_cpu", "No delegate.")
    assert verdict(on_cpu, no_new_fallbacks=True) == "fail"


def test_runs_that_do_not_show_their_fallbacks_are_inconclusive():
    assert verdict(measured([1.0]), no_new_fallbacks=True) == "inconclusive"
    assert verdict(timed(ms=1, scope="npu_only"), no_new_fallbacks=True) == "inconclusive"
    assert verdict(delegated(), baseline=measured([1.0]), no_new_fallbacks=True) == "inconclusive"


@pytest.mark.parametrize(
    ("gates", "expected"),
    [
        ({"min_accuracy": {"top1": "75%"}}, "pass"),
        ({"min_accuracy": {"top1": "0.76"}}, "fail"),
        ({"min_accuracy": {"top1": 0.5, "top5": 0.0}}, "inconclusive"),
        ({"min_accuracy": {"map": 0.1}}, "inconclusive"),
        ({"min_fps": 150}, "pass"),
        ({"min_fps": 199.5}, "inconclusive"),
        ({"min_fps": 250}, "fail"),
        ({"verified": True}, "inconclusive"),
        ({"verified": True, "min_fps": 250}, "fail"),
    ],
)
def test_pipeline_gates(gates, expected):
    assert verdict(piped(), **gates) == expected


def test_verification_passes_only_when_the_outputs_agreed():
    runs = [measured([1.0], accuracy={"verify_passed": passed}) for passed in (1.0, 0.0)]
    assert [verdict(run, verified=True) for run in runs] == ["pass", "fail"]
    assert verdict(runs[0], min_fps=1) == "inconclusive"


@pytest.mark.parametrize(
    ("gates", "cause"),
    [
        ({}, "nothing to check"),
        ({"max_regression": "5%"}, "Add --baseline"),
        ({"budget": 1, "baseline": delegated()}, "No gate uses the baseline"),
        ({"budget": "fast"}, "as the budget"),
        ({"baseline": delegated(), "max_regression": "5"}, "like 5%"),
        ({"min_fps": float("nan")}, "frame rate"),
        ({"min_accuracy": {"top1": "70"}}, "like top1=0.7"),
        ({"min_accuracy": {"top1": "nan"}}, "like top1=0.7"),
        ({"min_accuracy": {"verify_max_error": 0.1}}, "Use --verified"),
    ],
)
def test_gates_that_make_no_sense_are_refused(gates, cause):
    with pytest.raises(InputError, match=cause):
        api.check(delegated(), **gates)
