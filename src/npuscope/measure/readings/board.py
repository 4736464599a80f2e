"""What a board's facts say about its chip, its software release and the state that it ran in."""

import re

from pydantic import JsonValue

from npuscope.errors import InputError
from npuscope.measure.readings.report import BoardFacts, Conditions
from npuscope.profile import Device, Profile
from npuscope.targets.catalog import built_in_targets, get_target, target_for_compatible
from npuscope.targets.schema import Target

HOST = "host"
# NXP's Linux releases by kernel, from the tags of meta-imx. The suffix gives the quarter.
_RELEASES = {
    "5.10.9": ("1.0.0", 2021), "5.10.72": ("2.2.0", 2021), "5.15.32": ("2.0.0", 2022),
    "5.15.71": ("2.2.0", 2022), "6.1.1": ("1.0.0", 2023), "6.1.22": ("2.0.0", 2023),
    "6.1.36": ("2.1.0", 2023), "6.1.55": ("2.2.0", 2023), "6.6.3": ("1.0.0", 2024),
    "6.6.23": ("2.0.0", 2024), "6.6.36": ("2.1.0", 2024), "6.6.52": ("2.2.0", 2024),
    "6.12.3": ("1.0.0", 2025), "6.12.20": ("2.0.0", 2025), "6.12.34": ("2.1.0", 2025),
    "6.12.49": ("2.2.0", 2025), "6.18.2": ("1.0.0", 2026), "6.18.20": ("2.0.0", 2026),
}  # fmt: skip
_QUARTERS = {"1.0.0": "Q1", "2.0.0": "Q2", "2.1.0": "Q3", "2.2.0": "Q4"}
# These came with Neutron releases before 3.0.
_EARLY_NEUTRON_KERNELS = ("6.6.23", "6.6.36", "6.6.52", "6.12.3", "6.12.20", "6.12.34", "6.12.49")


def resolve_target(board: BoardFacts, stated: Target | None = None) -> Target | None:
    """The chip in the device tree. A `stated` one stands in where that is unknown, or builds on it."""
    found = target_for_compatible(board.compatible) if board.compatible else None
    if found and stated and found.id not in _same_silicon(stated):
        raise InputError(f"The board is an {found.name}, not the {stated.name}. Leave out the target.")
    return stated or found


def _same_silicon(target: Target) -> list[str]:
    """A user's chip is also the one that it builds on. A built-in one only borrows its sibling's figures."""
    if target.based_on is None or target in built_in_targets():
        return [target.id]
    return [target.id, *_same_silicon(get_target(target.based_on))]


def target_id(board: BoardFacts) -> str | None:
    """A machine with no device tree is a PC."""
    target = resolve_target(board)
    return target.id if target else None if board.compatible else HOST


def release_of(board: BoardFacts) -> str | None:
    """NXP's name for the release, such as LF6.18.2_1.0.0."""
    kernel = _nxp_kernel(board)
    return f"LF{kernel}_{_RELEASES[kernel][0]}" if kernel else None


def image_of(board: BoardFacts) -> str | None:
    """The Yocto image, such as "2026 Q1", or else the operating system's own name."""
    if kernel := _nxp_kernel(board):
        suffix, year = _RELEASES[kernel]
        return f"{year} {_QUARTERS[suffix]}"
    return board.system


def neutron_driver(board: BoardFacts) -> str | None:
    """The driver's version, or `2.x` where only the release tells."""
    return board.neutron_driver or ("2.x" if _nxp_kernel(board) in _EARLY_NEUTRON_KERNELS else None)


def neutron_settings(
    board: BoardFacts, variable: str | None, log: str, dma_bufs_seen: bool = False
) -> dict[str, JsonValue]:
    """The delegate's own "zerocp enabled" only repeats the `variable`. Zero-copy needs DMA-BUFs as well."""
    mapped = dma_bufs_seen or "dmabuf discovery mapped" in log
    settings = {
        "neutron_mode": "zero-copy" if mapped and variable != "0" else "staging",
        "neutron_driver": neutron_driver(board),
        "NEUTRON_ENABLE_ZERO_COPY": variable,
    }
    return {key: value for key, value in settings.items() if value is not None}


def version_numbers(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in re.findall(r"[0-9]{1,6}", re.split("[-+]", version)[0]))


def describe_device(profile: Profile, board: BoardFacts, before: Conditions, after: Conditions) -> None:
    details: dict[str, JsonValue] = {
        "release": release_of(board),
        "system": board.system,
        "kernel": board.kernel,
        "cores": board.cores,
        "governor": after.governor,
        "cpu_mhz": after.cpu_mhz,
        "temperature_start_c": before.temperature_c,
        "temperature_c": after.temperature_c,
    }
    profile.device = Device(board=board.model, image=image_of(board), details=details)
    if before.throttled or after.throttled:
        heat = "" if after.temperature_c is None else f", at {after.temperature_c:.0f} \u00b0C"
        profile.warn(
            "throttled",
            f"The clock was held below its maximum during the run{heat}. "
            "Cool the board, or lift the limit, and measure again.",
        )
    elif after.governor == "powersave" and board.compatible:  # on a PC, that governor does raise the clock
        profile.warn(
            "throttled", "The powersave governor holds the CPU at its lowest clock. Use performance."
        )


def _nxp_kernel(board: BoardFacts) -> str | None:
    """Other distributions use the same kernel numbers, so the number alone proves no release."""
    found = re.match(r"[0-9]+\.[0-9]+\.[0-9]+", board.kernel or "")
    on_imx = any(entry.startswith("fsl,imx") for entry in board.compatible)
    from_nxp = re.search(r"NXP|i\.MX|FSL", board.system or "") or re.search(
        r"-lts-|-[12]\.\d\.\d", board.kernel or ""
    )
    return found[0] if found and on_imx and from_nxp and found[0] in _RELEASES else None
