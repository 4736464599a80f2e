"""Runs a model's parts in LiteRT. Only the child process imports the interpreter."""

import os
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from npuscope.graph.decode import decode
from npuscope.graph.model import Tensor
from npuscope.graph.values import Array, real_values

_MOST_THREADS = 4


class Runner:
    """Models that each take all the outputs of the one before.

    XNNPACK is left out: no board's integer kernels round as it does, and it hides the tensors between layers.
    """

    def __init__(
        self, files: Sequence[bytes], *, keep_tensors: bool = False, reference: bool = False
    ) -> None:
        from ai_edge_litert.interpreter import Interpreter, OpResolverType

        kernels = (
            OpResolverType.BUILTIN_REF if reference else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        )
        self.graphs = [decode(data, "model") for data in files]
        self._interpreters: list[Any] = []
        for data in files:
            with warnings.catch_warnings(action="ignore"):
                interpreter = Interpreter(
                    model_content=data,
                    num_threads=min(os.cpu_count() or 1, _MOST_THREADS),
                    experimental_op_resolver_type=kernels,
                    experimental_preserve_all_tensors=keep_tensors,
                )
            interpreter.allocate_tensors()
            self._interpreters.append(interpreter)

    def run(self, values: Sequence[Array]) -> list[Array]:
        for graph, interpreter in zip(self.graphs, self._interpreters, strict=True):
            interpreter.reset_all_variables()
            for tensor, content in zip(graph.main.inputs, values, strict=True):
                interpreter.set_tensor(tensor.index, content.reshape(tensor.shape))
            interpreter.invoke()
            values = [interpreter.get_tensor(tensor.index) for tensor in graph.main.outputs]
        return list(values)

    def real(self, part: int, tensor: Tensor) -> Array:
        """A tensor after the last run, of a runner that keeps them."""
        try:
            values: Array = self._interpreters[part].get_tensor(tensor.index)
        except ValueError:  # it is empty
            return np.zeros(0, np.float32)
        return values if tensor.dtype == "float32" else real_values(values, tensor.quantisation)

    def run_signature(self, key: str, values: dict[str, Array]) -> dict[str, Array]:
        """Of the part that has it."""
        part = next(at for at, graph in enumerate(self.graphs) if key in graph.signatures)
        return dict(self._interpreters[part].get_signature_runner(key)(**values))
