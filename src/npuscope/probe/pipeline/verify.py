"""Runs the same inputs on the accelerator and on the CPU, and sums up how the outputs differ."""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Iterator, Sequence
from typing import Any

from ..job import Job
from ..session import Session
from .runner import Frame
from .workload import Workload

SEEDED_INPUTS = 4
IMAGE_INPUTS = 16
_CODES = {
    "bool": "B", "int8": "b", "uint8": "B", "int16": "h", "uint16": "H", "int32": "i", "uint32": "I",
    "int64": "q", "uint64": "Q", "float16": "e", "float32": "f", "float64": "d",
}  # fmt: skip


def compare_with_cpu(job: Job, workload: Workload) -> dict[str, Any]:
    reference = job.params["reference"]
    specs = (job.params["outputs"], reference["outputs"])
    differences = {position: Difference() for position in reference["compared"]}
    answers = []
    with job.open() as tested, job.open(model=job.path("reference.tflite"), cpu=True) as trusted:
        sessions = (tested, trusted)
        for done, frame in enumerate(_load_inputs(job, workload, sessions), 1):
            outputs = []
            for session in sessions:
                session.invoke()
                outputs.append([session.read(position) for position in range(len(specs[1]))])
                job.emit({"phase": "verify", "done": done})
            values = {
                position: [_real(data[position], spec[position]) for data, spec in zip(outputs, specs)]
                for position in differences
            }
            for position, difference in differences.items():
                difference.add(*values[position])
            if frame is not None:
                decoded = zip(map(workload.decoder, specs), outputs)
                answers.append([decoder(data, frame.placement) for decoder, data in decoded])
    outputs_compared = [{"position": position, **vars(each)} for position, each in differences.items()]
    return {"outputs": outputs_compared, "answers": answers}


class Difference:
    """Running sums over one output of both sides, in real values."""

    def __init__(self) -> None:
        self.inputs = 0
        self.error_squares = self.tested_squares = self.trusted_squares = self.max_error = 0.0
        self.comparable = True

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
        errors = list(map(operator.sub, tested, trusted))
        self.error_squares += _squares(errors)
        self.tested_squares += _squares(tested)
        self.trusted_squares += _squares(trusted)
        self.max_error = max(self.max_error, max(map(abs, errors), default=0.0))


def _load_inputs(job: Job, workload: Workload, sessions: Sequence[Session]) -> Iterator[Frame | None]:
    """Puts each input in turn into all sessions: images spread over the folder, or else seeded values."""
    if not workload.images:
        for seed in range(job.seed, job.seed + SEEDED_INPUTS):
            for session in sessions:
                session.fill(seed)
            yield None
        return
    for session in sessions:
        session.fill(job.seed)
    usable = [item for item in range(workload.images) if item not in workload.skipped]
    for item in usable[:: max(1, len(usable) // IMAGE_INPUTS)][:IMAGE_INPUTS]:
        frame = workload.prepared(item)
        if frame is not None:
            for session in sessions:
                workload.load(session, frame)
            yield frame


def _real(data: bytes, spec: dict[str, Any]) -> list[float]:
    code, scale, zero_point = _CODES[spec["dtype"]], spec["scale"], spec["zero_point"]
    stored = struct.unpack(f"{len(data) // struct.calcsize(code)}{code}", data)
    return [(value - zero_point) * scale for value in stored]


def _squares(values: Sequence[float]) -> float:
    total: float = sum(map(operator.mul, values, values))
    return total
