"""A loaded model, ready to run, whichever runtime holds it."""

from __future__ import annotations

import contextlib
import ctypes
import random
import struct
from abc import ABC, abstractmethod
from typing import Any, NamedTuple, TypeVar

from .board import read_files
from .delegates import Delegate
from .errors import ProbeError

_Self = TypeVar("_Self", bound="Session")

# By TfLiteType. LiteRT's element types have the same numbers.
TYPE_NAMES = {
    1: "float32", 2: "int32", 3: "uint8", 4: "int64", 5: "string", 6: "bool", 7: "int16", 8: "complex64",
    9: "int8", 10: "float16", 11: "float64", 12: "complex128", 13: "uint64", 14: "resource", 15: "variant",
    16: "uint32", 17: "uint16", 18: "int4", 19: "bfloat16",
}  # fmt: skip
_FLOAT_CODES = {"float16": "e", "float32": "f", "float64": "d"}
_WIDE_INTEGER_CODES = {"int32": "i", "uint32": "I", "int64": "q", "uint64": "Q"}
_RANDOM_FLOATS = 65_521


class TensorInfo(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int, ...]
    size_bytes: int


class Event(NamedTuple):
    kind: str
    """`operator` for a node of the graph, which may be a delegate; `kernel` for work inside a delegate."""
    name: str
    number: int
    subgraph: int
    ns: int


class Session(ABC):
    """Inputs and outputs are in the order of the model's main subgraph. Use one session a thread."""

    runtime: dict[str, str]
    inputs: list[TensorInfo]
    can_profile = True

    def __init__(self, delegate: Delegate) -> None:
        self.delegate = delegate
        self._cleanup = contextlib.ExitStack()

    @abstractmethod
    def invoke(self) -> None:
        """Run one inference, with the GIL released."""

    @abstractmethod
    def input_view(self, position: int) -> memoryview:
        """The input's own memory, which stays in place until the session closes."""

    @abstractmethod
    def output_view(self, position: int) -> memoryview:
        """The output's own memory, valid until the next inference."""

    def profiled_invoke(self) -> list[Event]:
        """Run one inference and give its events. The session must have been opened for profiling."""
        self.invoke()
        return []

    def arena_bytes(self) -> int | None:
        """The size of the runtime's tensor arena, where it can be seen."""
        return None

    def has_delegate_nodes(self) -> bool | None:
        """`None` where the runtime does not show its nodes."""
        return None

    def tensors_named(self, prefix: str) -> list[bytes]:
        """The content of each tensor whose name starts with `prefix`, where the runtime shows it."""
        return []

    def write(self, position: int, content: Any) -> None:
        """Copy any C-contiguous buffer into an input."""
        source, info = memoryview(content).cast("B"), self.inputs[position]
        if len(source) != info.size_bytes:
            raise ProbeError(
                f"Input {info.name!r} takes {info.size_bytes} bytes ({info.dtype}, {list(info.shape)}), "
                f"but was given {len(source)}.",
                bad_input=True,
            )
        self.input_view(position)[:] = source

    def fill(self, seed: int) -> None:
        """Give every input values that depend only on `seed`, its type and its size."""
        generator = random.Random(seed)
        for position, info in enumerate(self.inputs):
            if info.size_bytes and info.dtype not in ("string", "resource", "variant"):
                self.write(position, _seeded(info, generator))

    def read(self, position: int) -> bytes:
        return bytes(self.output_view(position))

    @property
    def neutron_mode(self) -> str | None:
        """`zero-copy` if tensors lie in DMA-BUFs that the Neutron driver exported, else `staging`."""
        if self.delegate.kind != "neutron":
            return None
        descriptors = read_files(["/proc/self/fdinfo/*"]).values()
        return "zero-copy" if any("exp_name:\tneutron" in text for text in descriptors) else "staging"

    def close(self) -> None:
        self._cleanup.close()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()


def view_of(address: int | None, size_bytes: int) -> memoryview:
    if not address or not size_bytes:
        return memoryview(bytearray())
    return memoryview((ctypes.c_ubyte * size_bytes).from_address(address)).cast("B")


def _seeded(info: TensorInfo, generator: random.Random) -> bytes:
    if info.dtype in ("int4", "int8", "uint8", "int16", "uint16"):
        return generator.randbytes(info.size_bytes)
    # Random bits would make NaNs and denormals, which change the time. Wide integers are mostly indices,
    # counts or divisors, for which 1 is the safest value.
    if info.dtype in _FLOAT_CODES:
        values = [generator.random() for _ in range(min(info.size_bytes, _RANDOM_FLOATS))]
        block = struct.pack(f"{len(values)}{_FLOAT_CODES[info.dtype]}", *values)
    elif info.dtype in _WIDE_INTEGER_CODES:
        block = struct.pack(_WIDE_INTEGER_CODES[info.dtype], 1)
    else:
        block = b"\0"
    return (block * (info.size_bytes // len(block) + 1))[: info.size_bytes]
