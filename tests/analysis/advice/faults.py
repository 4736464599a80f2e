"""Models with one known fault each. Called with `mended=True`, each is built as its advice says."""

from npuscope.graph.model import Quantisation
from tests.graph import zoo


def _body(b, x, channels=32):
    return b.conv(b.conv(x, channels, 3, 2), channels)


def _image(b, dtype="int8", side=64):
    return b.input((1, side, side, 3), dtype=dtype)


def in_float(b, mended=False):
    x = _image(b, "float32")
    return b.dequantize(_body(b, b.quantize(x))) if mended else _body(b, x)


def in_int16(b, mended=False):
    x = _image(b, "int16")
    return b.quantize(_body(b, b.quantize(x)), "int16") if mended else _body(b, x)


def float_input(b, mended=False):
    return _body(b, _image(b) if mended else b.quantize(_image(b, "float32")))


def float_output(b, mended=False):
    x = _body(b, _image(b))
    return x if mended else b.dequantize(x)


def channels_first(b, mended=False):
    return _body(b, _image(b) if mended else b.transpose(b.input((1, 3, 64, 64)), (0, 2, 3, 1)))


def float_island(b, mended=False):
    x = _body(b, _image(b))
    return b.conv(b.op("TANH", [x]) if mended else b.quantize(b.op("TANH", [b.dequantize(x)])), 16)


def unsupported_activation(b, mended=False):
    x = b.conv(_image(b), 16, activation="relu" if mended else None)
    return b.conv(x if mended else b.op("ELU", [x]), 16)


def unsupported_pool(b, mended=False):
    """Too small an image for a sweep, which would be ten more runs of Vela."""
    window = {"filterHeight": 2, "filterWidth": 2, "strideH": 1, "strideW": 1}
    x = b.conv(_image(b, side=12), 16)
    return b.conv(b.op("AVERAGE_POOL_2D" if mended else "L2_POOL_2D", [x], **window), 16)


def slow_resize(b, mended=False):
    return b.conv(b.resize(_body(b, _image(b)), 50, nearest=mended), 16)


def batch_trick(b, mended=False):
    x = _body(b, _image(b))
    if mended:
        return b.conv(b.conv(x, 32, dilation=2), 16)
    x = b.conv(b.op("SPACE_TO_BATCH_ND", [x, [2, 2], [[2, 2], [2, 2]]]), 32, padding="valid")
    return b.conv(b.op("BATCH_TO_SPACE_ND", [x, [2, 2], [[0, 0], [0, 0]]]), 16)


def decoded_inside(b, mended=False):
    logits = _body(b, _image(b), 16)
    if mended:
        return logits
    return b.op("ARG_MAX", [b.resize(logits, 225), 3], dtype="int64", outputType=4)


def odd_channels(b, mended=False):
    x = b.input((1, 64, 64, 16))
    for _ in range(4):
        x = b.conv(x, 16 if mended else 17)
    return b.conv(x, 16)


def large_matrix(b, mended=False):
    x = b.input((1, 512))
    return b.dense(b.dense(x, 128) if mended else x, 512)


def wide_middle(b, mended=False):
    return b.conv(b.conv(_image(b, side=96), 32 if mended else 64), 4, 3, 4)


def many_weights(b, mended=False, channels=256):
    x = b.input((1, 4, 4, 16))
    for _ in range(5):
        x = b.conv(x, channels * 3 // 4 if mended else channels)
    return b.conv(x, 16, 1)


def no_substitute(b):
    x = _body(b, _image(b))
    return b.conv(b.op("L2_NORMALIZATION", [x], quantisation=Quantisation((1 / 128,), (0,))), 16)


def sound(b, side=64):
    return _body(b, _image(b, side=side))


def pair(layers, **arguments):
    return zoo.graph_of(layers, **arguments), zoo.graph_of(layers, mended=True, **arguments)
