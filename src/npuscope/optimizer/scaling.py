"""Works out how a model that does not say so may want its pixels scaled.

The usual scalings form two families, about a hundred times apart. A trained network shows which it cannot have
been trained on. Nothing tells the members of one family apart, so the result must be right for each.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from npuscope.analysis.advice import structure
from npuscope.graph.values import Array
from npuscope.optimizer.running import Runner
from npuscope.optimizer.samples import Samples, readable

LEVELS = ("0..255", "128/1")
"""The pixels' own levels, as they are or less their mean."""

_IMAGES = 6
_VALUES_KEPT = 20_000
# The limits keep clear of 25 published networks, and of 28 small ones trained with and without batch
# normalisation. Between them nothing is ruled out.
_DEAD_FIRST, _DEAD_TYPICAL = 0.15, 0.25
_LARGE_BIASES, _BALANCED = 0.25, (0.3, 2.0)
_LEAST_FIRST_GAIN, _CLIPPED_GAIN, _FULL_GAIN = 1.3, 12, 20
_BURST, _BURST_LOGITS = 1000, 100
_UNDECIDED_LOGITS = 1.0


def usual_scalings(channels: int) -> tuple[str, ...]:
    """As `--normalise` takes them."""
    return ("0..1", "-1..1", "imagenet" if channels == 3 else "114/58", *LEVELS)


def spans_families(names: Iterable[str]) -> bool:
    """No one int8 model can be right for both."""
    return len({name in LEVELS for name in names}) > 1


@dataclass(frozen=True)
class _Response:
    """How far images move a network's layers from what an input of zeros gives."""

    first: float
    first_biases: float
    """The size of the first layer's values for zeros."""
    typical_share: float
    """For the median layer, the move over that size."""
    last: float
    logits: Array | None
    """For each image, the spread of a softmax classifier's logits."""

    @property
    def first_share(self) -> float:
        return self.first / self.first_biases


def plausible_scalings(
    files: Sequence[bytes], scaled: Mapping[str, Samples], items: Sequence[int]
) -> list[str]:
    """The keys of `scaled` that the model's layers do not rule out."""
    responses = _responses(Runner(files, keep_tensors=True), scaled, items)
    small = [response for name, response in responses.items() if name not in LEVELS]
    large = [response for name, response in responses.items() if name in LEVELS]
    if responses and _is_starved(small, large):
        return list(LEVELS)
    if responses and _is_flooded(small, large):
        return [name for name in scaled if name not in LEVELS]
    return list(scaled)


def _is_starved(small: list[_Response], large: list[_Response]) -> bool:
    """Whether small values drown in the biases, or never make a classifier choose."""
    if all(each.first_share < _DEAD_FIRST and each.typical_share < _DEAD_TYPICAL for each in small):
        return True
    is_undecided = all(each.logits is not None and each.logits.max() < _UNDECIDED_LOGITS for each in small)
    return is_undecided and max(each.last for each in large) > _FULL_GAIN * max(each.last for each in small)


def _is_flooded(small: list[_Response], large: list[_Response]) -> bool:
    """Whether large values burst the results, or saturate a network that small ones drive in full."""
    if all(
        each.last > _BURST or (each.logits is not None and np.median(each.logits) > _BURST_LOGITS)
        for each in large
    ):
        return True
    # Only batch normalisation leaves large biases, and they are as large as the signal that it saw.
    is_balanced = any(
        each.first_biases > _LARGE_BIASES and _BALANCED[0] < each.first_share < _BALANCED[1] for each in small
    )
    # A network that standardises its input answers alike to all.
    sees_scale = max(each.first for each in large) > _LEAST_FIRST_GAIN * max(each.first for each in small)
    is_clipped = max(each.last for each in large) < _CLIPPED_GAIN * max(each.last for each in small)
    return is_balanced and sees_scale and is_clipped


def _responses(runner: Runner, scaled: Mapping[str, Samples], items: Sequence[int]) -> dict[str, _Response]:
    """Empty if the model has no learned layer, or no image can be read."""
    main = runner.graphs[0].main
    layers = [each for each in main.operators if each.outputs and structure.is_learned(each)]
    heads = structure.heads(main)
    is_last = np.array([layer in heads for layer in layers])
    final = [each for each in structure.downstream(main, heads) if each.op == "SOFTMAX"]
    has_logits = (
        is_last.sum() == len(final) == 1 and final[0].outputs[0].elements in final[0].outputs[0].shape
    )
    tensors = [layer.outputs[0] for layer in layers] + list(final[0].data_inputs if has_logits else ())

    def watch(values: list[Array]) -> list[Array]:
        runner.run(values)
        # An odd stride meets every channel.
        flat = (runner.real(0, tensor).ravel() for tensor in tensors)
        return [np.nan_to_num(each[:: each.size // _VALUES_KEPT | 1]).astype(float) for each in flat]

    blank = watch([np.zeros(tensor.shape, tensor.dtype) for tensor in main.inputs])
    sizes = np.maximum([_size(each) for each in blank[: len(layers)]], 1e-9)
    responses = {}
    for name, samples in scaled.items():
        moves = [
            [now - was for now, was in zip(watch(sample.values), blank, strict=True)]
            for _, sample in islice(readable(samples, items, {}), _IMAGES)
        ]
        if not (moves and is_last.any()):
            return {}
        moved = np.array([_size(np.stack(layer)) for layer in zip(*moves, strict=True)][: len(layers)])
        responses[name] = _Response(
            first=moved[0],
            first_biases=sizes[0],
            typical_share=float(np.median(moved / sizes)),
            last=float(np.median(moved[is_last])),
            logits=np.array([np.ptp(each[-1]) for each in moves]) if has_logits else None,
        )
    return responses


def _size(values: Array) -> float:
    return float(np.sqrt(np.square(values).sum() / max(values.size, 1)))
