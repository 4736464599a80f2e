import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from npuscope.probe.pipeline.images import ImageInput
from npuscope.probe.pipeline.runner import SkipFrame

SPEC = {
    "width": 8, "height": 8, "channels": 3, "layout": "nhwc", "dtype": "uint8",
    "gain": [1] * 3, "bias": [0] * 3, "resize": "stretch", "bgr": False,
}  # fmt: skip


def encoded(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def tensor(data, **changes):
    spec = SPEC | changes
    prepare = ImageInput(spec)
    values = np.frombuffer(prepare.preprocess(*prepare.decode(data)), spec["dtype"])
    size = (spec["height"], spec["width"])
    return values.reshape((-1, *size) if spec["layout"] == "nchw" else (*size, -1))


def quadrants(size=(128, 64)):
    corners = np.array([[(255, 0, 0), (0, 255, 0)], [(0, 0, 255), (255, 255, 255)]], np.uint8)
    return Image.fromarray(corners).resize(size, Image.Resampling.NEAREST)


@pytest.mark.parametrize(
    ("mode", "colour", "kind", "expected"),
    [
        ("RGB", (200, 100, 50), "JPEG", (200, 100, 50)),
        ("RGB", (200, 100, 50), "BMP", (200, 100, 50)),
        ("RGBA", (200, 100, 50, 128), "PNG", (200, 100, 50)),
        ("P", (200, 100, 50), "PNG", (200, 100, 50)),
        ("CMYK", (55, 155, 205, 0), "JPEG", (200, 100, 50)),
        ("L", 90, "JPEG", (90, 90, 90)),
        ("LA", (90, 10), "PNG", (90, 90, 90)),
        ("I;16", 90 * 257, "PNG", (90, 90, 90)),
        ("1", 1, "PNG", (255, 255, 255)),
    ],
)
def test_every_kind_of_image_gives_its_colour(mode, colour, kind, expected):
    assert np.abs(tensor(encoded(Image.new(mode, (50, 30), colour), kind)) - np.array(expected)).max() <= 2


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_as_viewers_apply_it(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encoded(quadrants(), kind, exif=exif)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    ours, theirs = (
        tensor(each, resize="letterbox", width=32, height=32) for each in (data, encoded(upright))
    )
    assert np.abs(ours.astype(int) - theirs).mean() < 6
    assert ImageInput(SPEC).decode(data)[1].image_size == upright.size


def test_a_large_jpeg_is_decoded_small_but_never_below_the_input():
    image, area = ImageInput(SPEC | {"width": 224, "height": 224}).decode(
        encoded(quadrants((640, 480)), "JPEG")
    )
    assert (image.size, area.image_size) == ((320, 240), (640, 480))


def test_a_letterbox_keeps_the_shape_between_grey_bars():
    values = tensor(encoded(Image.new("RGB", (40, 20), (9, 9, 9))), resize="letterbox")
    assert values[:, 0, 0].tolist() == [114, 114, 9, 9, 9, 9, 114, 114]


def test_a_crop_takes_the_middle():
    image = Image.new("RGB", (240, 80))
    image.paste((200, 200, 200), (75, 0, 165, 80))
    assert (tensor(encoded(image), resize="crop") == 200).all()


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"dtype": "int8", "bias": [-128] * 3}, [72, -28, -78]),
        ({"dtype": "int8", "gain": [2] * 3, "bias": [-128, -128, -300]}, [127, 72, -128]),
        ({"dtype": "int16", "gain": [100] * 3}, [20000, 10000, 5000]),
        ({"dtype": "float32", "gain": [0.01, 0.02, 0.1], "bias": [-1] * 3}, [1, 1, 4]),
        ({"bgr": True}, [50, 100, 200]),
        ({"channels": 1, "gain": [1], "bias": [0]}, [124]),
    ],
)
@pytest.mark.parametrize("layout", ["nhwc", "nchw"])
def test_values_follow_the_tensor(changes, expected, layout):
    values = tensor(encoded(Image.new("RGB", (9, 9), (200, 100, 50))), layout=layout, width=4, **changes)
    pixels = values.reshape(len(expected), -1).T if layout == "nchw" else values.reshape(-1, len(expected))
    assert pixels.tolist() == [pytest.approx(expected)] * 32


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_file_cut_short_is_skipped(kind):
    data = encoded(Image.effect_noise((64, 64), 50), kind)
    with pytest.raises(SkipFrame, match="truncated"):
        tensor(data[: len(data) // 2])


@given(st.integers(1, 300), st.integers(1, 300), st.sampled_from(["stretch", "letterbox", "crop"]))
def test_any_size_of_image_fills_the_tensor(width, height, resize):
    data = encoded(Image.new("RGB", (width, height)), "JPEG")
    assert tensor(data, resize=resize, width=13).shape == (8, 13, 3)
