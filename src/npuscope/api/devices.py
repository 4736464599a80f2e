"""Named devices, and what is installed on them."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from npuscope.errors import InputError, ToolError
from npuscope.measure import status, survey
from npuscope.measure.device_file import (
    THIS_MACHINE,
    Detected,
    Device,
    DeviceFile,
    editing,
    find_device,
    make_device,
    read_devices,
    unknown_device,
)
from npuscope.measure.locks import Watcher
from npuscope.measure.zipapp import FILE_NAME, build_zipapp
from npuscope.outputs import writing
from npuscope.progress import Progress, quiet
from npuscope.results.devices import Checkup, DeviceInfo, DeviceList
from npuscope.targets.catalog import get_target

_CHECKS_AT_ONCE = 16


def list_devices(*, device_file: DeviceFile = None, check: bool = False, local: bool = True) -> DeviceList:
    """This machine, then the named devices. With `check` each is contacted; otherwise the facts are stored ones."""
    devices = read_devices(device_file)
    found = _contact(devices) if check else [status.stored_info(device) for device in devices]
    return DeviceList(devices=[status.live_info(THIS_MACHINE), *found] if local else found)


def check_device(device: str | None = None, *, device_file: DeviceFile = None) -> DeviceInfo:
    """Contact one device, by name or address. Raises `ToolError` if it does not answer."""
    found = find_device(device, device_file)
    return status.describe(found, status.detect(found), online=True)


def refresh_devices(names: Sequence[str] = (), *, device_file: DeviceFile = None) -> DeviceList:
    """Contact these devices, or all the named ones, and store what those that answer say."""
    devices = (
        [find_device(name, device_file) for name in names] or read_devices(device_file) or [THIS_MACHINE]
    )
    found = _contact(devices)
    with editing(device_file) as entries:
        for info in found:
            if info.online and info.name in entries:
                entries[info.name].detected = Detected.model_validate(info.model_dump())
    return DeviceList(devices=found)


def add_device(
    name: str,
    address: str,
    *,
    target: str | None = None,
    ssh_config: str | os.PathLike[str] | None = None,
    env: Mapping[str, str] | None = None,
    allow_flash_write: bool = False,
    check: bool = True,
    replace: bool = False,
    device_file: DeviceFile = None,
) -> DeviceInfo:
    """Keep a device under a name. With `check` it must answer, and what it says is stored too."""
    settings = {
        "address": address,
        "target": get_target(target).id if target else None,
        "ssh_config": str(Path(ssh_config).expanduser().absolute()) if ssh_config else None,
        "env": dict(env or {}),
        "allow_flash_write": allow_flash_write,
    }
    device = make_device(name, settings)
    info = status.stored_info(device)
    if check:
        try:
            device.entry.detected = status.detect(device)
        except ToolError as error:
            raise ToolError(
                f"{error}\nTo add it all the same, give --no-check.", raw_log=error.raw_log
            ) from None
        info = status.describe(device, device.entry.detected, online=True)
    with editing(device_file) as entries:
        if name in entries and not replace:
            raise InputError(f"A device named {name} exists already. Choose another name, or give --replace.")
        entries[name] = device.entry
    return info


def remove_device(name: str, *, device_file: DeviceFile = None) -> DeviceInfo:
    """Forget a named device. Its runs stay in the history."""
    with editing(device_file) as entries:
        if name not in entries:
            raise unknown_device(name, list(entries))
        entry = entries.pop(name)
        device = make_device(name, entry.model_dump())
    return status.describe(device, entry.detected or Detected(), online=None)


def image_matches(wanted: str, image: str | None, release: str | None) -> bool:
    """Whether `wanted`, a quarter or a release, names a device's image."""
    return survey.image_matches(wanted, image, release)


def doctor(
    device: str | None = None, *, device_file: DeviceFile = None, progress: Progress = quiet
) -> Checkup:
    """What is installed on this machine or on a device, and what each missing thing would add."""
    from npuscope.measure.doctor import examine

    return examine(find_device(device, device_file), Watcher(progress))


def export_probe(path: str | os.PathLike[str] = FILE_NAME) -> Path:
    """Write the probe as one file, to run by hand on a board. `path` may be a folder."""
    file = Path(path, FILE_NAME) if Path(path).is_dir() else Path(path)
    with writing(file) as write:
        write(file, build_zipapp())
    return file


def _contact(devices: Sequence[Device]) -> list[DeviceInfo]:
    with ThreadPoolExecutor(_CHECKS_AT_ONCE) as pool:
        return list(pool.map(status.live_info, devices))
