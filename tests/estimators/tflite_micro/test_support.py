"""Whether a model runs, and what is said when it does not."""

import flatbuffers
import pytest
from ai_edge_litert import schema_py_generated

import npuscope
from npuscope.estimators.runnable import refusals
from npuscope.graph.reader import read_graph
from npuscope.targets.catalog import get_target
from tests.estimators.test_rules import codes, modelled
from tests.estimators.tflite_micro import measured, refused
from tests.graph import zoo
from tests.support import models


def stoppers(profile):
    return [warning for warning in profile.warnings if warning.effect == "cannot_run"]


@pytest.mark.parametrize("name", refused.CASES)
def test_a_refused_use_is_named_and_its_twin_runs(name):
    _, code, words = refused.CASES[name]
    bad, good = (
        modelled(read_graph(refused.model_bytes(name, each), name), "imxrt1170") for each in (True, False)
    )
    assert (bad.runnable, good.runnable, stoppers(good)) == (False, True, [])
    (warning,) = stoppers(bad)
    assert warning.code == code and words in warning.message


def test_no_real_refusal_or_wrong_result_is_missed_and_nothing_that_runs_is_refused():
    chip = get_target("imxrt1170")
    wrong = [
        row["file"]
        for graph, row in measured.small_models() + measured.real_models()
        if row["runs"] != "skipped"
        and bool(refusals(graph, chip)) != (row["runs"] == "no" or row["output_check"].startswith("differs"))
    ]
    assert wrong == []


@pytest.mark.parametrize(
    ("name", "op"),
    [
        ("float16_weights", "DEQUANTIZE"), ("hybrid_conv", "CONV_2D"), ("uint8_conv", "CONV_2D"),
        ("argmax_int64", "ARG_MAX"), ("runtime_slice", "STRIDED_SLICE"), ("slice_new_axis", "STRIDED_SLICE"),
        ("gelu_block", "GELU"), ("sqrt_int8", "SQRT"), ("hard_swish_int16", "HARD_SWISH"),
        ("resize_int16", "RESIZE_BILINEAR"),
    ],
)  # fmt: skip
def test_reported_failures_are_found(shared, name, op):
    profile = npuscope.estimate(shared / "cases" / f"{name}.tflite", "imxrt1170", save=False)
    assert profile.runnable is False
    assert profile.findings[0].message.startswith(op)


def test_many_layers_that_need_one_change_give_one_warning():
    (warning,) = stoppers(modelled(models.convolutions(8, layers=100, dtype="uint8"), "imxrt1170"))
    assert "CONV_2D (node 0)" in warning.message and "99 CONV_2D" in warning.message
    assert warning.message.endswith("representative data set.")


def test_an_operator_that_neutron_takes_needs_no_kernel():
    graph = models.convolutions(8, dtype="uint8")
    assert [modelled(graph, "imxrt700", engine).runnable for engine in ("npu", "cpu")] == [True, False]


def test_an_operator_in_a_subgraph_counts():
    def layers(b):
        first, second = npuscope.ModelBuilder(), npuscope.ModelBuilder()
        branches = {
            "thenSubgraphIndex": b.subgraph(first, first.op("RELU", [first.input((4,))])),
            "elseSubgraphIndex": b.subgraph(second, second.op("GELU", [second.input((4,))])),
        }
        return b.op("IF", [b.input((1,), dtype="bool"), b.input((4,))], shape=(4,), dtype="int8", **branches)

    (warning,) = stoppers(modelled(zoo.graph_of(layers), "mcxn94x"))
    assert warning.message.startswith("GELU (operator 0 of subgraph 2)")


def test_weights_after_the_flatbuffer_are_not_found_by_tflite_micro():
    model = schema_py_generated.ModelT.InitFromPackedBuf(zoo.model_bytes("conv"))
    buffer = model.buffers[model.subgraphs[0].tensors[1].buffer]
    weights, buffer.data = bytes(buffer.data), None
    buffer.offset, buffer.size = 4096, len(weights)
    builder = flatbuffers.Builder(1024)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    graph = read_graph(bytes(builder.Output()).ljust(4096, b"\0") + weights, "model.tflite")
    assert "after the flatbuffer" in stoppers(modelled(graph, "imxrt1170"))[0].message
    assert modelled(graph, "imx8mm").runnable


@pytest.mark.parametrize("chip", ["mcxn94x", "imxrt1060", "imx8mp", "imx95"])
@pytest.mark.parametrize(
    ("op", "code", "runnable"),
    [
        ("FlexErf", "unsupported_operator", False),
        ("edgetpu-custom-op", "other_accelerator", False),
        ("MyOp", "custom_operator", None),
    ],
)
def test_foreign_operators_on_every_kind_of_chip(chip, op, code, runnable):
    profile = modelled(models.around(lambda builder, x: builder.custom(op, [x])), chip)
    assert (profile.runnable, codes(profile)[0]) == (runnable, code)


def test_the_signal_operators_are_built_in_only_on_an_mcu():
    graph = zoo.graph_of(lambda b: b.custom("SignalDelay", [b.input((160,), dtype="int16")]))
    assert [modelled(graph, chip).runnable for chip in ("imxrt1060", "imx8mm")] == [True, None]


def test_advice_puts_what_stops_the_model_first():
    def layers(b):
        x = b.op("GELU", [b.conv(b.quantize(b.input((1, 32, 32, 3), dtype="float32")), 8)])
        return b.softmax(b.conv(x, 8))

    advice = npuscope.advise(zoo.graph_of(layers), "imxrt1170")
    first, second, *_ = advice.findings
    assert (advice.verdict, first.code, first.nodes) == ("fail", "unsupported_operator", [2])
    assert "sigmoid" in first.message and second.gain_ms
    assert advice.sweep.largest_passing is None
