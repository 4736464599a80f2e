"""Runs a model through a Python `Interpreter`. It loads the most models, but cannot time their layers."""

from __future__ import annotations

import importlib
import importlib.util
import re
from typing import Any

from ..delegates import Delegate
from ..errors import ProbeError
from ..session import Session, TensorInfo, view_of

_PACKAGES = ("tflite_runtime", "ai_edge_litert")


def find_package() -> str | None:
    return next((name for name in _PACKAGES if importlib.util.find_spec(name)), None)


def load_module() -> Any:
    return importlib.import_module(f"{find_package()}.interpreter")


class InterpreterSession(Session):
    can_profile = False

    def __init__(self, model: str, delegate: Delegate, *, threads: int) -> None:
        super().__init__(delegate)
        module = load_module()
        version = getattr(importlib.import_module(module.__package__), "__version__", "unknown")
        self.runtime = {"name": f"{module.__package__} (Python)", "version": version}
        resolvers = module.OpResolverType
        plugins = [_load_plugin(module, delegate)] if delegate.path else []
        try:
            self._interpreter = module.Interpreter(
                model_path=model,
                num_threads=threads,
                experimental_delegates=plugins,
                experimental_op_resolver_type=(
                    resolvers.BUILTIN_WITHOUT_DEFAULT_DELEGATES if delegate.kind == "none" else resolvers.AUTO
                ),
            )
            self._interpreter.allocate_tensors()
        except (ValueError, RuntimeError) as error:
            raise ProbeError(f"The runtime cannot set up the model: {_first_sentence(error)}") from None
        inputs = self._interpreter.get_input_details()
        self.inputs = [_info(details) for details in inputs]
        self._input_indices = [details["index"] for details in inputs]
        self._output_indices = [details["index"] for details in self._interpreter.get_output_details()]

    def invoke(self) -> None:
        try:
            self._interpreter.invoke()
        except (ValueError, RuntimeError) as error:
            raise ProbeError(f"The inference failed: {_first_sentence(error)}") from None

    def input_view(self, position: int) -> memoryview:
        return self._view(self._input_indices[position])

    def output_view(self, position: int) -> memoryview:
        return self._view(self._output_indices[position])

    def has_delegate_nodes(self) -> bool | None:
        nodes = getattr(self._interpreter, "_get_ops_details", None)
        return any(node["op_name"] == "DELEGATE" for node in nodes()) if nodes else None

    def close(self) -> None:
        self._interpreter = None

    def _view(self, index: int) -> memoryview:
        # The interpreter refuses to run while one of its own arrays is alive.
        array = self._interpreter.tensor(index)()
        return view_of(array.ctypes.data, array.nbytes)


def _load_plugin(module: Any, delegate: Delegate) -> Any:
    try:
        return module.load_delegate(delegate.path, delegate.options)
    except (OSError, ValueError, AttributeError) as error:
        raise ProbeError(
            f"Cannot load the delegate: {_first_sentence(error)}. "
            "If it needs TFLite's C library, set TFLITE_LIBRARY_PATH."
        ) from None


def _info(details: dict[str, Any]) -> TensorInfo:
    item = details["dtype"]()
    shape = tuple(int(size) for size in details["shape"])
    dtype = item.dtype.name if item.itemsize else "string"
    return TensorInfo(details["name"], dtype, shape, int(details["shape"].prod()) * item.itemsize)


def _first_sentence(error: Exception) -> str:
    return " ".join(re.split(r"(?<=[a-z0-9)])\.(?!\w+:|so)|Node number|\n", str(error))[0].split())[:200]
