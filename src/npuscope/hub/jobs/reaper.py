"""Fails the jobs that can no longer end: their worker, or every board that could take them, is gone."""

import time

import sqlalchemy as sa

from npuscope.errors import ToolError
from npuscope.hub.jobs.matching import mismatch
from npuscope.results.hub import Board
from npuscope.store import farm, jobs
from npuscope.store.database import Database

_FORGET_WORKER_S = 7 * 24 * 3600
_LONGEST_GAP_S = 30.0


class Reaper:
    def __init__(self, database: Database, timeout_s: float) -> None:
        self._database, self._timeout_s = database, timeout_s
        self._watching_since = self._last_round = time.monotonic()
        self._stranded_since: dict[str, float] = {}

    def round(self) -> None:
        now = time.monotonic()
        # While the database was away or this machine slept, no worker could be heard. That time is excused.
        if now - self._last_round > min(_LONGEST_GAP_S, max(self._timeout_s, 5)):
            self._watching_since, self._stranded_since = now, {}
        with self._database.write() as connection:
            if now - self._watching_since > self._timeout_s:
                self._fail_jobs_of_lost_workers(connection)
            self._fail_stranded_jobs(connection, now)
        self._last_round = time.monotonic()

    def _fail_jobs_of_lost_workers(self, connection: sa.Connection) -> None:
        for worker in farm.worker_states(connection, self._database.now(connection)):
            if worker.silent_s > self._timeout_s:
                reason = (
                    f"Its worker, {worker.name}, went silent and did not come back in {self._timeout_s:g} s."
                )
                for job in jobs.taken_by(connection, worker.name):
                    if jobs.holds(connection, job):
                        jobs.end(connection, job.id, ToolError(reason))
                farm.release(connection, worker.name)
                if worker.silent_s > _FORGET_WORKER_S:
                    farm.forget(connection, worker.name)

    def _fail_stranded_jobs(self, connection: sa.Connection, now: float) -> None:
        waiting = jobs.waiting(connection, "on_device")
        boards = farm.all_boards(connection, self._database.now(connection)) if waiting else []
        stranded = {}
        for job in waiting:
            matching = [board for board in boards if not mismatch(job.request, board)]
            if all(board.status == "offline" for board in matching) and jobs.holds(connection, job):
                stranded[job.id] = self._stranded_since.get(job.id, now)
                if now - stranded[job.id] > self._timeout_s:
                    reason = f"No board could take it in {self._timeout_s:g} s. {_why(matching)}"
                    jobs.end(connection, job.id, ToolError(reason))
                elif job.id not in self._stranded_since:
                    jobs.set_step(connection, job.id, "Waiting for an offline board")
            elif job.id in self._stranded_since:
                jobs.set_step(connection, job.id, None)
        self._stranded_since = stranded


def _why(offline: list[Board]) -> str:
    return f"{offline[0].name} is offline: {offline[0].error}" if offline else "None in the farm matches now."
