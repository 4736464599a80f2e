import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from npuscope.errors import InputError
from npuscope.importers.detect import read_log
from tests.importers.logs import (
    COMPILED_LAYERS,
    LAYERS,
    codes,
    content,
    runner_console,
    runner_json,
    runner_reply,
)

layer_lists = st.lists(
    st.tuples(
        st.sampled_from(["CONV_2D", "ADD", "NeutronGraph"]), st.text(min_size=1), st.integers(1, 10**7)
    ),
    min_size=1,
    max_size=6,
)


@given(layer_lists, st.sampled_from("ABCDEM"), st.sampled_from([None, 0, 2]), st.booleans())
def test_every_layout_gives_the_same_times_and_names(layers, layout, indent, sort_keys):
    profile = read_log(json.dumps(runner_reply(layers, layout), indent=indent, sort_keys=sort_keys))
    assert profile.latency.ms == pytest.approx(sum(us for _, _, us in layers) / 1000)
    assert [(node.op, node.name, round(node.ms * 1000)) for node in profile.nodes] == layers


def test_the_header_and_nodes_hold_what_the_file_says():
    profile = read_log(runner_json(COMPILED_LAYERS, model_size=2048))
    assert (profile.type, profile.target, profile.engine, profile.accelerator) == (
        "mcu",
        None,
        "npu",
        "Neutron",
    )
    assert (profile.memory.arena_bytes, profile.model.size_bytes) == (4321, 2048)
    graph, softmax = profile.nodes
    assert (graph.id, graph.order, graph.unit, graph.input_shapes) == (0, 0, "npu", [[1, 8, 8, 3]])
    assert (softmax.order, softmax.unit, softmax.start_ms) == (1, "cpu", 0.061)
    assert softmax.fallback_reason and not profile.warnings


def test_what_an_old_layout_lacks_is_unknown():
    profile = read_log(runner_json(layout="A"))
    assert (profile.memory.arena_bytes, profile.model.size_bytes, profile.nodes[0].input_shapes) == (
        None,
        None,
        [],
    )


@pytest.mark.parametrize(("layout", "timing"), [("D", 987_000), ("D", 1), ("B", 987_000_000), ("B", 30_000)])
def test_a_total_that_fits_no_unit_is_refused(layout, timing):
    with pytest.raises(InputError, match="unit is ambiguous"):
        read_log(runner_json(layout=layout, timing=timing))


def test_figures_that_look_like_the_other_unit_get_a_warning():
    in_ns = [(op, name, us * 1000) for op, name, us in LAYERS]
    assert codes(read_log(runner_json(in_ns))) == ["time_unit"]
    assert codes(read_log(runner_json().replace('"timing": ', '"avg_timing": ').replace("avg_", "", 1))) == [
        "time_unit"
    ]


def test_missing_layers_get_a_warning_but_rounding_does_not():
    assert codes(read_log(runner_json(timing=1500))) == ["layers_do_not_add_up"]
    assert codes(read_log(runner_json(timing=989))) == []


def chunked(text, size=37):
    chunks = (text[start : start + size] for start in range(0, len(text), size))
    body = "".join(f"{len(chunk):x}\r\n{chunk}\r\n" for chunk in chunks)
    return f"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n{body}0\r\n\r\n"


@pytest.mark.parametrize(
    "saved",
    [
        runner_console,
        chunked,
        lambda text: runner_console(text, text),
        lambda text: runner_console(text[:150], text),
        lambda text: text[:-40] + text,
        lambda text: "\n".join(text[start : start + 23] for start in range(0, len(text), 23)),
        lambda text: text.replace("}", ",}").replace("3]", "3, ]"),
        lambda text: text.replace("}", ",\b}"),
        lambda text: f"[{text}]",
    ],
)
def test_a_capture_gives_the_same_as_the_clean_reply(saved):
    assert content(read_log(saved(runner_json()))) == content(read_log(runner_json()))


def test_of_two_models_the_last_is_shown_with_its_own_arena():
    profile = read_log(runner_console(runner_json(COMPILED_LAYERS, ktensor_arena_size=99), runner_json()))
    assert (profile.latency.ms, profile.memory.arena_bytes, codes(profile)) == (0.987, 4321, ["several_runs"])


def test_a_later_profile_that_is_cut_off_is_reported():
    profile = read_log(runner_console(runner_json(), runner_json(COMPILED_LAYERS)[:200]))
    assert (profile.latency.ms, codes(profile)) == (0.987, ["partial_inference"])


@pytest.mark.parametrize(
    "name", ['say "hi"', "back\\slash", "a,]b,}", "{[%d", "STARTING!", "x took 5 cycles"]
)
def test_names_stay_as_the_firmware_printed_them(name):
    text = runner_json().replace("features", name).replace("3]", "3,]")
    assert read_log(text).nodes[0].name == name


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"outputs": [], "timing": 498}', "run reply"),
        ('Results:{"error": "Model Not Uploaded"}\nTFLite Modelrunner', "Model Not Uploaded"),
        ('"error": "model inference failed"', "model inference failed"),
        (runner_json().replace('{"name": "logits"', '... {"name": "logits"'), r"replaced by '\.\.\.'"),
        (runner_json()[60:], "truncated"),
        (runner_json(layers=[]), "no layers"),
        (runner_json([("ADD", "sum", 0)]), "timer not implemented"),
        (runner_json().replace("900", "NaN"), "Layer 0 .* no valid timing"),
        (runner_json().replace("900", "-900"), "Layer 0 .* no valid timing"),
        (runner_json().replace("900", "9" * 400), "Layer 0 .* no valid timing"),
        (runner_json().replace("4321", "true"), "no valid ktensor_arena_size"),
        (runner_json().replace('"SOFTMAX"', "3"), "Layer 2 .* no type"),
        (runner_json().replace('"shape": []', '"shape": [[1]]'), "Layer 1 .* no valid shape"),
        ("=> run\nInvoke failed\n=> model\n" + runner_json(), "Invoke failed.*stale"),
        ("=> model_loadb 9\ntensor_arena alloc failed.\n=> run\n" + runner_json(), "alloc failed.*stale"),
    ],
)
def test_a_bad_reply_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        read_log(text)


@pytest.mark.parametrize("order", [1, -1])
def test_the_failure_of_another_run_in_the_capture_is_quoted(order):
    profile = read_log("".join(["=> run\nInvoke failed\n", runner_console(runner_json()) + "\n"][::order]))
    assert (profile.latency.ms, codes(profile)) == (0.987, ["other_run_failed"])
    assert "Invoke failed" in profile.warnings[0].message
