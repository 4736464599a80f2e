"""A worker: it sends heartbeats, takes the jobs that it has room or a board for, and follows them."""

import logging
import math
import threading
import time
from collections.abc import Callable

from npuscope.errors import NpuscopeError, ToolError
from npuscope.hub.jobs.boards import Boards
from npuscope.hub.jobs.executing import Executor
from npuscope.hub.jobs.identity import default_name, take_name
from npuscope.hub.jobs.matching import mismatch
from npuscope.hub.jobs.queue import Queue
from npuscope.hub.settings import WorkerSettings
from npuscope.results.hub import Board
from npuscope.store import farm, full_disk, jobs
from npuscope.store.database import Database

HEARTBEAT_S = 1.0

_TICK_S = 0.1
_TIDY_S = 10.0
_STOP_WAIT_S = 20

log = logging.getLogger(__name__)


class Worker:
    """Works from `start` until `stop`. The hub's own worker also offers this machine."""

    def __init__(self, database: Database, settings: WorkerSettings, *, in_hub: bool) -> None:
        self.name = settings.name or default_name("hub" if in_hub else "worker")
        self.boards = Boards(self.name, settings.device_file, this_machine=in_hub)
        self.stopped = threading.Event()
        self.failure: NpuscopeError | None = None
        self._database, self._slots = database, settings.simulation_slots
        self._process = take_name(database, self.name)
        self._offered: list[Board] | None = None
        self._has_work = True  # as last seen. DBOS complains if it is closed while it starts a workflow
        self._executor = Executor(database, self.name, self.boards, settings.device_file)
        self._threads: list[threading.Thread] = []

    def start(self) -> None:
        self._beat()
        with self._database.connect():  # which explains a failure of DBOS to make its tables
            self._queue = Queue(self._database, self.name, self._executor.execute)
            self._tidy()
        self.repeat(self._beat, HEARTBEAT_S)
        self.repeat(self._tick, _TICK_S)
        self.repeat(self._tidy, _TIDY_S)

    def repeat(self, chore: Callable[[], None], period_s: float) -> None:
        """Do `chore` on a thread of its own until the worker stops, whatever goes wrong with it."""

        def loop() -> None:
            last_complaint = -math.inf
            while not self.stopped.wait(period_s):
                try:
                    chore()
                except Exception as error:
                    if time.monotonic() - last_complaint > 60:
                        log.warning("%s", error, exc_info=not isinstance(error, NpuscopeError))
                        last_complaint = time.monotonic()

        self._threads.append(threading.Thread(target=loop, daemon=True))
        self._threads[-1].start()

    def stop(self) -> None:
        """End the running jobs' processes, and hand every job back."""
        self.stopped.set()
        self._executor.stop()
        for thread in self._threads:
            thread.join(_STOP_WAIT_S)
        self._queue.close(_STOP_WAIT_S if self._has_work or self._executor.busy else 0)
        if self.failure:
            raise self.failure
        with self._database.write() as connection:
            for job in jobs.taken_by(connection, self.name):
                if jobs.holds(connection, job):
                    jobs.hand_back(connection, job)
            farm.release(connection, self.name)
            farm.leave(connection, self.name, self._process, self._database.now(connection))
        with self._database.connect():
            self._queue.clear_dead()

    def _tidy(self) -> None:
        full_disk.keep_spare_room(self._database)
        self._queue.requeue_lost()
        self._queue.clear_dead()

    def _beat(self) -> None:
        self.boards.reread()
        offered = self.boards.offered()
        with self._database.write() as connection:
            forgotten = farm.holder(connection, self.name) is None
            if not farm.beat(connection, self.name, self._process, self._database.now(connection)):
                self.failure = ToolError(
                    f"Another process has taken the name {self.name}, so this one stops."
                )
                self.stopped.set()
            elif forgotten or offered != self._offered:
                farm.offer(connection, self.name, offered)
                clashes = farm.clashes(connection, self._database.now(connection))
                for name in clashes.keys() & {board.name for board in offered}:
                    log.warning("%s", clashes[name])
        self._offered = offered

    def _tick(self) -> None:
        attempts = list(self._executor.attempts.values())  # before the read, which then knows of them all
        with self._database.read() as connection:
            taken, busy = jobs.taken_by(connection, self.name), farm.leased(connection)
            self.boards.start_due_checks(busy)
            free = self.boards.free(busy)
            room = self._slots - sum(job.request.type == "simulated" for job in taken)
            simulations = jobs.waiting(connection, "simulated", room) if room > 0 else []
            board_jobs = jobs.waiting(connection, "on_device") if free else []
            clashes = farm.clashes(connection, self._database.now(connection)) if board_jobs else {}
        free = [board for board in free if board.name not in clashes]
        self._has_work = bool(taken or simulations or board_jobs)
        for attempt in attempts:
            if attempt.job not in taken:  # cancelled, deleted, or failed by the hub
                attempt.cancel.set()
            elif (step := attempt.step) and step != taken[taken.index(attempt.job)].step:
                with self._database.write() as connection:
                    jobs.set_step(connection, attempt.job.id, step)
        for job in simulations:
            self._take(job, None)
        for job in board_jobs:
            board = next((board for board in free if not mismatch(job.request, board)), None)
            if board and self._take(job, board):
                free.remove(board)

    def _take(self, job: jobs.Job, board: Board | None) -> bool:
        """False if another worker was quicker."""
        with self._database.write() as connection:
            if not jobs.holds(connection, job):
                return False
            if board and not farm.lease(connection, board.name, job.id, self.name):
                return False
            jobs.assign(connection, job.id, self.name, board)
            self._queue.put(connection, job.id)
        return True
