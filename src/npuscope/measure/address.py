"""Where a device is. Only plain host and user names pass, since `ssh` may hand them to a shell."""

import re
from dataclasses import dataclass
from typing import Literal

from npuscope.errors import InputError

Kind = Literal["local", "ssh", "serial", "http"]

LOCAL = "local"
_MODEL_RUNNER_PORT = 10818
_HOST = r"(?P<host>\w[\w.-]*|\[[0-9a-f:.]+(%[\w.-]+)?\])(:(?P<port>[0-9]{1,5}))?"
_SSH = re.compile(rf"(ssh://)?((?P<user>\w[\w.+@-]*)@)?{_HOST}", re.ASCII | re.IGNORECASE)
_HTTP = re.compile(rf"http://{_HOST}(?P<path>(/[\w.:-]+)*?)(/v1)?/?", re.ASCII | re.IGNORECASE)
_SERIAL = re.compile(r"serial:(?P<path>[^\0\r\n]+?)(@(?P<port>[0-9]{3,8}))?", re.IGNORECASE)


@dataclass(frozen=True)
class Address:
    text: str
    kind: Kind
    host: str = ""
    user: str | None = None
    port: int | None = None
    """A TCP port, or a serial line's baud rate."""
    path: str = ""
    """A serial port, or the prefix of the routes of NXP's serial bridge."""

    @property
    def is_mcu(self) -> bool:
        return self.kind in ("serial", "http")


def looks_like_address(text: str) -> bool:
    """A bare word is a device's name, though it could also be a host's."""
    return "@" in text or ":" in text


def parse_address(text: str) -> Address:
    patterns: dict[Kind, re.Pattern[str]] = {"serial": _SERIAL, "http": _HTTP, "ssh": _SSH}
    for kind, pattern in patterns.items():
        if match := pattern.fullmatch(text):
            parts = match.groupdict()
            port = int(parts["port"]) if parts["port"] else _MODEL_RUNNER_PORT if kind == "http" else None
            if kind == "serial" or port is None or 0 < port < 1 << 16:
                return Address(
                    text, kind, parts.get("host", ""), parts.get("user"), port, parts.get("path", "")
                )
    raise InputError(
        f"{text!r} is not a device's address. Write USER@HOST, ssh://USER@HOST:PORT, serial:PORT or http://HOST."
    )
