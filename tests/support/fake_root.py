"""The files by which an NXP board is known, in a folder that NPUSCOPE_BOARD_ROOT can name."""

from pathlib import Path

from npuscope.probe.board import DELEGATE_LIBRARIES, DRIVER_NODES
from tests.support import arm64
from tests.support.tflite import c_library, stand_in_delegate

DELEGATES = {
    "imx8mp": "vx", "imx8mn": "vx", "imx93": "ethos-u", "imx94": "neutron", "imx95": "neutron", "imx952": "neutron",
}  # fmt: skip


class FakeRoot:
    def __init__(self, folder, chip=None, kernel="6.18.2", *, on_arm64=False):
        """With no `chip` it is a PC. Either way it has the real TFLite C library, under a stock image's name."""
        self.path = Path(folder)
        self.write("/proc/sys/kernel/osrelease", f"{kernel}-lts-next-gdf24f9428e38\n")
        self.write(
            "/etc/os-release", f'PRETTY_NAME="{"NXP i.MX Release Distro" if chip else "Some Linux"}"\n'
        )
        self.at("/usr/lib").mkdir(parents=True, exist_ok=True)
        self.at("/usr/lib/libtensorflow-lite.so.2.17.1").symlink_to(
            arm64.c_library() if on_arm64 else c_library()
        )
        if chip:
            self.write("/sys/firmware/devicetree/base/compatible", f"fsl,{chip}-evk\0fsl,{chip}\0")
            self.write("/sys/firmware/devicetree/base/model", f"NXP {chip} EVK board\0")
        if kind := DELEGATES.get(chip):
            delegate = stand_in_delegate(kind, arm64.CROSS_COMPILER if on_arm64 else "gcc")
            self.write(f"/usr/lib/{DELEGATE_LIBRARIES[kind]}", delegate)
            self.write(DRIVER_NODES[kind], "")

    def at(self, path):
        return self.path / path.lstrip("/")

    def write(self, path, content, *, executable=False):
        file = self.at(path)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        if executable:
            file.chmod(0o755)
        return file
