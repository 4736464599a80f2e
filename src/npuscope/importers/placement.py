"""Where a model ran, from the lines that TFLite and NXP's delegates log."""

import re
from dataclasses import dataclass

from npuscope.importers.capture import WHOLE, line_at
from npuscope.profile import Unit

# Each delegate: its name here, its hardware, and text that only it puts into a log.
_DELEGATES = (
    ("neutron", "Neutron", ("NeutronDelegate", "neutron_delegate", "Neutron delegate")),
    ("ethos-u", "Ethos-U65", ("EthosuDelegate", "ethosu_delegate", "Ethosu delegate")),
    ("vx", "VeriSilicon", ("Vx Delegate", "vx_delegate", "Vx delegate")),
    ("nnapi", "NNAPI", ("TfLiteNnapiDelegate", "NNAPI delegate")),
    ("gpu", "GPU", ("TfLiteGpuDelegate", "GPU delegate")),
    ("external", None, ("EXTERNAL delegate",)),
)
_COUNTS = re.compile(rf": ({WHOLE}) nodes delegated out of ({WHOLE}) nodes(?: with ({WHOLE}) partitions)?")
_APPLIED = re.compile(
    r"pplied (?!XNNPACK)\w{1,20} delegate, and the model graph will be (completely|partially) executed"
    rf"(?: by the delegate w/ ({WHOLE}) delegate kernels)?|Applied (?!XNNPACK)\w{{1,20}} delegate\."
)
_NOT_APPLIED = re.compile(
    r"Though (?!XNNPACK)\w{1,20} delegate is (?:explicitly )?applied, the model graph will not"
)
# The VX delegate serves the NPU and the GPU alike. Only the GPU lacks the vision instructions (EVIS).
_ON_VIVANTE_GPU = ("Unsupported evis version", "USE_GPU_INFERENCE=1")


@dataclass(frozen=True)
class Placement:
    engine: Unit | None
    """None if a delegate was loaded, but the log does not show that it took any node or what it drives."""
    accelerator: str | None = None
    delegate: str | None = None
    refusal: str | None = None
    """The line that shows that the delegate took nothing."""
    extent: str | None = None
    """`complete` or `partial`."""
    delegated_nodes: int | None = None
    total_nodes: int | None = None
    partitions: int | None = None


def read_placement(text: str) -> Placement:
    found = next((entry for entry in _DELEGATES if any(mark in text for mark in entry[2])), None)
    if found is None:
        return Placement("cpu", delegate="xnnpack" if "XNNPACK" in text or "XNNPack" in text else None)
    delegate, accelerator, marks = found
    # A log can be huge, and a pattern that starts with so common a character is slow to search for.
    counts = _COUNTS.search(text) if " nodes delegated out of " in text else None
    applied = _APPLIED.search(text)
    delegated, total = (int(counts[1]), int(counts[2])) if counts else (None, None)
    if refusal := (counts if delegated == 0 else _NOT_APPLIED.search(text)):
        return Placement("cpu", None, delegate, line_at(text, refusal.start()), None, 0, total)
    engine: Unit | None = None
    if delegate != "external" and (counts or applied or marks[0] in text):
        on_gpu = delegate == "gpu" or (delegate == "vx" and any(mark in text for mark in _ON_VIVANTE_GPU))
        engine = "gpu" if on_gpu else "npu"
    extent = applied[1].removesuffix("ly") if applied and applied[1] else None
    partitions = (counts and counts[3]) or (applied and applied[2])
    return Placement(
        engine,
        accelerator if engine else None,
        delegate,
        None,
        extent,
        delegated,
        total,
        int(partitions) if partitions else None,
    )
