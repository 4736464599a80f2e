"""Turns the tables of a `.tflite` file into a graph. Slot numbers are those of the TFLite schema."""

import hashlib
import math
import struct
from typing import Any

from npuscope.errors import InputError
from npuscope.graph import schema
from npuscope.graph.compiled import find_compilation
from npuscope.graph.flat import DamageError, Flat, Table
from npuscope.graph.model import TYPE_BITS, Graph, Operator, Quantisation, Signature, Subgraph, Tensor
from npuscope.graph.packed import has_archive

MAX_OPERATORS = 50_000
MAX_TENSORS = 500_000
MAX_RANK = 16
MAX_ELEMENTS = 1 << 40

_COUNTED_LISTS = {1: "operator codes", 2: "subgraphs", 6: "metadata entries", 7: "signatures"}
_CUSTOM = schema.OPERATOR_CODES["CUSTOM"]
# What the generated classes raise when they are led outside the file.
_SCHEMA_ERRORS = (struct.error, TypeError, ValueError, IndexError, OverflowError)


def decode(data: bytes, name: str) -> Graph:
    """Raises `DamageError` for a file that breaks the format, and `InputError` for one past a limit."""
    return _Decoder(data, name).graph()


class _Decoder:
    def __init__(self, data: bytes, name: str) -> None:
        self._flat = Flat(data)
        self._name = name
        self._root = self._flat.root()
        self._buffers: list[memoryview] = []
        self._appended: set[int] = set()
        self._unmodelled: set[str] = set()
        self._codes: list[tuple[str, bool, int]] = []
        self._known_options: dict[tuple[str, tuple[int, ...], bytes], dict[str, Any]] = {}

    def graph(self) -> Graph:
        root, data = self._root, self._flat.data
        if (version := root.integer(0, "I")) != schema.VERSION:
            raise DamageError(f"its schema version is {version}, not {schema.VERSION}")
        for slot, what in _COUNTED_LISTS.items():
            self._limit(root.length(slot), MAX_OPERATORS, what)
        tables = root.tables(2)
        if not tables:
            raise DamageError("it holds no graph")
        self._limit(sum(table.length(3) for table in tables), MAX_OPERATORS, "operators")
        self._limit(sum(table.length(0) for table in tables), MAX_TENSORS, "tensors")
        self._limit(root.length(4), MAX_TENSORS + MAX_OPERATORS, "buffers")
        buffers = root.tables(4)
        self._buffers = [self._content(table, 0, 1, 2) for table in buffers]
        self._appended = {at for at, table in enumerate(buffers) if table.integer(1, "Q") > 1}
        self._codes = [_operator_code(table) for table in root.tables(1)]
        subgraphs = tuple(self._subgraph(table) for table in tables)
        root.length(5)
        description = root.text(3)
        metadata: dict[str, bytes | memoryview] = {
            entry.text(0): self._buffer(entry.integer(1, "I")) for entry in root.tables(6)
        }
        return Graph(
            name=self._name,
            subgraphs=subgraphs,
            data=data,
            sha256=hashlib.sha256(data).hexdigest(),
            size_bytes=len(data),
            description=description,
            metadata=metadata,
            signatures=dict(_signature(table, subgraphs) for table in root.tables(7)),
            archive=data if has_archive(data) else b"",
            unmodelled=frozenset(self._unmodelled),
            compilation=find_compilation(subgraphs, description, metadata),
        )

    def _limit(self, count: int, limit: int, what: str) -> None:
        if count > limit:
            raise InputError(
                f"{self._name} has {count:,} {what}, and the limit is {limit:,}. Profile it in parts."
            )

    def _content(self, table: Table, inline: int, offset: int, size: int) -> memoryview:
        """Bytes that are stored in the table or, with an offset above 1, after the flatbuffer."""
        position = table.integer(offset, "Q")
        return self._flat.span(position, table.integer(size, "Q")) if position > 1 else table.blob(inline)

    def _buffer(self, index: int) -> memoryview:
        if index >= len(self._buffers):
            if index:
                raise DamageError(f"it refers to buffer {index} but has {len(self._buffers)}")
            return self._flat.view[:0]
        return self._buffers[index]

    def _subgraph(self, table: Table) -> Subgraph:
        tensors = tuple(self._tensor(index, entry) for index, entry in enumerate(table.tables(0)))
        return Subgraph(
            name=table.text(4),
            tensors=tensors,
            operators=tuple(self._operator(at, entry, tensors) for at, entry in enumerate(table.tables(3))),
            inputs=_pick(tensors, table.numbers(1)),
            outputs=_pick(tensors, table.numbers(2)),
        )

    def _tensor(self, index: int, table: Table) -> Tensor:
        if max(table.length(0), table.length(7)) > MAX_RANK:
            raise DamageError(f"tensor {index} has more than {MAX_RANK} dimensions")
        shape, signature = table.numbers(0), table.numbers(7)
        if -1 in shape:  # converters other than TensorFlow's leave an open dimension in the shape itself
            signature, shape = shape, tuple(1 if size == -1 else size for size in shape)
        if min(shape, default=0) < 0 or math.prod(size or 1 for size in shape) > MAX_ELEMENTS:
            raise DamageError(f"tensor {index} has the impossible shape {list(shape)}")
        if signature and (len(signature) != len(shape) or min(signature) < -1):
            raise DamageError(f"the shape of tensor {index} disagrees with its signature")
        dtype = schema.TYPE_NAMES.get(table.integer(1, "b"), "")
        if dtype not in TYPE_BITS:
            raise DamageError(f"tensor {index} has the unknown type {table.integer(1, 'b')}")
        if table.integer(10, "I"):
            raise InputError(f"{self._name} keeps its weights in another file. Export it as one file.")
        buffer = table.integer(2, "I")
        data = self._buffer(buffer)
        quantisation, sparsity = table.table(4), table.table(6)
        if table.tables(9):
            self._unmodelled.add("variant tensors")
        if quantisation and quantisation.table(5):
            self._unmodelled.add("blockwise or custom quantisation")
        return Tensor(
            index=index,
            name=table.text(3),
            shape=shape,
            dtype=dtype,
            quantisation=_quantisation(index, quantisation) if quantisation else None,
            data=data if len(data) else None,
            buffer=buffer if len(data) else 0,
            is_appended=buffer in self._appended,
            signature=signature if -1 in signature else None,
            is_variable=bool(table.integer(5, "B")),
            sparsity=self._sparsity(sparsity) if sparsity else None,
        )

    def _sparsity(self, table: Table) -> Any:
        self._flat.spend(table.length(0) + table.length(1))
        for dimension in table.tables(2):
            self._flat.spend(16)
            for kind_slot in (2, 4):
                item_bytes = {1: 4, 2: 2}.get(dimension.integer(kind_slot, "B"), 1)
                if values := dimension.table(kind_slot + 1):
                    values.vector(0, item_bytes)
        return self._unpack("SparsityParameters", table)

    def _unpack(self, kind: str, table: Table) -> Any:
        try:
            return getattr(schema.classes, kind + "T").InitFromBuf(self._flat.data, table.position)
        except _SCHEMA_ERRORS:
            raise DamageError(f"a table of {kind} is not valid") from None

    def _operator(self, index: int, table: Table, tensors: tuple[Tensor, ...]) -> Operator:
        code = table.integer(0, "I")
        if code >= len(self._codes):
            raise DamageError(f"operator {index} has code {code}, of {len(self._codes)} in the file")
        op, is_custom, version = self._codes[code]
        inputs = table.numbers(1)
        given = iter(_pick(tensors, tuple(number for number in inputs if number != -1)))
        options_type, options = self._options(table)
        table.blob(7)
        return Operator(
            index=index,
            op=op,
            inputs=tuple(None if number == -1 else next(given) for number in inputs),
            outputs=_pick(tensors, table.numbers(2)),
            options=options,
            options_type=options_type,
            is_custom=is_custom,
            custom_options=self._flat.copy(self._content(table, 5, 9, 10)),
            version=version,
            intermediates=_pick(tensors, table.numbers(8)),
        )

    def _options(self, operator: Table) -> tuple[str | None, dict[str, Any]]:
        for names, slot in zip(schema.OPTIONS_NAMES, (3, 11), strict=True):
            kind, table = names.get(operator.integer(slot, "B"), "NONE"), operator.table(slot + 1)
            if table and kind != "NONE":
                return kind, dict(self._option_values(kind, table))
            if table and operator.integer(slot, "B"):
                self._unmodelled.add("options that are newer than this release")
        return None, {}

    def _option_values(self, kind: str, table: Table) -> dict[str, Any]:
        # The generated classes are slow, and a model repeats the same few options.
        key = kind, table.slots, self._flat.copy(self._flat.span(table.position + 4, max(table.size - 4, 0)))
        if key in self._known_options:
            return self._known_options[key]
        values: dict[str, Any] = vars(self._unpack(kind, table))
        self_contained = True
        for field, value in values.items():
            if hasattr(value, "__len__"):
                self._flat.spend(len(value))
                values[field] = value if isinstance(value, bytes) else tuple(value.tolist())
                self_contained = False
        if self_contained:
            self._known_options[key] = values
        return values


def _pick(tensors: tuple[Tensor, ...], indices: tuple[int, ...]) -> tuple[Tensor, ...]:
    for index in indices:
        if not 0 <= index < len(tensors):
            raise DamageError(f"it refers to tensor {index} but has {len(tensors)}")
    return tuple([tensors[index] for index in indices])


def _operator_code(table: Table) -> tuple[str, bool, int]:
    # Codes up to 127 are also, or in old files only, in a byte-wide field.
    code, custom = max(table.integer(0, "b"), table.integer(3, "i")), table.text(1)
    if code < 0:
        raise DamageError(f"it has the operator code {code}")
    name = schema.OPERATOR_NAMES.get(code, f"{schema.UNKNOWN_PREFIX}{code}")
    if code == _CUSTOM and custom:
        # A custom operator must not pass for the builtin of the same name.
        name = schema.CUSTOM_PREFIX + custom if custom in schema.OPERATOR_CODES else custom
    return name, code == _CUSTOM, table.integer(2, "i", 1)


def _quantisation(index: int, table: Table) -> Quantisation | None:
    table.length(0), table.length(1)  # unused, but they must lie inside the file
    scales, zero_points = table.numbers(2, "f"), table.numbers(3, "q")
    if not scales:
        return None
    if len(zero_points) <= 1:
        zero_points = (zero_points or (0,)) * len(scales)
    if len(zero_points) != len(scales) or not math.isfinite(sum(scales)) or min(scales) < 0:
        raise DamageError(f"the quantisation of tensor {index} is not valid")
    return Quantisation(scales, zero_points, table.integer(6, "i"))


def _signature(table: Table, subgraphs: tuple[Subgraph, ...]) -> tuple[str, Signature]:
    index = table.integer(4, "I")
    if index >= len(subgraphs):
        raise DamageError(f"a signature refers to subgraph {index} but there are {len(subgraphs)}")
    subgraph = subgraphs[index]

    def positions(slot: int, ends: tuple[Tensor, ...]) -> dict[str, int]:
        places = {tensor: at for at, tensor in enumerate(ends)}
        named = {
            entry.text(0): _pick(subgraph.tensors, (entry.integer(1, "I"),))[0]
            for entry in table.tables(slot)
        }
        return {name: places[tensor] for name, tensor in named.items() if tensor in places}

    return table.text(2), Signature(index, positions(0, subgraph.inputs), positions(1, subgraph.outputs))
