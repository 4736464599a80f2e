"""Where a model ran, from the lines that TFLite and NXP's delegates log."""

import re
from dataclasses import dataclass

from npuscope.importers.capture import WHOLE, ends, line_at, phrase
from npuscope.profile import Notice, Profile, Unit

# Each delegate: its name here, its hardware, and text that only it puts into a log.
_DELEGATES = (
    ("neutron", "Neutron", ("NeutronDelegate", "neutron_delegate", "Neutron delegate")),
    ("ethos-u", "Ethos-U65", ("EthosuDelegate", "ethosu_delegate", "Ethosu delegate")),
    ("vx", "VeriSilicon", ("Vx Delegate", "vx_delegate", "Vx delegate")),
    ("nnapi", "NNAPI", ("TfLiteNnapiDelegate", "NNAPI delegate", "delegate for NNAPI")),
    ("gpu", "GPU", ("TfLiteGpuDelegate", "GPU delegate")),
    ("external", None, ("EXTERNAL delegate",)),
)
_COUNTS = phrase(rf": ({WHOLE}) nodes delegated out of ({WHOLE}) nodes(?: with ({WHOLE}) partitions)?")
_APPLIED = phrase(
    r"pplied (?!XNNPACK)\w{1,20} delegate, and the model graph will be (completely|partially) executed"
    rf"(?: by the delegate w/ ({WHOLE}) delegate kernels)?|Applied (?!XNNPACK)\w{{1,20}} delegate\."
)
_NOT_APPLIED = phrase(
    r"Though (?!XNNPACK)\w{1,20} delegate is (?:explicitly )?applied, the model graph will not"
)
_LOADED = re.compile(r"(?:EXTERNAL|NNAPI|GPU) delegate|(?:Vx|Ethosu|Neutron) ?[Dd]elegate")
_MISTYPED = re.compile(
    r"Unconsumed cmdline flags:[^\n]{0,400}? (\S{0,40}(?:deleg|nnapi|gpu|npu|\.so\b)\S{0,200})"
)
_NNAPI_REFERENCE = re.compile(r"NNAPI accelerator(?: name|s available): \[nnapi-reference\]")
_REFUSED = phrase(r"Fallback unsupported op (\d{1,6}) to")
# The VX delegate serves the NPU and the GPU alike. Only the GPU lacks the vision instructions (EVIS).
_ON_VIVANTE_GPU = ("Unsupported evis version", "USE_GPU_INFERENCE=1")
_XNNPACK_UNUSED = Notice(
    code="delegate_unused", message="XNNPACK took no operator, so TFLite's own kernels ran the whole model."
)


@dataclass(frozen=True)
class Delegation:
    engine: Unit | None
    """None if a delegate was loaded, but the log does not show that it took any node or what it drives."""
    accelerator: str | None = None
    delegate: str | None = None
    refusal: str | None = None
    """What shows that no accelerator took any of the model."""
    extent: str | None = None
    """`complete` or `partial`."""
    delegated_nodes: int | None = None
    total_nodes: int | None = None
    partitions: int | None = None
    refused_codes: tuple[int, ...] = ()
    """The builtin codes of the operators that the VX delegate says it left."""


def mentions_xnnpack(text: str) -> bool:
    return "XNNPACK" in text or "XNNPack" in text


def name_cpu_delegate(profile: Profile, *, is_applied: bool, took_nodes: bool | None = None) -> None:
    """For a run on the CPU. `is_applied` says that XNNPACK was given the model; the nodes show what it took."""
    if profile.nodes:
        took_nodes = any(node.hardware_op or "xnnpack" in node.op.lower() for node in profile.nodes)
    if took_nodes is not None:
        profile.settings["delegate"] = "xnnpack" if took_nodes else "none"
    elif is_applied:
        profile.settings.setdefault("delegate", "xnnpack")
    if is_applied and took_nodes is False and _XNNPACK_UNUSED not in profile.warnings:
        profile.warnings.append(_XNNPACK_UNUSED)


def read_delegation(text: str) -> Delegation:
    text = ends(text)
    found = next((entry for entry in _DELEGATES if any(mark in text for mark in entry[2])), None)
    on_cpu = "xnnpack" if mentions_xnnpack(text) else None
    if (mistyped := _MISTYPED.search(text)) and not _LOADED.search(text):
        cause = f"no delegate was loaded, as the tool does not know the flag {mistyped[1]}"
        return Delegation("cpu", delegate=on_cpu, refusal=cause)
    if found is None:
        return Delegation("cpu", delegate=on_cpu)
    delegate, accelerator, marks = found
    if delegate == "nnapi" and _NNAPI_REFERENCE.search(text):
        return Delegation("cpu", None, delegate, "NNAPI used nnapi-reference, which is no accelerator.")
    counts = _COUNTS.search(text)
    applied = _APPLIED.search(text)
    delegated, total = (int(counts[1]), int(counts[2])) if counts else (None, None)
    if refusal := (counts if delegated == 0 else _NOT_APPLIED.search(text)):
        return Delegation("cpu", None, delegate, line_at(text, refusal.start()), None, 0, total)
    engine: Unit | None = None
    if delegate != "external" and (counts or applied or marks[0] in text):
        on_gpu = delegate == "gpu" or (delegate == "vx" and any(mark in text for mark in _ON_VIVANTE_GPU))
        engine = "gpu" if on_gpu else "npu"
    extent = applied[1].removesuffix("ly") if applied and applied[1] else None
    partitions = (counts and counts[3]) or (applied and applied[2])
    return Delegation(
        engine,
        accelerator if engine else None,
        delegate,
        None,
        extent,
        delegated,
        total,
        int(partitions) if partitions else None,
        tuple(dict.fromkeys(int(code) for code in _REFUSED.findall(text))),
    )
