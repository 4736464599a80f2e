"""What a front end needs, besides a result, to give its verdict and its next step."""

import os
from pathlib import Path

from npuscope.analysis.judge import room
from npuscope.files import decode_text
from npuscope.graph.model import Graph, format_shape
from npuscope.profile import Profile
from npuscope.results.fit import Verdict

_EXAMPLE_SIDE = 224


def verdict_on(run: Profile) -> tuple[Verdict, str] | None:
    """Whether the model runs on its chip and leaves room for an application, and why.

    A log says nothing of the chip's memory. A measured run gets no pass, which would seem to vouch for its outputs.
    """
    ruling = room(run)
    if run.memory.fits is None or (ruling.verdict == "pass" and run.type != "simulated"):
        return None
    return ruling.verdict, ruling.reason


def example_shapes(graph: Graph) -> list[str]:
    """An example for each input that has an open size stored as 1, besides its batch, unless sizes were given."""
    inputs, examples = () if graph.input_shapes else graph.main.inputs, []
    for tensor in inputs:
        sizes = zip(tensor.signature or tensor.shape, tensor.shape, strict=False)
        shape = tuple(
            _EXAMPLE_SIDE if axis and each == (-1, 1) else each[1] for axis, each in enumerate(sizes)
        )
        if shape != tuple(tensor.shape):
            name = f"{tensor.name}=" if len(inputs) > 1 else ""
            examples.append(name + format_shape(shape))
    return examples


def member_file(workload: str, position: int) -> tuple[str, tuple[str, ...]]:
    """Where one model of a workload file lies, and its input shapes."""
    from npuscope.analysis.workload.file import parse_workload

    entry = parse_workload(decode_text(Path(workload).read_bytes()), workload).models[position]
    folder = "" if entry.file.lower().startswith("sample:") else os.path.dirname(workload)
    return os.path.join(folder, os.path.expanduser(entry.file)), entry.input_shapes
