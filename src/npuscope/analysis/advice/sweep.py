"""The same architecture at other input sizes."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

from npuscope.analysis.advice.lab import Lab, Suggestion, Trial
from npuscope.analysis.judge import judge
from npuscope.graph.edits.rewrite import Edit
from npuscope.graph.model import Graph, Shape, Tensor, format_shape
from npuscope.graph.sizing import reexported
from npuscope.graph.work import macs
from npuscope.results.advice import Sweep, SweepPoint
from npuscope.units import format_budget, format_bytes

_LEAST_SIDE = 16
_STEPS_DOWN = 7
_STEPS_UP = 3
_MOST_SCALE = 4
# A step is a cliff when its time grows this much faster than its pixels and its MACs.
_CLIFF_FACTOR = 1.2
# Only the risk that a converter fails makes a range this much wider in one step.
_WIDENING = 2


def image_input(lab: Lab) -> Tensor | None:
    images = [tensor for tensor in lab.graph.main.inputs if len(tensor.shape) == 4]
    return images[0] if len(images) == 1 and max(_sides(images[0].shape)) >= _LEAST_SIDE else None


def _first_side(shape: Shape) -> int:
    """Models from PyTorch often take their channels first."""
    return 2 if shape[1] <= 4 < shape[3] and shape[2] > 4 else 1


def _sides(shape: Shape) -> Shape:
    return shape[_first_side(shape) :][:2]


def _step(side: int) -> int:
    """The largest power of two, up to a network's usual stride of 32, that leaves several smaller sizes."""
    return next((step for step in (32, 16, 8, 4) if side >= 6 * step), 2)


def _shape(shape: Shape, steps: int) -> Shape:
    """The shape with its longer side moved by whole steps, which keeps sizes such as 513 one above a multiple.

    A side of only a few steps, such as a spectrogram's bands, stays as it is.
    """
    sides, at = _sides(shape), _first_side(shape)
    step = _step(max(sides))
    moved = [side + round(steps * side / max(sides)) * step * (side >= 3 * step) for side in sides]
    return (*shape[:at], *moved, *shape[at + 2 :])


def size_trials(lab: Lab, image: Tensor, budget_ms: float | None) -> list[Trial]:
    """Smallest first, with the model's own size among them. A budget is followed up to its exact step."""
    side = max(_sides(image.shape))
    whole = side // _step(side)
    stride = max(1, round(whole / (_STEPS_DOWN + 2)))
    trials: dict[int, Trial | None] = {0: Trial(Edit(lab.graph, ()), lab.profile, lab.handoff_ms)}

    def passes(steps: int) -> bool:
        shape = _shape(image.shape, steps)
        if steps not in trials:
            is_possible = lab.trials_left > 0 and min(_sides(shape)) > 0
            graph = reexported(lab.graph, {image: shape}) if is_possible else None
            edit = Edit(graph, range(len(graph.main.operators))) if graph else None
            # The user's converter may take the size that they have, and fail on a larger one.
            trials[steps] = lab.attempt(edit, "oldest" if steps > 0 else None)
        trial = trials[steps]
        return trial is not None and judge(trial.profile, budget_ms).verdict == "pass"

    for steps in range(-_STEPS_DOWN * stride, _STEPS_UP * stride + 1, stride):
        if whole + steps >= 2:
            passes(steps)
    if budget_ms is not None or lab.target.kind == "mcu":
        while budget_ms and passes(steps := max(trials)) and whole + steps < _MOST_SCALE * whole:
            passes(min(steps + max(1, (whole + steps) // 4), (_MOST_SCALE - 1) * whole))
        low = max((steps for steps in list(trials) if passes(steps)), default=max(trials))
        high = min((steps for steps in trials if steps > low and trials[steps]), default=low)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if passes(middle) else (low, middle)
    return [trial for _, trial in sorted(trials.items()) if trial]


def _point(lab: Lab, trial: Trial, image: Tensor, budget_ms: float | None) -> SweepPoint:
    profile, main = trial.profile, trial.edit.graph.main
    return SweepPoint(
        shape=list(main.inputs[lab.graph.main.inputs.index(image)].shape),
        is_current=profile is lab.profile,
        macs=sum(macs(operator) or 0 for operator in main.operators),
        latency=profile.latency,
        arena_bytes=profile.memory.arena_bytes,
        fits=profile.memory.fits,
        verdict=judge(profile, budget_ms).verdict,
    )


def describe(lab: Lab, image: Tensor, trials: Sequence[Trial], budget_ms: float | None) -> Sweep:
    points = [_point(lab, trial, image, budget_ms) for trial in trials]
    for (smaller, before), (larger, after) in pairwise(zip(trials, points, strict=True)):
        pixels = math.prod(after.shape) / math.prod(before.shape)
        after.cliff = _cliff(lab, smaller, larger, max(pixels, after.macs / max(before.macs, 1)))
    passing = [point.shape for point in points if point.verdict == "pass"]
    return Sweep(input=image.name, points=points, largest_passing=passing[-1] if passing else None)


def _cliff(lab: Lab, smaller: Trial, larger: Trial, growth: float) -> str | None:
    before, after = smaller.profile, larger.profile
    if before.memory.fits and not after.memory.fits:
        return "no longer fits in memory"
    if before.latency.basis != after.latency.basis:
        return None
    if lab.weights_in_flash(larger.edit.graph) and not lab.weights_in_flash(smaller.edit.graph):
        return "weights move to flash"
    if larger.ms <= _CLIFF_FACTOR * growth * smaller.ms:
        is_above = _input_elements(larger.edit.graph) > _input_elements(lab.graph)
        widens = _reach(larger) > _WIDENING * _reach(smaller)
        return "may cross a converter's limit" if widens and is_above else None
    if len(after.fallbacks) > len(before.fallbacks):
        return "more CPU fallbacks"
    bound = [sum(node.bound == "memory" for node in each.nodes) for each in (before, after)]
    return "more layers wait for memory" if bound[1] > bound[0] else "layers fit the engine less well"


def _input_elements(graph: Graph) -> int:
    return sum(tensor.elements for tensor in graph.main.inputs)


def _reach(trial: Trial) -> float:
    return (trial.profile.latency.high_ms or 0) / trial.ms if trial.ms else 0.0


def smaller_input(
    lab: Lab, sweep: Sweep, trials: Sequence[Trial], budget_ms: float | None
) -> Iterator[Suggestion]:
    """The largest size that passes if the model's own does not, or else the one just below a cliff."""
    points = sweep.points
    current = next(at for at, point in enumerate(points) if point.is_current)
    passing = [at for at in range(current) if points[at].verdict == "pass"]
    if points[current].verdict != "pass" and passing and not lab.passes_with_assumed_converter(budget_ms):
        at = passing[-1]
        goal = f"safely meets {format_budget(budget_ms)}" if budget_ms else "fits"
        reason = (
            f"It is the largest size that {goal}, and its arena is {format_bytes(points[at].arena_bytes)}."
        )
    elif points[current].cliff:
        at, reason = current - 1, f"There is a cliff between the two: {points[current].cliff}."
    else:
        return
    sizes = f"{format_shape(points[at].shape)} instead of {format_shape(points[current].shape)}"
    yield Suggestion(
        "input_size", f"Use an input of {sizes}. {reason}", [], trials[at], needs_retraining=True
    )
