"""Works out from a model's input tensor how an image must be prepared for it."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from npuscope.errors import InputError
from npuscope.graph.metadata import recorded_normalisation
from npuscope.graph.model import Graph, Tensor
from npuscope.options import NORMALISE
from npuscope.units import count_text

# Each is a mean and a deviation on the scale of pixels, for one channel or for red, green and blue.
Normalisation = tuple[tuple[float, ...], tuple[float, ...]]
NORMALISATIONS: dict[str, Normalisation] = {
    "0..1": ((0,), (255,)),
    "-1..1": ((127.5,), (127.5,)),
    "0..255": ((0,), (1,)),
    "imagenet": ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
}
_INTEGER_LIMITS = {"uint8": (0, 255), "int8": (-128, 127), "int16": (-32768, 32767)}
_DTYPES = (*_INTEGER_LIMITS, "int32", "float16", "float32")


@dataclass(frozen=True)
class ImageTensor:
    position: int
    tensor: Tensor
    layout: str
    height: int
    width: int
    channels: int


def find_image_input(graph: Graph) -> ImageTensor:
    """The first input shaped like one image. Any others get seeded values."""
    for position, tensor in enumerate(graph.main.inputs):
        shape = tensor.shape
        if len(shape) == 3:
            shape = (1, *shape)
        if len(shape) != 4 or shape[0] != 1 or tensor.dtype not in _DTYPES:
            continue
        if shape[3] in (1, 3):
            return ImageTensor(position, tensor, "nhwc", *shape[1:])
        if shape[1] in (1, 3):
            return ImageTensor(position, tensor, "nchw", shape[2], shape[3], shape[1])
    raise InputError(
        f"{graph.name} takes {describe(graph.main.inputs)}, which is not one grey or colour image.\n"
        "Leave out --images; --depth alone measures the model's throughput."
    )


def describe(tensors: tuple[Tensor, ...]) -> str:
    shapes = [f"{'x'.join(map(str, tensor.shape)) or 'a scalar'} {tensor.dtype}" for tensor in tensors]
    return ", ".join([*shapes[:4], "..."] if len(shapes) > 4 else shapes) or "nothing"


def scale_of(tensor: Tensor) -> tuple[float, int]:
    """The scale and zero point, which are 1 and 0 for a tensor that holds real values."""
    quantisation = tensor.quantisation
    if tensor.is_float or not quantisation or not quantisation.scales or not quantisation.scales[0]:
        return 1.0, 0
    return quantisation.scales[0], quantisation.zero_points[0] if quantisation.zero_points else 0


def stated_normalisation(graph: Graph, image: ImageTensor) -> str | None:
    """What the input's quantisation or, failing that, the model's metadata says, as `--normalise` takes it."""
    stated = _quantised_normalisation(graph, image)
    if not stated and image.tensor.is_float and (recorded := recorded_normalisation(graph, image.position)):
        text = "/".join(",".join(f"{value:g}" for value in half) for half in recorded)
        with suppress(InputError):
            _parse(text, image.channels)
            return text
    return stated


def _quantised_normalisation(graph: Graph, image: ImageTensor) -> str | None:
    """The usual normalisation that the input's quantised range stands for, if there is one."""
    tensor = image.tensor
    readers = graph.main.consumers.get(tensor.index, [])
    if tensor.is_float and [reader.op for reader in readers] == ["QUANTIZE"]:
        tensor = readers[0].outputs[0]
    if tensor.dtype not in _INTEGER_LIMITS:
        return None
    scale, zero_point = scale_of(tensor)
    low, high = ((limit - zero_point) * scale for limit in _INTEGER_LIMITS[tensor.dtype])
    for name, (means, deviations) in NORMALISATIONS.items():
        darkest = min(-mean / deviation for mean, deviation in zip(means, deviations, strict=True))
        brightest = max((255 - mean) / deviation for mean, deviation in zip(means, deviations, strict=True))
        fits = max(abs(low - darkest), abs(high - brightest)) < 0.04 * (brightest - darkest)
        if fits and len(means) <= image.channels:
            return name
    return None


def input_spec(image: ImageTensor, normalise: str | None, resize: str, bgr: bool) -> dict[str, Any]:
    """What the probe needs: each stored value is pixel * gain + bias.

    Without `normalise`, the 256 pixel levels go straight onto the 256 values of an 8-bit tensor.
    """
    if normalise is None:
        gains, biases = [1.0], [float(_INTEGER_LIMITS[image.tensor.dtype][0])]
    else:
        scale, zero_point = scale_of(image.tensor)
        means, deviations = _parse(normalise, image.channels)
        if bgr and normalise == "imagenet":
            means, deviations = means[::-1], deviations[::-1]
        gains = [1 / deviation / scale for deviation in deviations]
        biases = [zero_point - mean * gain for mean, gain in zip(means, gains, strict=True)]
    return {
        **{key: getattr(image, key) for key in ("position", "layout", "height", "width", "channels")},
        "dtype": image.tensor.dtype,
        "gain": gains * (image.channels // len(gains)),
        "bias": biases * (image.channels // len(biases)),
        "resize": resize,
        "bgr": bgr,
    }


def _parse(text: str, channels: int) -> Normalisation:
    try:
        means, deviations = NORMALISATIONS.get(text) or (
            tuple(map(float, half.split(","))) for half in text.split("/")
        )
    except ValueError:
        means = deviations = ()
    numbers_fit = all(map(math.isfinite, means + deviations)) and all(each > 1e-6 for each in deviations)
    if not numbers_fit or not {len(means), len(deviations)} <= {1, channels}:
        raise InputError(
            f"Cannot use {text!r} for {NORMALISE} on an input of {count_text(channels, 'channel')}.\n"
            f"Choose from auto, {', '.join(NORMALISATIONS)}, or write MEAN/STD, like 127.5/127.5."
        )
    if text not in NORMALISATIONS and any(0 < each < 1 for each in means) and max(deviations) < 1:
        raise InputError(f"{NORMALISE.at(text)} looks meant for pixels from 0 to 1. Multiply each by 255.")
    return means * (channels // len(means)), deviations * (channels // len(deviations))
