"""The parts of a model, as plain values."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from npuscope.profile import ModelInfo, Notice

Shape = tuple[int, ...]

# Strings, resources and variants have no fixed size, and take no room in TFLite Micro's arena.
TYPE_BITS = {
    "bool": 8, "int2": 2, "int4": 4, "uint4": 4, "int8": 8, "uint8": 8, "int16": 16, "uint16": 16,
    "int32": 32, "uint32": 32, "int64": 64, "uint64": 64, "float8_e4m3fn": 8, "float8_e5m2": 8,
    "float16": 16, "bfloat16": 16, "float32": 32, "float64": 64, "complex64": 64, "complex128": 128,
    "string": 0, "resource": 0, "variant": 0,
}  # fmt: skip


def format_shape(shape: Sequence[int]) -> str:
    """A shape as `--input-shape` takes it, with `?` for an open dimension."""
    return "x".join("?" if size < 0 else str(size) for size in shape) or "scalar"


@dataclass(frozen=True)
class Quantisation:
    """One scale and zero point for the tensor, or one for each slice along `axis`."""

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int = 0

    @property
    def per_channel(self) -> bool:
        return len(self.scales) > 1


@dataclass(frozen=True, eq=False)
class Tensor:
    index: int
    name: str
    shape: Shape
    dtype: str
    """The schema's type name in lower case, such as `int8`."""
    quantisation: Quantisation | None = None
    data: bytes | memoryview | None = field(default=None, repr=False)
    """The content of a constant."""
    buffer: int = 0
    """The file's buffer that holds `data`, which tensors may share; 0 if it was not read from a file."""
    signature: Shape | None = None
    """The shape with -1 for each dimension that may change, if any may."""
    is_variable: bool = False
    sparsity: Any = field(default=None, repr=False)
    """The schema's `SparsityParametersT` of a sparse constant."""
    is_appended: bool = False
    """Whether the file stores `data` after its flatbuffer, as files over 2 GiB must."""

    @property
    def is_constant(self) -> bool:
        return self.data is not None

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype

    @property
    def is_per_channel(self) -> bool:
        return self.quantisation is not None and self.quantisation.per_channel

    @property
    def channels(self) -> int:
        """The size of the last axis, and at least 1."""
        return max(1, self.shape[-1]) if self.shape else 1

    @cached_property
    def elements(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def size_bytes(self) -> int:
        """The dense size, which a sparse constant's `data` falls short of."""
        return (self.elements * TYPE_BITS[self.dtype] + 7) // 8


@dataclass(frozen=True, eq=False)
class Operator:
    index: int
    op: str
    """The builtin's name (`CONV_2D`), or a custom operator's own (`NeutronGraph`)."""
    inputs: tuple[Tensor | None, ...]
    """An optional input that was left out is `None`."""
    outputs: tuple[Tensor, ...]
    options: dict[str, Any] = field(default_factory=dict)
    """The builtin options under the names of the schema's object API, such as `strideH`."""
    options_type: str | None = None
    """The schema's name for `options`, such as `Conv2DOptions`."""
    is_custom: bool = False
    custom_options: bytes = field(default=b"", repr=False)
    version: int = 1
    intermediates: tuple[Tensor, ...] = ()

    @property
    def name(self) -> str:
        """Operators have no names, so tools use that of the first output."""
        return (self.outputs[0].name if self.outputs else "") or f"{self.op}_{self.index}"

    @cached_property
    def given_inputs(self) -> tuple[Tensor, ...]:
        """Without those that were left out."""
        return tuple(filter(None, self.inputs))

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return self.given_inputs + self.outputs

    @cached_property
    def data_inputs(self) -> tuple[Tensor, ...]:
        """The inputs that are computed or supplied at run time."""
        return tuple(tensor for tensor in self.inputs if tensor and not tensor.is_constant)

    @cached_property
    def constants(self) -> tuple[Tensor, ...]:
        return tuple(tensor for tensor in self.inputs if tensor and tensor.is_constant)

    def input(self, position: int) -> Tensor | None:
        return self.inputs[position] if position < len(self.inputs) else None


@dataclass(frozen=True, eq=False)
class Subgraph:
    name: str
    tensors: tuple[Tensor, ...]
    operators: tuple[Operator, ...]
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]

    @cached_property
    def dtypes(self) -> frozenset[str]:
        return frozenset(tensor.dtype for tensor in self.tensors)

    @cached_property
    def producers(self) -> dict[int, Operator]:
        """The operator that writes each tensor, by tensor index."""
        return {tensor.index: operator for operator in self.operators for tensor in operator.outputs}

    @cached_property
    def consumers(self) -> dict[int, list[Operator]]:
        """The operators that read each tensor, by tensor index. A tensor that none reads is absent."""
        readers: dict[int, list[Operator]] = {}
        for operator in self.operators:
            for index in {tensor.index for tensor in operator.inputs if tensor}:
                readers.setdefault(index, []).append(operator)
        return readers

    def producers_for(self, operator: Operator) -> Iterator[Operator]:
        """The operators that write its inputs."""
        return filter(None, (self.producers.get(tensor.index) for tensor in operator.data_inputs))

    def consumers_of(self, operator: Operator) -> Iterator[Operator]:
        """The operators that read its outputs."""
        return (reader for tensor in operator.outputs for reader in self.consumers.get(tensor.index, ()))


@dataclass(frozen=True)
class Compilation:
    """What an NPU compiler left in its output. Unstated facts are `None`."""

    compiler: Literal["vela", "neutron"]
    version: str | None
    target: str | None
    """A target id for Neutron (`imx95`); an accelerator for Vela (`ethos-u65-256`)."""


@dataclass(frozen=True)
class Signature:
    """An entry point. It has its own names for the subgraph's inputs and outputs, which are given by position."""

    subgraph: int
    inputs: dict[str, int]
    outputs: dict[str, int]


@dataclass(frozen=True, eq=False)
class Graph:
    name: str
    subgraphs: tuple[Subgraph, ...]
    data: bytes = field(default=b"", repr=False)
    """A file that holds exactly this graph, with the shapes that it has here."""
    sha256: str = ""
    """The hash of the user's file."""
    size_bytes: int = 0
    """The size of the user's file."""
    description: str = ""
    metadata: dict[str, bytes | memoryview] = field(default_factory=dict, repr=False)
    signatures: dict[str, Signature] = field(default_factory=dict)
    archive: bytes = field(default=b"", repr=False)
    """The file as it was read, if it ends in a zip archive, where TFLite's metadata tools pack the labels."""
    unmodelled: frozenset[str] = frozenset()
    """What the file holds that the graph does not, and that writing it again would lose."""
    compilation: Compilation | None = None
    warnings: tuple[Notice, ...] = ()
    input_shapes: tuple[str, ...] = ()
    """The input sizes that the user gave, as written."""
    signature: str | None = None
    """The signature that the user chose."""
    needs_export: bool = False
    """Whether weights were made up to fill those sizes, so that the graph serves only for estimates."""

    @property
    def main(self) -> Subgraph:
        return self.subgraphs[0]

    @property
    def all_operators(self) -> list[Operator]:
        return [operator for subgraph in self.subgraphs for operator in subgraph.operators]

    @property
    def info(self) -> ModelInfo:
        return ModelInfo(name=self.name, sha256=self.sha256, size_bytes=self.size_bytes)

    @cached_property
    def weights_bytes(self) -> int:
        """The bytes of all constants, with a shared buffer counted once."""
        sizes = {
            tensor.buffer or id(tensor): len(tensor.data)
            for subgraph in self.subgraphs
            for tensor in subgraph.tensors
            if tensor.data is not None
        }
        return sum(sizes.values())
