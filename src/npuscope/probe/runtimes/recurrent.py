"""Finds the parts of a model file that only an LSTM, an RNN or an SVDF has: variable and intermediate tensors."""

from __future__ import annotations

import struct
from typing import Any

# The numbers of these fields in TFLite's schema.fbs.
_SUBGRAPHS = 2
_TENSORS, _OPERATORS = 0, 3
_IS_VARIABLE = 5
_INTERMEDIATES = 8


def recurrent_bytes(model: Any) -> dict[int, int]:
    """By position, each byte that marks a tensor as variable or counts an operator's intermediates."""

    def read(code: str, position: int) -> int:
        return int(struct.unpack_from(code, model, position)[0])

    def follow(position: int) -> int:
        return position + read("<I", position)

    def field(table: int, number: int) -> int | None:
        vtable, slot = table - read("<i", table), 4 + 2 * number
        offset = read("<H", vtable + slot) if slot < read("<H", vtable) else 0
        return table + offset if offset else None

    def tables(table: int, number: int) -> list[int]:
        position = field(table, number)
        if position is None:
            return []
        vector = follow(position)
        return [follow(vector + 4 + 4 * index) for index in range(read("<I", vector))]

    positions: list[int | None] = []
    try:
        for subgraph in tables(follow(0), _SUBGRAPHS):
            positions += (field(tensor, _IS_VARIABLE) for tensor in tables(subgraph, _TENSORS))
            lists = (field(operator, _INTERMEDIATES) for operator in tables(subgraph, _OPERATORS))
            positions += (follow(each) for each in lists if each)
        return {position: read("B", position) for position in positions if position and read("B", position)}
    except struct.error:  # a damaged file is the runtime's to refuse
        return {}
