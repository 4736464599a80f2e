"""Real `npuscope serve` and `npuscope worker` processes, each with a data folder of its own."""

import os
import re
import select
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress

import httpx
import psutil
import pytest

from npuscope.measure.locks import UNWATCHED, hold_folder
from npuscope.process.cleanup import watching
from npuscope.process.watchdog import kill_family
from tests.support.sshd import wait_until

PATIENCE_S = 300


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


def holding(board_folder):
    """Takes a board's own lock, so that a job there stays in mid-run until the block ends."""
    return hold_folder(board_folder, "the board", UNWATCHED)


@contextmanager
def never_contacted():
    """A `host:port` of the test's own, to name where a request must not lead."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"127.0.0.1:{listener.getsockname()[1]}"
        assert not select.select([listener], [], [], 0)[0], "it was contacted"


def _end(process):
    if process.poll() is None:
        kill_family(process.pid)
    process.wait()


class Service:
    prefix = ()
    """The words of a program to start it through."""

    def __init__(self, home, *arguments, database=None):
        self.home, self.arguments, self.temp = home, arguments, home / "temp"
        self.temp.mkdir(parents=True, exist_ok=True)
        own = {"NPUSCOPE_HOME": str(home), "NPUSCOPE_DATABASE_URL": database or "", "TMPDIR": str(self.temp)}
        self.environment = os.environ | own
        self._launched = ExitStack()

    @property
    def log(self):
        return (self.home / "service.log").read_text(encoding="utf-8")

    def launch(self):
        """It ends with the `with` block, or with the tests' own process, however that ends."""
        self._launched.close()
        with (self.home / "service.log").open("wb") as log:
            command = [*self.prefix, sys.executable, "-m", "npuscope", *map(str, self.arguments)]
            self.process = subprocess.Popen(command, env=self.environment, stdout=log, stderr=log)
        self._launched.enter_context(watching(self.process.pid))
        self._launched.callback(_end, self.process)

    def start(self):
        self.launch()
        wait_until(lambda: "Ctrl-C" in self.log or self.process.poll() is not None, PATIENCE_S)
        assert self.process.poll() is None, self.log

    def kill(self):
        """As `kill -9` does. Returns the processes that it leaves behind."""
        orphans = self.children()
        self.process.kill()
        self.process.wait()
        return orphans

    def stop(self):
        self.process.terminate()
        try:
            return self.process.wait(PATIENCE_S)
        finally:
            self._launched.close()

    def children(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def job_processes(self):
        found = []
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.Error):
                if "npuscope.hub.jobs.child" in child.cmdline():
                    found.append(child)
        return found

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self._launched.close()
            raise
        return self

    def __exit__(self, *_):
        self.stop()


class Hub(Service):
    def __init__(self, home, *flags, database=None, token=None):
        super().__init__(home, "serve", "--name", "hub", *flags, "--port", 0, database=database)
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}

    def start(self):
        super().start()
        port = re.search(r"http://\S+:(\d+)", self.log)[1]
        self.arguments = (*self.arguments[:-1], port)  # a restart keeps its address
        self.url = f"http://127.0.0.1:{port}"
        self.api = httpx.Client(
            base_url=f"{self.url}/api/v1", headers=self.headers, timeout=PATIENCE_S, trust_env=False
        )

    def call(self, method, path, **request):
        response = self.api.request(method, path, **request)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def get(self, path, **query):
        return self.call("GET", path, params=query)

    def upload(self, data, name="net.tflite"):
        return self.call("POST", "/models", files={"file": (name, data)})["id"]

    def publish(self, profile):
        files = {"file": profile.model_dump_json()} | ({"log": profile.raw_log} if profile.raw_log else {})
        return self.call("POST", "/profiles", files={key: (key, text) for key, text in files.items()})["id"]

    def simulate(self, **fields):
        request = {"type": "simulated", "model_id": "sample:kws", "target": "imxrt700"}
        return self.call("POST", "/runs", json=request | fields)["id"]

    def measure(self, **fields):
        request = {"type": "on_device", "model_id": "sample:kws", "runs": 3, "warmup": 1}
        return self.call("POST", "/runs", json=request | fields)["id"]

    def run(self, run_id):
        return self.get(f"/runs/{run_id}")

    def ended(self, run_id):
        return wait_until(lambda: (run := self.run(run_id))["status"] not in ("queued", "running") and run)

    def profile(self, run_id):
        run = self.ended(run_id)
        assert run["status"] == "succeeded", run["error"]
        return run["profile"]

    def blocked(self, run_id):
        """Waits until the job stands at the lock of `holding`."""

        def at_lock():
            run = self.run(run_id)
            assert run["status"] in ("queued", "running"), run
            return "another run" in (run["step"] or "") and run

        return wait_until(at_lock)

    def devices(self):
        return {device["name"]: device for device in self.get("/devices")["devices"]}

    def await_status(self, status, *names):
        wait_until(lambda: all(self.devices().get(name, {}).get("status") == status for name in names))

    def clear(self):
        for run in self.get("/runs", limit=1000)["runs"]:
            self.call("DELETE", f"/runs/{run['id']}")
        for model in self.get("/models")["models"]:
            if not model["sample"]:
                self.call("DELETE", f"/models/{model['id']}")
        for data in self.get("/sample-data")["sample_data"]:
            self.call("DELETE", f"/sample-data/{data['id']}")


@contextmanager
def quiet_hub(home, *flags, **options):
    with Hub(home, *flags, **options) as hub:
        yield hub
    assert not re.search("Traceback|Warning", hub.log), hub.log


@pytest.fixture(scope="module")
def module_hub(tmp_path_factory):
    with quiet_hub(tmp_path_factory.mktemp("hub"), "--max-upload", "1MiB") as hub:
        yield hub


@pytest.fixture
def hub(module_hub):
    """An empty hub on SQLite, shared by the tests of one file."""
    module_hub.clear()
    return module_hub
