"""Mends what a chip's runtime refuses. The runtime's own rules say whether an edit has mended it."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from npuscope.estimators.refusal import Refusal
from npuscope.estimators.runnable import refusals
from npuscope.graph.edits.constants import (
    unsettled,
    with_constant_shapes,
    with_int32_indices,
    with_valid_axes,
)
from npuscope.graph.edits.quantisable import can_quantise
from npuscope.graph.edits.quantise import in_int8
from npuscope.graph.edits.rewrite import Edit, rewrite
from npuscope.graph.edits.steps import Substitute
from npuscope.graph.edits.substitutes import apart, substituted, substitutes_for
from npuscope.graph.model import Graph, Operator, Subgraph
from npuscope.graph.precision import dtype_of
from npuscope.graph.shapes import ShapeError
from npuscope.results.fit import Change
from npuscope.targets.schema import Target

SIGNED = Change(code="uint8_to_int8", message="Convert the uint8 layers to int8.", exact=False)
FIXED_SHAPES = Change(
    code="fixed_shapes", message="Fix the batch size, and make computed shapes constants.", exact=True
)
INT32_INDICES = Change(code="int32_indices", message="Use int32 for indices instead of int64.", exact=True)
_VALID_AXES = Change(code="valid_axes", message="Correct the axis of the biases' scales.", exact=True)
_INLINE = Change(code="inline_constants", message="Store the constants inside the flatbuffer.", exact=True)
# A substitute may need substitutes of its own.
_MOST_DEPTH = 3


@dataclass(frozen=True)
class Repair:
    changes: list[Change]
    edit: Edit
    """Of the graph as the repair before left it."""


def substitution(group: Sequence[Substitute]) -> Change:
    """For substitutes of one kind."""
    places = f", in {len(group)} places" if group[1:] else ""
    exact = all(each.fidelity == "exact" for each in group)
    return Change(code=group[0].code, message=f"Use {group[0].what}{places}.", exact=exact)


def refused(graph: Graph, target: Target, accelerated: Collection[int]) -> list[Refusal]:
    return refusals(graph, target, {graph.main.operators[at] for at in accelerated})


def repairs(graph: Graph, target: Target, accelerated: Collection[int]) -> Iterator[Repair]:
    """`accelerated` are the indices of the operators that an NPU runs. What has no remedy stays as it is."""
    found = refused(graph, target, accelerated)
    for subgraph in sorted({each.subgraph for each in found}):
        for attempt in _ATTEMPTS:
            operators, repair = [each.operator for each in found if each.subgraph == subgraph], None
            with suppress(ShapeError):
                repair = attempt(graph, target, subgraph, operators) if operators else None
            if repair is None:
                continue
            moved = {now for now, was in enumerate(repair.edit.origins) if was in accelerated}
            left = refused(repair.edit.graph, target, moved)
            if _causes(left) != _causes(found):
                graph, accelerated, found = repair.edit.graph, moved, left
                yield repair


def _causes(found: Sequence[Refusal]) -> list[tuple[str, str, str]]:
    return [(each.operator.op, dtype_of(each.operator), each.problem.cause) for each in found]


def _whole(change: Change, edit: Edit | None) -> Repair | None:
    return Repair([change], edit) if edit else None


def _inline(graph: Graph, _: Target, subgraph: int, operators: list[Operator]) -> Repair | None:
    old = graph.subgraphs[subgraph]
    aliases = {tensor: replace(tensor, is_appended=False) for tensor in old.tensors if tensor.is_appended}
    return _whole(
        _INLINE, rewrite(graph, old.operators, aliases=aliases, subgraph=subgraph) if aliases else None
    )


def _signed(graph: Graph, _: Target, subgraph: int, operators: list[Operator]) -> Repair | None:
    is_needed = not subgraph and any(can_quantise(each, graph.main, "uint8") for each in operators)
    return _whole(SIGNED, in_int8(graph, "uint8") if is_needed else None)


def _substituting(
    graph: Graph, target: Target, subgraph: int, operators: list[Operator], exact: bool
) -> Repair | None:
    """Exact substitutes get a step of their own, so that they can be proved to be."""
    open_sized = unsettled(graph, subgraph)
    best = [
        _mended(operator, graph.subgraphs[subgraph], graph, target, _MOST_DEPTH)
        for operator in operators
        if operator not in open_sized
    ]
    chosen = apart([each for each in best if each and (each.fidelity == "exact") == exact])
    alike: dict[str, list[Substitute]] = {}
    for substitute in chosen:
        alike.setdefault(substitute.what, []).append(substitute)
    changes = [substitution(group) for group in alike.values()]
    return Repair(changes, substituted(graph, chosen, subgraph)) if chosen else None


def _mended(
    operator: Operator, subgraph: Subgraph | None, graph: Graph, target: Target, depth: int
) -> Substitute | None:
    """The first substitute all of whose operators run, or have substitutes that do."""
    for substitute in substitutes_for(operator, subgraph, repairing=True) if depth else ():
        new = tuple(each for operators in substitute.replacements.values() for each in operators)
        alone = replace(graph, subgraphs=(Subgraph("", (), new, (), ()),))
        inner: dict[Operator, Substitute] = {}
        for refusal in refusals(alone, target):
            if (found := _mended(refusal.operator, None, graph, target, depth - 1)) is None:
                break
            inner[refusal.operator] = found
        else:
            return _nested(substitute, inner)
    return None


def _nested(outer: Substitute, inner: dict[Operator, Substitute]) -> Substitute:
    replacements = {
        old: [last for each in new for last in (inner[each].replacements[each] if each in inner else [each])]
        for old, new in outer.replacements.items()
    }
    parts = [outer, *inner.values()]
    return replace(
        outer,
        fidelity="exact" if all(each.fidelity == "exact" for each in parts) else "close",
        replacements=replacements,
        aliases={old: new for each in parts for old, new in each.aliases.items()},
    )


_ATTEMPTS: tuple[Callable[[Graph, Target, int, list[Operator]], Repair | None], ...] = (
    lambda graph, *_: _whole(_VALID_AXES, with_valid_axes(graph)),
    _inline,
    lambda graph, _, subgraph, __: _whole(FIXED_SHAPES, with_constant_shapes(graph, subgraph)),
    _signed,
    lambda graph, _, subgraph, __: _whole(INT32_INDICES, with_int32_indices(graph, subgraph)),
    partial(_substituting, exact=True),
    partial(_substituting, exact=False),
)
