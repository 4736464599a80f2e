"""Fills in what the chip's file knows and a log does not."""

from npuscope.errors import InputError
from npuscope.options import TARGET, worded
from npuscope.profile import Profile
from npuscope.targets.schema import Target

_FAMILIES = {"Neutron": "neutron", "Ethos-U": "ethos-u", "Ethos-U65": "ethos-u", "VeriSilicon": "vx"}


def apply_target(profile: Profile, target: Target) -> None:
    """Name the chip and its engine, and hold the memory against its limits."""
    family = _FAMILIES.get(profile.accelerator or "")
    if family == "vx" and target.npu is None and target.gpu:
        _move_to_gpu(profile)
    elif family and not (target.npu and target.npu.family == family):
        raise InputError(
            f"The file shows a run on {profile.accelerator}, which the {target.name} does not have. "
            + worded(
                "Give the chip that it ran on; 'npuscope targets' lists them.",
                "Give the chip that it ran on.",
            )
        )
    profile.target = target.id
    if profile.type == "mcu" and target.kind == "linux":
        profile.warn(
            "mcu_core",
            f"This is an MCU's profile, so it is taken to be of the {target.name}'s Cortex-M core. "
            f"That core's memory limits are unknown. If it ran on another chip, correct {TARGET}.",
        )
        return
    profile.accelerator = target.accelerator_name(profile.engine) or profile.accelerator
    memory, limits = profile.memory, target.memory
    memory.ram_limit_bytes, memory.flash_limit_bytes = limits.largest_block_bytes, limits.flash_bytes
    size_bytes = profile.model.size_bytes or memory.weights_bytes
    needed_bytes = memory.arena_bytes or memory.peak_rss_bytes
    too_large = size_bytes and limits.flash_bytes and size_bytes > limits.flash_bytes
    if too_large or needed_bytes:
        memory.fits = not too_large and (needed_bytes or 0) <= limits.largest_block_bytes


def _move_to_gpu(profile: Profile) -> None:
    """The VX delegate logs the same on a chip that has only the GPU."""
    profile.engine = "gpu"
    for node in profile.nodes:
        if node.unit == "npu":
            node.unit = "gpu"
