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
