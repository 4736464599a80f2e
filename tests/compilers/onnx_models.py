"""Writes the ONNX models of the tests into a folder. It runs in onnx2tf's environment, which has `onnx`."""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper


def model(nodes, inputs, outputs, **constants):
    def described(shapes):
        return [
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
            for name, shape in shapes.items()
        ]

    weights = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "net", described(inputs), described(outputs), weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def convolution(shape):
    nodes = [
        helper.make_node("Conv", ["image", "w"], ["c"], pads=[1, 1, 1, 1]),
        helper.make_node("Relu", ["c"], ["features"]),
    ]
    weights = np.random.default_rng(0).normal(size=(16, 3, 3, 3)).astype(np.float32)
    return model(nodes, {"image": shape}, {"features": [shape[0], 16, *shape[2:]]}, w=weights)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    onnx.save(
        convolution(["n", 3, 12, 10]), folder / "net.onnx", save_as_external_data=True, location="net.data"
    )
    onnx.save(convolution([1, 3, "h", "w"]), folder / "open.onnx")
