"""Published architectures with seeded weights, which stand in for measured models whose files are not public."""

import numpy as np
from flatbuffers import flexbuffers

from npuscope import ModelBuilder
from npuscope.graph.operators import DETECTION


def _mobilenet_v1_features(b, size):
    """The output of each block."""
    x, found = b.conv(b.input((1, size, size, 3)), 32, 3, 2, activation="relu6"), []
    for block, filters in enumerate((64, 128, 128, 256, 256, *[512] * 6, 1024, 1024), 1):
        x = b.depthwise(x, 3, 2 if block in (2, 4, 6, 12) else 1, activation="relu6")
        x = b.conv(x, filters, 1, activation="relu6")
        found.append(x)
    return found


def _bottleneck(b, x, expansion, filters, kernel=3, stride=1, *, squeeze=False, activation="relu6"):
    """MobileNet v2's block, with MnasNet's squeeze and excitation if asked. Also gives the expanded input."""
    expanded = b.conv(x, expansion * x.shape[3], 1, activation=activation) if expansion > 1 else x
    y = b.depthwise(expanded, kernel, stride, activation=activation)
    if squeeze:
        gate = b.conv(b.conv(b.mean(y, keep_dims=True), x.shape[3] // 4, 1), y.shape[3], 1, activation=None)
        y = b.mul(b.op("LOGISTIC", [gate]), y)
    y = b.conv(y, filters, 1, activation=None)
    return (b.add(x, y) if x.shape == y.shape else y), expanded


def _mobilenet_v2_features(b, size):
    """The two feature maps that a detector reads. The second is the last."""
    x, middle = b.conv(b.input((1, size, size, 3)), 32, 3, 2, activation="relu6"), None
    for block, filters in enumerate((16, 24, 24, *[32] * 3, *[64] * 4, *[96] * 3, *[160] * 3, 320)):
        x, expanded = _bottleneck(b, x, 6 if block else 1, filters, 3, 2 if block in (1, 3, 6, 13) else 1)
        middle = expanded if block == 13 else middle
    return middle, b.conv(x, 1280, 1, activation="relu6")


def _mobilenet_v1(b):
    logits = b.conv(b.global_average_pool(_mobilenet_v1_features(b, 224)[-1]), 1001, 1, activation=None)
    return [b.softmax(b.reshape(logits, (1, 1001)))]


def _mobilenet_v2(b, size=224):
    return [b.softmax(b.dense(b.mean(_mobilenet_v2_features(b, size)[1]), 1000))]


def _ssd(b, features, detections):
    """TensorFlow's SSD head for COCO's 90 classes."""
    for filters in (512, 256, 256, 128):
        features.append(b.conv(b.conv(features[-1], filters // 2, 1), filters, 3, 2))
    parts = {4: [], 91: []}
    for x in features:
        anchors = 3 if x is features[0] else 6
        for size, found in parts.items():
            y = b.conv(x, anchors * size, 1, activation=None)
            found.append(b.reshape(y, (1, y.elements // size, size)))
    boxes, scores = (b.op("CONCATENATION", found, axis=1) for found in parts.values())
    options = {
        "max_detections": detections, "max_classes_per_detection": 1, "num_classes": 90, "y_scale": 10.0,
        "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0, "nms_score_threshold": 0.5, "nms_iou_threshold": 0.6,
    }  # fmt: skip
    inputs = [boxes, b.op("LOGISTIC", [scores]), b.constant(np.ones(boxes.shape[1:]), "float32")]
    outputs = [b.tensor(shape, "float32") for shape in ((1, detections, 4), *[(1, detections)] * 2, (1,))]
    b.custom_operator(DETECTION, inputs, outputs, bytes(flexbuffers.Dumps(options)))
    return outputs


def _mnasnet(b):
    """MnasNet-A1 at width 0.75."""
    x = b.conv(b.input((1, 224, 224, 3)), 24, 3, 2)
    stages = (
        (1, 1, 16, 3, 1, False), (2, 6, 24, 3, 2, False), (3, 3, 32, 5, 2, True), (4, 6, 64, 3, 2, False),
        (2, 6, 88, 3, 1, True), (3, 6, 120, 5, 2, True), (1, 6, 240, 3, 1, False),
    )  # fmt: skip
    for repeats, expansion, filters, kernel, stride, squeeze in stages:
        for step in (stride, *[1] * (repeats - 1)):
            x, _ = _bottleneck(b, x, expansion, filters, kernel, step, squeeze=squeeze, activation="relu")
    return [b.softmax(b.dense(b.mean(b.conv(x, 1280, 1)), 1000))]


def _deepface_emotion(b):
    x = b.max_pool(b.conv(b.quantize(b.input((1, 48, 48, 1), dtype="uint8")), 64, 5, padding="valid"), 5, 2)
    for filters in (64, 128):
        x = b.average_pool(b.conv(b.conv(x, filters, padding="valid"), filters, padding="valid"), 3, 2)
    x = b.reshape(x, (1, 128))
    for _ in range(2):
        x = b.dense(x, 1024, activation="relu")
    return [b.dequantize(b.softmax(b.dense(x, 7)))]


def _leaky(b, x, filters, kernel=3, stride=1, **options):
    return b.op("LEAKY_RELU", [b.conv(x, filters, kernel, stride, activation=None, **options)], alpha=0.1)


def _wav2letter(b):
    x = b.reshape(b.input((1, 296, 39)), (1, 1, 296, 39))
    for filters, width, stride in ((250, 48, 2), *[(250, 7, 1)] * 7, (2000, 32, 1), (2000, 1, 1)):
        x = _leaky(b, x, filters, (1, width), (1, stride))
    x = b.softmax(b.reshape(b.conv(x, 29, 1, activation=None), (1, 148, 29)))
    return [b.reshape(x, (1, 1, 148, 29))]


def _joined(b, parts, axis=-1):
    return b.op("CONCATENATION", parts, axis=axis)


def _yolov4_tiny(b):
    x = b.input((1, 416, 416, 3))
    for filters in (32, 64):
        x = _leaky(b, b.op("PAD", [x, [[0, 0], [1, 0], [1, 0], [0, 0]]]), filters, 3, 2, padding="valid")
    for filters in (64, 128, 256):
        x = _leaky(b, x, filters)
        halves = [b.tensor((*x.shape[:3], filters // 2), quantisation=x.quantisation) for _ in range(2)]
        b.operator("SPLIT", [3, x], halves, numSplits=2)
        y = _leaky(b, halves[1], filters // 2)
        route = _leaky(b, _joined(b, [_leaky(b, y, filters // 2), y]), filters, 1)
        x = b.max_pool(_joined(b, [x, route]))
    x = _leaky(b, _leaky(b, x, 512), 256, 1)
    coarse = b.conv(_leaky(b, x, 512), 255, 1, activation=None)
    x = _joined(b, [b.resize(_leaky(b, x, 128, 1), 26, nearest=True), route])
    return [coarse, b.conv(_leaky(b, x, 256), 255, 1, activation=None)]


def _silu(b, x, filters, kernel=3, stride=1):
    if stride > 1:
        x = b.op("PAD", [x, [[0, 0], [1, 1], [1, 1], [0, 0]]])
    y = b.conv(x, filters, kernel, stride, padding="valid" if stride > 1 else "same", activation=None)
    return b.mul(y, b.op("LOGISTIC", [y]))


def _halves(b, x, axis):
    half, rank = x.shape[axis] // 2, len(x.shape)

    def half_from(start):
        begin, end = [0] * rank, list(x.shape)
        begin[axis], end[axis] = start, start + half
        return b.op("STRIDED_SLICE", [x, begin, end, [1] * rank])

    return [half_from(0), half_from(half)]


def _c2f(b, x, filters, repeats=1, *, shortcut=False):
    parts = _halves(b, _silu(b, x, filters, 1), 3)
    for _ in range(repeats):
        y = _silu(b, _silu(b, parts[-1], filters // 2), filters // 2)
        parts.append(b.op("ADD", [parts[-1], y]) if shortcut else y)
    return _silu(b, _joined(b, parts), filters, 1)


def _yolov8s(b):
    x, stages = _silu(b, b.quantize(b.input((1, 640, 640, 3), dtype="uint8")), 32, 3, 2), []
    for filters, repeats in ((64, 1), (128, 2), (256, 2), (512, 1)):
        x = _c2f(b, _silu(b, x, filters, 3, 2), filters, repeats, shortcut=True)
        stages.append(x)
    pools = [_silu(b, x, 256, 1)]
    for _ in range(3):
        pools.append(b.max_pool(pools[-1], 5, 1, padding="same"))
    top = _silu(b, _joined(b, pools), 512, 1)
    middle = _c2f(b, _joined(b, [b.resize(top, 40, nearest=True), stages[2]]), 256)
    levels = [_c2f(b, _joined(b, [b.resize(middle, 80, nearest=True), stages[1]]), 128)]
    for beside in (middle, top):
        smaller = _silu(b, levels[-1], levels[-1].shape[3], 3, 2)
        levels.append(_c2f(b, _joined(b, [smaller, beside]), beside.shape[3]))

    def head(width, size):
        outputs = (b.conv(_silu(b, _silu(b, x, width), width), size, 1, activation=None) for x in levels)
        return _joined(b, [b.reshape(b.transpose(y, (0, 3, 1, 2)), (1, size, -1)) for y in outputs])

    bins = b.softmax(b.transpose(b.reshape(head(64, 64), (1, 4, 16, 8400)), (0, 3, 1, 2)))
    sides = b.reshape(b.conv(b.transpose(bins, (0, 2, 1, 3)), 1, 1, activation=None), (1, 4, 8400))
    anchors, (before, after) = b.random_constant((1, 2, 8400)), _halves(b, sides, 1)
    low, high = b.op("SUB", [anchors, before]), b.op("ADD", [after, anchors])
    scores = b.op("QUANTIZE", [b.op("LOGISTIC", [head(128, 80)])], quantisation=low.quantisation)
    return [_joined(b, [b.op("ADD", [low, high]), b.op("SUB", [high, low]), scores], 1)]


def _yolov8_ends(b):
    """Two layers that the i.MX 95's Neutron leaves to the CPU."""
    return [
        b.transpose(b.input((1, 3, 640, 640), dtype="float32"), (0, 2, 3, 1)),
        b.softmax(b.input((1, 8400, 4, 16))),
    ]


RECIPES = {
    "rebuilt_deepface_emotion_int8.tflite": _deepface_emotion,
    "rebuilt_mnasnet_a1_075_int8.tflite": _mnasnet,
    "rebuilt_mobilenet_v1_224_float.tflite": _mobilenet_v1,
    "rebuilt_mobilenet_v1_224_int8.tflite": _mobilenet_v1,
    "rebuilt_mobilenet_v2_224_float.tflite": _mobilenet_v2,
    "rebuilt_mobilenet_v2_224_int8.tflite": _mobilenet_v2,
    "rebuilt_mobilenet_v2_320_int8.tflite": lambda b: _mobilenet_v2(b, 320),
    "rebuilt_ssd_mobilenet_v1_uint8.tflite": lambda b: _ssd(b, _mobilenet_v1_features(b, 300)[10::2], 10),
    "rebuilt_ssd_mobilenet_v2_coco_post_uint8.tflite": lambda b: _ssd(
        b, [*_mobilenet_v2_features(b, 300)], 20
    ),
    "rebuilt_wav2letter_int8.tflite": _wav2letter,
    "rebuilt_yolov4_tiny_416_int8.tflite": _yolov4_tiny,
    "rebuilt_yolov8_ends_int8.tflite": _yolov8_ends,
    "rebuilt_yolov8s_int8.tflite": _yolov8s,
}


def rebuilt(name):
    """The file of one of `RECIPES`, whose name ends in its type."""
    dtype = name.removesuffix(".tflite").rpartition("_")[2]
    builder = ModelBuilder(name, dtype="float32" if dtype == "float" else dtype)
    return builder.to_bytes(*RECIPES[name](builder))
