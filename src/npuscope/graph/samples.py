"""The built-in models: standard architectures, with seeded weights that were never trained."""

import difflib
from collections.abc import Callable
from functools import cache, partial

from npuscope.errors import InputError
from npuscope.graph.builder import ModelBuilder
from npuscope.graph.model import Tensor

PREFIX = "sample:"


def _classifier(builder: ModelBuilder, x: Tensor, classes: int) -> Tensor:
    features = builder.reshape(builder.global_average_pool(x), (1, x.shape[3]))
    return builder.softmax(builder.dense(features, classes, name="logits"), name="scores")


def _separable(
    builder: ModelBuilder, x: Tensor, filters: int, stride: int, activation: str, name: str
) -> Tensor:
    x = builder.depthwise(x, 3, stride, activation=activation, name=f"{name}/depthwise")
    return builder.conv(x, filters, 1, activation=activation, name=f"{name}/pointwise")


def _kws(builder: ModelBuilder) -> Tensor:
    """The small DS-CNN of Zhang et al., "Hello Edge", which MLPerf Tiny uses for keyword spotting."""
    x = builder.conv(builder.input((1, 49, 10, 1)), 64, (10, 4), 2, name="stem")
    for block in range(1, 5):
        x = _separable(builder, x, 64, 1, "relu", f"block_{block}")
    return _classifier(builder, x, 12)


def _resnet8(builder: ModelBuilder) -> Tensor:
    """MLPerf Tiny's image classifier for CIFAR-10."""
    x = builder.conv(builder.input((1, 32, 32, 3)), 16, name="stem")
    for block, (filters, stride) in enumerate(((16, 1), (32, 2), (64, 2)), 1):
        y = builder.conv(x, filters, 3, stride, name=f"block_{block}/conv_1")
        y = builder.conv(y, filters, activation=None, name=f"block_{block}/conv_2")
        if stride > 1:
            x = builder.conv(x, filters, 1, stride, activation=None, name=f"block_{block}/shortcut")
        x = builder.add(x, y, activation="relu", name=f"block_{block}/add")
    return _classifier(builder, x, 10)


def _mobilenet_v1(builder: ModelBuilder) -> Tensor:
    """Howard et al., at width 1.0 and 224x224."""
    x = builder.conv(builder.input((1, 224, 224, 3)), 32, 3, 2, activation="relu6", name="stem")
    for block, filters in enumerate((64, 128, 128, 256, 256, *[512] * 6, 1024, 1024), 1):
        x = _separable(builder, x, filters, 2 if block in (2, 4, 6, 12) else 1, "relu6", f"block_{block}")
    return _classifier(builder, x, 1001)


def _mobilenet_v2(builder: ModelBuilder, classes: int = 1001, residual_gain: float = 1) -> Tensor:
    """Sandler et al., at width 1.0 and 224x224."""
    x = builder.conv(builder.input((1, 224, 224, 3)), 32, 3, 2, activation="relu6", name="stem")
    for block, filters in enumerate((16, 24, 24, *[32] * 3, *[64] * 4, *[96] * 3, *[160] * 3, 320)):
        name, stride = f"block_{block}", 2 if block in (1, 3, 6, 13) else 1
        y = builder.conv(x, 6 * x.shape[3], 1, activation="relu6", name=f"{name}/expand") if block else x
        y = builder.depthwise(y, 3, stride, activation="relu6", name=f"{name}/depthwise")
        is_residual = stride == 1 and filters == x.shape[3]
        gain = residual_gain if is_residual else 1
        y = builder.conv(y, filters, 1, activation=None, gain=gain, name=f"{name}/project")
        x = builder.add(x, y, name=f"{name}/add") if is_residual else y
    return _classifier(builder, builder.conv(x, 1280, 1, activation="relu6", name="head"), classes)


_SAMPLES: dict[str, tuple[Callable[[ModelBuilder], Tensor], str]] = {
    PREFIX + "kws": (_kws, "int8"),
    PREFIX + "resnet8": (_resnet8, "int8"),
    PREFIX + "resnet8_float": (_resnet8, "float32"),
    PREFIX + "mobilenet_v1": (_mobilenet_v1, "int8"),
    PREFIX + "mobilenet_v2": (_mobilenet_v2, "int8"),
    # Untrained scores for 1001 classes would all lie within a few steps of an int8 softmax.
    # At full strength, untrained residual blocks would also amplify the noise of quantising.
    PREFIX + "mobilenet_v2_float": (partial(_mobilenet_v2, classes=10, residual_gain=0.1), "float32"),
}
SAMPLE_NAMES = tuple(_SAMPLES)
"""Each as it is typed, such as `sample:kws`."""


@cache
def sample_bytes(name: str) -> bytes:
    if name.lower() not in _SAMPLES:
        near = difflib.get_close_matches(name.lower(), SAMPLE_NAMES, n=1, cutoff=0.85)
        hint = f"Did you mean {near[0]}?" if near else f"The samples are {', '.join(SAMPLE_NAMES)}."
        raise InputError(f"There is no {name}. {hint}")
    layers, dtype = _SAMPLES[name.lower()]
    builder = ModelBuilder(dtype=dtype)
    return builder.to_bytes(layers(builder))
