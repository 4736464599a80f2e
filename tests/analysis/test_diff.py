import pytest

from npuscope.analysis.diff import diff_profiles
from npuscope.profile import Latency, Memory, Profile
from tests.support.profiles import estimate, jittered, measured, node


def lone(type="on_device", **latency):
    return Profile(type=type, latency=Latency(**{"basis": "measured"} | latency))


def test_the_smallest_difference_between_like_estimates_counts():
    a = estimate([node(0, ms=10.0)], settings={"threads": 1, "vela_cycles": 1})
    b = estimate([node(0, ms=10.01)], sha256="b", settings={"threads": 1, "vela_cycles": 2})
    b.memory = Memory(arena_bytes=a.memory.arena_bytes - 512)
    result = diff_profiles(a, b)
    assert (result.verdict, result.noise_ms, result.delta_arena_bytes) == ("slower", 0, -512)
    assert (result.delta_ms, result.delta_share) == pytest.approx((0.01, 0.001))
    assert (diff_profiles(b, a).verdict, diff_profiles(a, a).verdict) == ("faster", "same")


@pytest.mark.parametrize("other", [{"target": "imx95"}, {"settings": {"threads": 4}}, {"engine": "cpu"}])
def test_unlike_estimates_differ_only_beyond_their_ranges(other):
    a = estimate([node(0, ms=10.0)])
    assert diff_profiles(a, estimate([node(0, ms=8.0)], **other)).verdict == "within_noise"
    assert diff_profiles(a, estimate([node(0, ms=5.0)], **other)).verdict == "faster"


def test_a_measurement_is_held_against_the_near_end_of_an_estimates_range():
    a = estimate([node(0, ms=10.0)], spread=2)
    verdicts = [diff_profiles(a, measured([ms] * 10)).verdict for ms in (4.5, 5.5, 19.0, 21.0)]
    assert verdicts == ["faster", "within_noise", "within_noise", "slower"]


def test_jitter_averages_out():
    a, b = measured(jittered(10, 0.1, 1000)), measured(jittered(10.6, 0.1, 1000, seed=1))
    assert diff_profiles(a, b).verdict == "slower"


def test_drift_does_not_average_out():
    drifting = [ms * (1 + 0.2 * index / 10_000) for index, ms in enumerate(jittered(10, 0.001, 10_000))]
    result = diff_profiles(measured(jittered(10, 0.001, 10_000)), measured(drifting))
    assert (result.verdict, round(result.delta_share, 2)) == ("within_noise", 0.1)


def test_no_number_of_samples_proves_a_difference_that_a_rerun_could_make():
    def verdict(ms, target):
        return diff_profiles(*(measured([each] * 1000, target=target) for each in (10, ms))).verdict

    assert [verdict(10.1, "imx93"), verdict(10.3, "imx93")] == ["within_noise", "slower"]
    assert [verdict(10.3, "host"), verdict(12, "host")] == ["within_noise", "slower"]


def test_repeats_of_one_run_are_seldom_called_different():
    runs = [measured(jittered(10, 0.2, 30, seed)) for seed in range(200)]
    verdicts = [diff_profiles(a, b).verdict for a, b in zip(runs[::2], runs[1::2], strict=True)]
    assert verdicts.count("within_noise") >= 97


def test_a_log_without_samples_is_judged_by_its_spread_or_its_kind():
    assert diff_profiles(lone(ms=10, std_ms=0.1), lone(ms=10.5, std_ms=0.1)).verdict == "slower"
    assert diff_profiles(lone(ms=10, std_ms=1), lone(ms=10.5, std_ms=1)).verdict == "within_noise"
    assert diff_profiles(lone(ms=10), lone(ms=10.5)).verdict == "within_noise"
    assert diff_profiles(lone("mcu", ms=10), lone("mcu", ms=10.5)).verdict == "slower"


def test_runs_with_only_cycles_are_compared_by_them():
    result = diff_profiles(lone("mcu", cycles=1000), lone("mcu", cycles=800))
    assert (result.verdict, result.delta_share, result.delta_ms) == ("faster", -0.2, None)


@pytest.mark.parametrize(
    ("b", "reason"),
    [
        (lone(lower_bound_ms=3), "the time of B is unknown"),
        (lone(cycles=100), "the time of B is unknown"),
        (lone(ms=1, scope="npu_only"), "B covers the NPU only"),
    ],
)
def test_an_unknown_or_partial_total_is_never_called_faster(b, reason):
    result = diff_profiles(estimate([node(0, ms=10.0)]), b)
    assert (result.verdict, result.delta_ms, result.delta_share) == ("unknown", None, None)
    assert reason in result.reason


@pytest.mark.parametrize("code", ["simulator", "instrumented"])
def test_a_time_that_is_not_the_boards_latency_gives_no_verdict(code):
    distorted = lone(ms=40)
    distorted.warn(code, "Not for latency.")
    result = diff_profiles(lone(ms=10), distorted)
    assert (result.verdict, result.delta_ms, result.noise_ms) == ("unknown", None, None)
    assert result.reason == "The time of B is invalid. Not for latency."


def test_the_warnings_of_both_runs_carry_over_with_their_labels():
    a, b = estimate([node(0)]), estimate([node(0)])
    b.warn("fell_back_to_cpu", "No delegate.")
    for run in (a, b):
        run.warn("dynamic_shape", "Batch 1 is assumed.")
    messages = {warning.code: warning.message for warning in diff_profiles(a, b).warnings}
    assert messages == {
        "dynamic_shape": "A and B: Batch 1 is assumed.",
        "fell_back_to_cpu": "B: No delegate.",
    }


def test_an_estimate_without_a_range_gives_a_difference_but_no_verdict():
    result = diff_profiles(lone(ms=10), lone("simulated", ms=5, basis="vendor"))
    assert (result.verdict, result.delta_ms) == ("unknown", -5)
