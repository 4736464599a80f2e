"""A worker's durable queue, on DBOS. What is in it runs, and runs again if the worker dies meanwhile.

Each worker has a queue of its own, and fills it only as it has room: a DBOS queue cannot match a job
to a board, and its limits are the same for every worker.
"""

import secrets
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, WorkflowStatus

from npuscope.store import farm, jobs
from npuscope.store.database import Database

_APPLICATION = "npuscope"
# DBOS recovers only the workflows of its own version, by default a hash of their source. Pinned, a job
# survives an upgrade. Change it only if the workflow's steps change.
_VERSION = "1"
_SCHEMA = "npuscope_jobs"
_WORKFLOW = "job"
_POLL_S = 0.1
_LIVE = ("ENQUEUED", "PENDING")
_BATCH = 1000


class Queue:
    def __init__(self, database: Database, worker: str, execute: Callable[[str], None]) -> None:
        """Start executing, first what this worker had when it last ended."""
        self._database, self._worker, self._name = database, worker, _queue_of(worker)
        DBOS(
            config={
                "name": _APPLICATION,
                "application_version": _VERSION,
                # With the default, which all would share, a starting worker takes the others' live jobs.
                "executor_id": worker,
                "system_database_engine": database.engine,
                "dbos_system_schema": _SCHEMA,
                "use_listen_notify": False,
                "log_level": "ERROR",
            }
        )

        @DBOS.step(name="execute")
        def step(run_id: str) -> None:
            execute(run_id)

        @DBOS.workflow(name=_WORKFLOW)
        def workflow(run_id: str) -> None:
            step(run_id)

        DBOS.listen_queues([self._name])
        DBOS.launch()
        DBOS.register_queue(self._name, polling_interval_sec=_POLL_S, on_conflict="always_update")
        self._client = DBOSClient(
            system_database_engine=database.engine,
            dbos_system_schema=_SCHEMA,
            application_name=_APPLICATION,
            retry_connection_errors=False,
        )

    def put(self, connection: sa.Connection, run_id: str) -> None:
        """Enqueue in the caller's transaction, so that a job is never taken without being queued."""
        self._client.enqueue_in_transaction(
            connection,
            {
                "workflow_name": _WORKFLOW,
                "queue_name": self._name,
                "workflow_id": f"{run_id}.{secrets.token_hex(4)}",  # a job handed back is queued anew
                "app_version": _VERSION,
            },
            run_id,
        )

    def requeue_lost(self) -> None:
        """A workflow can fail and leave its job or lease behind, as in a stop while the database is away.

        One too many does no harm: it finds nothing to do.
        """
        with self._database.read() as connection:
            held = {job.id for job in jobs.taken_by(connection, self._worker)}
            held.update(farm.leased(connection, self._worker).values())
        live = self._workflows(queue_name=self._name, status=list(_LIVE)) if held else []
        for run_id in held - set(map(_run_id, live)):
            with self._database.write() as connection:
                self.put(connection, run_id)

    def clear_dead(self) -> None:
        """Delete the farm's workflows that have ended, and those of offline workers that have no job left."""
        workflows = self._workflows()
        with self._database.read() as connection:
            states = farm.worker_states(connection, self._database.now(connection))
            online = {_queue_of(worker.name) for worker in states if worker.online}
            taken = {(_queue_of(job.worker), job.id) for job in jobs.active(connection) if job.worker}
            leased = set(farm.leased(connection).values())

        def is_needed(workflow: WorkflowStatus) -> bool:
            queue, run_id = workflow.queue_name, _run_id(workflow)
            return workflow.status in _LIVE and (
                queue in online or (queue, run_id) in taken or run_id in leased
            )

        if dead := [workflow.workflow_id for workflow in workflows if not is_needed(workflow)]:
            self._client.delete_workflows(dead)

    def _workflows(self, **filters: Any) -> list[WorkflowStatus]:
        return self._client.list_workflows(limit=_BATCH, load_input=False, load_output=False, **filters)

    def close(self, wait_s: int) -> None:
        DBOS.destroy(destroy_registry=True, workflow_completion_timeout_sec=wait_s)


def _queue_of(worker: str) -> str:
    return f"jobs of {worker}"


def _run_id(workflow: WorkflowStatus) -> str:
    return workflow.workflow_id.partition(".")[0]
