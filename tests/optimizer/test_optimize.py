"""`optimize` from end to end, on the real quantiser, LiteRT and TFLite Micro."""

import os
import shlex
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import npuscope
from npuscope.errors import InputError, ToolError
from npuscope.graph.builder import ModelBuilder
from npuscope.graph.edits import layouts
from npuscope.graph.model import Signature
from npuscope.graph.writer import write_graph
from npuscope.optimizer.child import in_child
from npuscope.progress import quiet
from tests.analysis.advice import faults
from tests.estimators.tflite_micro import refused
from tests.graph import litert, zoo
from tests.graph.micro import micro_heads
from tests.optimizer import models


def codes(records):
    return [each.code for each in records]


def test_fits_own_command_makes_a_drop_in_model_that_is_as_fast_as_promised(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = models.packaged(models.classifier(), tmp_path / "my model.tflite")
    values = models.samples()
    os.rename(models.saved(tmp_path / "x.npy", values), "SAMPLES")
    truth = [litert.outputs(model.read_bytes(), [each[None]])[0].argmax() for each in values]
    budget_ms = npuscope.estimate(model, "mcxn94x", save=False).latency.low_ms * 0.9
    fit = ["fit", model.name, "--budget", f"{budget_ms}ms", "--target", "mcxn94x"]
    promise = cli(*fit, "--json").json
    (row,) = promise["targets"]
    assert (promise["smallest"], promise["smallest_optimized"], row["verdict"]) == (None, "mcxn94x", "fail")
    shown = cli(*fit, "--html", "fit.html").out
    assert "fail \u2192 pass" in shown and "npuscope optimize" in (tmp_path / "fit.html").read_text()

    command = shlex.split(next(line for line in shown.splitlines() if "npuscope optimize" in line))[1:]
    result = cli(*command, "--ground-truth", models.saved(tmp_path / "y.npy", truth), "--json").json
    (written,), agreement = result["files"], result["agreement"]
    assert (result["verdict"], result["failure"], result["remaining"]) == ("pass", None, [])
    assert result["changes"] == row["optimized"]["changes"]
    assert result["after"]["latency"]["ms"] == pytest.approx(row["optimized"]["latency"]["ms"], rel=0.01)
    assert result["after"]["memory"]["arena_bytes"] == row["optimized"]["memory"]["arena_bytes"]
    ordinary = cli("estimate", written, "-t", "mcxn94x", "--json").json
    assert all(
        result["after"][key] == ordinary[key] for key in ("model", "latency", "memory", "nodes", "findings")
    )
    assert (agreement["calibration_samples"], agreement["samples"]) == (60, 20)
    assert agreement["top1"] >= 0.9 and 0 < agreement["outputs"][0]["error"] < 0.1
    assert (result["accuracy"]["before"]["top1"], result["accuracy"]["after"]["top1"]) == (
        1,
        agreement["top1"],
    )

    before, after = (Interpreter(str(path)).get_signature_runner("classify") for path in (model, written))
    np.testing.assert_allclose(
        after(image=values[:1])["scores"], before(image=values[:1])["scores"], atol=0.05
    )
    old, new = npuscope.load_model(model), npuscope.load_model(written)
    ends = [[(x.name, x.dtype, x.shape) for x in each.main.inputs + each.main.outputs] for each in (old, new)]
    assert ends[0] == ends[1]
    assert {name: bytes(content) for name, content in new.metadata.items()} == {
        "TFLITE_METADATA": b"about",
        "mine": b"kept",
    }
    with zipfile.ZipFile(written) as archive:
        assert archive.read("labels.txt") == b"a\nb\nc\nd\ne\n"
        assert new.data.endswith(
            archive.infolist()[0].header_offset.to_bytes(4, "little") + b"labels.txt", 0, -22
        )
    assert micro_heads([written], invoke=True) != [None]


@pytest.mark.parametrize(
    ("fault", "target"),
    [(faults.batch_trick, "imxrt700"), (faults.in_int16, "imx8mp"), (faults.float_island, "imxrt700")],
)
def test_the_gain_that_advise_promises_is_delivered_with_no_data(tmp_path, fault, target):
    graph = zoo.graph_of(fault)
    advice = npuscope.advise(graph, target)
    result = npuscope.optimize(graph, target, tmp_path / "out.tflite")
    promised = next(each for each in advice.findings if each.code == "cpu_fallback")
    assert (result.failure, result.changes) == (None, advice.optimized.changes)
    assert result.before.latency.ms - result.after.latency.ms == pytest.approx(promised.gain_ms, rel=0.01)
    assert result.agreement.identical or "made_up_inputs" in codes(result.warnings)


def test_a_float_model_with_no_data_is_refused_and_told_what_to_give(cli, tmp_path):
    model = models.packaged(models.classifier(), tmp_path / "model.tflite")
    done = cli("optimise", model, "-t", "mcxn94x", "-o", tmp_path / "out.tflite")
    assert (
        done.code == 2
        and "--data a folder of images, or a .npy or .npz with an array of Nx12x12x3" in done.err
    )
    assert not (tmp_path / "out.tflite").exists()


def test_keep_float_repairs_a_hybrid_model_with_no_data(tmp_path):
    def model(b):
        return b.op(
            "FULLY_CONNECTED", [b.input((1, 64), dtype="float32"), b.random_constant((32, 64), "int8")]
        )

    result = npuscope.optimize(zoo.graph_of(model), "imxrt1170", tmp_path / "out.tflite", keep_float=True)
    assert (result.before.runnable, result.after.runnable, result.failure) == (False, True, None)
    assert codes(result.changes) == ["float_weights"]


def test_a_poor_agreement_exits_1_names_the_layer_and_is_written_only_by_force(cli, tmp_path):
    model, out = tmp_path / "model.tflite", tmp_path / "out.tflite"
    model.write_bytes(models.ruined_by_int8())
    command = [
        "optimize",
        model,
        "-t",
        "mcxn94x",
        "-o",
        out,
        "--data",
        models.saved(tmp_path / "x.npy", models.samples()),
    ]
    done = cli(*command)
    assert (done.code, out.exists()) == (1, False)
    assert "MUL one_loud_channel" in done.out.split("Layers that lose most\n")[1].splitlines()[0]
    assert "Nothing was written" in done.out and "Verdict" not in done.out
    forced = cli(*command, "--force", "--json")
    assert (forced.code, forced.json["files"], out.exists()) == (1, [str(out)], True)


def test_a_change_that_claims_to_be_exact_and_is_not_fails(tmp_path, monkeypatch):
    joined = layouts.joined
    monkeypatch.setattr(layouts, "joined", lambda steps, parts, axis: joined(steps, parts[::-1], axis))

    def model(b):
        x = b.input((1, 64), dtype="float32")
        return b.concat([b.op("ADD", [x, b.constant(at / 1e4, "float32")]) for at in range(11)])

    result = npuscope.optimize(zoo.graph_of(model), "imxrt1170", tmp_path / "out.tflite")
    assert result.agreement.outputs[0].error < 0.01
    assert "should be exact" in result.failure and result.files == []


def test_what_has_no_remedy_is_named_and_is_no_success(cli, tmp_path):
    (tmp_path / "model.tflite").write_bytes(refused.model_bytes("projecting_lstm", True))
    done = cli(
        "optimize", tmp_path / "model.tflite", "-t", "imxrt1170", "-o", tmp_path / "out.tflite", "--json"
    )
    assert (done.code, done.json["files"], done.json["verdict"]) == (1, [], "fail")
    assert "no remedy" in done.json["failure"] and "UNIDIRECTIONAL_SEQUENCE_LSTM" in done.json["failure"]


def test_retraining_is_counted_on_top_of_the_free_changes(tmp_path):
    graph = zoo.graph_of(faults.in_int16)
    budget_ms = npuscope.advise(graph, "mcxn94x").optimized.latency.low_ms * 0.9
    result = npuscope.optimize(graph, "mcxn94x", tmp_path / "out.tflite", budget=budget_ms)
    assert (codes(result.changes), result.verdict, result.failure) == (["int16_to_int8"], "fail", None)
    assert result.remaining and all(each.needs_retraining for each in result.remaining)
    assert all((each.gain_ms or 0) < result.after.latency.ms for each in result.remaining)
    smaller = next(each for each in result.remaining if each.code == "input_size")
    assert result.after.latency.ms - smaller.gain_ms < budget_ms


def test_every_subgraph_and_signature_is_kept_repaired_and_proved(tmp_path):
    b, other = ModelBuilder(dtype="float32"), ModelBuilder(dtype="float32")
    b.subgraph(other, other.op("TILE", [other.input((1, 3)), [2, 2]]))
    graph = b.build(b.op("REVERSE_V2", [b.input((2, 5)), [1]]))
    signatures = {"flip": Signature(0, {"x": 0}, {"y": 0}), "repeat": Signature(1, {"a": 0}, {"b": 0})}
    (tmp_path / "model.tflite").write_bytes(write_graph(replace(graph, signatures=signatures)))
    result = npuscope.optimize(tmp_path / "model.tflite", "imxrt1060", tmp_path / "out.tflite")
    assert codes(result.changes) == ["reversing_slice", "repeated_tile"]
    assert result.agreement.identical and result.agreement.outputs[1].name == "repeat/b"
    assert npuscope.load_model(tmp_path / "out.tflite").signatures == signatures


def test_a_model_with_nothing_to_gain_is_copied_and_fit_shows_no_outlook(tmp_path):
    graph = zoo.graph_of(faults.sound)
    result = npuscope.optimize(graph, "imxrt700", tmp_path / "out.tflite")
    assert (result.changes, (tmp_path / "out.tflite").read_bytes()) == ([], graph.data)
    fit = npuscope.fit(graph, targets=["imxrt700", "imx95"])
    assert [row.optimized for row in fit.targets] == [None, None] and fit.smallest_optimized == fit.smallest


def test_no_input_is_replaced_and_an_open_size_is_asked_for(tmp_path):
    model = models.packaged(models.classifier(), tmp_path / "model.tflite")
    data = models.saved(tmp_path / "x.npy", models.samples(4))
    contents = model.read_bytes(), data.read_bytes()
    for output in (model, data):
        with pytest.raises(InputError, match="would be lost"):
            npuscope.optimize(model, "mcxn94x", output, data=data)
    assert (model.read_bytes(), data.read_bytes()) == contents
    with pytest.raises(InputError, match="--input-shape"):
        npuscope.optimize(
            zoo.graph_of(lambda b: b.conv(b.input((1, -1, -1, 3)), 4)), "imx95", tmp_path / "out"
        )


def test_a_crash_of_the_child_is_an_error_message():
    with pytest.raises(ToolError, match="Cannot quantise the model: the process crashed with signal 6"):
        in_child("quantise the model", quiet, os.abort)


@pytest.mark.parametrize(
    "name",
    ["uint8_conv", "argmax_int64", "slice_new_axis", "gelu_block", "hard_swish_int16", "transformer_int16"],
)
def test_reported_failures_start_afterwards(shared, tmp_path, name):
    result = npuscope.optimize(shared / "cases" / f"{name}.tflite", "imxrt1170", tmp_path / "out.tflite")
    assert (result.before.runnable, result.after.runnable, result.failure) == (False, True, None)
    assert micro_heads(result.files, invoke=True) != [None]
