"""Runs a model on this machine, for its self-test. Only the child process imports an interpreter."""

from collections.abc import Sequence
from typing import Any, Literal

from npuscope.graph.values import Array

Kernels = Literal["micro", "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "BUILTIN_REF", "AUTO"]
"""TFLite Micro's, or one of LiteRT's resolvers."""

_ARENA_BYTES = 256 << 20


def outputs_of(
    model: bytes, kernels: Kernels, samples: Sequence[Sequence[Array]], output_count: int
) -> dict[int, list[Array]]:
    """By the position of each sample that runs. Each meets a new interpreter, since a model may keep a state."""
    results = {}
    for position, sample in enumerate(samples):
        try:
            if kernels == "micro":
                results[position] = _on_micro(model, sample, output_count)
            else:
                results[position] = _on_litert(model, kernels, sample)
        except RuntimeError:  # a kernel may refuse values, as RSQRT does those below zero
            if not results and position == len(samples) - 1:
                raise
    return results


def _on_micro(model: bytes, sample: Sequence[Array], output_count: int) -> list[Array]:
    from tflite_micro.python.tflite_micro import runtime

    interpreter = runtime.Interpreter.from_bytes(model, arena_size=_ARENA_BYTES)
    for position, values in enumerate(sample):
        interpreter.set_input(values, position)
    interpreter.invoke()
    return [interpreter.get_output(position) for position in range(output_count)]


def _on_litert(model: bytes, kernels: Kernels, sample: Sequence[Array]) -> list[Array]:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter: Any = Interpreter(model_content=model, experimental_op_resolver_type=OpResolverType[kernels])
    interpreter.allocate_tensors()
    for details, values in zip(interpreter.get_input_details(), sample, strict=True):
        interpreter.set_tensor(details["index"], values)
    interpreter.invoke()
    return [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]
