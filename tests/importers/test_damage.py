"""However a log was saved, the answer is right, or passes no budget, or is a clear error."""

import random
from itertools import permutations

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from npuscope.files import decode_text
from tests.importers import logs
from tests.importers.transforms import (
    NOISE,
    PREFIXES,
    answer,
    folded,
    interrupted,
    is_safe,
    lines_of,
    prefixed,
    word_wrapped,
    wrapped,
)
from tests.support.needs import shared_path

LOGS = logs.one_of_each() | {
    "tflm-loop": "".join(f"Inference {number}\n{logs.tflm_log()}" for number in range(3)),
    "tflm-total": logs.tflm_log([("Invoke", "", 990), *logs.LAYERS]) + logs.tflm_arena(),
}
CLOCK = {"clock_hz": 1e6}
TAGS = ["CONV_2D", "DEPTHWISE_CONV_2D", "ADD", "FULLY_CONNECTED", "NeutronGraph", "my stage", "QUANTIZE"]
models = st.lists(st.tuples(st.sampled_from(TAGS), st.integers(1000, 10**7)), min_size=3, max_size=9).map(
    lambda layers: [(op, "", ticks) for op, ticks in [*layers, ("MEAN", 700), ("SOFTMAX", 50)]]
)


def check_every_way(text, generator, tries):
    expected = answer(text, **CLOCK)
    prefixes = generator.sample(sorted(PREFIXES), tries)
    for name in prefixes:
        assert answer(prefixed(text, PREFIXES[name]), **CLOCK) == expected, name
    for width in (80, *generator.sample(range(16, 140), tries)):
        assert answer(wrapped(text, width), **CLOCK) == expected, width
    for name in prefixes[: 1 + tries // 8]:
        width = generator.randrange(30, 121)
        for saved in (
            folded(text, width),
            word_wrapped(text, width),
            wrapped(text, width, trimmed=True),
            wrapped(prefixed(text, PREFIXES[name]), width),
            prefixed(wrapped(text, width), PREFIXES[name]),
            interrupted(text, generator.randrange(1000), generator.choice(NOISE)),
        ):
            assert is_safe(answer(saved, **CLOCK), expected), saved
    for cut in generator.sample(range(len(text)), min(tries * 3, len(text))):
        # The whole runs that are left of a loop may have a mean of their own.
        assert is_safe(answer(text[:cut], **CLOCK), expected, tolerance=0.01), f"up to {cut}"
        assert is_safe(answer(text[cut:], **CLOCK), expected, tolerance=0.01), f"from {cut}"
    assert is_safe(answer(text * 2, **CLOCK), expected)


@pytest.mark.parametrize("name", LOGS)
def test_each_format_survives_prefixes_wraps_cuts_and_noise(name):
    check_every_way(LOGS[name], random.Random(name), tries=12)


@pytest.mark.parametrize("folder", ["mcu", "linux", "neutron"])
def test_each_real_log_survives_them(folder):
    for path in sorted(shared_path("logs", folder).iterdir()):
        if path.suffix != ".md" and path.stat().st_size < 100_000:
            check_every_way(decode_text(path.read_bytes()), random.Random(path.name), tries=2)


@pytest.mark.parametrize("name", LOGS)
def test_a_terminal_of_80_columns_changes_nothing_with_a_prefix_or_without(name):
    text, expected = LOGS[name], answer(LOGS[name])
    assert answer(wrapped(text, 80, trimmed=True)) == expected
    for prefix in (PREFIXES["tera term"], PREFIXES["compose"]):
        assert answer(wrapped(prefixed(text, prefix), 80)) == expected
        assert answer(prefixed(wrapped(text, 80), prefix)) == expected


@pytest.mark.parametrize("name", LOGS)
def test_a_doubled_file_has_the_time_of_one(name):
    once, twice = answer(LOGS[name], **CLOCK), answer(LOGS[name] * 2, **CLOCK)
    # The driver's second warm-up is not marked as one.
    assert twice.ms == once.ms or (name == "driver" and not twice.passes)


def test_two_captures_in_one_file_are_never_mixed():
    alone = {name: answer(text, **CLOCK) for name, text in LOGS.items()}
    for first, second in permutations(LOGS, 2):
        found = answer(f"{LOGS[first]}\n{LOGS[second]}", **CLOCK)
        # An allocator's report with no count of operators can be of any of TFLite Micro's events.
        both = [alone[name]._replace(arena_bytes=3500) for name in (first, second) if name.startswith("tflm")]
        assert is_safe(found, alone[first], alone[second], *both, tolerance=0.01), (first, second)


@given(models, st.sampled_from([logs.tflm_log, logs.tflm_csv]), st.data())
def test_a_loop_cut_at_any_two_bytes_gives_its_whole_inferences(layers, write, data):
    total = sum(ticks for _, _, ticks in layers)
    assume(
        not any(0.5 <= ticks / total < 0.52 for _, _, ticks in layers)
    )  # such an event looks like a wrapper
    one = f"Inference\n{write(layers)}score: 12\n"
    start, end = (data.draw(st.integers(0, len(one))) for _ in range(2))
    found = answer(one[start:] + one * 2 + one[:end], **CLOCK)
    assert [(op, cycles) for op, _, cycles in found.layers] == [(op, ticks) for op, _, ticks in layers]
    assert (found.cycles, found.passes) == (total, True)


@given(models, st.sampled_from([logs.tflm_log, logs.tflm_csv]), st.data())
def test_no_stretch_of_an_interrupted_loop_passes_with_a_wrong_time(layers, write, data):
    one = f"Inference\n{write(layers)}"
    text = interrupted(one * 2, data.draw(st.integers(0, 40)), "link up")
    start, end = sorted(data.draw(st.integers(0, len(text))) for _ in range(2))
    assert is_safe(answer(text[start:end], **CLOCK), answer(one * 2, **CLOCK))


@given(models, models, st.sampled_from(["", "\n", "next\n"]), st.integers(1, 3))
def test_two_models_events_never_pass_with_their_sum_or_mean(first, second, between, runs):
    loops = [(logs.tflm_log(layers) + between) * runs for layers in (first, second)]
    totals = [sum(ticks for _, _, ticks in layers) for layers in (first, second)]
    found = answer("".join(loops), **CLOCK)
    assert found is None or not found.passes or found.cycles == pytest.approx(totals[1], rel=0.05)


@given(st.randoms(use_true_random=False), st.sampled_from(["{} | ", "[pod/{}/main] ", ""]))
def test_two_programs_that_print_at_once_are_never_mixed(generator, prefix):
    texts = {
        "npu-1": logs.benchmark_log(logs.VX_ROWS, before=logs.VX),
        "cpu-1": logs.benchmark_log(mean_us=9000),
    }
    queues = [[prefix.format(name) + line + "\n" for line in lines_of(text)] for name, text in texts.items()]
    turns = [queue for queue in queues for _ in queue]
    generator.shuffle(turns)
    found = answer("".join(queue.pop(0) for queue in turns))
    originals = list(map(answer, texts.values()))
    assert found in originals if prefix else is_safe(found, *originals)
