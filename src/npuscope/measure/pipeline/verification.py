"""Judges whether an accelerator's outputs are the CPU's."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from npuscope.errors import InputError
from npuscope.graph.edits.trim import Parts, converter
from npuscope.graph.model import Graph, Tensor
from npuscope.graph.writer import write_graph
from npuscope.measure.pipeline.folder import listed
from npuscope.measure.pipeline.heads import DETECTORS, Head
from npuscope.measure.pipeline.inputs import describe, scale_of
from npuscope.measure.pipeline.scores import Scores
from npuscope.profile import Notice

# Integer kernels round differently from one another, so right outputs are close rather than equal.
MIN_SIMILARITY = 0.8
MIN_AGREEMENT = 0.75
# Where the CPU's two sets of kernels differ more than that, an NPU may differ this many times as much.
_LEEWAY = 1.5
_MEANINGLESS_SIMILARITY = 0.2
# A change from one input to the next that rounding cannot hide.
_CLEAR_CHANGE_STEPS, _CLEAR_CHANGE_SHARE = 4, 0.02
_CONFIDENT_SCORE = 0.5
_SAME_OBJECT_IOU = 0.5
_NUMERIC = ("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")


def reference_parts(parts: Parts, reference: Graph | None) -> Parts:
    """For a trimmed model, the reference is the whole original, or is trimmed alike."""
    model, first, last = parts.model, parts.chain[0], parts.chain[-1]
    if reference is None or not parts.chain[1:] or _ends(reference) == _ends(model):
        return replace(parts, model=choose_reference(model, reference))
    inputs, head = first.main.inputs, None
    if [each.shape for each in inputs] == [each.shape for each in reference.main.inputs]:
        if _formats(inputs) != _formats(reference.main.inputs):
            head = converter(reference, inputs)
            head = replace(head, data=write_graph(head))
        inputs = reference.main.inputs
    whole = Graph(model.name, (replace(last.main, inputs=inputs),))
    return Parts(choose_reference(whole, reference), head)


def _formats(tensors: Iterable[Tensor]) -> list[tuple[int, str, tuple[float, int]]]:
    return [(each.elements, each.dtype, scale_of(each)) for each in tensors]


def _ends(graph: Graph) -> list[tuple[int, str, tuple[float, int]]]:
    return _formats(graph.main.inputs + graph.main.outputs)


def choose_reference(graph: Graph, reference: Graph | None) -> Graph:
    """The model that the CPU runs, which must take and give the same tensors."""
    plain = reference or graph
    if plain.compilation:
        raise InputError(
            f"{plain.name} is compiled for an NPU, so the CPU cannot run it to compare.\n"
            "Give the model that it was compiled from with --reference MODEL."
        )
    ours, theirs = graph.main, plain.main
    for side, same in (
        ("inputs", _formats(ours.inputs) == _formats(theirs.inputs)),
        ("outputs", [t.elements for t in ours.outputs] == [t.elements for t in theirs.outputs]),
    ):
        if not same:
            raise InputError(
                f"The {side} of {plain.name} ({describe(getattr(theirs, side))}) differ from those of "
                f"{graph.name} ({describe(getattr(ours, side))}) in shape, type or scale.\n"
                "Give --reference the very model that was compiled."
            )
    return plain


def compared_outputs(graph: Graph, head: Head) -> list[int]:
    # An SSD sorts its boxes by score, so the least change of a score moves whole rows.
    if head.kind == "ssd":
        return [head.positions["scores"]]
    positions = [
        position
        for position, tensor in enumerate(graph.main.outputs)
        if tensor.dtype in (*_NUMERIC, "float16", "float32", "float64")
    ]
    if not positions:
        raise InputError(f"{graph.name} gives no numbers to compare. Leave out --verify.")
    return positions


def score_comparison(comparison: dict[str, Any], graph: Graph, head: Head) -> Scores:
    outputs = comparison["outputs"]
    similarities, causes, undecided = [], [], []
    for output in outputs:
        tensor, found = graph.main.outputs[output["position"]], output["found"]
        similarities.append(similarity := _similarity(found, head))
        least = min(MIN_SIMILARITY, 1 - _LEEWAY * (1 - _similarity(output["usual"], head)))
        step = scale_of(tensor)[0] if tensor.quantisation and not tensor.is_float else 0
        if _is_stuck(found, output["usual"], step):
            causes.append(f"output {tensor.name!r} is the same for every input")
            continue
        if similarity >= MIN_SIMILARITY or (found["comparable"] and found["max_error"] < 1.5 * step):
            continue
        if least < _MEANINGLESS_SIMILARITY:
            undecided.append(tensor.name)
        elif similarity < least:
            causes.append(f"output {tensor.name!r} has a similarity of {similarity:.3f}, below {least:.3f}")
    agreement = _agreement(comparison["answers"], head)
    # A detector's output is mostly coordinates, among which wrong scores would be lost.
    if head.kind in DETECTORS and agreement is not None and agreement < MIN_AGREEMENT:
        causes.append(f"only {agreement:.0%} of the detections agree")

    sums = [output["found"] for output in outputs]
    if not any(any(each["squares"]) for each in sums):
        undecided = [graph.main.outputs[output["position"]].name for output in outputs]
    accuracy = {
        "verify_passed": 0.0 if causes else None if undecided else 1.0,
        "verify_similarity": min(similarities),
        "verify_max_error": max(each["max_error"] for each in sums)
        if all(each["comparable"] for each in sums)
        else None,
    }
    if agreement is not None:
        accuracy["verify_agreement"] = agreement
    scores = Scores(accuracy, sums[0]["inputs"])
    if causes:
        message = f"The outputs differ from the CPU's: {listed(causes)}. Do not trust this run's speed."
        scores.warnings.append(Notice(code="outputs_differ", message=message))
    elif undecided:
        message = (
            f"These inputs prove nothing about {listed(undecided)}: all is zero, or even the CPU's own "
            "kernels disagree. Verify with --images that suit the model."
        )
        scores.warnings.append(Notice(code="outputs_undecided", message=message))
    return scores


def _is_stuck(found: dict[str, Any], usual: dict[str, Any], step: float) -> bool:
    """Much of some outputs, such as YOLO's grid, is constant, so even a dead NPU would come out similar."""
    clear_change = max(_CLEAR_CHANGE_STEPS * step, _CLEAR_CHANGE_SHARE * usual["largest"])
    return not found["changes"][0] and min(usual["changes"]) > clear_change


def _similarity(sums: dict[str, Any], head: Head) -> float:
    """1 - |difference| / |output|, with Euclidean lengths. Unlike a cosine, it sees a wrong scale."""
    if not sums["comparable"] or not sums["error_squares"]:
        return float(sums["comparable"])
    sizes = sums["squares"]
    # Only how a classifier's scores differ from one another says anything.
    if head.kind == "classifier":
        sizes = [size - total**2 / sums["values"] for size, total in zip(sizes, sums["sums"], strict=True)]
    return 1 - math.sqrt(sums["error_squares"] / max(*sizes, sums["error_squares"]))


def _agreement(answers: list[list[Any]], head: Head) -> float | None:
    agreed = [each for tested, trusted in answers for each in agreeing(tested, trusted, head.kind)]
    return sum(agreed) / len(agreed) if agreed else None


def agreeing(tested: list[Any], trusted: list[Any], kind: str) -> list[bool]:
    """For each clear answer of either side, whether the other side gives it too."""
    agreed: list[bool] = []
    for one, other in ((tested, trusted), (trusted, tested)):
        if kind == "classifier":
            agreed.append(one[0] == other[0])
        elif kind in DETECTORS:
            confident = [row for row in one if row[1] >= _CONFIDENT_SCORE]
            agreed += [any(_same_object(row, rival) for rival in other) for row in confident]
    return agreed


def _same_object(a: list[float], b: list[float]) -> bool:
    shared = max(0, min(a[4], b[4]) - max(a[2], b[2])) * max(0, min(a[5], b[5]) - max(a[3], b[3]))
    joined = sum((box[4] - box[2]) * (box[5] - box[3]) for box in (a, b)) - shared
    return a[0] == b[0] and shared >= _SAME_OBJECT_IOU * joined
