"""Crashes and losses on SQLite."""

import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from npuscope.api.runs import history, raw_log
from npuscope.errors import ToolError
from npuscope.hub.jobs import submitting
from npuscope.hub.jobs.boards import Boards
from npuscope.hub.jobs.executing import MOST_ATTEMPTS, Executor
from npuscope.hub.jobs.queue import Queue
from npuscope.results.hub import RunRequest
from npuscope.store import farm, jobs
from npuscope.store.database import open_database
from tests.importers.logs import small_model
from tests.support.hub import Hub, Service, holding, is_gone
from tests.support.needs import program
from tests.support.profiles import network
from tests.support.signals import signal_faults, workflow_count
from tests.support.sshd import ssh_board, wait_until


def test_a_killed_hub_loses_no_job_and_doubles_no_run(home):
    with Hub(home) as hub:
        done = hub.profile(hub.simulate())
        with holding(hub.temp):
            running, waiting = hub.measure(device="local"), hub.measure(device="local")
            hub.blocked(running)
            just_accepted = hub.simulate()
            orphans = hub.kill()
            assert orphans
            wait_until(lambda: all(map(is_gone, orphans)))
        hub.start()
        assert all(hub.profile(run_id) for run_id in (running, waiting, just_accepted))
        assert hub.profile(done["id"]) == done
        assert hub.stop() == 0
    assert [run.status for run in history().runs] == ["succeeded"] * 4


def test_a_hub_that_is_stopped_as_it_takes_a_job_runs_it_once_and_leaves_no_workflow(home):
    with Hub(home) as hub:
        database = open_database()
        assert signal_faults(hub, database, "local", hub.temp, signal.SIGTERM, after_s=0, cancel=True) == []
    assert workflow_count(database) == 0


def test_the_jobs_of_a_worker_that_never_comes_back_fail_with_that_reason(home, tmp_path):
    with ExitStack() as stack:
        board = stack.enter_context(ssh_board(tmp_path / "board"))
        board.add_to(tmp_path / "devices.toml", "evk")
        hub = stack.enter_context(Hub(home))
        worker = Service(tmp_path, "worker", "--name", "gone", database=f"sqlite:///{home / 'npuscope.db'}")
        stack.enter_context(worker)
        with holding(board.temp):
            running, waiting = hub.measure(device="evk"), hub.measure(device="evk")
            hub.blocked(running)
            worker.kill()
        # Only now does the hub get its short patience, which a live worker on a slow machine could exceed.
        hub.stop()
        with open_database().write() as connection:  # spares the test its wait for the boards to go offline
            process, last_heard = farm.holder(connection, "gone")
            farm.leave(connection, "gone", process, last_heard)
        assert history(status="running").runs[0].step == "Waiting for its worker, gone, which is offline"
        hub = stack.enter_context(Hub(home, "--worker-timeout", 5))
        assert hub.ended(running)["error"] == "Its worker, gone, went silent and did not come back in 5 s."
        assert "evk is offline: Its worker, gone, is not running" in hub.ended(waiting)["error"]
        assert hub.devices()["evk"]["status"] == "offline"
    assert workflow_count(open_database()) == 0


def test_a_board_that_becomes_another_chip_or_goes_away_fails_its_job_and_is_shown_so(home, tmp_path):
    with ssh_board(tmp_path / "board", "imx8mp") as board:
        board.add_to(None, "evk")
        with Hub(home) as hub, holding(board.temp):
            hub.await_status("online", "evk")
            board.root.write("/sys/firmware/devicetree/base/compatible", "fsl,imx93\0")
            run = hub.ended(hub.measure(device="evk", backend="cpu"))
            assert (run["target"], run["error"].partition("\n")[0]) == (
                "imx8mp",
                "evk is now imx93, not imx8mp.",
            )
            wait_until(lambda: hub.devices()["evk"]["target"] == "imx93")
            assert hub.api.post(f"/runs/{run['id']}/rerun").status_code == 409

            hub.blocked(run_id := hub.measure(device="evk", backend="cpu"))
            board.stop()
            run = hub.ended(run_id)
            assert (run["status"], run["bad_input"], "evk" in run["error"]) == ("failed", False, True)
            hub.await_status("offline", "evk")
    assert raw_log(run_id)


@pytest.fixture
def taken():
    """The id of a simulation that the worker "w" has taken."""
    database = open_database()
    run_id = submitting.submit(
        database, RunRequest(type="simulated", model_id="sample:kws", target="imx95"), 60
    ).id
    with database.write() as connection:
        jobs.assign(connection, run_id, "w", None)
    return run_id


def executor():
    return Executor(open_database(), "w", Boards("w", None, this_machine=False), None)


def test_two_workflows_of_one_job_start_it_once(taken):
    with ThreadPoolExecutor() as pool:
        list(pool.map(executor().execute, [taken] * 2))
    with open_database().read() as connection:
        job = jobs.get(connection, taken)
    assert (job.status, job.attempt) == ("succeeded", 1)


def test_a_job_whose_workflow_has_failed_gets_another_and_the_dead_one_is_cleared(taken):
    database, calls = open_database(serving=True), []

    def fail(run_id):
        calls.append(run_id)
        raise ToolError("The database is away.")

    queue = Queue(database, "w", fail)
    try:
        wait_until(lambda: queue.requeue_lost() or len(calls) > 1)
        wait_until(lambda: queue.clear_dead() or workflow_count(database) == 0)
    finally:
        queue.close(0)
    assert set(calls) == {taken}


def test_a_job_that_keeps_killing_its_worker_is_given_up(taken):
    with open_database().write() as connection:
        for _ in range(MOST_ATTEMPTS):
            jobs.start(connection, taken, "w")
    executor().execute(taken)
    assert "died 3 times" in history().runs[0].error


def test_a_job_whose_process_dies_of_the_signal_that_stops_its_worker_waits_again(taken, monkeypatch):
    def die(*_arguments, **_options):
        stopping.stop()
        raise ToolError("The work crashed with signal 15.")

    monkeypatch.setattr("npuscope.hub.jobs.executing.run_task", die)
    (stopping := executor()).execute(taken)
    assert history().runs[0].status == "queued"


def test_a_job_that_is_executed_again_after_it_ended_changes_nothing(taken):
    with open_database().write() as connection:
        jobs.end(connection, taken, ToolError("It ended."))
    before = history()
    executor().execute(taken)
    assert history() == before


def test_only_the_latest_attempt_may_store_its_result(taken):
    with open_database().write() as connection:
        first, second = jobs.start(connection, taken, "w"), jobs.start(connection, taken, "w")
        assert (jobs.holds(connection, first), jobs.holds(connection, second)) == (False, True)
        assert jobs.start(connection, taken, "another") is None


@pytest.mark.parametrize("kind", ["SQLite", "PostgreSQL"])
def test_the_documented_backup_and_restore_bring_back_runs_models_and_waiting_jobs(kind, request, tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "hub.md").read_text(encoding="utf-8")
    backup, restore = re.findall(r"```sh\n(.*?)```", page.partition(f"### {kind}")[2], re.DOTALL)[:2]
    program("sqlite3" if kind == "SQLite" else "pg_dump")
    old, new = (
        Hub(
            tmp_path / name,
            "--simulations",
            slots,
            database=request.getfixturevalue("postgres").new_database() if kind == "PostgreSQL" else None,
        )
        for name, slots in (("old", 0), ("new", 1))
    )
    with old:
        done = old.publish(network(3))
        waiting = old.simulate(model_id=old.upload(small_model().data))
        subprocess.run(["sh", "-ec", backup], env=old.environment, cwd=tmp_path, check=True)
        profile = old.profile(done)
    subprocess.run(["sh", "-ec", restore], env=new.environment, cwd=tmp_path, check=True)
    with new:
        assert new.profile(done) == profile
        assert new.profile(waiting)["model"]["name"] == "net.tflite"
