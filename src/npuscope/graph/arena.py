"""The head of TFLite Micro's tensor arena, where activations and scratch buffers live."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np

from npuscope.graph.control import callees
from npuscope.graph.kernel_memory import scratch_bytes
from npuscope.graph.memo import remembered
from npuscope.graph.model import Graph, Operator, Subgraph, Tensor
from npuscope.graph.planner import align, plan_offsets
from npuscope.profile import ArenaMap, Buffer, LiveTensor

OFFLINE_PLAN = "OfflineMemoryAllocation"

_NEVER = -1
_LISTED_TENSORS = 100
_MAPPED_BUFFERS = 500

Scratch = Callable[[Operator], list[int]]
"""The sizes of the buffers that a kernel asks for."""


@dataclass(frozen=True)
class ArenaPlan:
    head_bytes: int
    """Activations and scratch buffers, exactly as TFLite Micro plans them."""
    live_bytes: list[int]
    """What is in use while each operator of the main subgraph runs."""
    peak_tensors: list[LiveTensor]
    """The buffers in use at the peak, largest first."""
    _lives: "list[_Life]" = field(repr=False)
    _ends: list[int] = field(repr=False)
    """The last step of each operator of the main subgraph."""

    def map(self) -> ArenaMap:
        def operator(step: int) -> int:
            return min(bisect_left(self._ends, step), len(self._ends) - 1)

        buffers = [
            Buffer(
                name=life.name.partition(";")[0],
                offset=life.offset or 0,
                bytes=life.size_bytes,
                first=operator(life.first),
                last=operator(life.last),
                scratch=life.is_scratch,
            )
            for life in sorted(self._lives, key=lambda life: -life.size_bytes)[:_MAPPED_BUFFERS]
        ]
        return ArenaMap(bytes=self.head_bytes, buffers=buffers, omitted=len(self._lives) - len(buffers))


@dataclass(slots=True)
class _Life:
    name: str
    size_bytes: int
    shape: tuple[int, ...] = ()
    first: int = _NEVER
    last: int = _NEVER
    offset: int | None = None
    is_scratch: bool = False


@remembered
def plan_arena(graph: Graph, scratch: Scratch = scratch_bytes) -> ArenaPlan:
    walk = _Walk(graph, scratch)
    lives = [life for life in walk.lives() if life.size_bytes]
    fixed = {at: life.offset for at, life in enumerate(lives) if life.offset is not None}
    changes = [0] * (walk.step + 2)
    lives_in_use = [life for life in lives if life.last != _NEVER]
    for life in lives_in_use:
        changes[max(life.first, 0)] += life.size_bytes
        changes[life.last + 1] -= life.size_bytes
    in_use = list(accumulate(changes))
    live_bytes = [max(in_use[first : last + 1]) for first, last in walk.main_spans]
    fullest = max(live_bytes)
    peak = in_use.index(fullest, walk.main_spans[live_bytes.index(fullest)][0])
    at_peak = [life for life in lives_in_use if life.first <= peak <= life.last]
    at_peak.sort(key=lambda life: -life.size_bytes)
    offsets = plan_offsets([(life.size_bytes, life.first, life.last) for life in lives], fixed=fixed)
    for life, offset in zip(lives, offsets, strict=True):
        life.offset = offset
    return ArenaPlan(
        head_bytes=max(((life.offset or 0) + align(life.size_bytes) for life in lives), default=0),
        live_bytes=live_bytes,
        peak_tensors=[
            LiveTensor(
                name=f"{life.name} (scratch)" if life.is_scratch else life.name,
                bytes=life.size_bytes,
                shape=list(life.shape),
            )
            for life in at_peak[:_LISTED_TENSORS]
        ],
        _lives=lives_in_use,
        _ends=[last for _, last in walk.main_spans],
    )


class _Walk:
    """Finds when each buffer is in use. Every operator is a step, and so is entering a subgraph."""

    def __init__(self, graph: Graph, scratch: Scratch) -> None:
        self._graph = graph
        offsets = iter(_offline_offsets(graph))
        self._tensors = [
            [_life(tensor, subgraph, next(offsets, _NEVER)) for tensor in subgraph.tensors]
            for subgraph in graph.subgraphs
        ]
        self._scratch = [
            [[_Life(operator.name, size, is_scratch=True) for size in scratch(operator)] for operator in each]
            for each in (subgraph.operators for subgraph in graph.subgraphs)
        ]
        self.step = 0
        self.main_spans: list[tuple[int, int]] = []
        self._visit(0)

    def lives(self) -> list[_Life]:
        """In the planner's order, which settles ties."""
        scratch = [life for subgraph in self._scratch for requests in subgraph for life in requests]
        return [life for subgraph in self._tensors for life in subgraph] + scratch

    def _visit(self, index: int) -> None:
        subgraph, lives = self._graph.subgraphs[index], self._tensors[index]
        self._use([lives[tensor.index] for tensor in subgraph.inputs], self.step)
        for operator, scratch in zip(subgraph.operators, self._scratch[index], strict=True):
            self.step += 1
            start = self.step
            for callee in callees(operator):
                self.step += 1
                self._visit(callee)
            self._use([lives[tensor.index] for tensor in operator.given_inputs], _NEVER)
            self._use([lives[tensor.index] for tensor in operator.outputs] + scratch, start)
            if index == 0:
                self.main_spans.append((start, self.step))
        self._use([lives[tensor.index] for tensor in subgraph.outputs], self.step)

    def _use(self, lives: list[_Life], created: int) -> None:
        for life in lives:
            life.last = self.step
            if life.first == _NEVER:
                life.first = created


def _life(tensor: Tensor, subgraph: Subgraph, offset: int) -> _Life:
    size = tensor.size_bytes
    if tensor.dtype == "int4":  # unpacked
        size = tensor.elements
    elif tensor.dtype == "resource" and tensor in subgraph.inputs:  # elsewhere it is its kernel's own state
        size = 4 * tensor.elements
    if (tensor.is_constant or tensor.is_variable) and not (tensor.is_variable and offset >= 0):
        size = 0
    return _Life(tensor.name, size, tensor.shape, offset=offset if offset >= 0 else None)


def _offline_offsets(graph: Graph) -> list[int]:
    """The offset that a tool chose for each tensor of every subgraph in turn, or -1."""
    plan = graph.metadata.get(OFFLINE_PLAN, b"")
    count = sum(len(subgraph.tensors) for subgraph in graph.subgraphs)
    words: list[int] = np.frombuffer(plan, "<i4", min(len(plan) // 4, 3 + count)).tolist()
    return words[3:] if words[2:3] == [count] else []
