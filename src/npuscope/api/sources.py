"""`fit` and `check` take a workload's file in place of a model. Nothing heavy may be imported here."""

import os
from typing import TypeGuard

from npuscope.errors import InputError


def is_workload(source: object) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(source, str | os.PathLike) and os.fspath(source).lower().endswith(".toml")


def flag_of(option: str) -> str:
    flags = {"input_shapes": "input-shape", "vendor_tools": "no-vendor-tools"}
    return f"--{flags.get(option, option.replace('_', '-'))}"


def refuse_for_workload(**options: object) -> None:
    """These options are for one model. To ignore one would pass a limit that nothing had checked."""
    for name, value in options.items():
        if value is not None and value is not False and value not in ((), [], {}):
            raise InputError(
                f"{flag_of(name)} is for one model, and a workload has its own keys for each. Leave it out."
            )
