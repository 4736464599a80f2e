"""Runs the same inputs on the accelerator and on the CPU, and sums up how the outputs differ."""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

from ..job import Job
from ..session import Session
from .chain import Chain
from .runner import Frame
from .stages import Stages

SEEDED_INPUTS = 4
IMAGE_INPUTS = 16
COMPARED_VALUES = 100_000
_CODES = {
    "bool": "B", "int8": "b", "uint8": "B", "int16": "h", "uint16": "H", "int32": "i", "uint32": "I",
    "int64": "q", "uint64": "Q", "float16": "e", "float32": "f", "float64": "d",
}  # fmt: skip


def compare_with_cpu(job: Job, stages: Stages) -> dict[str, Any]:
    """The CPU runs the reference twice, on both sets of kernels, to show how far right outputs can differ."""
    reference = job.params["reference"]
    specs = (job.params["outputs"], reference["outputs"], reference["outputs"])
    kernels = ("none", "xnnpack") if job.delegate == "xnnpack" else ("xnnpack", "none")
    differences = {position: (Difference(), Difference()) for position in reference["compared"]}
    answers = []
    with ExitStack() as stack:

        def opened(name: str, cpu: str) -> Session:
            if name == "model":
                return stack.enter_context(job.open())
            return stack.enter_context(job.open(model=job.path(f"{name}.tflite"), cpu=cpu))

        chains = [Chain([opened(name, "none") for name in job.params["chain"]])]
        chains += [Chain([opened(name, each) for name in reference["chain"]]) for each in kernels]
        for frame in _load_inputs(job, stages, [chain.first for chain in chains]):
            outputs = []
            for chain in chains:
                chain.invoke()
                outputs.append([chain.last.read(position) for position in range(len(specs[0]))])
                job.emit({"phase": "verify"})
            for position, (found, usual) in differences.items():
                tested, trusted, second = (
                    _real(data[position], spec[position]) for data, spec in zip(outputs, specs)
                )
                found.add(tested, trusted)
                usual.add(second, trusted)
            if frame is not None:
                decoded = zip(map(stages.decoder, specs[:2]), outputs)
                answers.append([decoder(data, frame.area) for decoder, data in decoded])
    sums = [
        {"position": position, "found": found.figures(), "usual": usual.figures()}
        for position, (found, usual) in differences.items()
    ]
    return {"outputs": sums, "answers": answers}


class Difference:
    """Running sums over one output of two sessions, in real values."""

    def __init__(self) -> None:
        self.inputs = self.values = 0
        self.error_squares = self.max_error = 0.0
        self.sums, self.squares = [0.0, 0.0], [0.0, 0.0]
        self.comparable = True
        self.largest = 0.0
        """The greatest size of a trusted value."""
        self.changes = [0.0, 0.0]
        """The most that a value of each side has moved from what the first input gave."""
        self._first: tuple[Sequence[float], Sequence[float]] = ((), ())

    def figures(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def add(self, tested: Sequence[float], trusted: Sequence[float]) -> None:
        self.inputs += 1
        if len(tested) != len(trusted):
            self.comparable = False
            return
        if not math.isfinite(sum(tested) + sum(trusted)):
            # A model may give NaN or infinity by right, but then it must on both sides.
            pairs = list(zip(tested, trusted))
            self.comparable &= all(math.isfinite(a) == math.isfinite(b) for a, b in pairs)
            finite = [pair for pair in pairs if math.isfinite(pair[0] + pair[1])]
            tested, trusted = [pair[0] for pair in finite], [pair[1] for pair in finite]
        if self.inputs == 1:
            self._first = (tested, trusted)
        errors = list(map(operator.sub, tested, trusted))
        self.error_squares += _squares(errors)
        self.values += len(errors)
        for side, values in enumerate((tested, trusted)):
            self.sums[side] += sum(values)
            self.squares[side] += _squares(values)
            change = _largest(map(operator.sub, values, self._first[side]))
            self.changes[side] = max(self.changes[side], change)
        self.max_error = max(self.max_error, _largest(errors))
        self.largest = max(self.largest, _largest(trusted))


def _load_inputs(job: Job, stages: Stages, sessions: Sequence[Session]) -> Iterator[Frame | None]:
    """Puts each input in turn into all sessions: images spread over the folder, or else seeded values."""
    if not stages.images:
        for seed in range(job.seed, job.seed + SEEDED_INPUTS):
            for session in sessions:
                session.fill(seed)
            yield None
        return
    for session in sessions:
        session.fill(job.seed)
    usable = [item for item in range(stages.images) if item not in stages.skipped]
    for item in usable[:: max(1, len(usable) // IMAGE_INPUTS)][:IMAGE_INPUTS]:
        frame = stages.prepared(item)
        if frame is not None:
            for session in sessions:
                session.write(job.params["input"]["position"], frame.data)
            yield frame


def _real(data: bytes, spec: dict[str, Any]) -> list[float]:
    code, scale, zero_point = _CODES[spec["dtype"]], spec["scale"], spec["zero_point"]
    stored = struct.unpack(f"{len(data) // struct.calcsize(code)}{code}", data)
    # Plain Python is slow, so a large output is sampled, at a step that visits every row and channel alike.
    step = math.ceil(len(stored) / COMPARED_VALUES) or 1
    while math.gcd(step, len(stored)) > 1:
        step += 1
    return [(value - zero_point) * scale for value in stored[::step]]


def _largest(values: Iterable[float]) -> float:
    return max(map(abs, values), default=0.0)


def _squares(values: Sequence[float]) -> float:
    total: float = sum(map(operator.mul, values, values))
    return total
