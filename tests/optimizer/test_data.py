"""Samples as users save them, and bad ones."""

import tracemalloc

import numpy as np
import pytest

import npuscope
from npuscope.errors import InputError
from npuscope.measure.pipeline.options import PipelineOptions
from npuscope.optimizer.calibration import calibrate
from npuscope.optimizer.data import open_data
from npuscope.optimizer.samples import divided
from tests.graph import zoo
from tests.optimizer import models
from tests.support.vision import BLUE, GREEN, RED, save_images

VALUES = models.samples(6)


def read(path, graph=None, is_onnx=False, **options):
    graph = graph or models.classifier()
    samples = open_data(PipelineOptions(path, **options), graph, path.parent, is_onnx=is_onnx).samples
    return [
        np.stack(each) for each in zip(*(samples.read(at).values for at in range(samples.count)), strict=True)
    ]


@pytest.mark.parametrize(
    "save",
    [
        lambda file: np.save(file, VALUES),
        lambda file: np.save(file, VALUES[:, None].astype(">f8")),
        lambda file: np.save(file, np.asfortranarray(VALUES)),
        lambda file: np.savez_compressed(file, x=VALUES, y=np.arange(6), names=np.array(list("abcdef"))),
        lambda file: np.savez(file, image=VALUES, other=VALUES[::-1]),
        lambda file: np.savez(file, *VALUES),
    ],
)
def test_each_way_to_save_samples_gives_the_same_ones(tmp_path, save):
    with (tmp_path / "data").open("wb") as file:
        save(file)
    np.testing.assert_array_equal(read(tmp_path / "data")[0], VALUES[:, None], strict=True)


def test_several_inputs_are_matched_by_name_and_a_batch_takes_several_rows(tmp_path):
    graph = zoo.graph_of(lambda b: b.add(*(b.input((2, 3), dtype="float32", name=name) for name in "ab")))
    values = models.samples(9, (3,))
    np.savez(tmp_path / "x.npz", b=-values, a=values)
    a, b = read(tmp_path / "x.npz", graph)
    assert np.array_equal(a, values[:8].reshape(4, 2, 3)) and np.array_equal(b, -a)
    with pytest.raises(InputError, match="the arrays a of Nx2x3, b of Nx2x3"):
        read(models.saved(tmp_path / "x.npy", values), graph)


def test_only_an_onnx_model_takes_channels_first(tmp_path):
    path = models.saved(tmp_path / "x.npy", VALUES.transpose(0, 3, 1, 2))
    assert np.array_equal(read(path, is_onnx=True)[0][:, 0], VALUES)
    with pytest.raises(
        InputError, match=r"holds 6x3x12x12 float32 values, but .* takes an array of Nx12x12x3"
    ):
        read(path)


def test_a_quantised_input_takes_levels_or_real_values_but_not_what_would_saturate(tmp_path):
    graph = models.classifier("int8")
    (levels,) = read(models.saved(tmp_path / "real.npy", VALUES), graph)
    assert levels.dtype == "int8" and np.abs(levels[:, 0] - VALUES * 127.5).max() < 1
    assert np.array_equal(read(models.saved(tmp_path / "levels.npy", levels.astype(int)), graph)[0], levels)
    with pytest.raises(InputError, match="add --normalise"):
        read(models.saved(tmp_path / "pixels.npy", VALUES * 255), graph)


def test_pixels_are_scaled_alike_from_images_and_from_arrays(tmp_path):
    folder = save_images(tmp_path / "images", {"0.png": RED, "1.png": BLUE})
    pixels = np.broadcast_to(np.array([RED, BLUE], "uint8")[:, None, None], (2, *models.SHAPE))
    (images,), (arrays,) = (
        read(each, normalise="imagenet") for each in (folder, models.saved(tmp_path / "x.npy", pixels))
    )
    np.testing.assert_allclose(images.ravel(), arrays.ravel(), atol=1e-6)
    assert images.max() == pytest.approx((250 - 103.53) / 57.375)


def with_nan(path):
    return models.saved(path / "x.npy", np.where(np.arange(6)[:, None, None, None] == 4, np.nan, VALUES))


def written(path, content):
    (path / "x.npy").write_bytes(content)
    return path / "x.npy"


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: path / "absent", "does not exist"),
        (
            lambda path: save_images(path / "empty", {}) if (path / "empty").mkdir() is None else None,
            "holds no JPEG",
        ),
        (lambda path: save_images(path / "one", {"0.png": RED}), "only one sample"),
        (lambda path: models.saved(path / "x.npy", VALUES[0]), "only one sample"),
        (lambda path: models.saved(path / "x.npy", VALUES[:0]), "no sample"),
        (lambda path: models.saved(path / "x.npy", VALUES[:, :8]), "holds 6x8x12x3"),
        (lambda path: models.saved(path / "x.npy", np.array([{}, {}])), "no plain NumPy arrays"),
        (lambda path: written(path, models.saved(path / "x.npy", VALUES).read_bytes()[:999]), "damaged"),
        (lambda path: written(path, b""), "damaged"),
        (with_nan, "Sample 4 .* NaN"),
        (lambda path: models.saved(path / "x.npy", VALUES * 0), "Every value of the samples is the same"),
    ],
)
def test_bad_data_gets_its_cause_and_nothing_is_written(tmp_path, make, cause):
    with pytest.raises(InputError, match=cause):
        npuscope.optimize(models.classifier(), "mcxn94x", tmp_path / "out.tflite", data=make(tmp_path))
    assert not (tmp_path / "out.tflite").exists()


def test_a_damaged_image_is_told_and_the_input_covers_every_pixel(tmp_path):
    colours = {
        f"{at}.png": tuple(value // 2 + at for value in colour)
        for at, colour in enumerate([RED, GREEN, BLUE] * 3)
    }
    folder, steps = save_images(tmp_path / "images", colours), []
    (folder / "cut.jpg").write_bytes(b"\xff\xd8")
    options = {"data": folder, "normalise": "0..1", "trim": True, "progress": steps.append}
    result = npuscope.optimize(models.classifier(), "mcxn94x", tmp_path / "out", **options)
    assert [each.code for each in result.warnings] == ["images_skipped", "few_samples"]
    assert result.agreement.samples + result.agreement.calibration_samples == 9
    assert "Calibrating: 0 of 7" in steps
    scale = npuscope.load_model(tmp_path / "out").main.inputs[0].quantisation
    assert (scale.scales[0], scale.zero_points[0]) == (pytest.approx(1 / 255), -128)


@pytest.mark.parametrize("count", [2, 5, 200, 100_000])
def test_the_proof_never_sees_a_sample_of_the_calibration(count):
    calibrating, proving = divided(count, calibrating=True, prove_all=False)
    assert calibrating and proving and not set(calibrating) & set(proving)
    assert len(calibrating + proving) == min(count, 1500)


def test_memory_does_not_grow_with_the_samples_of_a_compressed_file(tmp_path):
    graph, peaks = zoo.graph_of(lambda b: b.max_pool(b.input((1, 64, 64, 3), dtype="float32"))), []
    for count in (4, 4, 200):
        np.savez_compressed(tmp_path / "x.npz", models.samples(count, (64, 64, 3)).round(1))
        tracemalloc.start()
        samples = open_data(PipelineOptions(tmp_path / "x.npz"), graph, tmp_path, is_onnx=False).samples
        calibrate([graph.data], [0], [samples], range(count))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 1_000_000
