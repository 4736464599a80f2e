"""NXP's examples, Arm's evaluation kit and Zephelin."""

import json
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st

from npuscope.errors import InputError
from npuscope.importers.detect import read_log
from tests.importers.logs import LAYERS, codes, example_console, kit_console, zephelin_events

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
        (kit_console() + kit_console()[:70], "truncated"),
        (kit_console(0, 0), "timer not implemented"),
        (json.dumps(zephelin_events()[:-1]), "truncated"),
        (json.dumps(zephelin_events()[1:]), "truncated"),
        (json.dumps(zephelin_events()[2:]), "layers are missing"),
        (json.dumps(zephelin_events() + zephelin_events(LAYERS[:2], 9e6)), "layers are missing"),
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
        ["untried_on_hardware"],
    )


def test_a_zephelin_subgraph_is_not_counted_twice():
    inner = [{"name": "MODEL::ADD_1_0", "ph": phase, "ts": 5_000_001 + (phase == "E")} for phase in "BE"]
    assert (
        read_log(json.dumps([{"name": "thread", "ph": "M"}, *zephelin_events(), *inner])).latency.ms == 0.987
    )
