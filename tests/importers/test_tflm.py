import pytest
from hypothesis import given
from hypothesis import strategies as st

from npuscope.errors import InputError
from npuscope.importers.detect import read_log
from npuscope.targets.catalog import get_target
from tests.importers.logs import LAYERS, codes, small_model, tflm_arena, tflm_csv, tflm_log, tflm_tags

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
    assert (profile.latency.ms, profile.nodes[0].ms, codes(profile)[-1]) == (None, None, "clock_unknown")
    assert read_log(tflm_log(), clock_hz=1e6).latency.ms == 0.987


@given(st.sampled_from([1000, 25_000, 150_000, 324_000]), st.integers(300_000, 3_000_000))
def test_the_rate_comes_from_the_log_where_its_ms_pin_it_down(ticks_per_ms, us):
    profile = read_log(tflm_log([("CONV_2D", "", us * ticks_per_ms // 1000)], ticks_per_ms))
    assert profile.latency.ms == pytest.approx(us / 1000, rel=0.004)
    assert codes(profile)[-1] == "clock_inferred"


def test_a_loose_bound_gives_no_rate():
    assert read_log(tflm_log(ticks_per_ms=200)).latency.ms is None


def test_a_clock_that_contradicts_the_log_gets_a_warning():
    assert codes(read_log(tflm_log(ticks_per_ms=10), clock_hz=150e6))[-1] == "clock_mismatch"


def test_a_rough_bound_gives_a_rate_that_is_not_trusted():
    profile = read_log(tflm_log(ticks_per_ms=30))
    assert (profile.latency.ms, codes(profile)[-1]) == (32.9, "clock_guessed")


@pytest.mark.parametrize("clock_hz", [1e8, 1e8 / 1024], ids=["the core's", "the ticks'"])
def test_a_total_in_cycles_shows_the_length_of_a_tick(clock_hz):
    profile = read_log(tflm_csv() + "  1M ( 1011000) cycles total\n", clock_hz=clock_hz)
    assert (profile.latency.ms, profile.nodes[0].cycles, codes(profile)) == (10.11, 900 * 1024, [])


def test_a_stated_rate_or_length_of_a_tick_is_used():
    assert read_log("ticks_per_second: 1000000\n" + tflm_csv()).latency.ms == 0.987
    assert read_log("1 tick = 64 cycles\n" + tflm_csv(), clock_hz=64e6).latency.ms == 0.987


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


def test_an_event_that_only_its_ticks_show_to_be_a_wrapper_passes_no_budget():
    loop = tflm_csv([("frame", "", 990), *LAYERS]) * 2
    assert codes(read_log(loop, clock_hz=1e6)) == ["may_be_truncated"]
    assert codes(read_log(loop, clock_hz=1e6, graph=small_model())) == []


def test_a_subgraphs_events_are_not_counted_twice():
    body = [("LESS", "", 5), ("IF", "", 50), ("ADD", "", 45)] * 2
    profile = read_log(tflm_log([("WHILE", "", 112), *body, ("MEAN", "", 30)]))
    assert (cycles(profile), codes(profile)[1]) == ([("WHILE", 112), ("MEAN", 30)], "control_flow")


def test_a_total_that_covers_every_event_shows_that_no_subgraphs_are_listed():
    log = tflm_log([("WHILE", "", 112), ("MEAN", "", 30)]) + "Total ticks: 144\n"
    profile = read_log(log * 2, clock_hz=1e6)
    assert (cycles(profile), codes(profile)) == ([("WHILE", 112), ("MEAN", 30)], [])
    assert "control_flow" in codes(read_log(log.replace("144", "114")))


def test_a_signal_operator_that_lasts_as_long_as_the_others_is_no_wrapper():
    layers = [("SignalRfft", "", 100), ("CAST", "", 99)]
    assert cycles(read_log(tflm_log(layers))) == [("SignalRfft", 100), ("CAST", 99)]


def test_a_custom_operator_is_a_layer():
    assert cycles(read_log(tflm_log([("my-op", "", 5000), *LAYERS])))[0] == ("my-op", 5000)


@pytest.mark.parametrize(
    ("text", "total", "warnings"),
    [
        (tflm_log([("Invoke", "", 990), *LAYERS]), 990, []),
        (tflm_log([*LAYERS[1:], ("Invoke", "", 990)]), 990, ["layers_missing"]),
        (tflm_log([("Invoke", "", 99), *LAYERS]), 987, ["layers_do_not_add_up"]),
        (tflm_log([("KeywordRunNIerations(10)", "", 9900), *LAYERS]), 990, []),
        (tflm_log([("my stage", "", 5000), *LAYERS, ("Invoke", "", 990)]), 5987, ["layers_do_not_add_up"]),
        (tflm_log() + "Inference runtime: 990 cycles\n", 990, []),
        (tflm_csv() + "Total,,987\n", 987, []),
        (tflm_log(LAYERS[1:]) + tflm_tags({"ADD": 987}) + "Output CRC32: 0x1\n", 987, ["layers_missing"]),
        (tflm_log() + tflm_tags({"ADD": 1974}), 1974, ["totals_only", "layers_missing"]),
    ],
)
def test_a_logs_own_total_is_used(text, total, warnings):
    profile = read_log(text, clock_hz=1e6)
    assert (profile.latency.cycles, codes(profile)) == (total, warnings)


@pytest.mark.parametrize(
    "tag", ["my stage", "fft (512)", "run_filter", "app::Resize", "pre-inference", "a,b"]
)
@pytest.mark.parametrize("write", [tflm_log, tflm_csv])
def test_an_event_is_a_layer_whatever_its_tag(tag, write):
    assert cycles(read_log(write([(tag, "", 5000), *LAYERS]))) == [(tag, 5000), *cycles(read_log(write()))]


def test_an_event_of_the_set_up_is_named_and_not_counted():
    profile = read_log(tflm_log([("tflite::GetModel", "", 5000), *LAYERS]))
    assert profile.latency.cycles == 987
    assert any("'tflite::GetModel'" in warning.message for warning in profile.warnings)


@pytest.mark.parametrize("before", ["uart:~$ ", "running inference... ", "\ufffd\ufffd", "score: 12", "=> "])
def test_what_precedes_an_event_on_its_line_changes_nothing(before):
    assert cycles(read_log(before + tflm_log())) == cycles(read_log(tflm_log()))


@pytest.mark.parametrize(
    "table",
    [
        "Event,Tag,Ticks,Remarks\n0,CONV_2D,1900,slow\n1,SOFTMAX,7,\n",
        "Event, Tag, Ticks\n0E+00, CONV_2D, 1900\n1, SOFTMAX, 7\n",
        "Board 3;;\n\nEVENT;Ticks (raw);Tag\n0;1.900;CONV_2D\n;;\n1;7;SOFTMAX\n",
        ',Event,Tag,Ticks\n7,1,SOFTMAX,7.0\n8,0,CONV_2D,"1,900"\n',
        "uart:~$ Event\tTag\tTicks\nuart:~$ 0\tCONV_2D\t1 900\n1\tSOFTMAX\t7\n",
    ],
)
def test_a_table_is_read_by_its_columns_names(table):
    assert cycles(read_log(table)) == [("CONV_2D", 1900), ("SOFTMAX", 7)]


def test_one_inference_is_whole_only_by_its_model():
    assert codes(read_log(tflm_log(), clock_hz=1e6)) == ["may_be_truncated"]
    assert codes(read_log(tflm_log(), clock_hz=1e6, graph=small_model())) == []
    with pytest.raises(InputError, match="truncated: it has 2 of the 3 layers"):
        read_log(tflm_log(LAYERS[:2]), graph=small_model())
    # Any cut of a compiled model's events fits its original.
    assert "may_be_truncated" in codes(read_log(tflm_log([("NeutronGraph", "", 9)]), graph=small_model()))


def test_a_loop_with_no_other_lines_is_certain_only_by_its_model():
    text = tflm_log((LAYERS * 4)[1:-1])
    for graph, doubts in ((None, ["repeats_assumed"]), (small_model(), [])):
        profile = read_log(text, clock_hz=1e6, graph=graph)
        assert cycles(profile) == cycles(read_log(tflm_log()))
        assert codes(profile) == ["partial_inference", *doubts]


def test_a_reset_inside_a_loop_costs_only_that_inference():
    profile = read_log(
        "boot\n".join([tflm_log(), tflm_log([("CONV_2D", "", 901)]), tflm_log()]), clock_hz=1e6
    )
    assert (profile.latency.samples_ms, codes(profile)) == ([0.987, 0.987], ["partial_inference"])


def test_two_models_with_the_same_operators_are_not_averaged():
    wide = [(op, name, ticks * 3) for op, name, ticks in LAYERS]
    profile = read_log("next\n".join([tflm_log(wide), tflm_log(wide), tflm_log()]), clock_hz=1e6)
    assert (profile.latency.cycles, codes(profile)) == (987, ["unlike_runs"])


@pytest.mark.parametrize(
    "text",
    [
        tflm_log() + tflm_log([("CONV_2D", "", 50), ("MEAN", "", 5), ("SOFTMAX", "", 1)]),
        tflm_log(LAYERS[:2]) + "next\n" + tflm_log([("DEPTHWISE_CONV_2D", "", 50), ("MEAN", "", 5)]),
        tflm_csv() + tflm_csv([("ADD", "", 5)]),
        tflm_log() + tflm_csv([("ADD", "", 5)]),
        tflm_log() + tflm_arena() + tflm_arena(head=9000),
    ],
)
def test_two_models_in_one_file_are_refused(text):
    with pytest.raises(InputError, match=r"several models|file of its own"):
        read_log(text)


@pytest.mark.parametrize(
    ("between", "count", "arena_bytes"),
    [("", 3, 3500), ("", 7, None), ("*** Booting Zephyr OS ***\n", 3, None)],
)
def test_an_arena_is_taken_only_from_the_events_own_run(between, count, arena_bytes):
    report = tflm_arena() + f"(requested 392 bytes for {count} NodeAndRegistration structs)\n"
    assert read_log(report + between + tflm_log()).memory.arena_bytes == arena_bytes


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
    assert "may_be_truncated" in codes(read_log(tflm_csv().rstrip(), graph=small_model()))


@pytest.mark.parametrize(
    "text",
    [
        tflm_log()[:-25],
        tflm_log().replace("80 ticks", "80 ti[ 12.345] link up\ncks"),
        tflm_log().replace("900 ticks", "1,900 ticks"),
        tflm_csv()[:-4],
        tflm_csv().replace("1,FULLY_CONNECTED,80\r\n", ""),
        tflm_tags({"CONV_2D": 900}, 907),
        tflm_csv().replace(",900", ",1,900"),
        tflm_csv().replace(",900", ",9.000"),
        tflm_csv().replace(",900", ",1.2E+06"),
        tflm_arena()[:70],
    ],
)
def test_a_truncated_log_is_refused(text):
    with pytest.raises(InputError, match="truncated"):
        read_log(text)
