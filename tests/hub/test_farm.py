"""A hub and two workers on PostgreSQL, each worker with an SSH board of its own."""

import subprocess
import sys
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from npuscope.api.devices import add_device, remove_device
from tests.importers.logs import small_model
from tests.support.firmware import Firmware, serial_board
from tests.support.hub import Hub, Service, holding, is_gone
from tests.support.profiles import HOSTILE
from tests.support.sshd import ssh_board, wait_until


@pytest.fixture(scope="module")
def module_farm(postgres, tmp_path_factory):
    folder, database = tmp_path_factory.mktemp("farm"), postgres.new_database()
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        patch.setenv("NPUSCOPE_HOME", str(folder))
        farm = SimpleNamespace(boards={}, workers={}, database=database)
        farm.hub = stack.enter_context(Hub(folder / "hub", "--simulations", 0, database=database))
        for name, kernel in (("a", "6.18.2"), ("b", "6.12.3")):
            board = farm.boards[name] = stack.enter_context(ssh_board(folder / name, "imx8mp", kernel))
            worker = Service(
                folder / f"worker-{name}", "worker", "--name", f"worker-{name}", database=database
            )
            board.add_to(worker.home / "devices.toml", name)
            farm.workers[name] = stack.enter_context(worker)
        yield farm


@pytest.fixture
def farm(module_farm):
    module_farm.hub.clear()
    module_farm.hub.await_status("online", "a", "b")
    return module_farm


def statuses(hub, *ids):
    return [hub.run(run_id)["status"] for run_id in ids]


def test_each_worker_offers_the_boards_of_its_own_file_and_hides_their_addresses(farm):
    devices = farm.hub.devices()
    assert {name: device["worker"] for name, device in devices.items()} == {
        "a": "worker-a",
        "b": "worker-b",
        "local": "hub",
    }
    assert (devices["a"]["target"], devices["a"]["image"], devices["a"]["backends"][0]) == (
        "imx8mp",
        "2026 Q1",
        "npu",
    )
    assert "127.0.0.1" not in str(devices)


def test_a_worker_needs_only_the_database_to_simulate_an_upload(farm):
    name = "a\x00" + HOSTILE
    profile = farm.hub.profile(farm.hub.simulate(model_id=farm.hub.upload(small_model().data), name=name))
    assert (profile["name"], profile["model"]["sha256"]) == (name, small_model().sha256)
    assert farm.hub.get("/runs", search="A\x00=CMD")["total"] == 1


def test_a_job_gets_the_board_with_its_chip_backend_and_image(farm):
    image = farm.hub.devices()["b"]["image"]
    profile = farm.hub.profile(farm.hub.measure(target="i.MX 8M Plus", backend="cpu", image=image))
    assert (profile["device"]["name"], profile["device"]["image"], profile["engine"]) == ("b", image, "cpu")


def test_boards_run_side_by_side_with_one_job_each_and_the_first_free_takes_the_next(farm):
    hub = farm.hub
    with holding(farm.boards["a"].temp):
        with holding(farm.boards["b"].temp):
            jobs = [hub.measure(target="imx8mp", backend="cpu") for _ in range(3)]
            on = {hub.blocked(run_id)["device"]: run_id for run_id in jobs[:2]}
            assert statuses(hub, *jobs) == ["running", "running", "queued"]
            assert [run["id"] for run in hub.get("/devices")["queue"]] == jobs
        assert hub.profile(jobs[2])["device"]["name"] == "b"
        children = farm.workers["a"].children()
        hub.call("POST", f"/runs/{on['a']}/cancel")
        wait_until(lambda: all(map(is_gone, children)))
    farm.boards["a"].wait_until_clean()
    assert statuses(hub, on["a"], on["b"]) == ["cancelled", "succeeded"]


def test_a_killed_worker_resumes_its_own_job_once_and_leaves_the_others_alone(farm):
    hub = farm.hub
    with holding(farm.boards["a"].temp), holding(farm.boards["b"].temp):
        jobs = [hub.measure(device=name, backend="cpu") for name in ("a", "b", "a")]
        hub.blocked(jobs[0]), hub.blocked(jobs[1])
        others_child = farm.workers["b"].job_processes()[0]
        orphans = farm.workers["a"].kill()
        assert orphans
        wait_until(lambda: all(map(is_gone, orphans)))
        farm.workers["a"].start()
        wait_until(farm.workers["a"].job_processes)
        assert not is_gone(others_child)
    assert [hub.profile(run_id)["device"]["name"] for run_id in jobs] == ["a", "b", "a"]
    assert hub.get("/runs")["total"] == 3


def test_a_worker_that_is_stopped_hands_its_job_to_another(farm):
    hub = farm.hub
    with holding(farm.boards["a"].temp), holding(farm.boards["b"].temp):
        first = hub.blocked(run_id := hub.measure(target="imx8mp", backend="cpu"))["device"]
        assert farm.workers[first].stop() == 0
        assert hub.devices()[first]["status"] == "offline"
    assert hub.profile(run_id)["device"]["name"] != first
    farm.workers[first].start()


def test_a_second_worker_of_one_name_is_refused(farm):
    command = [sys.executable, "-m", "npuscope", "worker", "--name", "worker-a"]
    twin = subprocess.run(
        command, env=farm.workers["b"].environment, capture_output=True, text=True, timeout=300
    )
    assert (twin.returncode, "already running" in twin.stderr) == (2, True)


def test_a_job_outlives_a_restart_of_the_database(farm, postgres):
    hub = farm.hub
    with holding(farm.boards["a"].temp):
        hub.blocked(run_id := hub.measure(device="a", backend="cpu"))
        child = farm.workers["a"].job_processes()[0]
        postgres.stop()
    wait_until(lambda: is_gone(child))
    assert hub.api.get("/runs").status_code == hub.api.get("/health").status_code == 503
    postgres.start()
    assert hub.profile(run_id)["device"]["name"] == "a"


def test_boards_of_different_chips_under_one_name_get_no_job_until_one_is_renamed(farm, tmp_path):
    hub, file = farm.hub, farm.workers["b"].home / "devices.toml"
    with ssh_board(tmp_path, "imx93") as other, holding(farm.boards["a"].temp):
        hub.blocked(running := hub.measure(device="a", backend="cpu"))
        waiting = hub.measure(device="a", backend="cpu")
        other.add_to(file, "a")
        wait_until(lambda: hub.run(waiting)["step"] == "Waiting for an offline board")
        hub.call("POST", f"/runs/{running}/cancel")
        listed = [board for board in hub.get("/devices")["devices"] if board["name"] == "a"]
        assert {board["target"]: board["status"] for board in listed} == {
            "imx8mp": "offline",
            "imx93": "offline",
        }
        refusal = "a is the name of imx8mp on the worker worker-a and imx93 on the worker worker-b."
        for wanted in ({"device": "a"}, {"target": "imx93"}):
            reply = hub.api.post("/runs", json={"type": "on_device", "model_id": "sample:kws"} | wanted)
            assert (reply.status_code, refusal in reply.json()["detail"]) == (409, True)
        assert refusal in farm.workers["b"].log
        wait_until(lambda: not farm.workers["a"].children())
        time.sleep(0.5)  # five chances for a worker to take it
        assert hub.run(waiting)["status"] == "queued"
        remove_device("a", device_file=file)
    assert hub.profile(waiting)["target"] == "imx8mp"


def test_an_mcu_joins_the_farm_without_a_restart_takes_a_job_and_leaves(farm):
    hub, file = farm.hub, farm.workers["a"].home / "devices.toml"
    absent = f"serial:{file.with_name('absent')}"
    add_device("unplugged", absent, target="imxrt1170", check=False, device_file=file)
    with serial_board(Firmware()) as address:
        add_device("mcu", address, target="imxrt1170", check=False, device_file=file)
        hub.await_status("online", "mcu")
        request = {"target": "imxrt1170", "backend": "cpu", "model_id": hub.upload(small_model().data)}
        profile = hub.profile(hub.measure(**request))
    assert (profile["device"]["name"], profile["latency"]["ms"]) == ("mcu", pytest.approx(0.6))
    assert (hub.devices()["unplugged"]["status"], "absent" in hub.devices()["unplugged"]["error"]) == (
        "offline",
        True,
    )
    for name in ("mcu", "unplugged"):
        remove_device(name, device_file=file)
    wait_until(lambda: hub.devices().keys() == {"a", "b", "local"})
