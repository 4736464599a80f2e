"""Judges whether an accelerator's outputs are the CPU's."""

import math
from typing import Any

from npuscope.errors import InputError
from npuscope.graph.model import Graph
from npuscope.measure.pipeline.heads import DETECTORS, Head
from npuscope.measure.pipeline.inputs import describe, scale_of
from npuscope.measure.pipeline.scores import Scores
from npuscope.profile import Notice

# Integer kernels round differently from one another, so right outputs are close rather than equal.
MIN_SIMILARITY = 0.8
MIN_AGREEMENT = 0.75
_CONFIDENT_SCORE = 0.5
_SAME_OBJECT_IOU = 0.5
_NUMERIC = ("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")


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
        ("inputs", _inputs(graph) == _inputs(plain)),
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


def judge(comparison: dict[str, Any], graph: Graph, head: Head) -> Scores:
    outputs = comparison["outputs"]
    worst = min(outputs, key=_similarity)
    similarity = _similarity(worst)
    accuracy: dict[str, float | None] = {
        "verify_similarity": similarity,
        "verify_max_error": max(each["max_error"] for each in outputs) if worst["comparable"] else None,
    }
    agreement = _agreement(comparison["answers"], head)
    if agreement is not None:
        accuracy["verify_agreement"] = agreement
    causes = []
    if similarity < MIN_SIMILARITY:
        name = graph.main.outputs[worst["position"]].name
        causes.append(f"output {name!r} has a similarity of {similarity:.2f}, below {MIN_SIMILARITY}")
    if agreement is not None and agreement < MIN_AGREEMENT:
        causes.append(f"only {agreement:.0%} of the answers agree")
    scores = Scores({"verify_passed": float(not causes), **accuracy}, worst["inputs"])
    if causes:
        message = f"The outputs differ from the CPU's: {' and '.join(causes)}. Do not trust this run's speed."
        scores.warnings.append(Notice(code="outputs_differ", message=message))
    elif not any(each["trusted_squares"] for each in outputs):
        scores.accuracy["verify_passed"] = None
        message = "Every output was zero on both sides, which proves nothing. Verify with --images DIR."
        scores.warnings.append(Notice(code="verification_empty", message=message))
    return scores


def _inputs(graph: Graph) -> list[tuple[Any, ...]]:
    return [(tensor.elements, tensor.dtype, scale_of(tensor)) for tensor in graph.main.inputs]


def _similarity(sums: dict[str, Any]) -> float:
    """One less the size of the difference over that of the output. Unlike a cosine, it sees a wrong scale."""
    if not sums["comparable"]:
        return 0.0
    size = max(sums["tested_squares"], sums["trusted_squares"])
    return max(0.0, 1 - math.sqrt(sums["error_squares"] / size)) if size else 1.0


def _agreement(answers: list[list[Any]], head: Head) -> float | None:
    """The share of one side's clear answers that the other side gives too."""
    agreed: list[bool] = []
    for tested, trusted in answers:
        for one, other in ((tested, trusted), (trusted, tested)):
            if head.kind == "classifier":
                agreed.append(one[0] == other[0])
            elif head.kind in DETECTORS:
                confident = [row for row in one if row[1] >= _CONFIDENT_SCORE]
                agreed += [any(_same_object(row, rival) for rival in other) for row in confident]
    return sum(agreed) / len(agreed) if agreed else None


def _same_object(a: list[float], b: list[float]) -> bool:
    shared = max(0, min(a[4], b[4]) - max(a[2], b[2])) * max(0, min(a[5], b[5]) - max(a[3], b[3]))
    joined = sum((box[4] - box[2]) * (box[5] - box[3]) for box in (a, b)) - shared
    return a[0] == b[0] and shared >= _SAME_OBJECT_IOU * joined
