"""Reads FlatBuffers tables with every offset checked, which the generated Python classes do not do."""

import struct
from typing import Any

# Tables may all point at one huge vector, so the decoding work is bounded as a whole and not by vector.
_MAX_ITEMS = 12_000_000
_BYTES_PER_ITEM = 16
_SLOTS = 20

_u32 = struct.Struct("<I").unpack_from
_i32 = struct.Struct("<i").unpack_from
_SCALARS = {code: struct.Struct("<" + code) for code in "bBhHiIqQf"}


class DamageError(Exception):
    """The file breaks the format. The message is a clause that says where."""


class OverrunError(DamageError):
    """Something lies past the end of the file."""


class Flat:
    """One flatbuffer, and the decoding work that it may still cost."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.view = memoryview(data)
        self._items_left = min(len(data) + 100_000, _MAX_ITEMS)
        self._vtables: dict[int, tuple[int, tuple[int, ...]]] = {}

    def root(self) -> "Table":
        self.require(0, 8)
        return self.table(_u32(self.data, 0)[0])

    def require(self, position: int, size: int, alignment: int = 1) -> None:
        if position < 0 or position % alignment:
            raise DamageError("an offset is not valid")
        if position + size > len(self.data):
            raise OverrunError(f"it has {len(self.data):,} bytes but refers to byte {position + size:,}")

    def spend(self, items: int) -> None:
        self._items_left -= items
        if self._items_left < 0:
            raise DamageError("its tables describe more than a model of this size can hold")

    def copy(self, view: memoryview) -> bytes:
        self.spend(len(view) // _BYTES_PER_ITEM)
        return bytes(view)

    def span(self, position: int, size: int) -> memoryview:
        self.require(position, size)
        return self.view[position : position + size]

    def table(self, position: int) -> "Table":
        self.require(position, 4, 4)
        vtable = position - _i32(self.data, position)[0]
        size, slots = self._vtables.get(vtable) or self._vtable(vtable)
        self.require(position, size)
        return Table(self, position, size, slots)

    def _vtable(self, position: int) -> tuple[int, tuple[int, ...]]:
        self.require(position, 4, 2)
        own_size, size = struct.unpack_from("<HH", self.data, position)
        self.require(position, own_size)
        count = min(own_size // 2 - 2, _SLOTS)
        if count < 0 or own_size % 2:
            raise DamageError("a table's layout is not valid")
        self.spend(_SLOTS)
        slots = struct.unpack_from(f"<{count}H", self.data, position + 4)
        if any(slot and not 4 <= slot < size for slot in slots):
            raise DamageError("a field lies outside its table")
        layout = self._vtables[position] = size, slots + (0,) * (_SLOTS - count)
        return layout


class Table:
    """One table. A field is named by its slot, which is its place in the schema."""

    __slots__ = ("flat", "position", "size", "slots")

    def __init__(self, flat: Flat, position: int, size: int, slots: tuple[int, ...]) -> None:
        self.flat, self.position, self.size, self.slots = flat, position, size, slots

    def integer(self, slot: int, code: str, default: int = 0) -> int:
        """A field of the `struct` type `code`."""
        if not (offset := self.slots[slot]):
            return default
        scalar = _SCALARS[code]
        if offset + scalar.size > self.size or (self.position + offset) % min(scalar.size, 4):
            raise DamageError("a field lies outside its table")
        value: int = scalar.unpack_from(self.flat.data, self.position + offset)[0]
        return value

    def table(self, slot: int) -> "Table | None":
        return self.flat.table(self._follow(slot)) if self.slots[slot] else None

    def vector(self, slot: int, item_bytes: int) -> tuple[int, int]:
        """Where a vector's items start, and how many there are."""
        if not self.slots[slot]:
            return 0, 0
        position = self._follow(slot)
        self.flat.require(position, 4, 4)
        count = _u32(self.flat.data, position)[0]
        self.flat.require(position + 4, count * item_bytes)
        return position + 4, count

    def length(self, slot: int) -> int:
        """The length of a vector of tables, or of 4-byte numbers."""
        return self.vector(slot, 4)[1]

    def numbers(self, slot: int, code: str = "i") -> tuple[Any, ...]:
        start, count = self.vector(slot, _SCALARS[code].size)
        if not count:
            return ()
        self.flat.spend(count)
        return struct.unpack_from(f"<{count}{code}", self.flat.data, start)

    def tables(self, slot: int) -> list["Table"]:
        start, count = self.vector(slot, 4)
        self.flat.spend(4 * count)
        offsets = struct.unpack_from(f"<{count}I", self.flat.data, start)
        return [self.flat.table(start + 4 * at + offset) for at, offset in enumerate(offsets)]

    def blob(self, slot: int) -> memoryview:
        start, count = self.vector(slot, 1)
        return self.flat.view[start : start + count]

    def text(self, slot: int) -> str:
        if not self.slots[slot]:
            return ""
        start, count = self.vector(slot, 1)
        self.flat.require(start, count + 1)
        if self.flat.data[start + count]:
            raise DamageError("a name has no end mark")
        self.flat.spend(count // _BYTES_PER_ITEM)
        return self.flat.data[start : start + count].decode(errors="replace")

    def _follow(self, slot: int) -> int:
        if not (offset := self.integer(slot, "I")):
            raise DamageError("an offset is not valid")
        return self.position + self.slots[slot] + offset
