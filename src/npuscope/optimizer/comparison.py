"""Runs two models on the same samples, and sums up how they differ."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from npuscope.graph.edits.quantise import TWIN_SUFFIX
from npuscope.graph.model import Tensor
from npuscope.graph.values import Array, real_values
from npuscope.measure.pipeline.heads import DETECTORS
from npuscope.measure.pipeline.plan import output_specs
from npuscope.measure.pipeline.scores import Prediction
from npuscope.measure.pipeline.verification import agreeing
from npuscope.optimizer.child import counting
from npuscope.optimizer.running import Runner
from npuscope.optimizer.samples import Samples, Seeded, readable
from npuscope.probe.pipeline.decoders import Decoder
from npuscope.probe.pipeline.images import ImageArea
from npuscope.results.optimization import LayerLoss, OutputError

Files = Sequence[bytes]

# A class that the original puts further behind its best than this share of its scores' span is no near tie.
_CLEAR_LEAD = 0.2
_FEW_SAMPLES = 4
_LAYERS_NAMED = 3
_STANDS_FOR_INFINITY = 1e30


class Difference:
    """Running sums over one output."""

    def __init__(self, name: str, tensor: Tensor) -> None:
        self._name, self._scale = name, None if tensor.is_float else tensor.quantisation
        self._is_index = not tensor.is_float and self._scale is None
        self._count = self._differing = 0
        self._mean = self._spread = self._squared_error = self._largest = 0.0
        self._is_comparable = True

    def add(self, before: Array, after: Array) -> None:
        if before.size != after.size:
            self._is_comparable = False
            return
        before, after = before.ravel(), after.ravel()
        unlike = (before != after) & ((before == before) | (after == after))
        self._differing += int(unlike.sum())
        before, after = (real_values(x, self._scale) if self._scale else x for x in (before, after))
        # A model may give NaN or infinity by right, but then both must.
        finite = np.isfinite(before) & np.isfinite(after)
        self._is_comparable &= not (unlike & ~finite).any()
        before = before[finite].astype(float)
        if before.size:
            errors, shift = after[finite] - before, before.mean() - self._mean
            total = self._count + before.size
            self._spread += before.var() * before.size + shift**2 * self._count * before.size / total
            self._mean, self._count = self._mean + shift * before.size / total, total
            self._squared_error += float(errors @ errors)
            self._largest = max(self._largest, float(np.abs(errors).max()))

    @property
    def is_rounding(self) -> bool:
        """Whether a quantised output is never off by more than one of its steps."""
        return self._is_comparable and self._scale is not None and self._largest < 1.5 * self._scale.scales[0]

    def result(self) -> OutputError:
        if not self._is_comparable:
            return OutputError(name=self._name, error=None, max_error=None, identical=False)
        size = self._spread or self._mean**2 * self._count or self._squared_error or 1
        error = (
            self._differing / max(self._count, 1) if self._is_index else math.sqrt(self._squared_error / size)
        )
        return OutputError(
            name=self._name, error=error, max_error=self._largest, identical=not self._differing
        )


@dataclass
class Comparison:
    outputs: list[Difference]
    samples: int = 0
    same_class: int = 0
    clear_misses: int = 0
    detections: int = 0
    same_detections: int = 0
    predictions: tuple[dict[int, Prediction], dict[int, Prediction]] = field(default_factory=lambda: ({}, {}))
    skipped: dict[int, str] = field(default_factory=dict)


def compare(
    before: Files,
    after: Files,
    samples: Samples,
    items: Sequence[int],
    decoding: dict[str, Any],
    image_size: tuple[int, int],
    *,
    keep_predictions: bool,
) -> Comparison:
    runners = Runner(before), Runner(after)
    decoders = [Decoder(decoding, output_specs(runner.graphs[-1]), image_size) for runner in runners]
    found = Comparison([Difference(each.name, each) for each in runners[0].graphs[-1].main.outputs])
    counted = counting("Comparing with the original", items)
    for item, (values, area) in readable(samples, counted, found.skipped):
        found.samples += 1
        old, new = (runner.run(values) for runner in runners)
        for difference, one, other in zip(found.outputs, old, new, strict=True):
            difference.add(one, other)
        area = area or ImageArea(0, 0, *image_size, image_size)
        answers = [
            decoder([each.tobytes() for each in outputs], area)
            for decoder, outputs in zip(decoders, (old, new), strict=True)
        ]
        _count_answers(found, decoding["kind"], old[0], answers)
        for kept, answer in zip(found.predictions if keep_predictions else (), answers, strict=False):
            kept[item] = Prediction(area.image_size, answer)
    found.outputs += _other_signatures(*runners)
    return found


def _count_answers(found: Comparison, kind: str, scores: Array, answers: list[list[Any]]) -> None:
    if kind == "classifier":
        scores = scores.ravel().astype(float)
        lead = scores.max() - scores[answers[1][0]]
        found.same_class += bool(lead == 0)
        found.clear_misses += bool(lead > _CLEAR_LEAD * np.ptp(scores))
    elif kind in DETECTORS:
        agreed = agreeing(answers[0], answers[1], kind)
        found.detections += len(agreed)
        found.same_detections += sum(agreed)


def _other_signatures(before: Runner, after: Runner) -> list[Difference]:
    """The samples are for the main subgraph, so any other entry point gets seeded inputs."""
    graph, differences = before.graphs[-1], list[Difference]()
    for key, signature in graph.signatures.items():
        if signature.subgraph:
            subgraph = graph.subgraphs[signature.subgraph]
            own = {
                name: Difference(f"{key}/{name}", subgraph.outputs[at])
                for name, at in signature.outputs.items()
            }
            for item in range(_FEW_SAMPLES):
                values = Seeded(list(subgraph.inputs)).read(item).values
                inputs = {name: values[at] for name, at in signature.inputs.items()}
                old, new = before.run_signature(key, inputs), after.run_signature(key, inputs)
                for name, difference in own.items():
                    difference.add(old[name], new[name])
            differences += own.values()
    return differences


def _few(samples: Samples, items: Sequence[int]) -> list[list[Array]]:
    return [samples.read(item).values for item in items[:: math.ceil(len(items) / _FEW_SAMPLES)]]


def are_identical(before: Files, after: Files, samples: Samples, items: Sequence[int]) -> bool:
    """LiteRT picks its fast kernels by shape, and some round in their own way. Its reference kernels decide."""

    def agree(reference: bool) -> bool:
        runners = Runner(before, reference=reference), Runner(after, reference=reference)
        results = (
            zip(*(runner.run(values) for runner in runners), strict=True) for values in _few(samples, items)
        )
        return all(
            np.array_equal(old.ravel(), new.ravel(), equal_nan=True) for each in results for old, new in each
        )

    return agree(reference=False) or agree(reference=True)


def worst_layers(
    before: Files, after: Files, model: int, samples: Samples, items: Sequence[int]
) -> list[LayerLoss]:
    """The layers of `after` whose output is furthest from the original's, beyond what their inputs are."""
    old, new = Runner(before, keep_tensors=True), Runner(after, keep_tensors=True)
    originals = {each.name: each for operator in old.graphs[0].main.operators for each in operator.outputs}
    originals |= {each.name: each for each in old.graphs[0].main.inputs}
    operators = new.graphs[model].main.operators
    twins = {
        tensor: original
        for operator in operators
        for tensor in operator.outputs[:1]
        if (original := originals.get(tensor.name) or originals.get(tensor.name.removesuffix(TWIN_SUFFIX)))
        and tensor.shape == original.shape
        and tensor.elements
        and (tensor.is_float or tensor.quantisation)
    }
    sums: dict[Tensor, Any] = dict.fromkeys(twins, 0)
    for values in _few(samples, items):
        old.run(values)
        new.run(values)
        for tensor, original in twins.items():
            right, found = (
                np.atleast_2d(np.nan_to_num(x)).astype(float)
                for x in (old.real(0, original), new.real(model, tensor))
            )
            right = np.where(np.abs(right) < _STANDS_FOR_INFINITY, right, found)
            others = tuple(range(right.ndim - 1))
            sums[tensor] += np.stack([np.square(found - right).sum(others), np.square(right).sum(others)])
    # Channel by channel, since one large channel would hide that the others are lost.
    errors = {
        tensor: float(np.sqrt(wrong / np.maximum(size, np.maximum(wrong, 1e-30))).mean())
        for tensor, (wrong, size) in sums.items()
    }
    losses = []
    for operator in filter(lambda each: each.outputs, operators):
        inherited = max((errors.get(tensor, 0) for tensor in operator.data_inputs), default=0)
        if (added := errors.setdefault(operator.outputs[0], inherited) - inherited) > 0:
            name = operator.name.removesuffix(TWIN_SUFFIX)
            losses.append(LayerLoss(name=name, op=operator.op, node=operator.index, added_error=added))
    return sorted(losses, key=lambda loss: -loss.added_error)[:_LAYERS_NAMED]
