"""A real PostgreSQL server on a free loopback port, and a fixture for each kind of database."""

import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

from tests.support.needs import program
from tests.support.sshd import free_port


class Postgres:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.programs = Path(program("initdb", *Path("/usr/lib/postgresql").glob("*/bin"))).resolve().parent
        # The server refuses to run as root.
        self.user = "nobody" if os.name == "posix" and os.geteuid() == 0 else None
        if self.user:
            shutil.chown(folder, self.user)
        self._run(
            "initdb", "--auth=trust", "--username=tester", "--encoding=UTF8", "--no-locale", "--no-sync"
        )

    def _run(self, name, *arguments):
        command = [self.programs / name, "-D", self.folder / "data", *arguments]
        subprocess.run(command, user=self.user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -c unix_socket_directories=''"
        self._run("pg_ctl", "start", "--wait", "-t", "300", "-l", self.folder / "log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "-t", "300", "--mode=fast")

    def new_database(self):
        """The URL of an empty database."""
        name, server = f"test_{secrets.token_hex(4)}", f"postgresql://tester@127.0.0.1:{self.port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"


@contextmanager
def postgres_server():
    # Not under pytest's folder, which another user may not enter.
    with tempfile.TemporaryDirectory(dir="/tmp" if os.name == "posix" else None) as folder:
        server = Postgres(Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.stop()


@pytest.fixture(scope="module")
def postgres():
    with postgres_server() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def either_database(request, monkeypatch):
    if request.param == "postgresql":
        monkeypatch.setenv("NPUSCOPE_DATABASE_URL", request.getfixturevalue("postgres").new_database())
