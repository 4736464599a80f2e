"""Devices, what they have installed, and one model's runs on several of them."""

from typing import Literal

from pydantic import Field

from npuscope.profile import Notice, Profile, Record, Unit


class DeviceInfo(Record):
    name: str
    address: str
    kind: Literal["local", "ssh", "serial", "http"]
    target: str | None = Field(None, description="A target's id, or `host` for a PC")
    board: str | None = None
    image: str | None = Field(None, description="The Yocto image, such as `2026 Q1`, or the operating system")
    release: str | None = Field(None, description="NXP's name for the image, such as `LF6.18.2_1.0.0`")
    cores: int | None = None
    backends: list[Unit] = []
    delegates: list[str] = []
    online: bool | None = Field(None, description="Unknown unless the device was contacted")
    error: str | None = None


class DeviceList(Record):
    devices: list[DeviceInfo]


class Tool(Record):
    name: str
    installed: bool
    detail: str | None = Field(None, description="Its version or path")
    adds: str
    next_step: str | None = None


class Checkup(Record):
    device: DeviceInfo
    tools: list[Tool]


class DeviceFailure(Record):
    device: str
    error: str


class Comparison(Record):
    """One model on several devices, in the order in which they were given."""

    runs: list[Profile]
    failures: list[DeviceFailure] = []

    @property
    def warnings(self) -> list[Notice]:
        return [
            Notice(
                code=warning.code, message=f"{run.device.name if run.device else run.id}: {warning.message}"
            )
            for run in self.runs
            for warning in run.warnings
        ]
