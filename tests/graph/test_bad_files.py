import gzip
import io
import pickle
import random
import zipfile

import pytest
from ai_edge_litert import schema_py_generated as tflite

from npuscope.errors import InputError
from npuscope.graph.reader import read_graph
from tests.graph import damage, zoo

MODEL = zoo.model_bytes("branches")


def zipped(name, content):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(name, content)
    return file.getvalue()


FILES = {
    "is empty": b"",
    "only 3 bytes": MODEL[:3],
    "truncated": MODEL[: len(MODEL) // 2],
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 53936\n",
    "HTML page": b'\n\n<!DOCTYPE html>\n<html lang="en"><head><title>model.tflite</title></head></html>',
    "ONNX": b"\x08\x08\x12\x07pytorch\x1a\x052.1.0:\xb4\x01",
    "Keras (HDF5)": b"\x89HDF\r\n\x1a\n" + bytes(100),
    "Keras model in a zip": zipped("metadata.json", "{}"),
    "PyTorch": pickle.dumps({"weights": [1]}),
    "zip archive": zipped("model.tflite", MODEL),
    "gzip": gzip.compress(MODEL, mtime=0),
    "C source": ("const unsigned char model[] = {" + ", ".join(map(hex, MODEL[:40])) + "};").encode(),
    "UTF-16": MODEL.decode("latin-1").encode("utf-16"),
    "CRLF": MODEL.replace(b"\n", b"\r\n"),
    "an image": b"\x89PNG\r\n\x1a\n" + bytes(100),
    "lacks the TFL3 identifier": b"just some notes about the model",
}


@pytest.mark.parametrize("cause", FILES)
def test_a_file_that_is_no_model_is_named_for_what_it_is(cause):
    with pytest.raises(InputError) as refusal:
        read_graph(FILES[cause], "model.tflite")
    assert cause in str(refusal.value)
    assert str(refusal.value).count("\n") <= 1


@pytest.mark.parametrize(
    "command", [["inspect"], ["fit"], ["estimate", "--target", "imx93"], ["advise", "--target", "imx93"]]
)
@pytest.mark.parametrize("cause", ["is empty", "truncated", "Git LFS pointer"])
def test_each_command_exits_2_and_saves_nothing(cli, tmp_path, command, cause):
    path = tmp_path / "model.tflite"
    path.write_bytes(FILES[cause])
    outcome = cli(*command, path, "--json")
    assert (outcome.code, outcome.out) == (2, "")
    assert cause in outcome.err and "model.tflite" in outcome.err
    assert cli("history", "--json").json["runs"] == []


def test_a_file_cut_anywhere_is_refused():
    data = zoo.model_bytes("conv")
    # The last word pads the file's final string.
    for length in range(len(data) - 3):
        with pytest.raises(InputError):
            read_graph(data[:length], "model.tflite")


def first_operator(model):
    return model.subgraphs[0].operators[0]


def weights(model):
    return model.subgraphs[0].tensors[1]


FAULTS = {
    "schema version is 7": lambda model: setattr(model, "version", 7),
    "holds no graph": lambda model: setattr(model, "subgraphs", []),
    "no operators": lambda model: setattr(model.subgraphs[0], "operators", []),
    "refers to tensor 99": lambda model: setattr(first_operator(model), "inputs", [0, 99, 2]),
    "lacks input 1": lambda model: setattr(first_operator(model), "inputs", [0]),
    "has no output": lambda model: setattr(first_operator(model), "outputs", []),
    "has code 40": lambda model: setattr(first_operator(model), "opcodeIndex", 40),
    "strideH of operator 0": lambda model: setattr(first_operator(model).builtinOptions, "strideH", 0),
    "before it has a value": lambda model: model.subgraphs[0].operators.reverse(),
    "overwrites tensor 0": lambda model: setattr(first_operator(model), "outputs", [0]),
    "refers to buffer 500": lambda model: setattr(weights(model), "buffer", 500),
    "but its shape needs": lambda model: setattr(weights(model), "shape", [16, 3, 3, 9]),
    "impossible shape": lambda model: setattr(weights(model), "shape", [2**30] * 4),
    "unknown type 99": lambda model: setattr(weights(model), "type", 99),
    "do not match its channels": lambda model: setattr(weights(model).quantization, "quantizedDimension", 1),
    "quantisation of tensor 1": lambda model: setattr(
        weights(model).quantization, "scale", [float("nan")] * 16
    ),
    "do not fit it": lambda model: setattr(model.subgraphs[0].tensors[0], "shape", [1, 9, 12, 5]),
    "weights in another file": lambda model: setattr(weights(model), "externalBuffer", 1),
    "signature refers to subgraph 3": lambda model: setattr(
        model, "signatureDefs", [tflite.SignatureDefT(subgraphIndex=3)]
    ),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_well_formed_file_that_makes_no_sense_is_refused(cause):
    with pytest.raises(InputError, match=cause):
        read_graph(zoo.repacked(MODEL, FAULTS[cause]), "model.tflite")


def test_a_subgraph_that_calls_itself_is_refused():
    def recurse(model):
        branch, call = model.subgraphs[1], tflite.OperatorT(**vars(first_operator(model)))
        branch.tensors.append(tflite.TensorT(shape=[1], type=tflite.TensorType.BOOL, isVariable=True))
        call.inputs, call.outputs = [len(branch.tensors) - 1, branch.inputs[0]], branch.outputs
        branch.operators = [call]

    with pytest.raises(InputError, match="call each other in a circle"):
        read_graph(zoo.repacked(zoo.model_bytes("if"), recurse), "model.tflite")


def test_a_shape_too_large_to_store_is_refused():
    def enlarge(model):
        model.subgraphs[0].tensors[0].shape = [1, 2**31 - 1, 1, 1]

    with pytest.raises(InputError, match="larger than any memory"):
        read_graph(zoo.repacked(zoo.model_bytes("pad"), enlarge), "model.tflite")


@pytest.mark.parametrize("spoil", [damage.with_wrong_word, damage.with_wrong_field])
def test_random_damage_is_refused_or_is_safe_to_estimate(spoil):
    source = random.Random(0)
    models = [zoo.model_bytes(name) for name in zoo.LAYERS]
    taken = [damage.use_or_refuse(spoil(data, source)) for data in models for _ in range(4)]
    assert any(taken) and not all(taken)
