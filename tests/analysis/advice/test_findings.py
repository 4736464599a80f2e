import pytest

import npuscope
from npuscope.analysis.advice import confirming, findings
from npuscope.compilers import vela
from npuscope.errors import ToolError
from npuscope.graph.edits.quantise import in_int8
from npuscope.graph.load import load_graph
from npuscope.units import format_estimate
from tests.analysis.advice import faults
from tests.graph import zoo


def estimate(graph, target, **options):
    return npuscope.estimate(graph, target, save=False, **options)


def only(results, code):
    (finding,) = [each for each in results.findings if each.code == code]
    return finding


@pytest.mark.parametrize(
    ("fault", "target", "code", "words", "needs_retraining"),
    [
        (faults.in_float, "imx95", "quantise", "cannot use the Neutron", False),
        (faults.in_float, "imxrt1170", "quantise", "Quantise the model to int8", False),
        (faults.in_float, "imx93", "quantise", "cannot use the Ethos-U65", False),
        (faults.in_int16, "mcxn94x", "cpu_fallback", "int8 instead of int16", False),
        (faults.float_input, "imx8mp", "input_conversion", "take int8 1x64x64x3 instead of float32", False),
        (faults.float_output, "imxrt700", "output_conversion", "inference_output_type", False),
        (faults.channels_first, "mcxn94x", "input_conversion", "channels last", False),
        (faults.float_island, "imxrt700", "cpu_fallback", "Quantise TANH to int8", False),
        (faults.unsupported_activation, "imx95", "cpu_fallback", "Use a fused RELU instead of ELU", True),
        (faults.unsupported_pool, "imx93", "cpu_fallback", "Use average pooling instead of L2_POOL_2D", True),
        (faults.slow_resize, "mcxn94x", "cpu_fallback", "cheaper, but leaves it on the CPU", True),
        (faults.batch_trick, "imxrt700", "cpu_fallback", "the convolution's own dilation", False),
        (faults.decoded_inside, "imx95", "postprocessing", "after node 1, so that it returns int8 1x32x32x16", False),
        (faults.decoded_inside, "imx8mm", "postprocessing", "RESIZE_BILINEAR", False),
        (faults.odd_channels, "imx95", "channel_alignment", "nodes 0, 1, 2 and 3 from 17 to 16", True),
        (faults.large_matrix, "mcxn94x", "memory_bound", "bottleneck of 128 channels", True),
    ],
)  # fmt: skip
def test_a_model_rebuilt_as_advised_gains_the_promised_time(fault, target, code, words, needs_retraining):
    faulty, mended = faults.pair(fault)
    finding = only(npuscope.advise(faulty, target), code)
    assert words in finding.message
    assert finding.needs_retraining is needs_retraining
    gain_ms = estimate(faulty, target).latency.ms - estimate(mended, target).latency.ms
    assert finding.gain_ms == pytest.approx(gain_ms, rel=0.01) and gain_ms > 0


def test_narrowing_the_arenas_peak_frees_the_promised_bytes():
    faulty, mended = faults.pair(faults.wide_middle)
    finding = only(npuscope.advise(faulty, "mcxn94x"), "arena_peak")
    before, after = (estimate(graph, "mcxn94x").memory for graph in (faulty, mended))
    assert (before.fits, after.fits) == (False, True)
    assert (finding.gain_bytes, finding.gain_ms) == (before.arena_bytes - after.arena_bytes, None)
    for words in ("1x96x96x64 (576 KiB)", "node 0 from 64 to 32", "The model then fits"):
        assert words in finding.message


def test_a_peak_that_no_layer_sets_is_named_with_no_gain():
    graph = zoo.graph_of(lambda b: b.conv(b.max_pool(b.input((1, 512, 512, 3)), 8), 8))
    finding = only(npuscope.advise(graph, "mcxn94x"), "arena_peak")
    assert "1x512x512x3 (768 KiB)" in finding.message
    assert (finding.nodes, finding.gain_bytes) == ([0], None)


def test_a_file_too_large_for_the_flash_gets_the_widest_network_that_fits():
    faulty, mended = faults.pair(faults.many_weights)
    finding = only(npuscope.advise(faulty, "mcxn94x"), "weights_in_flash")
    assert "0.75 times as wide" in finding.message and finding.needs_retraining
    assert finding.gain_bytes == pytest.approx(faulty.size_bytes - mended.size_bytes, rel=0.02)
    assert [estimate(graph, "mcxn94x").memory.fits for graph in (faulty, mended)] == [False, True]


def test_weights_that_spill_to_flash_gain_the_promised_time_once_they_fit_in_ram():
    faulty, mended = faults.pair(faults.many_weights)
    finding = only(npuscope.advise(faulty, "imxrt700", reserve="5.5MiB"), "weights_in_flash")
    before, after = (estimate(graph, "imxrt700", reserve="5.5MiB") for graph in (faulty, mended))
    assert (before.settings["weights"], after.settings["weights"]) == ("flash", "ram")
    assert finding.gain_ms == pytest.approx(before.latency.ms - after.latency.ms)


def test_feature_maps_that_wait_for_dram_are_narrowed():
    def layers(b, channels=64):
        return b.conv(b.conv(b.input((1, 512, 512, 4)), channels, 1), 4, 1)

    finding = only(npuscope.advise(zoo.graph_of(layers), "imx95"), "memory_bound")
    assert "1x512x512x64 through DRAM" in finding.message and "from 64 to 32" in finding.message
    before, after = (estimate(zoo.graph_of(layers, channels=count), "imx95").latency.ms for count in (64, 32))
    assert finding.gain_ms == pytest.approx(before - after)


def test_a_fallback_states_its_reason_its_time_and_its_hand_offs():
    faulty, mended = faults.pair(faults.unsupported_activation)
    before, after = estimate(faulty, "imx95"), estimate(mended, "imx95")
    (fallen,) = before.fallbacks
    handoffs_ms = [sum(node.handoff_ms or 0 for node in profile.nodes) for profile in (before, after)]
    finding = only(npuscope.advise(faulty, "imx95"), "cpu_fallback")
    assert finding.nodes == [fallen.id]
    assert fallen.fallback_reason in finding.message
    own, handoffs = format_estimate(fallen.ms), format_estimate(handoffs_ms[0] - handoffs_ms[1])
    assert f"takes {own}, and its hand-offs {handoffs}" in finding.message


def test_a_model_that_meets_its_budget_is_told_so_and_not_to_retrain():
    faulty, _ = faults.pair(faults.odd_channels)
    assert only(npuscope.advise(faulty, "imx95"), "channel_alignment").needs_retraining
    advice = npuscope.advise(faulty, "imx95", budget="1s")
    assert "needs no change" in advice.reason
    assert not any(each.needs_retraining for each in advice.findings)


def test_a_sliver_of_ram_is_worth_retraining_only_where_it_is_short():
    assert "arena_peak" not in [each.code for each in estimate("sample:kws", "mcxn94x").findings]
    assert only(npuscope.advise("sample:kws", "mcxn94x", reserve="500KiB"), "arena_peak").gain_bytes


def test_leaving_out_an_lstm_is_given_no_gain():
    graph = in_int8(zoo.graph_of("lstm"), "float32").graph
    advice = npuscope.advise(graph, "mcxn94x")
    (fallback,) = [each for each in advice.findings if "LSTM" in each.message]
    assert fallback.gain_ms is None and "The CPU fallback takes" in fallback.message


def test_advice_is_written_as_a_page_and_as_markdown(cli, tmp_path):
    page, text = tmp_path / "advice.html", tmp_path / "advice.md"
    flags = ["-t", "mcxn94x", "--budget", "4ms", "--html", page, "--markdown", text, "--json"]
    advice = cli("advise", "sample:kws", *flags).json
    size = "x".join(map(str, advice["sweep"]["largest_passing"]))
    for file in (page, text):
        assert f"Use an input of {size}" in file.read_text() and "Input sizes" in file.read_text()


def test_a_fallback_with_no_substitute_says_what_its_gain_stands_for():
    finding = only(npuscope.advise(zoo.graph_of(faults.no_substitute), "imx95"), "cpu_fallback")
    assert "L2_NORMALIZATION falls back" in finding.message and "leaving it out altogether" in finding.message
    assert finding.gain_ms > 0 and finding.needs_retraining


def test_even_a_tiny_fallback_is_reported():
    graph = zoo.graph_of(lambda b: b.dequantize(b.dense(b.mean(faults.sound(b, 256)), 4)))
    advice = npuscope.advise(graph, "imxrt700")
    assert only(advice, "output_conversion").gain_ms < 0.001 * advice.latency.ms


@pytest.mark.parametrize(
    ("layers", "code"),
    [
        (lambda b: b.custom("Decode", [faults.sound(b)]), "postprocessing"),
        (lambda b: b.conv(b.custom("Mystery", [faults.sound(b)]), 8), "cpu_fallback"),
    ],
)
def test_an_operator_of_unknown_cost_gets_no_invented_gain(layers, code):
    advice = npuscope.advise(zoo.graph_of(layers), "imx95", budget="10ms")
    assert (advice.latency.ms, advice.verdict) == (None, "unknown")
    assert (only(advice, code).nodes, only(advice, code).gain_ms) == ([2], None)


def huge_padding(b):
    return b.op("PAD", [b.input((1, 2, 2, 100_000)), [[0, 0], [0, 0], [0, 0], [0, 100_000]]])


def test_a_small_file_with_huge_tensors_makes_no_huge_weights():
    finding = only(npuscope.advise(zoo.graph_of(huge_padding), "mcxn94x"), "cpu_fallback")
    assert "Rebuild it" in finding.message


def test_an_edit_that_needs_too_many_weights_is_left_out(monkeypatch):
    graph = zoo.graph_of(faults.in_float)
    monkeypatch.setattr("npuscope.graph.weights._MAX_NEW_BYTES", 1000)
    assert npuscope.advise(graph, "imx95").findings == []


def test_a_sound_model_gets_no_advice():
    assert npuscope.advise(zoo.graph_of(faults.sound), "imx95").findings == []


def test_a_float_model_is_told_only_to_quantise():
    graph = zoo.graph_of(lambda b: b.softmax(b.mean(faults.in_float(b))))
    assert [finding.code for finding in npuscope.advise(graph, "imx95").findings] == ["quantise"]


def many_faults(b):
    x = b.conv(b.quantize(b.input((1, 96, 96, 3), dtype="float32")), 64, activation=None)
    x = b.conv(b.op("REVERSE_V2", [b.conv(b.op("ELU", [x]), 16, 3, 2), [1]]), 16)
    return b.dequantize(b.softmax(x))


def test_findings_are_ranked_by_time_and_cover_every_fallback():
    graph = zoo.graph_of(many_faults)
    ranked = npuscope.advise(graph, "imx95").findings
    gains = [finding.gain_ms for finding in ranked]
    assert len(gains) > 3 and gains == sorted(gains, reverse=True)
    profile = estimate(graph, "imx95")
    assert {node.id for node in profile.fallbacks} <= {node for finding in ranked for node in finding.nodes}
    assert profile.findings == ranked[:3]


def test_an_estimate_that_does_not_fit_ends_with_a_way_to_free_memory():
    profile = estimate(zoo.graph_of(many_faults), "mcxn94x")
    refusal, *findings = profile.findings
    assert (refusal.code, len(findings), profile.memory.fits) == ("unsupported_operator", 3, False)
    assert any(finding.gain_bytes for finding in findings)


def test_an_estimates_findings_need_no_further_compile(monkeypatch):
    compiled, real = [], vela.estimate_cycles
    monkeypatch.setattr(
        vela, "estimate_cycles", lambda graph, *rest: compiled.append(graph) or real(graph, *rest)
    )
    faulty, mended = faults.pair(faults.unsupported_pool)
    before = estimate(faulty, "imx93")
    assert compiled == [faulty]
    gain_ms = before.latency.ms - estimate(mended, "imx93").latency.ms
    assert only(before, "cpu_fallback").gain_ms == pytest.approx(gain_ms, rel=0.15)


@pytest.mark.parametrize("trouble", ["fails", "has no time"])
def test_gains_are_modelled_with_a_warning_when_the_compiler_cannot_give_them(monkeypatch, trouble):
    graph, real = zoo.graph_of(faults.unsupported_pool), vela.estimate_cycles

    def only_the_original(given, *rest):
        if given is not graph:
            raise ToolError("Vela crashed.")
        return real(given, *rest)

    if trouble == "fails":
        monkeypatch.setattr(vela, "estimate_cycles", only_the_original)
    else:
        monkeypatch.setattr(confirming, "_COMPILING_S", -1)
    advice = npuscope.advise(graph, "imx93")
    assert only(advice, "cpu_fallback").gain_ms > 0
    assert advice.warnings[-1].code == "advice_modelled"


def test_a_model_too_large_for_every_trial_says_so(monkeypatch):
    graph = zoo.graph_of(many_faults)
    monkeypatch.setattr(findings, "_FULL_OPERATORS", 0)
    advice = npuscope.advise(graph, "imx95")
    assert 0 < len(advice.findings) <= 3
    assert "advice_incomplete" in [warning.code for warning in advice.warnings]


@pytest.mark.parametrize("target", ["imx95", "mcxn94x"])
def test_movenet_is_told_to_end_at_its_four_heads(shared, target):
    graph = load_graph(shared / "models" / "movenet_single_pose_lightning_ptq.tflite")
    advice = npuscope.advise(graph, target, budget="15ms")
    assert "after nodes 88, 103, 108 and 111" in only(advice, "postprocessing").message
    named = {node for finding in advice.findings for node in finding.nodes}
    assert {node.id for node in estimate(graph, target).fallbacks} <= named
    assert [1, 128, 128, 3] in [point.shape for point in advice.sweep.points]


def test_the_gain_of_quantising_a_real_model_is_that_of_its_real_int8_export(shared):
    as_float, as_int8 = (shared / "models" / f"pretrainedResnet{end}.tflite" for end in ("", "_quant"))
    advice = npuscope.advise(as_float, "imxrt700")
    promised_ms = advice.latency.ms - only(advice, "quantise").gain_ms
    # The float model keeps its float input and output.
    conversions = estimate(in_int8(npuscope.load_model(as_float), "float32").graph, "imxrt700").fallbacks
    assert [node.op for node in conversions] == ["QUANTIZE", "DEQUANTIZE"]
    expected_ms = estimate(as_int8, "imxrt700").latency.ms + sum(node.ms for node in conversions)
    assert promised_ms == pytest.approx(expected_ms, rel=0.05)


def test_a_file_for_another_accelerator_gets_one_remedy_and_no_sizes():
    graph = zoo.graph_of(lambda b: b.custom("edgetpu-custom-op", [b.input((1, 96, 96, 3))]))
    advice = npuscope.advise(graph, "imx95")
    assert ([each.code for each in advice.findings], advice.sweep) == (["other_accelerator"], None)
