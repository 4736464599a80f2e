"""A board for tests: a real OpenSSH server on a loopback port, with keys, a root and a lock of its own."""

import contextlib
import getpass
import os
import shlex
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil

from npuscope.api.devices import add_device
from tests.support import arm64
from tests.support.fake_root import FakeRoot
from tests.support.needs import program

_PATIENCE_S = 60


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def wait_until(condition, patience_s=_PATIENCE_S):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + patience_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return value


class SshBoard:
    def __init__(self, folder, chip, kernel, on_arm64):
        self._sshd = program("sshd", "/usr/sbin")
        self.folder = Path(folder)
        self.root = FakeRoot(self.folder / "root", chip, kernel, on_arm64=on_arm64)
        native = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n'
        self.root.write("/bin/python3", arm64.python_script() if on_arm64 else native, executable=True)
        self.temp = self.folder / "tmp"
        self.temp.mkdir()
        self.ssh_config, self.known_hosts = self.folder / "ssh_config", self.folder / "known_hosts"
        for key in ("host_key", "user_key"):
            subprocess.run(
                [program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", self.folder / key], check=True
            )
        self.authorized_keys = self.folder / "user_key.pub"
        if os.geteuid() == 0:  # the service's start script makes this folder, and sshd insists on it
            Path("/run/sshd").mkdir(exist_ok=True)
        for _attempt in range(5):  # another test may take the port first
            if self._start(free_port()):
                return
        raise RuntimeError((self.folder / "sshd.log").read_text(encoding="utf-8"))

    @property
    def address(self):
        return f"{getpass.getuser()}@127.0.0.1:{self.port}"

    def add_to(self, device_file, name, **settings):
        """`device_file` is a path, or None for the test's own data folder."""
        return add_device(name, self.address, ssh_config=self.ssh_config, device_file=device_file, **settings)

    def processes(self):
        """Whatever runs on the board."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("NPUSCOPE_BOARD_ROOT") == str(self.root.path):
                    found.append(process)
        return found

    def is_running(self, words):
        """Whether some program on the board has these words in its command line."""
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                if words in " ".join(process.cmdline()):
                    return True
        return False

    def greet_with(self, line):
        """Print a line before each command, as a login script may."""
        command = f'echo {shlex.quote(line)}; eval "$SSH_ORIGINAL_COMMAND"'.replace('"', '\\"')
        self.authorized_keys.write_text(f'command="{command}" {self.authorized_keys.read_text()}')

    def wait_until_clean(self):
        wait_until(lambda: not self.processes() and not any(self.temp.iterdir()))

    def drop_connections(self):
        """End the server's side of every connection, and leave the programs that they started."""
        for process in psutil.Process(self._server.pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if process.name().startswith("sshd"):
                    process.kill()

    def stop(self):
        if self._server.poll() is None:
            self.drop_connections()
            self._server.kill()
            self._server.wait()

    def _start(self, port):
        self.port, folder = port, self.folder
        variables = {
            "NPUSCOPE_BOARD_ROOT": self.root.path,
            "TMPDIR": self.temp,
            "HOME": folder,
            "PATH": f"{self.root.at('/bin')}:/usr/bin:/bin",
        }
        settings = f"""
            ListenAddress 127.0.0.1:{port}
            HostKey "{folder}/host_key"
            AuthorizedKeysFile "{self.authorized_keys}"
            PidFile none
            StrictModes no
            PasswordAuthentication no
            KbdInteractiveAuthentication no
            PermitUserRC no
            MaxStartups 100
            SetEnv {" ".join(f'"{name}={value}"' for name, value in variables.items())}
        """
        (folder / "sshd_config").write_text(settings, encoding="utf-8")
        # Given with -F, this file is all that ssh reads. The cheap key exchange saves the tests' time.
        settings = f"""
            IdentityFile "{folder}/user_key"
            IdentitiesOnly yes
            IdentityAgent none
            UserKnownHostsFile "{self.known_hosts}"
            GlobalKnownHostsFile none
            KexAlgorithms curve25519-sha256
        """
        self.ssh_config.write_text(settings, encoding="utf-8")
        log = folder / "sshd.log"
        log.write_bytes(b"")
        self._server = subprocess.Popen([self._sshd, "-D", "-f", folder / "sshd_config", "-E", log])
        wait_until(lambda: self._server.poll() is not None or b"listening" in log.read_bytes())
        return self._server.poll() is None


@contextlib.contextmanager
def ssh_board(folder, chip=None, kernel="6.18.2", *, on_arm64=False):
    """With a `chip`, such as "imx95", the board has its device tree and a stand-in for its delegate."""
    board = SshBoard(folder, chip, kernel, on_arm64)
    try:
        yield board
    finally:
        board.stop()
        for process in board.processes():
            with contextlib.suppress(psutil.Error):
                process.kill()
