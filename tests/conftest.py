import json
import signal
import tempfile
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, settings

from npuscope.cli.app import run
from tests.support.needs import shared_path

# A shell starts a background job with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """An empty data folder and temporary folder, so that no test sees the user's or another test's."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("NPUSCOPE_HOME", str(folder))
    monkeypatch.delenv("NPUSCOPE_DATABASE_URL", raising=False)
    monkeypatch.delenv("NPUSCOPE_NEUTRON_COMPILER", raising=False)
    monkeypatch.setenv("COLUMNS", "80")
    scratch = str(tmp_path_factory.mktemp("tmp"))
    monkeypatch.setenv("TMPDIR", scratch)
    monkeypatch.setattr(tempfile, "tempdir", scratch)
    return folder


@pytest.fixture(scope="session")
def shared():
    return shared_path()


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Runs a command line in this process: `cli("fit", path, "--json").json`."""

    def call(*arguments):
        capsys.readouterr()
        code = run([str(argument) for argument in arguments])
        return Outcome(code, *capsys.readouterr())

    return call
