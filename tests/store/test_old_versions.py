"""What a released version saved must open for good. Never rewrite tests/fixtures/v1: add a folder."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa

from npuscope.api.exporting import FORMATS, export
from npuscope.api.runs import history, load_run, raw_log, stored_model
from npuscope.api.tokens import list_tokens
from npuscope.hub.jobs.boards import Boards
from npuscope.hub.jobs.executing import Executor
from npuscope.store import jobs, rows, schema
from npuscope.store.database import open_database

V1 = Path(__file__).parents[1] / "fixtures" / "v1"


def holds(new, old):
    """Whether every value of `old` is in `new`, which may have more keys."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.fixture
def v1_home(home):
    shutil.copyfile(V1 / "npuscope.db", home / "npuscope.db")


def test_a_version_1_profile_keeps_every_value(cli):
    assert holds(
        cli("show", V1 / "profile.json", "--json").json, json.loads((V1 / "profile.json").read_bytes())
    )
    assert cli("check", V1 / "profile.json", "--budget", "1ms").code == 0


@pytest.mark.usefixtures("v1_home")
def test_a_version_1_database_keeps_its_runs_logs_models_and_tokens():
    assert [(run.name, run.status) for run in history().runs] == [
        ("job", "queued"),
        ("failure", "failed"),
        ("pipeline", "succeeded"),
        ("import", "succeeded"),
        ("estimate", "succeeded"),
    ]
    estimate, imported = load_run("estimate"), load_run("import")
    assert estimate == load_run(V1 / "profile.json")
    assert (imported.latency.ms, imported.memory.arena_bytes) == (0.987, 4321)
    assert load_run("pipeline").pipeline.fps == 200
    assert raw_log("failure") == "Segmentation fault\n"
    assert len(stored_model(estimate.model.sha256)) == estimate.model.size_bytes
    assert [token.name for token in list_tokens().tokens] == ["ci"]
    assert all(export("estimate", name) for name in FORMATS)


@pytest.mark.usefixtures("v1_home")
def test_the_runs_of_version_1_are_searched_as_new_ones_are(home):
    with closing(sqlite3.connect(home / "npuscope.db")) as connection, connection:
        connection.execute(
            "UPDATE npuscope_runs SET name = 'trial 7', search = replace(search, 'pipeline', 'trial 7') "
            "WHERE name = 'pipeline'"
        )
    assert [run.name for run in history(search="trial 7").runs] == ["trial 7"]
    with open_database().read() as connection:
        stored = dict(connection.execute(sa.select(schema.runs.c.id, schema.runs.c.search)).all())
    assert stored == {run.id: rows.columns(run)["search"] for run in history().runs}


@pytest.mark.usefixtures("v1_home")
def test_a_job_that_version_1_queued_still_runs():
    database = open_database()
    with database.write() as connection:
        (job,) = jobs.waiting(connection, "simulated")
        jobs.assign(connection, job.id, "w", None)
    Executor(database, "w", Boards("w", None, this_machine=False), None).execute(job.id)
    assert (load_run("job").target, load_run("job").model) == ("imxrt1170", load_run("estimate").model)


@pytest.mark.usefixtures("v1_home")
def test_a_damaged_run_of_version_1_is_still_listed_and_can_be_deleted(cli):
    with open_database().write() as connection:
        connection.exec_driver_sql("UPDATE npuscope_blobs SET data = substr(data, 1, 50)")
    assert (history().total, cli("delete", "estimate").code, history().total) == (5, 0, 4)
