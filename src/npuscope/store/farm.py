"""Workers, the boards that they offer, and the lease that keeps a board to one job."""

from collections.abc import Iterable
from datetime import datetime, timedelta

import sqlalchemy as sa

from npuscope.results.history import ACTIVE
from npuscope.results.hub import Board, WorkerState
from npuscope.store.database import insert_new
from npuscope.store.schema import boards, leases, runs, workers

OFFLINE_AFTER_S = 15.0


def holder(connection: sa.Connection, name: str) -> tuple[str, datetime] | None:
    """The process that last worked under this name, and its last heartbeat."""
    row = connection.execute(workers.select().where(workers.c.name == name)).first()
    return None if row is None else (row.process, row.seen)


def join(connection: sa.Connection, name: str, process: str, now: datetime, *, replacing: str | None) -> bool:
    """Take a worker's name. False if a process other than `replacing` has it."""
    if insert_new(connection, workers, name=name, process=process, seen=now):
        return True
    query = workers.update().where(workers.c.name == name, workers.c.process == replacing)
    return connection.execute(query.values(process=process, seen=now)).rowcount > 0


def beat(connection: sa.Connection, name: str, process: str, now: datetime) -> bool:
    return join(connection, name, process, now, replacing=process)


def leave(connection: sa.Connection, name: str, process: str, now: datetime) -> None:
    beat(connection, name, process, now - timedelta(seconds=OFFLINE_AFTER_S))


def forget(connection: sa.Connection, name: str) -> None:
    connection.execute(workers.delete().where(workers.c.name == name))
    offer(connection, name, [])


def worker_states(connection: sa.Connection, now: datetime) -> list[WorkerState]:
    rows = connection.execute(workers.select().order_by(workers.c.name))
    silences = {row.name: max(0.0, (now - row.seen).total_seconds()) for row in rows}
    return [WorkerState(name=name, online=s < OFFLINE_AFTER_S, silent_s=s) for name, s in silences.items()]


def offer(connection: sa.Connection, worker: str, offered: Iterable[Board]) -> None:
    """Replace the boards of a worker."""
    connection.execute(boards.delete().where(boards.c.worker == worker))
    for board in offered:
        row = {"worker": worker, "name": board.name, "description": board.model_dump_json()}
        connection.execute(boards.insert().values(row))


def all_boards(connection: sa.Connection, now: datetime) -> list[Board]:
    """Every board, by name. One name is one board, even if several workers can reach it, unless it `clashes`."""
    online, busy, clashing = _online(connection, now), leased(connection), clashes(connection, now)
    found: dict[tuple[str, str | None], Board] = {}
    for board in _offered(connection):
        if board.worker not in online:
            board.status, board.error = "offline", f"Its worker, {board.worker}, is not running."
        elif board.name in clashing:
            board.status, board.error = "offline", clashing[board.name]
        elif board.name in busy:
            board.status, board.error, board.run_id = "busy", None, busy[board.name]
        key = (board.name, board.worker if board.name in clashing else None)
        if key not in found or found[key].status == "offline":
            found[key] = board
    return list(found.values())


def clashes(connection: sa.Connection, now: datetime) -> dict[str, str]:
    """The names that live workers give to boards of different chips, each with its refusal."""
    online = _online(connection, now)
    workers_by_chip: dict[str, dict[str, str]] = {}
    for board in _offered(connection):
        if board.target and board.worker in online:
            workers_by_chip.setdefault(board.name, {})[board.target] = board.worker
    found = {}
    for name, chips in workers_by_chip.items():
        if len(chips) > 1:
            each = " and ".join(f"{chip} on the worker {worker}" for chip, worker in chips.items())
            found[name] = f"{name} is the name of {each}. Give each a name of its own in its device file."
    return found


def stalled_steps(connection: sa.Connection, now: datetime) -> dict[str, str]:
    """What stands in place of the step of each job whose worker is offline, by its id."""
    online = _online(connection, now)
    query = sa.select(runs.c.id, runs.c.worker).where(runs.c.status.in_(ACTIVE), runs.c.worker.is_not(None))
    return {
        row.id: f"Waiting for its worker, {row.worker}, which is offline"
        for row in connection.execute(query)
        if row.worker not in online
    }


def _online(connection: sa.Connection, now: datetime) -> set[str]:
    return {worker.name for worker in worker_states(connection, now) if worker.online}


def _offered(connection: sa.Connection) -> list[Board]:
    rows = connection.execute(boards.select().order_by(boards.c.name, boards.c.worker))
    return [Board.model_validate_json(row.description) for row in rows]


def leased(connection: sa.Connection, worker: str | None = None) -> dict[str, str]:
    """The run that each busy board has, in the whole farm or through one worker."""
    query = leases.select() if worker is None else leases.select().where(leases.c.worker == worker)
    return {row.board: row.run_id for row in connection.execute(query)}


def lease(connection: sa.Connection, board: str, run_id: str, worker: str) -> bool:
    return insert_new(connection, leases, board=board, run_id=run_id, worker=worker)


def release(connection: sa.Connection, worker: str, run_id: str | None = None) -> None:
    """End the worker's lease for one run, or all of its leases."""
    query = leases.delete().where(leases.c.worker == worker)
    connection.execute(query if run_id is None else query.where(leases.c.run_id == run_id))
