import json
import random
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from npuscope.api.estimating import estimate
from npuscope.api.runs import history, raw_log
from npuscope.api.saving import finish_run
from tests.importers.logs import runner_json, small_model
from tests.support.disk import small_disk
from tests.support.hub import Hub
from tests.support.profiles import network

V1 = Path(__file__).parents[1] / "fixtures" / "v1" / "npuscope.db"
LOG = random.Random(0).randbytes(3 << 20).hex()


@pytest.fixture
def disk(home):
    """It lies over the data folder, for the commands that are run through it."""
    with small_disk(home) as disk:
        yield disk


def save_two(home, journal_mode):
    """The first lies in the middle of the file, so deleting it moves the second."""
    for name in ("first", "second"):
        finish_run(network(3).model_copy(update={"raw_log": LOG}), name=name, save=True)
    with closing(sqlite3.connect(home / "npuscope.db")) as connection:
        connection.execute(f"PRAGMA journal_mode = {journal_mode}")


def names(finished):
    assert finished.returncode == 0, finished.stderr
    return [run["name"] for run in json.loads(finished.stdout)["runs"]]


def assert_only_the_second_is_left(home, disk):
    assert shutil.disk_usage(disk.files).free > 3 << 20
    shutil.copy(disk.files / "npuscope.db", home)
    assert ([run.name for run in history().runs], raw_log("second") == LOG) == (["second"], True)
    with closing(sqlite3.connect(home / "npuscope.db")) as connection:
        checks = [
            connection.execute(f"PRAGMA {name}").fetchone() for name in ("integrity_check", "auto_vacuum")
        ]
    assert checks == [("ok",), (1,)]


@pytest.mark.parametrize("journal_mode", ["DELETE", "WAL"], ids=["plain", "once a hub's"])
def test_delete_frees_a_full_disk(home, disk, journal_mode):
    save_two(home, journal_mode)
    shutil.copy(home / "npuscope.db", disk.files)
    disk.fill()
    assert names(disk.npuscope("delete", "first", "--json")) == ["first"]
    assert_only_the_second_is_left(home, disk)


def test_a_running_hub_deletes_on_a_full_disk_and_keeps_its_files_private(home, disk, tmp_path):
    save_two(home, "DELETE")
    shutil.copy(home / "npuscope.db", disk.files)
    hub = Hub(tmp_path, database=f"sqlite:///{home / 'npuscope.db'}")
    hub.prefix = disk.prefix
    with hub:
        assert {path.stat().st_mode & 0o777 for path in disk.files.iterdir()} == {0o600}
        first = hub.get("/runs", search="first")["runs"][0]["id"]
        disk.fill()
        hub.call("DELETE", f"/runs/{first}")
    assert_only_the_second_is_left(home, disk)


@pytest.mark.parametrize("state", ["empty", "the release's", "once a hub's", "a killed hub's"])
def test_history_reads_a_read_only_home(home, disk, state):
    wanted = [] if state == "empty" else ["job", "failure", "pipeline", "import", "estimate"]
    if state != "empty":
        shutil.copy(V1, home)
        with closing(sqlite3.connect(home / "npuscope.db")) as connection:
            if "hub" in state:
                connection.execute("PRAGMA journal_mode = WAL")
            if "killed" in state:  # its last change is in the write-ahead log alone
                connection.executescript("UPDATE npuscope_runs SET name = 'late' WHERE name = 'job'")
                shutil.copy(home / "npuscope.db-wal", disk.files)
                wanted[0] = "late"
            shutil.copy(home / "npuscope.db", disk.files)
    disk.make_read_only()
    assert names(disk.npuscope("history", "--json")) == wanted
    if state == "once a hub's":
        refused = disk.npuscope("delete", "job")
        assert (refused.returncode, "Check its permissions" in refused.stderr) == (3, True)


def test_an_estimate_on_a_full_disk_is_printed_and_the_command_fails(disk):
    disk.fill()
    finished = disk.npuscope("estimate", "sample:kws", "--target", "imx95", "--json")
    assert json.loads(finished.stdout)["latency"]["ms"] > 0
    assert (finished.returncode, "disk may be full" in finished.stderr) == (3, True)


@pytest.fixture
def damaged_database(home):
    (home / "npuscope.db").write_bytes(b"not a database" * 99)


@pytest.mark.usefixtures("damaged_database")
@pytest.mark.parametrize("command", ["run", "import"])
def test_a_result_that_cannot_be_saved_is_still_printed(cli, tmp_path, command):
    (tmp_path / "run").write_bytes(small_model().data)
    (tmp_path / "import").write_text(runner_json())
    outcome = cli(command, tmp_path / command, "--json", *(["--runs", 2] if command == "run" else []))
    assert (outcome.code, outcome.json["latency"]["ms"] > 0, "is damaged" in outcome.err) == (3, True, True)


@pytest.mark.usefixtures("damaged_database")
def test_in_python_it_is_returned_and_says_so():
    profile = estimate(small_model(), "imx95")
    assert (profile.latency.ms > 0, profile.save_failed) == (True, True)
    assert (profile.warnings[-1].code, "is damaged" in profile.warnings[-1].message) == ("not_saved", True)
