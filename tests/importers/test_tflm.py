import pytest
from hypothesis import given
from hypothesis import strategies as st

from npuscope.errors import InputError
from npuscope.importers.detect import read_log
from npuscope.targets.catalog import get_target
from tests.importers.logs import LAYERS, codes, tflm_arena, tflm_csv, tflm_log, tflm_tags

TAGS = ["CONV_2D", "ADD", "ethos-u", "MEAN", "SOFTMAX"]
layer_lists = st.lists(
    st.tuples(st.sampled_from(TAGS), st.just(""), st.integers(1, 2**31)), min_size=3, unique_by=lambda x: x[0]
)


def cycles(profile):
    return [(node.op, node.cycles) for node in profile.nodes]


@given(layer_lists, st.sampled_from([tflm_log, tflm_csv]), st.integers(1, 4))
def test_each_event_is_a_node_however_many_inferences_the_log_holds(layers, write, runs):
    for text in (write(layers * runs), write(layers) * runs):
        profile = read_log(text)
        assert cycles(profile) == [(op, ticks) for op, _, ticks in layers]
        assert (profile.latency.cycles, profile.latency.runs) == (sum(t for _, _, t in layers), runs)


def test_ticks_stay_cycles_even_with_a_target_until_a_clock_is_given():
    profile = read_log(tflm_log(), target=get_target("mcxn94x"))
    assert (profile.latency.ms, profile.nodes[0].ms, codes(profile)) == (None, None, ["clock_unknown"])
    assert read_log(tflm_log(), clock_hz=1e6).latency.ms == 0.987


@given(st.sampled_from([1000, 25_000, 150_000, 324_000]), st.integers(300_000, 3_000_000))
def test_the_rate_comes_from_the_log_where_its_ms_pin_it_down(ticks_per_ms, us):
    profile = read_log(tflm_log([("CONV_2D", "", us * ticks_per_ms // 1000)], ticks_per_ms))
    assert profile.latency.ms == pytest.approx(us / 1000, rel=0.004)
    assert codes(profile) == ["clock_inferred"]


def test_a_loose_bound_gives_no_rate():
    assert read_log(tflm_log(ticks_per_ms=200)).latency.ms is None


def test_a_clock_that_contradicts_the_log_gets_a_warning():
    assert codes(read_log(tflm_log(ticks_per_ms=10), clock_hz=150e6)) == ["clock_mismatch"]


def test_ticks_of_many_cycles_are_pointed_out():
    profile = read_log(tflm_csv() + f"  1M ( {987 * 1024 + 700}) cycles total\n", clock_hz=1e8)
    assert profile.settings["cycles_per_tick"] == 1024
    assert "97.656kHz" in profile.warnings[0].message


def test_all_zero_ticks_mean_no_timer():
    zeros = tflm_log([(op, name, 0) for op, name, _ in LAYERS])
    with pytest.raises(InputError, match="timer not implemented"):
        read_log(zeros)
    profile = read_log(zeros + tflm_arena())
    assert (profile.latency.cycles, profile.memory.arena_bytes, codes(profile)) == (None, 3500, ["no_timer"])


def test_negative_ticks_have_wrapped():
    assert read_log("CONV_2D took -5 ticks (0 ms).\n").latency.cycles == 2**32 - 5


@pytest.mark.parametrize("wrapper", ["Invoke", "app::Step", "Loop(1)", "frame"])
def test_a_wrapper_is_not_a_layer(wrapper):
    assert cycles(read_log(tflm_log([(wrapper, "", 990), *LAYERS]))) == cycles(read_log(tflm_log()))


def test_a_subgraphs_events_are_not_counted_twice():
    body = [("LESS", "", 5), ("IF", "", 50), ("ADD", "", 45)] * 2
    profile = read_log(tflm_log([("WHILE", "", 112), *body, ("MEAN", "", 30)]))
    assert (cycles(profile), codes(profile)[0]) == ([("WHILE", 112), ("MEAN", 30)], "control_flow")


def test_a_custom_operator_is_a_layer():
    assert cycles(read_log(tflm_log([("my-op", "", 5000), *LAYERS])))[0] == ("my-op", 5000)


def test_layers_far_short_of_their_wrapper_get_a_warning():
    assert "layers_do_not_add_up" in codes(read_log(tflm_log([("Invoke", "", 5000), *LAYERS])))


def test_a_log_of_only_the_call_gives_its_time():
    profile = read_log("Invoke took 300000 ticks (300 ms).\n")
    assert (profile.latency.ms, profile.nodes) == (300, [])


@pytest.mark.parametrize("ticks", [(50, 900, 50), (80, 80, 80, 80), (700, 90, 90, 8, 8, 90, 90, 700)])
def test_a_model_that_repeats_one_operator_is_one_inference(ticks):
    assert read_log(tflm_log([("FULLY_CONNECTED", "", each) for each in ticks])).latency.cycles == sum(ticks)


def test_events_that_piled_up_are_counted_once():
    second = [(op, name, ticks + 2) for op, name, ticks in LAYERS]
    profile = read_log(tflm_log() + "next\n" + tflm_log([*LAYERS, *second]), clock_hz=1e6)
    assert (profile.latency.samples_ms, profile.latency.cycles) == ([0.987, 0.993], 990)


def test_another_programs_line_does_not_split_an_inference():
    assert read_log(tflm_log(LAYERS[:1]) + "link up\n" + tflm_log(LAYERS[1:])).latency.cycles == 987


def test_events_win_over_a_stale_table_of_tags():
    assert read_log(tflm_log() + tflm_tags({"CONV_2D": 77_000}, 987)).latency.cycles == 987


def test_a_table_of_tags_alone_gives_totals_by_type():
    profile = read_log(tflm_tags({"CONV_2D": 900, "SOFTMAX": 7}))
    assert (cycles(profile), codes(profile)[0]) == ([("CONV_2D", 900), ("SOFTMAX", 7)], "totals_only")


@pytest.mark.parametrize("line", ["ethos-u : cycle_cnt : 4000 cycles\n", "ethos-u took 4000 cycles\n"])
def test_the_ethos_u_core_software_counts_cycles_on_the_npu(line):
    profile = read_log(line * 3)
    assert (profile.engine, profile.accelerator, cycles(profile)) == ("npu", "Ethos-U", [("ethos-u", 4000)])


def test_the_allocators_report_gives_memory_and_no_time():
    profile = read_log(tflm_arena())
    assert (profile.memory.arena_bytes, profile.settings["arena_head_bytes"]) == (3500, 3000)
    assert (profile.latency.ms, profile.latency.cycles) == (None, None)


def test_a_last_row_with_no_line_end_gets_a_warning():
    assert "truncated" in codes(read_log(tflm_csv().rstrip()))


@pytest.mark.parametrize(
    "text",
    [
        tflm_log()[:-12],
        tflm_log() + "\n=====\n" + tflm_log(LAYERS[:2]),
        tflm_log(LAYERS * 2 + LAYERS[:1]),
        tflm_csv()[:-4],
        tflm_csv().replace("1,FULLY_CONNECTED,80\r\n", ""),
        tflm_tags({"CONV_2D": 900}, 907),
        tflm_tags({"tflite::GetModel": 4}) + tflm_log(),
        tflm_tags({"tflite::GetModel": 4}) + tflm_log(LAYERS[1:]) + tflm_tags({"ADD": 987}),
        tflm_arena()[:70],
    ],
)
def test_a_truncated_log_is_refused(text):
    with pytest.raises(InputError, match="truncated"):
        read_log(text)
