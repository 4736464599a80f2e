"""What a board says about itself in its files.

A snapshot maps each path to its text. The probe takes one directly, and the host takes the same one through a
shell, since a board may have no Python. `NPUSCOPE_BOARD_ROOT` moves the root of all these paths.
"""

from __future__ import annotations

import contextlib
import glob
import os
import platform
import posixpath
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from .chips import STATED, Chip, Chips

Snapshot = dict[str, str]

DELEGATE_LIBRARIES = {
    "neutron": "libneutron_delegate.so",
    "vx": "libvx_delegate.so",
    "ethos-u": "libethosu_delegate.so",
}
"""The usual name for each kind of delegate. A chip's file may give another."""
DRIVER_NODES = {"neutron": "/dev/neutron0", "vx": "/dev/galcore", "ethos-u": "/dev/ethosu0"}
# Where an image has both, /usr/lib holds the 32-bit libraries.
_LIBRARY_FOLDERS = ("/usr/lib64", "/usr/lib", "/usr/local/lib64", "/usr/local/lib", "/usr/lib/*-linux-gnu*")


def _places(*names: str) -> list[str]:
    """Where libraries with these names or paths may lie, the best first."""
    return list(dict.fromkeys(posixpath.join(folder, name) for folder in _LIBRARY_FOLDERS for name in names))


_TFLITE_LIBRARIES = _places("libtensorflowlite_c.so*", "libtensorflow-lite.so*")
NEUTRON_DRIVERS = _places("libNeutronDriver.so")
NEUTRON_VERSION_PATTERN = r"[0-9]+\.[0-9]+\.[0-9]+[-+]0[xX][0-9a-fA-F]+"

_BENCHMARK_TOOLS = ("/usr/bin/tensorflow-lite-*/examples/benchmark_model", "/usr/bin/benchmark_model")
_COUNTERS = "/sys/bus/event_source/devices"
_TREE = "/sys/firmware/devicetree/base"
_THERMAL = "/sys/class/thermal"
_CPUFREQ = "/sys/devices/system/cpu/cpufreq"

CONDITION_FILES = (
    f"{_THERMAL}/thermal_zone*/type",
    f"{_THERMAL}/thermal_zone*/temp",
    f"{_THERMAL}/cooling_device*/type",
    f"{_THERMAL}/cooling_device*/cur_state",
    f"{_CPUFREQ}/policy*/scaling_governor",
    f"{_CPUFREQ}/policy*/scaling_cur_freq",
    f"{_CPUFREQ}/policy*/scaling_max_freq",
    f"{_CPUFREQ}/policy*/cpuinfo_max_freq",
)
IDENTITY_FILES = (
    f"{_TREE}/compatible",
    f"{_TREE}/model",
    "/etc/os-release",
    "/proc/sys/kernel/osrelease",
    "/proc/cmdline",
)


class Board(NamedTuple):
    compatible: list[str]
    model: str | None
    system: str | None
    kernel: str | None
    cores: int | None
    accelerators: dict[str, str]
    """The kind of delegate that drives each backend of the chip, installed or not."""
    libraries: dict[str, str]
    """The library that each kind of delegate needs."""
    delegates: dict[str, str]
    """The path of each installed delegate library, by its kind."""
    drivers: list[str]
    """The kinds of delegate whose kernel driver is loaded."""
    library: str | None
    benchmark_model: str | None
    neutron_driver: str | None
    vx_counters: bool
    ddr_events: dict[str, dict[str, int]] | None
    """The chip's, if the kernel has their counters."""


def board_root() -> str:
    return os.environ.get("NPUSCOPE_BOARD_ROOT", "")


def listed_paths(chips: Chips) -> list[str]:
    """The paths of which only the presence matters."""
    named = [name for chip in chips.values() for name in chip["libraries"].values()]
    delegates = _places(*DELEGATE_LIBRARIES.values(), *named)
    return [*delegates, *DRIVER_NODES.values(), *_TFLITE_LIBRARIES, *_BENCHMARK_TOOLS, f"{_COUNTERS}/*"]


def this_board(chips: Chips) -> Board:
    snapshot = read_files(IDENTITY_FILES)
    snapshot.update((path, "") for pattern in listed_paths(chips) for path in _find(pattern))
    for path, content in read_files(NEUTRON_DRIVERS).items():
        found = re.search(NEUTRON_VERSION_PATTERN, content)
        snapshot[path] = found[0] if found else ""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    library = os.environ.get("TFLITE_LIBRARY_PATH", "")
    if os.path.exists(library):  # the run has a working folder of its own
        library = os.path.abspath(library)
    board = describe(snapshot, chips, root=board_root(), cores=cores, library=library)
    return board._replace(system=board.system or platform.platform(terse=True))


def describe(snapshot: Snapshot, chips: Chips, *, root: str, cores: int | None, library: str | None) -> Board:
    """`library` is the board's `TFLITE_LIBRARY_PATH`, which goes before any library that was found."""

    def newest(patterns: Sequence[str]) -> str | None:
        for pattern in patterns:
            if paths := _matching(snapshot, pattern):
                return root + max(paths, key=lambda path: [int(part) for part in re.findall(r"\d+", path)])
        return None

    system = re.search(r'^PRETTY_NAME="?([^"\n]+)', snapshot.get("/etc/os-release", ""), re.MULTILINE)
    compatible = snapshot.get(f"{_TREE}/compatible", "").split()
    chip = next((chips[entry] for entry in (STATED, *compatible) if entry in chips), None)
    libraries = {**DELEGATE_LIBRARIES, **(chip["libraries"] if chip else {})}
    delegates = {kind: path for kind, name in libraries.items() if (path := newest(_places(name)))}
    drivers = [kind for kind, path in DRIVER_NODES.items() if path in snapshot]
    versions = (snapshot[path] for pattern in NEUTRON_DRIVERS for path in _matching(snapshot, pattern))
    return Board(
        compatible=compatible,
        model=snapshot.get(f"{_TREE}/model") or None,
        system=system[1] if system else None,
        kernel=snapshot.get("/proc/sys/kernel/osrelease") or None,
        cores=cores,
        accelerators=chip["accelerators"] if chip else _accelerators(compatible, delegates, drivers),
        libraries=libraries,
        delegates=delegates,
        drivers=drivers,
        library=library or newest(_TFLITE_LIBRARIES),
        benchmark_model=newest(_BENCHMARK_TOOLS),
        neutron_driver=re.split("[-+]", next(versions, ""))[0] or None,
        vx_counters="galcore.gpuProfiler=1" in snapshot.get("/proc/cmdline", "").split(),
        ddr_events=chip["ddr_events"] if chip and _has_counters(chip, snapshot) else None,
    )


def _accelerators(compatible: list[str], delegates: dict[str, str], drivers: list[str]) -> dict[str, str]:
    """For a chip with no file. One of NXP's images can serve several chips, so there a library proves no NPU."""
    if any(entry.startswith("fsl,imx") for entry in compatible):
        return {"gpu": "vx"} if "vx" in drivers else {}
    return {"npu": next(iter(delegates))} if delegates else {}


def _has_counters(chip: Chip, snapshot: Snapshot) -> bool:
    units = {event.partition("/")[0] for events in chip["ddr_events"].values() for event in events}
    return bool(units) and all(f"{_COUNTERS}/{unit}" in snapshot for unit in units)


def conditions(snapshot: Snapshot | None = None) -> dict[str, Any]:
    """The CPU's temperature, governor and clock, and whether the clock is held down. Unknown is `None`."""
    files = read_files(CONDITION_FILES) if snapshot is None else snapshot

    def numbers(folders: list[str], name: str) -> list[int]:
        texts = (files.get(f"{folder}/{name}", "") for folder in folders)
        return [int(text) for text in texts if re.fullmatch(r"-?[0-9]+", text)]

    def folders(pattern: str, name: str, content: str = "") -> list[str]:
        paths = _matching(files, f"{pattern}/{name}")
        return [path.rpartition("/")[0] for path in paths if re.search(content, files[path], re.IGNORECASE)]

    # Zone 0 is not always the CPU, and a board may also list sensors that are off the chip.
    zones = folders(f"{_THERMAL}/thermal_zone*", "type", "cpu|soc|a5[35]|x86_pkg")
    coolers = folders(f"{_THERMAL}/cooling_device*", "type", "freq|processor")
    policies = folders(f"{_CPUFREQ}/policy*", "scaling_governor")
    temperatures, clocks_khz = numbers(zones, "temp"), numbers(policies, "scaling_cur_freq")
    limits = zip(numbers(policies, "scaling_max_freq"), numbers(policies, "cpuinfo_max_freq"))
    held_down = [state > 0 for state in numbers(coolers, "cur_state")] + [now < top for now, top in limits]
    return {
        "temperature_c": max(temperatures) / 1000 if temperatures else None,
        "governor": files[f"{policies[0]}/scaling_governor"] if policies else None,
        "cpu_mhz": max(clocks_khz) / 1000 if clocks_khz else None,
        "throttled": any(held_down) if held_down else None,
    }


def read_files(patterns: Sequence[str]) -> Snapshot:
    snapshot = {}
    for pattern in patterns:
        for path in _find(pattern):
            with contextlib.suppress(OSError), open(board_root() + path, "rb") as file:
                snapshot[path] = file.read().decode(errors="replace").replace("\0", "\n").strip()
    return snapshot


def _find(pattern: str) -> list[str]:
    root = board_root()
    return [path[len(root) :].replace(os.sep, "/") for path in glob.glob(glob.escape(root) + pattern)]


def _matching(snapshot: Snapshot, pattern: str) -> list[str]:
    return sorted(path for path in snapshot if fnmatchcase(path, pattern))
