"""Signals a hub around the moment at which it takes a job, restarts it, and says what went wrong."""

import time

from npuscope.store import jobs
from tests.support.hub import PATIENCE_S, holding, is_gone
from tests.support.sshd import wait_until

_WATCH_S = 0.5  # five rounds of the queue


def signal_faults(hub, database, device, lock_folder, signal, *, after_s, cancel, in_start_up_s=None):
    """`after_s` counts from when the job is taken; with None, the signal follows the request at once.

    With `in_start_up_s`, the first restart is signalled too, at that age. The job is then cancelled or let finish.
    """
    faults, runs_before = [], hub.get("/runs")["total"]
    with holding(lock_folder):
        run_id = hub.measure(device=device, backend="cpu")
        if after_s is not None:
            _wait_until_taken(database, run_id)
            time.sleep(after_s)
        _end(hub, signal)
        if in_start_up_s is not None:
            hub.launch()
            time.sleep(in_start_up_s)
            _end(hub, signal)
        hub.start()
        hub.blocked(run_id)
        time.sleep(_WATCH_S)
        processes = hub.job_processes()
        if len(processes) != 1:
            faults.append(f"{len(processes)} processes ran one job")
        if cancel:
            hub.call("POST", f"/runs/{run_id}/cancel")
            wait_until(lambda: hub.devices()[device]["status"] == "online")
            if not all(map(is_gone, processes)):
                faults.append("a process outlived its job's lease")
    if (status := hub.ended(run_id)["status"]) != ("cancelled" if cancel else "succeeded"):
        faults.append(f"the job {status}")
    wait_until(lambda: not hub.job_processes())
    if hub.get("/runs")["total"] != runs_before + 1:
        faults.append("the job did not make one run")
    return faults


def workflow_count(database):
    table = "workflow_status" if database.is_sqlite else "npuscope_jobs.workflow_status"
    with database.read() as connection:
        return connection.exec_driver_sql(f"SELECT count(*) FROM {table}").scalar()


def _wait_until_taken(database, run_id):
    deadline = time.monotonic() + PATIENCE_S
    while time.monotonic() < deadline:
        with database.read() as connection:
            if jobs.get(connection, run_id).worker:
                return
        time.sleep(0.002)
    raise AssertionError("the job was never taken")


def _end(hub, signal):
    children = hub.children()
    hub.process.send_signal(signal)
    hub.process.wait(PATIENCE_S)
    wait_until(lambda: all(map(is_gone, children)))
