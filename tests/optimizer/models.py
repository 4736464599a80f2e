"""Float models, and samples for them."""

import io
import zipfile
from dataclasses import replace

import numpy as np

from npuscope.graph.builder import ModelBuilder
from npuscope.graph.model import Signature
from npuscope.graph.writer import write_graph

SHAPE = (12, 12, 3)


def classifier(dtype="float32"):
    b = ModelBuilder(dtype=dtype)
    x = b.conv(b.conv(b.input((1, *SHAPE), name="serving_default_image:0"), 16, 3, 2), 16, 3, 2)
    return b.build(b.softmax(b.dense(x, 5), name="StatefulPartitionedCall:0"))


def ruined_by_int8():
    b = ModelBuilder(dtype="float32")
    x = b.conv(b.input((1, *SHAPE)), 16, activation=None)
    gains = np.array([1e4] + [1] * 15)
    x = b.op("MUL", [x, b.constant(gains, "float32")], name="one_loud_channel")
    x = b.op("MUL", [x, b.constant(1 / gains, "float32")])
    return b.to_bytes(b.dense(x, 5))


def packaged(graph, path):
    """As TensorFlow and its metadata tools leave a file, with a memory plan that any change makes stale."""
    metadata = {"TFLITE_METADATA": b"about", "mine": b"kept", "OfflineMemoryAllocation": b""}
    signatures = {"classify": Signature(0, {"image": 0}, {"scores": 0})}
    file = io.BytesIO(write_graph(replace(graph, metadata=metadata, signatures=signatures)))
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "a\nb\nc\nd\ne\n")
    path.write_bytes(file.getvalue())
    return path


def samples(count=80, shape=SHAPE, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, (count, *shape)).astype("float32")


def npy(values):
    file = io.BytesIO()
    np.save(file, values)
    return file.getvalue()


def saved(path, values):
    np.save(path, values)
    return path
