import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import npuscope
from npuscope.errors import InputError
from tests.support import models


@pytest.fixture
def model(tmp_path):
    """Two convolutions, with a float input before them and float post-processing after."""
    builder = npuscope.ModelBuilder()
    x = builder.quantize(builder.input((1, 32, 32, 8), dtype="float32"))
    x = builder.conv(builder.conv(x, 16), 16, name="scores")
    builder.metadata["TFLITE_METADATA"] = b"describes the float output"
    return builder.save(tmp_path / "model.tflite", builder.op("EXP", [builder.dequantize(x)]))


def tensors(path, values):
    interpreter = Interpreter(
        str(path),
        experimental_preserve_all_tensors=True,
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], values)
    interpreter.invoke()
    return {
        each["name"]: interpreter.get_tensor(each["index"])
        for each in interpreter.get_tensor_details()
        if each["name"]
    }


def test_the_written_model_has_no_fallback_and_computes_what_the_original_did(cli, model, tmp_path):
    trimmed = tmp_path / "trimmed.tflite"
    advice = cli("advise", model, "-t", "imxrt700", "--write", trimmed, "--json").json
    assert (advice["trimmable"], advice["written"]) == ([0, 3, 4], str(trimmed))
    after = npuscope.estimate(trimmed, "imxrt700", save=False)
    assert ([node.op for node in after.nodes], after.fallbacks) == (["CONV_2D", "CONV_2D"], [])
    assert npuscope.load_model(trimmed).metadata == {}
    original = tensors(model, np.random.default_rng(0).uniform(-1, 1, (1, 32, 32, 8)).astype("float32"))
    assert original["scores"].std() > 1
    assert np.array_equal(tensors(trimmed, original["quantize_0"])["scores"], original["scores"])


def test_the_model_itself_is_never_overwritten(model):
    before = model.read_bytes()
    with pytest.raises(InputError, match="would be lost"):
        npuscope.advise(model, "imxrt700", write=model.parent / "." / model.name)
    assert model.read_bytes() == before


def test_with_nothing_to_trim_no_file_is_written_and_a_warning_says_so(tmp_path):
    advice = npuscope.advise(models.convolutions(), "imxrt700", write=tmp_path / "out.tflite")
    assert (advice.written, advice.warnings[-1].code, list(tmp_path.iterdir())) == (
        None,
        "nothing_to_write",
        [],
    )


def test_advice_is_for_the_chip_as_the_user_sets_it_up():
    options = {"clock": "100MHz", "weights": "flash"}
    advice = npuscope.advise("sample:kws", "imxrt700", **options)
    assert advice.latency == npuscope.estimate("sample:kws", "imxrt700", save=False, **options).latency


@pytest.mark.parametrize(
    ("operators", "cause"), [([2], "no operator 2"), ([-1], "no operator -1"), ([0, 1], "nothing")]
)
def test_a_trim_that_makes_no_model_is_refused(operators, cause):
    with pytest.raises(InputError, match=cause):
        npuscope.trim(models.convolutions(), operators)
