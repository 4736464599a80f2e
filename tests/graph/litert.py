"""Runs built models in LiteRT, as the judge of what they mean."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType


def run(data, *, resized=None):
    """The outputs for seeded inputs. `resized` is a new shape for the first input."""
    interpreter = Interpreter(
        model_content=data, experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    )
    if resized:
        interpreter.resize_tensor_input(interpreter.get_input_details()[0]["index"], resized)
    interpreter.allocate_tensors()
    generator = np.random.default_rng(0)
    for entry in interpreter.get_input_details():
        low, high = {"int8": (-128, 127), "uint8": (0, 255)}.get(np.dtype(entry["dtype"]).name, (1, 2))
        values = generator.uniform(low, high, entry["shape"])
        interpreter.set_tensor(entry["index"], np.asarray(values).astype(entry["dtype"]))
    interpreter.invoke()
    return [interpreter.get_tensor(entry["index"]) for entry in interpreter.get_output_details()]


def output_shapes(data, **arguments):
    return [output.shape for output in run(data, **arguments)]


def seeded_inputs(graph, seed=0):
    """Values on both sides of zero, over the whole range of a narrow type."""
    generator = np.random.default_rng(seed)

    def values(tensor):
        if tensor.is_float:
            return generator.uniform(-1, 1, tensor.shape)
        limits = np.iinfo(tensor.dtype)
        return generator.integers(max(limits.min, -(2**30)), min(limits.max, 2**30), tensor.shape)

    return [np.asarray(values(tensor), tensor.dtype) for tensor in graph.main.inputs]


def outputs(data, inputs, kernels=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES):
    interpreter = Interpreter(model_content=data, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    for entry, values in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(entry["index"], values)
    interpreter.invoke()
    return [interpreter.get_tensor(entry["index"]) for entry in interpreter.get_output_details()]
