"""Runs a model through the C library of the ai-edge-litert wheel, which, unlike Python's, has a profiler."""

from __future__ import annotations

import ctypes
import functools
import importlib
import importlib.util
import mmap
import os
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

from ..delegates import Delegate
from ..errors import RuntimeRefusedError
from ..session import TYPE_NAMES, Event, Session, TensorInfo, view_of
from .recurrent import recurrent_bytes

# The library's arguments and option names change silently between releases.
_TESTED_RELEASES = ("2.3.", "2.4.")
# Their name in 2.3, and in 2.4. Each release ignores the other's.
_CPU_OPTIONS = (b"xnnpack", b"cpu_options")
_LIBRARY_NAMES = ("libLiteRt.so", "libLiteRt.dylib", "libLiteRt.dll", "LiteRt.dll")
_CPU = 1
_LOCK_READ_WRITE = 2
_EVENT_KINDS = {2: "operator", 8: "kernel"}
_KEEP_PAYLOAD = ctypes.CFUNCTYPE(None, c_void_p)(lambda _payload: None)


class _Event(ctypes.Structure):
    _fields_ = (
        ("tag", c_char_p), ("type", c_int), ("start_us", c_uint64), ("elapsed_us", c_uint64),
        ("memory", c_size_t * 6), ("number", c_uint64), ("subgraph", c_uint64), ("source", c_int),
    )  # fmt: skip


class _Layout(ctypes.Structure):
    """The rank is in the low 7 bits of its word."""

    _fields_ = (("rank", ctypes.c_uint32), ("sizes", c_int * 8), ("strides", ctypes.c_uint32 * 8))


class _TensorType(ctypes.Structure):
    _fields_ = (("element", c_int), ("layout", _Layout))


@functools.cache
def find_library() -> str | None:
    if importlib.util.find_spec("ai_edge_litert") is None:
        return None
    # On Windows, the import makes the library's own dependencies findable.
    package = importlib.import_module("ai_edge_litert")
    if not getattr(package, "__version__", "").startswith(_TESTED_RELEASES):
        return None
    paths = (os.path.join(package.__path__[0], name) for name in _LIBRARY_NAMES)
    return next(filter(os.path.isfile, paths), None)


class LiteRtSession(Session):
    def __init__(self, path: str, model: str, delegate: Delegate, *, threads: int, profile: bool) -> None:
        super().__init__(delegate)
        try:
            self._library = ctypes.CDLL(path)
        except OSError as error:
            raise RuntimeRefusedError(f"Cannot load LiteRT: {error}") from None
        self.runtime = {"name": "LiteRT", "version": importlib.import_module("ai_edge_litert").__version__}
        self._environment = self._create("Environment", "CreateEnvironment", 0, None)
        loaded = self._load(model)
        options = self._create("Options", "CreateOptions")
        self._call("SetOptionsHardwareAccelerators", options, _CPU)
        kernels = 'kernel_mode = "builtin"\n' if delegate.kind == "none" else ""
        self._payloads = dict.fromkeys(_CPU_OPTIONS, f"num_threads = {threads}\n{kernels}".encode())
        if profile:
            self._payloads[b"runtime_options_string"] = b"enable_profiling = true\n"
        for identifier, payload in self._payloads.items():
            opaque = self._get("CreateOpaqueOptions", identifier, payload, _KEEP_PAYLOAD)
            self._call("AddOpaqueOptions", options, opaque)
        self._compiled = self._create(
            "CompiledModel", "CreateCompiledModel", self._environment, loaded, options
        )

        main = self._get("GetModelSubgraph", loaded, c_size_t(0))
        self._signature_index, signature = self._signature_of(loaded, main)
        input_buffers, self.inputs, self._input_views = self._buffers("Input", signature, main)
        output_buffers, _, self._output_views = self._buffers("Output", signature, main)
        self._run = functools.partial(
            self._library.LiteRtRunCompiledModel,
            self._compiled,
            self._signature_index,
            c_size_t(len(input_buffers)),
            input_buffers,
            c_size_t(len(output_buffers)),
            output_buffers,
        )

    def invoke(self) -> None:
        if self._run():
            raise RuntimeRefusedError("The inference failed")

    def profiled_invoke(self) -> list[Event]:
        profiler = self._get("CompiledModelGetProfiler", self._compiled)
        self._call("ResetProfiler", profiler)
        self._call("StartProfiler", profiler)
        self.invoke()
        self._call("StopProfiler", profiler)
        count = self._get("GetNumProfilerEvents", profiler, result=c_int).value
        events = (_Event * count)()
        self._call("GetProfilerEvents", profiler, count, events)
        return [
            Event(kind, (e.tag or b"").decode(errors="replace"), e.number, e.subgraph, e.elapsed_us * 1000)
            for e in events
            if (kind := _EVENT_KINDS.get(e.type))
        ]

    def input_view(self, position: int) -> memoryview:
        return self._input_views[position]

    def output_view(self, position: int) -> memoryview:
        return self._output_views[position]

    def _load(self, path: str) -> c_void_p:
        """LiteRT's loader refuses an LSTM's special tensors, but the interpreter that it then builds runs them.

        Both read the same buffer, so in a private copy they are hidden from the loader alone.
        """
        with open(path, "rb") as file:
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        self._content = (ctypes.c_ubyte * len(content)).from_buffer(content)
        hidden = recurrent_bytes(content)
        for position in hidden:
            content[position] = 0
        loaded = self._create(
            "Model", "CreateModelFromBuffer", self._environment, self._content, c_size_t(len(content))
        )
        for position, value in hidden.items():
            content[position] = value
        return loaded

    def _signature_of(self, model: c_void_p, subgraph: c_void_p) -> tuple[c_size_t, c_void_p]:
        for index in map(c_size_t, range(self._get("GetNumModelSignatures", model, result=c_size_t).value)):
            signature = self._get("GetModelSignature", model, index)
            if self._get("GetSignatureSubgraph", signature).value == subgraph.value:
                return index, signature
        raise RuntimeRefusedError("No signature runs the model's main subgraph")

    def _buffers(
        self, side: str, signature: c_void_p, subgraph: c_void_p
    ) -> tuple[Any, list[TensorInfo], list[memoryview]]:
        """The buffers in the signature's order, and their details and memory in the subgraph's."""
        count = self._get(f"GetNumSignature{side}s", signature, result=c_size_t).value
        buffers, made = (c_void_p * count)(), {}
        # The file may lack an output's shape, as it does after a detector's post-processing.
        layouts = (_Layout * count)()
        if side == "Output":
            self._call(
                "GetCompiledModelOutputTensorLayouts",
                self._compiled, self._signature_index, c_size_t(count), layouts, True,
            )  # fmt: skip
        for position in range(count):
            tensor = self._get(f"GetSignature{side}TensorByIndex", signature, c_size_t(position))
            kind = self._get("GetRankedTensorType", tensor, result=_TensorType)
            if side == "Output":
                kind.layout = layouts[position]
            buffers[position], info, view = self._buffer(side, c_size_t(position), tensor, kind)
            made[tensor.value] = (info, view)
        count = self._get(f"GetNumSubgraph{side}s", subgraph, result=c_size_t).value
        order = [self._get(f"GetSubgraph{side}", subgraph, c_size_t(i)).value for i in range(count)]
        if set(order) != set(made):
            raise RuntimeRefusedError("The signature leaves out some of the model's tensors")
        return buffers, [made[tensor][0] for tensor in order], [made[tensor][1] for tensor in order]

    def _buffer(
        self, side: str, position: c_size_t, tensor: c_void_p, kind: _TensorType
    ) -> tuple[Any, TensorInfo, memoryview]:
        # A size of -1 may change. The host has already written any real size into the file.
        shape = tuple(abs(size) for size in kind.layout.sizes[: kind.layout.rank & 0x7F])
        kind.layout.sizes[: len(shape)] = shape
        needs = self._get(
            f"GetCompiledModel{side}BufferRequirements", self._compiled, self._signature_index, position
        )
        buffer = self._create(
            "TensorBuffer", "CreateManagedTensorBufferFromRequirements", self._environment, byref(kind), needs
        )
        # A buffer for the CPU is ordinary memory, so its address outlasts the lock.
        address = c_void_p()
        self._call("LockTensorBuffer", buffer, byref(address), _LOCK_READ_WRITE)
        self._call("UnlockTensorBuffer", buffer)
        size_bytes = self._get("GetTensorBufferPackedSize", buffer, result=c_size_t).value
        if size_bytes != self._get("GetTensorBufferRequirementsBufferSize", needs, result=c_size_t).value:
            raise RuntimeRefusedError("LiteRT's C library does not give a dynamic tensor's real shape")
        name = (self._get("GetTensorName", tensor, result=c_char_p).value or b"").decode(errors="replace")
        info = TensorInfo(name, TYPE_NAMES.get(kind.element, "unknown"), shape, size_bytes)
        return buffer.value, info, view_of(address.value, size_bytes)

    def _call(self, name: str, *arguments: Any) -> None:
        function = getattr(self._library, "LiteRt" + name, None)
        if function is None or function(*arguments):
            raise RuntimeRefusedError(f"LiteRt{name} failed")

    def _get(self, name: str, *arguments: Any, result: Any = c_void_p) -> Any:
        value = result()
        self._call(name, *arguments, byref(value))
        return value

    def _create(self, kind: str, name: str, *arguments: Any) -> c_void_p:
        handle: c_void_p = self._get(name, *arguments)
        self._cleanup.callback(getattr(self._library, f"LiteRtDestroy{kind}"), handle)
        return handle
