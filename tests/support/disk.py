"""A real, small file system, mounted where only the commands that are run through it see it."""

import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.needs import missing, program


class Disk:
    def __init__(self, mount_point, holder):
        self.mount_point = mount_point
        self.files = Path(f"/proc/{holder.pid}/root{mount_point}")
        """Its content, as the test's own process reaches it. SQLite cannot open it by this name."""
        self.prefix = [
            program("nsenter"),
            f"--target={holder.pid}",
            "--user",
            "--mount",
            "--preserve-credentials",
        ]

    def npuscope(self, *arguments):
        command = [*self.prefix, sys.executable, "-m", "npuscope", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    def fill(self):
        with suppress(OSError), (self.files / "filler").open("ab", buffering=0) as filler:
            while True:
                filler.write(bytes(1 << 16))

    def make_read_only(self):
        subprocess.run([*self.prefix, "mount", "-o", "remount,bind,ro", self.mount_point], check=True)


@contextmanager
def small_disk(mount_point, size="16m"):
    script = f'mount -t tmpfs -o size={size} none "$0" && echo && read -r _'
    command = [program("unshare"), "--map-root-user", "--mount", "sh", "-c", script, mount_point]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            missing("this system allows no mount in a user namespace")
        yield Disk(mount_point, holder)
