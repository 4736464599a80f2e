"""The TOML file of named devices."""

import contextlib
import difflib
import os
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError

from npuscope.errors import InputError, NotFoundError
from npuscope.files import decode_text, read_limited, write_whole
from npuscope.home import data_folder
from npuscope.measure.address import LOCAL, Address, looks_like_address, parse_address
from npuscope.measure.locks import hold_named
from npuscope.profile import Unit
from npuscope.targets.catalog import get_target
from npuscope.targets.schema import Target

FORMAT_VERSION = 1

DeviceFile = str | os.PathLike[str] | None
"""A device file's path. `None` is the user's own."""

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_DEVICE_START = re.compile(r"^(?=(?:#.*\n)*\[devices\.[^.\]]+\])", re.MULTILINE)
_FILE_LIMIT_BYTES = 1 << 20


class Detected(BaseModel):
    """What the device said about itself when it was last checked."""

    target: str | None = None
    board: str | None = None
    image: str | None = None
    release: str | None = None
    cores: int | None = None
    backends: list[Unit] = []
    delegates: list[str] = []


class Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, defer_build=True)

    address: str
    target: str | None = None
    ssh_config: str | None = None
    env: dict[
        Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")],
        Annotated[str, StringConstraints(pattern=r"^[^\x00\r\n]*$")],
    ] = {}
    allow_flash_write: bool = False
    detected: Detected | None = None


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    format: Literal[1] = 1
    devices: dict[str, Entry] = {}


@dataclass(frozen=True)
class Device:
    name: str
    address: Address
    entry: Entry

    def chip(self, stated: str | None = None) -> Target | None:
        """The one that the user names, for this run or in the device file."""
        named = stated or self.entry.target
        return get_target(named) if named else None


THIS_MACHINE = Device(LOCAL, Address(LOCAL, "local"), Entry.model_construct(address=LOCAL))


def path_of(device_file: DeviceFile) -> Path:
    return Path(device_file).expanduser() if device_file else data_folder() / "devices.toml"


def make_device(name: str, settings: dict[str, Any]) -> Device:
    _check_name(name)
    try:
        entry = Entry.model_validate(settings)
    except ValidationError as error:
        raise InputError(f"Cannot use this setting of {name}: {_first_fault(error)}.") from None
    return Device(name, parse_address(entry.address), entry)


def read_devices(device_file: DeviceFile) -> list[Device]:
    path = path_of(device_file)
    if device_file is None and not path.exists():
        return []
    devices = []
    for name, entry in _parse(_text(path), path).devices.items():
        if entry.ssh_config:  # a relative path means the same from every working folder
            entry.ssh_config = str(path.parent / Path(entry.ssh_config).expanduser())
        try:
            _check_name(name)
            devices.append(Device(name, parse_address(entry.address), entry))
        except InputError as error:
            raise InputError(f"In {path}: {error}") from None
    return devices


def find_device(device: str | None, device_file: DeviceFile) -> Device:
    """This machine, the device at an address, or the one with a name."""
    if device is None or device == LOCAL:
        return THIS_MACHINE
    if looks_like_address(device):
        return Device(device, parse_address(device), Entry(address=device))
    devices = {known.name: known for known in read_devices(device_file)}
    if device not in devices:
        raise unknown_device(device, list(devices))
    return devices[device]


def unknown_device(name: str, names: list[str]) -> NotFoundError:
    nearest = difflib.get_close_matches(name[:64], names, n=1)
    hint = (
        f"Did you mean {nearest[0]}?"
        if nearest
        else "Give USER@HOST, or a name from 'npuscope devices list'."
    )
    return NotFoundError(f"No device is named {name!r}. {hint}")


@contextlib.contextmanager
def editing(device_file: DeviceFile) -> Iterator[dict[str, Entry]]:
    """The file's entries by name. Changes to them are saved, and two editors take turns."""
    path = path_of(device_file).resolve()
    with hold_named(str(path), "the device file"):
        text = _text(path) if path.exists() else f"format = {FORMAT_VERSION}\n"
        content = _parse(text, path)
        before = _settings(content)
        yield content.devices
        if (after := _settings(content)) != before:
            write_whole(path, _edited(text, before, after, path).encode())


def _settings(content: _File) -> dict[str, dict[str, Any]]:
    return {name: entry.model_dump(exclude_defaults=True) for name, entry in content.devices.items()}


def _edited(text: str, before: dict[str, Any], after: dict[str, Any], path: Path) -> str:
    import tomlkit

    # tomlkit files the comment above a header under the table before, and would delete it with that one.
    parts = [tomlkit.parse(part) for part in _DEVICE_START.split(text)]
    for devices in (part.get("devices", {}) for part in parts):
        for name in devices.keys() - after.keys():
            del devices[name]
        for name, table in devices.items():
            for key in before[name].keys() - after[name].keys():
                table.pop(key, None)
            table.update({key: new for key, new in after[name].items() if new != before[name].get(key)})
    added = {name: entry for name, entry in after.items() if name not in before}
    text = "".join(map(tomlkit.dumps, parts)) + ("\n" + tomlkit.dumps({"devices": added}) if added else "")
    with contextlib.suppress(InputError):
        if _settings(_parse(text, path)) == after:
            return text
    # It can also misplace a table among dotted keys. The settings matter more than the layout.
    return tomlkit.dumps({"format": FORMAT_VERSION, "devices": after})


def _text(path: Path) -> str:
    return decode_text(read_limited(path, _FILE_LIMIT_BYTES, "a device file"))


def _parse(text: str, path: Path) -> _File:
    try:
        table = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    version = table.get("format")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(f"{path} has format {version}, from a newer npuscope. Upgrade npuscope to use it.")
    try:
        return _File.model_validate(table)
    except ValidationError as error:
        raise InputError(f"{path} is not a valid device file: {_first_fault(error)}.") from None


def _first_fault(error: ValidationError) -> str:
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"


def _check_name(name: str) -> None:
    if name == LOCAL:
        raise InputError(f"The name {LOCAL!r} always means this machine. Choose another.")
    if not _NAME.fullmatch(name):
        raise InputError(f"Cannot name a device {name!r}. Use up to 64 letters, digits, dots and dashes.")
