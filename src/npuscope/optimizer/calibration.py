"""Watches a model run on samples, and quantises it to the values that it saw."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from npuscope.analysis.advice import structure
from npuscope.errors import InputError
from npuscope.graph.edits.quantisable import stored_constant
from npuscope.graph.edits.quantise import quantised
from npuscope.graph.model import Graph, Operator, Tensor
from npuscope.graph.values import Array
from npuscope.graph.writer import write_graph
from npuscope.optimizer.child import counting
from npuscope.optimizer.running import Runner
from npuscope.optimizer.samples import Sample, Samples, readable

_BINS = 4096
_SHARES_TRIED = np.linspace(0.25, 1, 16)
# Other inputs will give larger results than the samples did.
_MARGIN = 1.1


class Histogram:
    """The values of one tensor, in bins on both sides of zero that widen as larger values come."""

    def __init__(self) -> None:
        self.low = self.high = 0.0
        self._counts, self._reach = np.zeros(_BINS), 2.0**-40
        self._sums: Array | float = 0.0
        self._rows = 0

    @property
    def channel_means(self) -> Array:
        return np.asarray(self._sums / max(self._rows, 1))

    def add(self, values: Array) -> None:
        if not np.isfinite(values).all():  # such as the mask of an attention layer
            values = np.nan_to_num(values, nan=0, posinf=0, neginf=0)
        if not values.size:
            return
        rows = values.reshape(-1, values.shape[-1] if values.ndim else 1)
        if not self._rows or np.shape(self._sums) == rows.shape[1:]:
            self._sums, self._rows = self._sums + rows.sum(0, dtype=float), self._rows + len(rows)
        self.low, self.high = min(self.low, float(values.min())), max(self.high, float(values.max()))
        while self._reach <= max(-self.low, self.high):
            self._counts = np.pad(self._counts.reshape(-1, 2).sum(1), _BINS // 4)
            self._reach *= 2
        # Zero is kept exactly at any scale.
        bins = (values[values != 0] * (_BINS / 2 / self._reach) + _BINS // 2).astype(np.intp)
        self._counts += np.bincount(bins, minlength=_BINS + 1)[:_BINS]

    def best_range(self) -> tuple[float, float]:
        """The range with the least squared error, from clipping and from rounding together."""
        centres = ((np.arange(_BINS) + 0.5) / (_BINS / 2) - 1) * self._reach
        lows, highs = self.low * _SHARES_TRIED, self.high * _SHARES_TRIED
        below = np.maximum(lows[:, None] - centres, 0) ** 2 @ self._counts
        above = np.maximum(centres - highs[:, None], 0) ** 2 @ self._counts
        rounding = self._counts.sum() * ((highs - lows[:, None]) / 255) ** 2 / 12
        low, high = divmod(int((below[:, None] + above + rounding).argmin()), len(highs))
        return float(lows[low]), float(highs[high])


@dataclass(frozen=True)
class Calibrated:
    model: bytes
    skipped: dict[int, str]
    """The images that could not be read, with the reason."""


def calibrate(
    files: Sequence[bytes], chosen: Sequence[int], forms: Sequence[Samples], items: Sequence[int]
) -> Calibrated:
    """Quantises the `chosen` operators of the last file. A file before it makes its inputs.

    `forms` are the same samples under each scaling that the result must be right for.
    """
    runner = Runner(files, keep_tensors=True)
    graph, skipped = runner.graphs[-1], dict[int, str]()
    operators = [graph.main.operators[at] for at in chosen]
    seen = {tensor: Histogram() for tensor in _watched(graph, operators)}
    samples = (
        sample
        for item in counting("Calibrating", items)
        for form in forms
        for sample in readable(form, [item], skipped)
    )
    for values in _varied(samples, skipped):
        runner.run(values)
        for tensor, histogram in seen.items():
            histogram.add(runner.real(-1, tensor))
    results = _results(graph)
    ranges = {
        tensor.index: (_MARGIN * each.low, _MARGIN * each.high) if tensor in results else each.best_range()
        for tensor, each in seen.items()
    }
    for position, tensor in enumerate(graph.main.inputs):
        if tensor in seen:
            whole = None if files[1:] else _full_range(forms, position)
            ranges[tensor.index] = whole or (seen[tensor].low, seen[tensor].high)
    # The quantiser takes a second to load, which the parent and bad data are spared.
    from npuscope.optimizer.weights import with_real_weights

    means = {tensor.index: histogram.channel_means for tensor, histogram in seen.items()}
    return Calibrated(
        write_graph(with_real_weights(graph, quantised(graph, operators, ranges), means)), skipped
    )


def _full_range(forms: Sequence[Samples], position: int) -> tuple[float, float] | None:
    if not (ranges := [found for form in forms if (found := form.full_range(position))]):
        return None
    # With a margin it holds other means and deviations too, and `run` does not take it for ImageNet's.
    margin = _MARGIN if ranges[1:] else 1
    return margin * min(low for low, _ in ranges), margin * max(high for _, high in ranges)


def _varied(samples: Iterable[tuple[int, Sample]], skipped: dict[int, str]) -> Iterator[list[Array]]:
    """The samples' values. It ends in an error if they cannot have shown a range."""
    extremes: set[tuple[int, float]] = set()
    values: list[Array] = []
    for _, (values, _) in samples:
        if len(extremes) <= len(values):
            extremes.update((at, float(end(x))) for at, x in enumerate(values) for end in (np.min, np.max))
        yield values
    if not values:
        raise InputError(
            f"No image for the calibration could be decoded: {min(skipped.values())}. Check the files."
        )
    if len(extremes) <= len(values):
        raise InputError("Every value of the samples is the same, so they show no range. Give real input.")


def _watched(graph: Graph, operators: Sequence[Operator]) -> list[Tensor]:
    tensors = dict.fromkeys(tensor for each in operators for tensor in each.data_inputs + each.outputs)
    return [
        each
        for each in tensors
        if each.dtype in ("float32", "int16") and not stored_constant(each, graph.main)
    ]


def _results(graph: Graph) -> set[Tensor]:
    """The tensors that are never clipped. A rare large value there is the answer, such as a detection."""
    main = graph.main
    tail = structure.trailing(main, lambda operator: not structure.is_learned(operator))
    states = (tensor for tensor in main.tensors if tensor.is_variable)
    return {*main.outputs, *states, *(tensor for each in tail for tensor in each.data_inputs)}
