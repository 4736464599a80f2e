"""Describes devices, from what is stored or by asking them."""

from contextlib import suppress

from npuscope.errors import CancelledError, NpuscopeError
from npuscope.measure.device_file import Detected, Device
from npuscope.measure.locks import UNWATCHED, Watcher
from npuscope.measure.mcu.runner import describe_mcu, open_link
from npuscope.measure.survey import expected_target, survey_device
from npuscope.results.devices import DeviceInfo


def detect(device: Device) -> Detected:
    """Ask the device what it is. This never waits for a run, or disturbs one."""
    if not device.address.is_mcu:
        return survey_device(device, UNWATCHED).detected()
    detected = describe_mcu(device)
    # If a run has the board, it is there.
    with suppress(CancelledError), open_link(device, Watcher(impatient=True)) as link:
        link.greet()
    return detected


def stored_info(device: Device) -> DeviceInfo:
    if device.address.is_mcu:
        return describe(device, describe_mcu(device), online=None)
    stored = device.entry.detected or Detected(target=expected_target(device, None))
    return describe(device, stored, online=None)


def live_info(device: Device) -> DeviceInfo:
    try:
        return describe(device, detect(device), online=True)
    except NpuscopeError as error:
        return stored_info(device).model_copy(update={"online": False, "error": str(error)})


def describe(device: Device, detected: Detected, *, online: bool | None) -> DeviceInfo:
    return DeviceInfo(
        name=device.name,
        address=device.address.text,
        kind=device.address.kind,
        online=online,
        **detected.model_dump(),
    )
