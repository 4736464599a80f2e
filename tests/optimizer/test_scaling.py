"""Images for a float model that does not say how its pixels are scaled."""

from dataclasses import replace

import flatbuffers
import numpy as np
import pytest
from PIL import Image

import npuscope
from npuscope.errors import InputError
from npuscope.graph.builder import ModelBuilder
from npuscope.graph.metadata import INTERFACE_METADATA
from npuscope.graph.writer import write_graph
from npuscope.measure.pipeline.options import PipelineOptions
from npuscope.optimizer.data import open_data
from tests.graph import litert
from tests.optimizer import models

PIXELS = np.random.default_rng(0).integers(0, 256, (12, *models.SHAPE), dtype="uint8")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "images").mkdir()
    for at, pixels in enumerate(PIXELS):
        Image.fromarray(pixels).save(tmp_path / "images" / f"{at}.png")
    return tmp_path / "images"


def network(gain, bias):
    """Its first layer's values for an input x are about `gain * x + bias`."""
    b, random = ModelBuilder(dtype="float32"), np.random.default_rng(1)
    weights = b.constant(random.normal(0, gain / 5, (16, 3, 3, 3)), "float32")
    window = {"padding": 1, "strideH": 2, "strideW": 2, "dilationHFactor": 1, "dilationWFactor": 1}
    biases = b.constant(random.normal(0, bias, 16), "float32")
    x = b.op("CONV_2D", [b.input((1, *models.SHAPE)), weights, biases], **window)
    return b.build(b.conv(b.conv(x, 16, 3), 16, 1, activation=None))


def error(graph, path, values):
    before, after = (
        litert.outputs(data, [values[None].astype("float32")])[0] for data in (graph.data, path.read_bytes())
    )
    return np.std(after - before) / np.std(before)


@pytest.mark.parametrize(
    ("gain", "scalings", "right"),
    [
        (1 / 100, ["0..255", "128/1"], [PIXELS[0], PIXELS[0] - 128.0]),
        (30, ["0..1", "-1..1", "imagenet"], [PIXELS[0] / 255, PIXELS[0] / 127.5 - 1, PIXELS[0] / 58 - 2]),
    ],
)
def test_the_result_is_right_for_each_scaling_that_the_layers_allow(tmp_path, folder, gain, scalings, right):
    graph, out = network(gain, 1), tmp_path / "out.tflite"
    result = npuscope.optimize(graph, "mcxn94x", out, data=folder)
    assert (result.failure, result.agreement.scalings) == (None, scalings)
    assert "calibrated and proved for each" in result.warnings[0].message
    assert max(error(graph, out, values) for values in right) < 0.1


def test_pixels_are_refused_if_the_layers_allow_scalings_that_no_one_model_can_serve(tmp_path, folder):
    for data in (folder, models.saved(tmp_path / "x.npy", PIXELS)):
        with pytest.raises(InputError, match="Add --normalise with the scaling that it was trained on"):
            npuscope.optimize(network(1, 0), "mcxn94x", tmp_path / "out.tflite", data=data)
    assert not (tmp_path / "out.tflite").exists()


def metadata(mean, deviation):
    """As TFLite's metadata writer records the normalisation of the first input."""
    b = flatbuffers.Builder()

    def table(slots, kind=0):
        b.StartObject(5)
        b.PrependUint8Slot(0, kind, 0)
        for slot, offset in slots.items():
            b.PrependUOffsetTRelativeSlot(slot, offset, 0)
        return b.EndObject()

    def listing(offset):
        b.StartVector(4, 1, 4)
        b.PrependUOffsetTRelative(offset)
        return b.EndVector()

    numbers = [b.CreateNumpyVector(np.array([each], "float32")) for each in (mean, deviation)]
    unit = table({1: table(dict(enumerate(numbers)))}, kind=1)
    b.Finish(table({3: listing(table({2: listing(table({4: listing(unit)}))}))}))
    return bytes(b.Output())


def test_the_scaling_in_a_models_metadata_is_taken(tmp_path, folder):
    graph = replace(network(1, 0), metadata={INTERFACE_METADATA: metadata(100, 50)})
    graph = npuscope.read_model(write_graph(graph), "m.tflite")
    data = open_data(PipelineOptions(folder), graph, tmp_path, is_onnx=False)
    assert not data.scaled
    np.testing.assert_allclose(data.samples.read(0).values[0].ravel(), PIXELS[0].ravel() / 50 - 2, atol=1e-5)
