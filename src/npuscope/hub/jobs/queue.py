"""A worker's durable queue, on DBOS. What is in it runs, and runs again if the worker dies meanwhile.

Each worker has a queue of its own, and fills it only as it has room: a DBOS queue cannot match a job
to a board, and its limits are the same for every worker.
"""

import secrets
from collections.abc import Callable

import sqlalchemy as sa
from dbos import DBOS, DBOSClient

from npuscope.store.database import Database

_APPLICATION = "npuscope"
# DBOS recovers only the workflows of its own version, by default a hash of their source. Pinned, a job
# survives an upgrade. Change it only if the workflow's steps change.
_VERSION = "1"
_SCHEMA = "npuscope_jobs"
_WORKFLOW = "job"
_POLL_S = 0.1


class Queue:
    def __init__(self, database: Database, worker: str, execute: Callable[[str], None]) -> None:
        """Start executing, first what this worker had when it last ended."""
        self._worker, self._name = worker, f"jobs of {worker}"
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

    def forget_finished(self) -> None:
        """The history has all that is worth keeping of a finished workflow."""
        finished = self._client.list_workflows(
            status="SUCCESS", executor_id=self._worker, limit=500, load_input=False, load_output=False
        )
        if finished:
            self._client.delete_workflows([workflow.workflow_id for workflow in finished])

    def close(self, wait_s: int) -> None:
        DBOS.destroy(destroy_registry=True, workflow_completion_timeout_sec=wait_s)
