"""Chooses a self-test's input, and works out what the board must answer and how closely."""

import importlib.util
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from npuscope.errors import CancelledError, ToolError
from npuscope.graph.model import Graph, Operator, Tensor
from npuscope.graph.operators import DETECTION
from npuscope.graph.values import Array
from npuscope.optimizer.child import in_child
from npuscope.optimizer.proof import runnable_files
from npuscope.optimizer.samples import Seeded
from npuscope.options import CONVERTED
from npuscope.packaging.reference import Kernels, outputs_of
from npuscope.profile import Notice
from npuscope.progress import Progress

_BUILTIN: Kernels = "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
_CANDIDATES = 6
# The board may be this many times as far from the expected output as a second set of kernels is here.
_LEEWAY = 3
# The least that is allowed. For floats it is a share of the largest value: an accelerator may use 16 bits.
_LEAST_STEPS_ON_CPU, _LEAST_STEPS_ON_ACCELERATOR = 2, 4
_LEAST_SHARE_ON_CPU, _LEAST_SHARE_ON_ACCELERATOR = 1e-4, 1e-2
_LEAST_SHARE_OF_INDICES = 0.01
_STRAY_SHARE = 0.06
_ROUNDED_OTHERWISE = frozenset({("BATCH_MATMUL", "int16"), ("DIV", "int8")})

Results = dict[int, list[Array]]
"""The outputs, for each candidate input that runs."""


@dataclass(frozen=True)
class Expected:
    values: Array
    """The output's first values, which are all of them unless the rest mean nothing."""
    tolerance: float = 0
    outliers: int = 0
    """How many values may be beyond the tolerance."""

    @property
    def is_exact(self) -> bool:
        return not (self.tolerance or self.outliers)

    @property
    def levels(self) -> int:
        """How many values the test tells apart, with zero as one: an output that nothing wrote is zero."""
        values = np.nan_to_num(self.values.astype(float), posinf=0, neginf=0)
        steps = np.trunc(values / self.tolerance) if self.tolerance else values
        return len(np.unique(np.append(steps, 0))) if np.count_nonzero(steps) > self.outliers else 1


@dataclass(frozen=True)
class SelfTest:
    inputs: list[Array]
    outputs: list[Expected]


def self_test(
    original: Graph, shipped: Graph, *, on_micro: bool, accelerated: bool, progress: Progress
) -> tuple[SelfTest | None, list[Notice]]:
    """The test of the file that ships, from its `original`, which a CPU can run."""
    if original.compilation:
        return None, _weak(
            "A compiled model cannot run here, so the self-test checks no output. Package the original model "
            f"instead{f', with this file as {CONVERTED}' * (original.compilation.compiler == 'neutron')}."
        )
    if any(operator.op == "CIRCULAR_BUFFER" for operator in original.main.operators):
        return None, _weak(
            "The self-test checks no output, as CIRCULAR_BUFFER starts from what the arena holds."
        )
    progress("Making the self-test")
    try:
        samples = [_candidate(original.main.inputs, seed) for seed in range(_CANDIDATES)]
        results, others = _results(original, samples, on_micro and not accelerated, progress)
    except CancelledError:
        raise
    except (ToolError, TypeError) as error:  # NumPy lacks some of TFLite's types
        return None, _weak(f"The self-test checks no output. {error}")
    by_output = [
        _expectations(original, position, results, others, accelerated)
        for position in range(len(original.main.outputs))
    ]
    tests = [SelfTest(samples[at], [each[at] for each in by_output]) for at in results]
    best = max(tests, key=lambda test: math.prod(output.levels for output in test.outputs))
    test = _as_shipped(best, original, shipped)
    if test is None:
        return None, _weak("The self-test checks no output, as the compiler changed the inputs or outputs.")
    if all(output.levels == 1 for output in test.outputs):
        return test, _weak("The self-test proves little: an output of all zeros would pass it.")
    return test, []


def _weak(message: str) -> list[Notice]:
    return [Notice(code="self_test_weak", message=message)]


def _candidate(inputs: Sequence[Tensor], seed: int) -> list[Array]:
    """Some are quiet, since loud noise drives many models to their limits, and some have no value below zero."""
    sample = Seeded(list(inputs)).read(seed).values
    for position, tensor in enumerate(inputs):
        if tensor.is_float or tensor.quantisation:
            zero = _zero_point(tensor)
            values = sample[position].astype(float) - zero
            values = (values, values / 8, np.abs(values) / 2 + (not tensor.is_float))[seed % 3] + zero
            if not tensor.is_float:
                values = values.clip(max=np.iinfo(tensor.dtype).max)
            sample[position] = np.asarray(values, tensor.dtype)
    return sample


def _zero_point(tensor: Tensor) -> int:
    return tensor.quantisation.zero_points[0] if tensor.quantisation and not tensor.is_float else 0


def _results(
    graph: Graph, samples: list[list[Array]], on_micro: bool, progress: Progress
) -> tuple[Results, Results | None]:
    """The expected outputs, and those of other kernels. There are none if the board gives the same bits."""

    def first_that_runs(*choices: Kernels) -> tuple[Kernels, Results]:
        kernels, *later = choices
        model = graph.data if kernels == "micro" else runnable_files([graph])[0]
        count = len(graph.main.outputs)
        try:
            return kernels, in_child(
                "run the model here", progress, outputs_of, model, kernels, samples, count
            )
        except ToolError as error:
            if isinstance(error, CancelledError) or not later:
                raise
            return first_that_runs(*later)

    micro: list[Kernels] = ["micro"] if importlib.util.find_spec("tflite_micro") else []
    kernels, results = first_that_runs(*micro, _BUILTIN) if on_micro else first_that_runs(_BUILTIN, *micro)
    if on_micro and kernels == "micro" and all(map(_is_repeatable, graph.all_operators)):
        return results, None
    # A model that only one set of kernels runs is compared with itself, and gets the least tolerance.
    others: list[Kernels] = ["BUILTIN_REF", "AUTO"] if on_micro else ["AUTO"]
    return results, first_that_runs(*others, kernels)[1]


def _is_repeatable(operator: Operator) -> bool:
    """Whether NXP's kernel gives the bits of TFLite Micro's reference, as was seen under QEMU.

    Float arithmetic does not: Arm fuses multiplies with adds, and has another libm.
    """
    return operator.op == "DEQUANTIZE" or not any(
        tensor.is_float or (operator.op, tensor.dtype) in _ROUNDED_OTHERWISE for tensor in operator.outputs
    )


def _expectations(
    graph: Graph, position: int, results: Results, others: Results | None, accelerated: bool
) -> dict[int, Expected]:
    """Of one output, for each candidate."""
    tensor = graph.main.outputs[position]
    maker = graph.main.producers.get(tensor.index)
    values = {
        at: outputs[position].ravel()[: _sure_count(graph, tensor, outputs, accelerated)]
        for at, outputs in results.items()
    }
    if others is None:
        return {at: Expected(each) for at, each in values.items()}
    errors = {at: _errors(values[at], others[at][position]) for at in values.keys() & others.keys()}
    if not (tensor.is_float or tensor.quantisation):  # an index is either right or far off
        outliers = _LEEWAY * max((int(np.count_nonzero(each)) for each in errors.values()), default=0)
        outliers += int(_LEAST_SHARE_OF_INDICES * tensor.elements)
        return {at: Expected(each, 0, outliers) for at, each in values.items()}
    # In a deep network a few values stray far, and a tolerance for those would let anything pass. They are a share
    # of those that stand out, since a classifier's or a detector's output is mostly one value.
    strays = {at: int(_STRAY_SHARE * _standing_out(each)) * accelerated for at, each in values.items()}
    spreads = {at: float(np.sort(each)[-1 - strays[at] // _LEEWAY]) for at, each in errors.items()}
    # Two sets of kernels can agree on one input by chance.
    usual = float(np.quantile([*spreads.values()] or [0], 0.75, method="higher"))
    return {
        at: Expected(
            each,
            max(_LEEWAY * max(spreads.get(at, 0), usual), _least(tensor, maker, each, accelerated)),
            strays[at],
        )
        for at, each in values.items()
    }


def _standing_out(values: Array) -> int:
    """How many values are not the commonest."""
    return values.size - int(np.unique(values, return_counts=True)[1].max(initial=0))


def _errors(ours: Array, theirs: Array) -> Array:
    """They are zero where the two differ in size, as outputs can whose shape depends on the data."""
    if not 0 < ours.size <= theirs.size:
        return np.zeros(max(ours.size, 1))
    with np.errstate(invalid="ignore"):
        errors: Array = np.abs(ours.astype(float) - theirs.ravel()[: ours.size])
    return np.nan_to_num(errors, posinf=0)


def _sure_count(graph: Graph, tensor: Tensor, outputs: list[Array], accelerated: bool) -> int | None:
    """How many of an output's first values every board gives, if that is not all of them."""
    maker = graph.main.producers.get(tensor.index)
    if maker and maker.op == "SignalEnergy":  # it writes only a band
        return 0
    if maker is None or maker.op != DETECTION:
        return None
    boxes, _, scores, count = maker.outputs
    if count not in graph.main.outputs:
        return 0
    # The rows beyond the count are never written. Rounding can reorder the others, and drop the last.
    rows = int(outputs[graph.main.outputs.index(count)].ravel()[0])
    if accelerated:
        return min(rows, 1) if tensor is scores else 0
    return None if tensor is count else rows * (4 if tensor is boxes else 1)


def _least(tensor: Tensor, maker: Operator | None, values: Array, accelerated: bool) -> float:
    steps = _LEAST_STEPS_ON_ACCELERATOR if accelerated else _LEAST_STEPS_ON_CPU
    if not tensor.is_float:
        return steps
    source = maker.input(0) if maker and maker.op == "DEQUANTIZE" else None
    if source and source.quantisation:
        # Half a step more, so that the rounding of the floats decides nothing.
        return (steps + 0.5) * max(source.quantisation.scales)
    largest = float(np.abs(values[np.isfinite(values)]).max(initial=0)) or 1
    return largest * (_LEAST_SHARE_ON_ACCELERATOR if accelerated else _LEAST_SHARE_ON_CPU)


def _as_shipped(test: SelfTest, original: Graph, shipped: Graph) -> SelfTest | None:
    """A compiler may reorder the inputs and outputs, and turn uint8 into int8."""
    inputs = _sources(original.main.inputs, shipped.main.inputs)
    outputs = _sources(original.main.outputs, shipped.main.outputs)
    if inputs is None or outputs is None:
        return None

    def moved(values: Array, was: Tensor, now: Tensor) -> Array:
        if was.dtype == now.dtype:
            return values
        return np.asarray(values.astype(int) - _zero_point(was) + _zero_point(now), now.dtype)

    return SelfTest(
        [moved(test.inputs[at], original.main.inputs[at], now) for at, now in inputs],
        [
            replace(test.outputs[at], values=moved(test.outputs[at].values, original.main.outputs[at], now))
            for at, now in outputs
        ],
    )


def _sources(before: Sequence[Tensor], after: Sequence[Tensor]) -> list[tuple[int, Tensor]] | None:
    """Each tensor of `after`, with the position in `before` of the one that it stands for."""
    if len(before) != len(after):
        return None
    names = [tensor.name for tensor in before]
    is_named = len(set(names)) == len(names) and set(names) == {tensor.name for tensor in after}
    pairs = [(names.index(now.name) if is_named else at, now) for at, now in enumerate(after)]
    for at, now in pairs:
        if before[at].dtype != now.dtype and {before[at].dtype, now.dtype} != {"int8", "uint8"}:
            return None
    return pairs
