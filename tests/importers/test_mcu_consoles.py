"""NXP's examples, Arm's evaluation kit and Zephelin."""

import json
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st

from npuscope.errors import InputError
from npuscope.importers.detect import read_log
from tests.importers.logs import LAYERS, codes, example_console, kit_console, tflm_log, zephelin_events

counts = st.integers(1, 10**8)


@given(st.lists(counts, min_size=1, max_size=5), st.sampled_from([("us", 1000), ("ms", 1)]))
def test_an_examples_times_are_read_in_their_own_unit(times, unit):
    latency = read_log(example_console(*(f"{time} {unit[0]}" for time in times))).latency
    assert (latency.ms, latency.runs) == (pytest.approx(statistics.mean(times) / unit[1]), len(times))


def test_an_example_gives_the_arena_that_is_used_not_that_reserved():
    profile = read_log(example_console("9 ms"))
    assert (profile.memory.arena_bytes, profile.model.size_bytes, profile.model.name) == (
        4096,
        2048,
        "pets_npu",
    )
    assert (profile.engine, profile.settings["clock_hz"]) == ("npu", 150e6)
    assert read_log(example_console("9 ms", model="pets")).engine is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (example_console("25"), "with us or ms"),
        (example_console(), "truncated"),
        (example_console("0 us"), "timer not implemented"),
        (example_console("1 ms") + example_console("9 ms", model="cars"), "2 different models"),
        (kit_console()[:-3], "truncated"),
        (kit_console() + "INFO - Time ms: 1", "truncated"),
        (example_console("1 ms") + example_console("1 ms").replace("4096", "5000"), "2 different arenas"),
        (example_console("1 ms") + example_console("1 ms").replace("150", "75"), "2 different clocks"),
        (example_console("2 ms") + tflm_log(ticks_per_ms=10), "two captures"),
        (kit_console(0, 0), "timer not implemented"),
        (json.dumps(zephelin_events()).replace("MODEL::SOFT", "MODEL2::SOFT"), "of 2 models"),
        (json.dumps(zephelin_events()[1:]), "truncated"),
        (json.dumps(zephelin_events()[2:]), "layers are missing"),
        (json.dumps(zephelin_events() + zephelin_events(LAYERS[1:], 9e6)), "several models"),
        (json.dumps(zephelin_events([("ADD", "", -5)])), "ends before it begins"),
        ("zpl_tflm_enter_event: subgraph_idx=0 op_idx=0 tag=ADD\n", "no times"),
    ],
)
def test_a_bad_console_or_trace_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        read_log(text)


@given(
    counts,
    counts,
    st.sampled_from(
        [
            "INFO - NPU {name} cycles: {count}\n",
            "INFO - NPU {name}: {count} cycles\n",
            "INFO - NPU {name} cycles: 999999999999/ {count} / 1 / 2 \n",
        ]
    ),
)
def test_the_kits_counters_are_read_in_each_wording(active, idle, line):
    profile = read_log(kit_console(active, idle, line))
    assert (profile.latency.cycles, profile.latency.ms, profile.latency.scope) == (
        active + idle,
        None,
        "npu_only",
    )
    assert (profile.settings["npu_active_cycles"], profile.settings["npu_idle_cycles"]) == (active, idle)


def test_the_kits_cycles_become_a_time_with_a_clock():
    assert read_log(kit_console(), clock_hz=1e6).latency.ms == 9.25


def test_the_kits_duration_and_arena_are_used_and_other_steps_are_not():
    arena = "INFO - Activation buffer (a.k.a tensor arena) size used: 777\n"
    other = kit_console(5, 5).replace("Inference", "pre-processing")
    profile = read_log(arena + other + kit_console() + "INFO - DURATION: 12 milliseconds\n")
    assert (profile.latency.ms, profile.latency.scope, profile.latency.cycles) == (12, "whole", 9250)
    assert profile.memory.arena_bytes == 777


@given(st.lists(counts, min_size=1, max_size=5), st.integers(1, 3), st.booleans())
def test_a_zephelin_layer_lasts_from_its_begin_to_its_end(times, runs, wrapped):
    layers = [("CONV_2D", "", us) for us in times]
    events = [event for run in range(runs) for event in zephelin_events(layers, run * 1e9 + 0.125)]
    profile = read_log(json.dumps({"traceEvents": events} if wrapped else events))
    assert [node.ms for node in profile.nodes] == pytest.approx([us / 1000 for us in times])
    assert (profile.latency.runs, profile.memory.arena_bytes, codes(profile)) == (
        runs,
        999 + len(times),
        ["may_be_truncated"] * (runs == 1) + ["untried_on_hardware"],
    )


def test_a_zephelin_subgraph_is_not_counted_twice():
    inner = [{"name": "MODEL::ADD_1_0", "ph": phase, "ts": 5_000_001 + (phase == "E")} for phase in "BE"]
    assert (
        read_log(json.dumps([{"name": "thread", "ph": "M"}, *zephelin_events(), *inner])).latency.ms == 0.987
    )


def test_a_zephelin_inference_event_is_the_total_and_shows_that_the_layers_are_whole():
    begin, end = (
        {"name": "INFERENCE::MODEL", "ph": ph, "ts": ts} for ph, ts in (("B", 5e6), ("E", 5_001_000))
    )
    profile = read_log(json.dumps([begin, *zephelin_events(), end]))
    assert (profile.latency.ms, codes(profile)) == (1, ["untried_on_hardware"])


def test_a_zephelin_loop_cut_at_both_ends_gives_its_whole_inferences():
    events = [event for run in range(4) for event in zephelin_events(start_us=run * 1e6)]
    profile = read_log(json.dumps(events)[300:-300])
    assert (profile.latency.ms, profile.latency.runs, codes(profile)[0]) == (0.987, 2, "partial_inference")


def test_the_kits_loop_gives_its_whole_inferences_and_no_mean_of_two_models():
    assert read_log((kit_console() * 4)[50:-50]).latency.runs == 2
    profile = read_log(kit_console(90_000) + kit_console())
    assert (profile.latency.cycles, codes(profile)[0]) == (9250, "unlike_runs")


def test_an_example_that_also_times_its_call_keeps_its_engine():
    profile = read_log(example_console("9 ms") + "Invoke took 9000 ticks (9 ms).\n")
    assert (profile.latency.ms, profile.engine, codes(profile)) == (9, "npu", ["no_layers"])


def test_an_examples_times_from_before_its_heading_or_cut_short_are_left_out():
    profile = read_log("Inference time: 90 ms\n" + example_console("9 ms") + "Inference time: 1")
    assert (profile.latency.ms, codes(profile)[0]) == (9, "partial_inference")


@pytest.mark.parametrize(
    ("clock_hz", "layers", "warnings"),
    [(1e6, 3, []), (None, 3, ["layers_unchecked"]), (1e7, 0, ["layers_missing"])],
)
def test_an_examples_own_time_is_the_total_of_its_events(clock_hz, layers, warnings):
    profile = read_log(example_console("1000 us") + tflm_log(), clock_hz=clock_hz)
    assert (profile.latency.ms, len(profile.nodes), codes(profile)) == (1, layers, warnings)
