import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from npuscope.probe.pipeline.resample import resample


@pytest.mark.parametrize("channels", [(), (3,)])
@pytest.mark.parametrize("size", [(22, 22), (32, 24), (50, 13), (90, 70)])
def test_resizing_matches_bilinear_interpolation(channels, size):
    pixels = np.random.default_rng(0).integers(0, 256, (24, 32, *channels), np.uint8)
    zoom = (size[1] / 24, size[0] / 32, *[1] * len(channels))
    expected = ndimage.zoom(pixels.astype(float), zoom, order=1, mode="nearest", grid_mode=True)
    assert np.abs(np.asarray(resample(Image.fromarray(pixels), size)) - expected).max() < 2


def test_fine_stripes_turn_grey_when_shrunk_far():
    stripes = np.tile(np.uint8([0, 255]), (70, 100))
    assert np.abs(np.asarray(resample(Image.fromarray(stripes), (11, 7))) - 127.5).max() < 10
