import socket

import pytest

from tests.support.endless import endless_model
from tests.support.fake_root import FakeRoot
from tests.support.sshd import ssh_board


@pytest.fixture
def board(tmp_path):
    """An i.MX 8M Plus behind a real SSH server, named evk."""
    with ssh_board(tmp_path / "board", "imx8mp") as board:
        board.add_to(None, "evk", check=False)
        yield board


@pytest.fixture
def become(tmp_path, monkeypatch):
    """Makes this machine look like a board, and gives its root."""

    def change(chip, kernel="6.18.2"):
        root = FakeRoot(tmp_path / "root", chip, kernel)
        monkeypatch.setenv("NPUSCOPE_BOARD_ROOT", str(root.path))
        for name in ("NEUTRON_ENABLE_ZERO_COPY", "TFLITE_LIBRARY_PATH"):
            monkeypatch.delenv(name, raising=False)
        return root

    return change


@pytest.fixture
def endless(tmp_path):
    path = tmp_path / "endless.tflite"
    path.write_bytes(endless_model())
    return path


@pytest.fixture
def closed_port():
    """A loopback port that is ours, and refuses connections."""
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield unheard.getsockname()[1]
