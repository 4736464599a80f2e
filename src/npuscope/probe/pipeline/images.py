"""From a file's bytes to the model's input tensor."""

from __future__ import annotations

import io
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, UnidentifiedImageError

from .resample import resample
from .runner import SkipFrame

_FORMATS = ("JPEG", "PNG", "BMP")
_ORIENTATION_TAG = 0x0112
# Older board images have a Pillow from before 9.1, which keeps these in the module itself.
_TURNS: Any = getattr(Image, "Transpose", Image)
_TO_UPRIGHT = {
    2: _TURNS.FLIP_LEFT_RIGHT,
    3: _TURNS.ROTATE_180,
    4: _TURNS.FLIP_TOP_BOTTOM,
    5: _TURNS.TRANSPOSE,
    6: _TURNS.ROTATE_270,
    7: _TURNS.TRANSVERSE,
    8: _TURNS.ROTATE_90,
}
_QUARTER_TURNS = (5, 6, 7, 8)
# What YOLO models are trained with, and what ImageNet classifiers are scored with.
_LETTERBOX_GREY = 114
_CROP_SHARE = 0.875
_KEPT_BLOCK_BYTES = 16 << 20


class ImageArea(NamedTuple):
    """Where the whole upright image lies in the input, in the input's pixels. A crop overhangs it."""

    left: int
    top: int
    width: int
    height: int
    image_size: tuple[int, int]


class ImageInput:
    """The input tensor that takes the image, as the job describes it."""

    def __init__(self, spec: dict[str, Any]) -> None:
        self.size = (spec["width"], spec["height"])
        self._resize, self._planar, self._bgr = spec["resize"], spec["layout"] == "nchw", spec["bgr"]
        self._mode = "L" if spec["channels"] == 1 else "RGB"
        self._table = _value_table(spec)
        _keep_freed_memory()
        self._byte_table = None
        if self._table.itemsize == 1:
            as_bytes = self._table.view(np.uint8)
            self._byte_table = as_bytes.ravel().tolist() if (as_bytes != np.arange(256)).any() else []

    def decode(self, data: bytes) -> tuple[Image.Image, ImageArea]:
        """The upright image in the input's colours, perhaps already scaled down part of the way."""
        try:
            image = Image.open(io.BytesIO(data), formats=_FORMATS)
            orientation = _orientation(image)
            order = -1 if orientation in _QUARTER_TURNS else 1
            area = self._place(*image.size[::order])
            # A JPEG decodes at a half, a quarter or an eighth of its size for a part of the cost.
            least_width, least_height = (area.width, area.height)[::order]
            image.draft(self._mode, (least_width, least_height))
            # One block means one release of the GIL.
            image.decodermaxblock = len(data)
            image.load()
            upright = _convert(image, self._mode)
        except UnidentifiedImageError:
            raise SkipFrame("not a JPEG, PNG or BMP file" if data else "empty") from None
        except Exception as error:  # Pillow's parsers raise many kinds on damaged files
            raise SkipFrame(str(error) or type(error).__name__) from None
        if orientation in _TO_UPRIGHT:
            upright = upright.transpose(_TO_UPRIGHT[orientation])
        return upright, area

    def preprocess(self, image: Image.Image, area: ImageArea) -> bytes:
        image = self._fit(image, area)
        if self._bgr and self._mode == "RGB":
            image = Image.merge("RGB", image.split()[::-1])
        if self._byte_table is None:
            pixels = np.asarray(image).reshape(image.height, image.width, -1)
            planes = [row.take(pixels[..., channel]) for channel, row in enumerate(self._table)]
            return np.stack(planes, axis=0 if self._planar else -1).tobytes()
        if self._byte_table:
            image = image.point(self._byte_table)
        return b"".join(band.tobytes() for band in image.split()) if self._planar else image.tobytes()

    def _place(self, image_width: int, image_height: int) -> ImageArea:
        width, height = self.size
        if self._resize != "stretch":
            ratios = (width / image_width, height / image_height)
            ratio = min(ratios) if self._resize == "letterbox" else max(ratios) / _CROP_SHARE
            width, height = max(1, round(image_width * ratio)), max(1, round(image_height * ratio))
        left, top = (self.size[0] - width) // 2, (self.size[1] - height) // 2
        return ImageArea(left, top, width, height, (image_width, image_height))

    def _fit(self, image: Image.Image, area: ImageArea) -> Image.Image:
        left, top, width, height, _ = area
        if self._resize == "crop":
            right, bottom = self.size[0] - left, self.size[1] - top
            return resample(image, self.size, (-left / width, -top / height, right / width, bottom / height))
        image = resample(image, (width, height))
        if image.size == self.size:
            return image
        canvas = Image.new(self._mode, self.size, (_LETTERBOX_GREY,) * len(self._mode))
        canvas.paste(image, (left, top))
        return canvas


def _keep_freed_memory() -> None:
    """glibc gives large freed blocks back to the system, and the page faults then triple a resize's cost.

    It keeps blocks up to the largest size that it has seen freed. This one is never touched, so it is free.
    """
    bytes(_KEPT_BLOCK_BYTES)


def _value_table(spec: dict[str, Any]) -> np.ndarray[Any, Any]:
    """The tensor's value for each of the 256 pixel levels, one row a channel."""
    values = np.arange(256) * np.array(spec["gain"])[:, None] + np.array(spec["bias"])[:, None]
    dtype = np.dtype(spec["dtype"])
    if dtype.kind != "f":
        values = np.clip(np.rint(values), np.iinfo(dtype).min, np.iinfo(dtype).max)
    table: np.ndarray[Any, Any] = values.astype(dtype)
    return table


def _orientation(image: Image.Image) -> int | None:
    # Asking a PNG would decode it here, where a fault in its pixels must not pass for one in its EXIF.
    if image.format == "PNG":
        image.load()
    try:
        orientation = image.getexif().get(_ORIENTATION_TAG)
    except Exception:  # viewers show an image with damaged EXIF data as it is stored
        return None
    return orientation if isinstance(orientation, int) else None


def _convert(image: Image.Image, mode: str) -> Image.Image:
    """Alpha is dropped, as the image readers of TensorFlow and OpenCV do."""
    if image.mode.startswith("I"):
        # Pillow would clip 16-bit grey to white.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode == "P":
        image = image.convert("RGBA")
    return image if image.mode == mode else image.convert(mode)
