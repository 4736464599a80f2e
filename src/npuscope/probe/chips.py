"""What the chip files tell the probe. The host makes this table, and the zipapp carries a copy."""

from __future__ import annotations

import json
import pkgutil
from typing import TypedDict

FILE_NAME = "chips.json"
STATED = ""
"""In place of a device-tree entry, the key of a chip that the user named."""


class Chip(TypedDict):
    accelerators: dict[str, str]
    """The kind of delegate that drives each backend."""
    libraries: dict[str, str]
    """The name or path of a kind's library, where the chip's file gives one."""
    ddr_events: dict[str, dict[str, int]]
    """For `read` and for `write`, the bytes that one count of each perf event stands for."""


Chips = dict[str, Chip]
"""By an entry of the device tree's `compatible` list."""


def packed_chips() -> Chips:
    try:
        chips: Chips = json.loads(pkgutil.get_data(__package__, FILE_NAME) or b"{}")
    except OSError:  # only the zipapp has the file
        return {}
    return chips
