"""Runs a model through the classic TFLite C API, the build that a board's NPU delegates were made for."""

from __future__ import annotations

import ctypes
import functools
import os
import sys
import time
from collections.abc import Iterator
from ctypes import CFUNCTYPE, c_char_p, c_float, c_int, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any

from ..delegates import Delegate
from ..errors import ProbeError, RuntimeRefusedError
from ..session import TYPE_NAMES, Event, Session, TensorInfo, view_of

_ARENA_READ_WRITE = 2


class _TensorHead(ctypes.Structure):
    """The first fields of TfLiteTensor, which are the same in every 2.x release."""

    _fields_ = (
        ("type", c_int), ("data", c_void_p), ("dims", c_void_p), ("scale", c_float), ("zero_point", c_int),
        ("allocation", c_int), ("size_bytes", c_size_t),
    )  # fmt: skip


class _XnnpackOptions(ctypes.Structure):
    """Only the first field is the same in every release, so the rest is room for any of them."""

    _fields_ = (("threads", c_int), ("rest", c_uint32 * 127))


_Ignore = CFUNCTYPE(None)
_Begin = CFUNCTYPE(c_uint32, c_void_p, c_char_p, c_int64, c_int64)
_End = CFUNCTYPE(None, c_void_p, c_uint32)
_Timed = CFUNCTYPE(None, c_void_p, c_char_p, c_uint64, c_int64, c_int64)
_Prepare = CFUNCTYPE(c_int, c_void_p, c_void_p)
_Report = CFUNCTYPE(None, c_char_p)


class _Profiler(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p), ("event", _Ignore), ("operator_event", _Ignore), ("settings", _Ignore),
        ("begin", _Begin), ("end", _End), ("timed", _Timed),
    )  # fmt: skip


class _DelegateStruct(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("prepare", _Prepare), ("rest", c_void_p * 8))


# The result, then the arguments. An older library lacks some of these.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "Version": (c_char_p,),
    "ModelCreateFromFile": (c_void_p, c_char_p),
    "ModelDelete": (None, c_void_p),
    "InterpreterOptionsCreate": (c_void_p,),
    "InterpreterOptionsDelete": (None, c_void_p),
    "InterpreterOptionsSetNumThreads": (None, c_void_p, c_int),
    "InterpreterOptionsAddDelegate": (None, c_void_p, c_void_p),
    "InterpreterOptionsSetTelemetryProfiler": (None, c_void_p, c_void_p),
    "InterpreterCreate": (c_void_p, c_void_p, c_void_p),
    "InterpreterDelete": (None, c_void_p),
    "InterpreterModifyGraphWithDelegate": (c_int, c_void_p, c_void_p),
    "InterpreterAllocateTensors": (c_int, c_void_p),
    "InterpreterInvoke": (c_int, c_void_p),
    "InterpreterGetInputTensorCount": (c_int, c_void_p),
    "InterpreterGetInputTensor": (c_void_p, c_void_p, c_int),
    "InterpreterGetOutputTensor": (c_void_p, c_void_p, c_int),
    "InterpreterGetTensor": (c_void_p, c_void_p, c_int),
    "TensorName": (c_char_p, c_void_p),
    "TensorNumDims": (c_int, c_void_p),
    "TensorDim": (c_int, c_void_p, c_int),
    "XNNPackDelegateOptionsDefault": (_XnnpackOptions,),
    "XNNPackDelegateCreate": (c_void_p, c_void_p),
    "XNNPackDelegateDelete": (None, c_void_p),
}


@functools.cache
def load_library(path: str) -> ctypes.CDLL:
    try:
        # A delegate library may look for the TfLite functions among those already loaded.
        library = ctypes.CDLL(path, mode=ctypes.RTLD_GLOBAL)
    except OSError as error:
        raise ProbeError(f"Cannot load the TFLite library: {error}. Check TFLITE_LIBRARY_PATH.") from None
    if not hasattr(library, "TfLiteInterpreterCreate"):
        refusal = ProbeError if os.environ.get("TFLITE_LIBRARY_PATH") else RuntimeRefusedError
        raise refusal(f"{path} does not export the TFLite C API. Set TFLITE_LIBRARY_PATH to one that does.")
    for name, (result, *arguments) in _SIGNATURES.items():
        if function := getattr(library, "TfLite" + name, None):
            function.restype, function.argtypes = result, arguments
    return library


def has_profiler(library: ctypes.CDLL) -> bool:
    return hasattr(library, "TfLiteInterpreterOptionsSetTelemetryProfiler")


class CApiSession(Session):
    def __init__(self, path: str, model: str, delegate: Delegate, *, threads: int, profile: bool) -> None:
        super().__init__(delegate)
        self._library = library = load_library(path)
        self.runtime = {"name": "TFLite", "version": library.TfLiteVersion().decode(), "library": path}
        self.can_profile = has_profiler(library)
        self._events: list[list[Any]] = []

        loaded = library.TfLiteModelCreateFromFile(os.fsencode(model))
        self._own(loaded, library.TfLiteModelDelete, "TFLite cannot read the model")
        options = library.TfLiteInterpreterOptionsCreate()
        self._cleanup.callback(library.TfLiteInterpreterOptionsDelete, options)
        library.TfLiteInterpreterOptionsSetNumThreads(options, threads)
        if profile and self.can_profile:
            self._profiler = self._make_profiler()
            library.TfLiteInterpreterOptionsSetTelemetryProfiler(options, ctypes.byref(self._profiler))
        if delegate.path:
            library.TfLiteInterpreterOptionsAddDelegate(options, self._load_plugin(delegate))
        # XNNPACK also takes what an NPU leaves, as it does in benchmark_model.
        if delegate.kind != "none" and hasattr(library, "TfLiteXNNPackDelegateCreate"):
            library.TfLiteInterpreterOptionsAddDelegate(options, self._make_xnnpack(threads))
        self._interpreter = interpreter = library.TfLiteInterpreterCreate(loaded, options)
        self._own(interpreter, library.TfLiteInterpreterDelete, "TFLite cannot set up the model")
        self._allocate()
        if delegate.kind == "none":
            self._remove_default_delegates()
        count = library.TfLiteInterpreterGetInputTensorCount(interpreter)
        self.inputs = [
            self._info(library.TfLiteInterpreterGetInputTensor(interpreter, i)) for i in range(count)
        ]
        self._invoke = library.TfLiteInterpreterInvoke

    def invoke(self) -> None:
        if self._invoke(self._interpreter):
            raise ProbeError("The inference failed")

    def profiled_invoke(self) -> list[Event]:
        self._events.clear()
        self.invoke()
        return [
            Event(kind, (name or b"").decode(errors="replace"), *rest) for kind, name, *rest in self._events
        ]

    def input_view(self, position: int) -> memoryview:
        return _view(self._library.TfLiteInterpreterGetInputTensor(self._interpreter, position))

    def output_view(self, position: int) -> memoryview:
        return _view(self._library.TfLiteInterpreterGetOutputTensor(self._interpreter, position))

    def arena_bytes(self) -> int | None:
        heads = (_TensorHead.from_address(tensor) for tensor in self._tensors())
        placed = [head for head in heads if head.allocation == _ARENA_READ_WRITE and head.data]
        if not placed:
            return None
        return int(max(head.data + head.size_bytes for head in placed) - min(head.data for head in placed))

    def tensors_named(self, prefix: str) -> list[bytes]:
        name, wanted = self._library.TfLiteTensorName, prefix.encode()
        return [
            bytes(_view(tensor)) for tensor in self._tensors() if (name(tensor) or b"").startswith(wanted)
        ]

    def _tensors(self) -> Iterator[int]:
        get = getattr(self._library, "TfLiteInterpreterGetTensor", None)
        index = 0
        while get and (tensor := get(self._interpreter, index)):
            yield tensor
            index += 1

    def _own(self, handle: int | None, delete: Any, failure: str) -> None:
        if not handle:
            raise ProbeError(failure)
        self._cleanup.callback(delete, handle)

    def _allocate(self) -> None:
        if self._library.TfLiteInterpreterAllocateTensors(self._interpreter):
            raise ProbeError("TFLite cannot allocate the model's tensors")

    def _remove_default_delegates(self) -> None:
        """Most builds apply XNNPACK unasked, with no switch. But a delegate that fails undoes all others."""
        if modify := getattr(self._library, "TfLiteInterpreterModifyGraphWithDelegate", None):
            self._failing = _DelegateStruct(None, _Prepare(lambda _context, _delegate: 1))
            modify(self._interpreter, ctypes.byref(self._failing))
            self._allocate()

    def _make_xnnpack(self, threads: int) -> int:
        library = self._library
        options = library.TfLiteXNNPackDelegateOptionsDefault()
        options.threads = threads
        handle: int = library.TfLiteXNNPackDelegateCreate(ctypes.byref(options))
        self._own(handle, library.TfLiteXNNPackDelegateDelete, "XNNPACK does not start on this CPU")
        return handle

    def _load_plugin(self, delegate: Delegate) -> int:
        try:
            plugin = ctypes.CDLL(delegate.path)
            create, destroy = plugin.tflite_plugin_create_delegate, plugin.tflite_plugin_destroy_delegate
        except (OSError, AttributeError) as error:
            raise ProbeError(
                f"Cannot load the delegate: {error}. Give the path of an external delegate on the device."
            ) from None
        create.restype, create.argtypes = c_void_p, (c_void_p, c_void_p, c_size_t, _Report)
        destroy.restype, destroy.argtypes = None, (c_void_p,)
        count = len(delegate.options)
        self._plugin_arguments = (
            (c_char_p * count)(*(key.encode() for key in delegate.options)),
            (c_char_p * count)(*(value.encode() for value in delegate.options.values())),
            count,
            _Report(lambda message: print("ERROR:", message.decode(errors="replace"), file=sys.stderr)),
        )
        handle: int = create(*self._plugin_arguments)
        self._own(handle, destroy, f"The {delegate.title} delegate does not start")
        return handle

    def _make_profiler(self) -> _Profiler:
        events, clock = self._events, time.perf_counter_ns

        def begin(_profiler: int, name: bytes, number: int, subgraph: int) -> int:
            handle, event = len(events), ["operator", name, number, subgraph, 0]
            events.append(event)
            event[4] = clock()
            return handle

        def end(_profiler: int, handle: int) -> None:
            now = clock()
            if handle < len(events):  # the runtime also ends spans whose start it did not report
                events[handle][4] = now - events[handle][4]

        def timed(_profiler: int, name: bytes, elapsed_us: int, number: int, subgraph: int) -> None:
            events.append(["kernel", name, number, subgraph, elapsed_us * 1000])

        ignore = _Ignore(lambda: None)
        return _Profiler(None, ignore, ignore, ignore, _Begin(begin), _End(end), _Timed(timed))

    def _info(self, tensor: int) -> TensorInfo:
        library, head = self._library, _TensorHead.from_address(tensor)
        name = (library.TfLiteTensorName(tensor) or b"").decode(errors="replace")
        shape = (library.TfLiteTensorDim(tensor, axis) for axis in range(library.TfLiteTensorNumDims(tensor)))
        return TensorInfo(name, TYPE_NAMES.get(head.type, "unknown"), tuple(shape), head.size_bytes)


def _view(tensor: int) -> memoryview:
    head = _TensorHead.from_address(tensor)
    return view_of(head.data, head.size_bytes)
