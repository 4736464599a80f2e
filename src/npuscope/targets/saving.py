"""Writes a calibrated chip into the user's folder of targets."""

import re
from pathlib import Path
from typing import Any

import tomlkit

from npuscope.errors import InputError
from npuscope.files import write_whole
from npuscope.targets.catalog import find_target, user_folder
from npuscope.targets.schema import CALIBRATED, FORMAT_VERSION, ID_PATTERN, Target


def check_new_id(new_id: str, base: Target) -> None:
    """Refuse an id that is malformed, or that would replace anything but an earlier calibration."""
    if not re.fullmatch(ID_PATTERN, new_id):
        raise InputError(
            f"Cannot use {new_id!r} as a target's id. Use up to 64 letters, digits, dots and dashes."
        )
    taken = find_target(new_id)
    replaceable = taken and taken.id == new_id != base.id and taken.source.startswith(CALIBRATED)
    if (taken or _path(new_id).exists()) and not (replaceable and _path(new_id).exists()):
        raise InputError(f"The target {new_id} exists already. Choose another id with --name.")


def save_calibrated(new_id: str, base: Target, runs: int, engines: dict[str, Any]) -> Path:
    table = {
        "format": FORMAT_VERSION,
        "id": new_id,
        "name": f"{base.name}, calibrated",
        "based_on": base.id,
        "source": f"{CALIBRATED} as {new_id}, on {runs} of your runs",
    }
    write_whole(_path(new_id), tomlkit.dumps(table | engines).encode())
    return _path(new_id)


def _path(target_id: str) -> Path:
    return user_folder() / f"{target_id}.toml"
