"""The ways to reach a machine that runs programs. Code that measures never knows which one it has."""

from npuscope.measure.device_file import Device
from npuscope.measure.locks import Watcher
from npuscope.measure.transports.local import LocalTransport
from npuscope.measure.transports.protocol import Transport
from npuscope.measure.transports.ssh import SshTransport


def connect(device: Device, watcher: Watcher) -> Transport:
    return LocalTransport(watcher) if device.address.kind == "local" else SshTransport(device, watcher)
