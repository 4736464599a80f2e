import functools
import os
import random
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from npuscope.api.runs import delete_run, history, load_run, raw_log
from npuscope.api.saving import finish_run
from npuscope.errors import ToolError
from npuscope.graph.load import load_graph
from npuscope.store import database, rows, runs, schema
from npuscope.store.database import open_database
from npuscope.store.saving import save_run
from tests.support.hub import never_contacted
from tests.support.postgres import either_database, postgres  # noqa: F401
from tests.support.profiles import network

ROOT = Path(__file__).parents[2]
PRELUDE = """
import os, random, sys
from npuscope.api.saving import finish_run
from tests.support.profiles import network
profile = network(3)
"""


def python(code, **options):
    return subprocess.Popen([sys.executable, "-c", PRELUDE + code], cwd=ROOT, text=True, **options)


def noise(size):
    return random.Random(0).randbytes(size // 2).hex()


def save(name, log=None):
    return finish_run(network(3).model_copy(update={"raw_log": log}), name=name, save=True)


def sql(home, statement):
    with closing(sqlite3.connect(home / "npuscope.db")) as connection, connection:
        return connection.execute(statement).fetchall()


@pytest.mark.usefixtures("either_database")
def test_the_migrations_make_the_tables_that_the_code_uses():
    with open_database().read() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": rows.VERSION_TABLE})
        assert context.get_current_revision() == rows.REVISION
        missing = [difference[1].name for difference in compare_metadata(context, schema.metadata)]
        # Alembic does not know that an index may be for one dialect.
        assert missing == ([] if connection.dialect.name == "sqlite" else ["npuscope_runs_filters"])


@pytest.mark.usefixtures("either_database")
def test_processes_at_once_on_a_fresh_database_all_save():
    count = 3 if "NPUSCOPE_DATABASE_URL" in os.environ else 8
    code = """
import npuscope.store.runs
print(flush=True)
name = input()
for number in range(3):
    finish_run(network(3), name=f"{name}.{number}", save=True)
"""
    children = [python(code, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(count)]
    for child in children:
        child.stdout.readline()
    for number, child in enumerate(children):
        print(number, file=child.stdin, flush=True)
    for child in children:
        child.communicate(timeout=300)
    assert [child.returncode for child in children] == [0] * count
    assert {run.name for run in history().runs} == {f"{i}.{j}" for i in range(count) for j in range(3)}


def test_an_up_to_date_database_is_saved_to_without_sqlalchemy_and_read_without_alembic():
    save("first")
    code = """
finish_run(profile, name=None, save=True)
assert "sqlalchemy" not in sys.modules
from npuscope.api.runs import history
assert history().total == 2 and "alembic" not in sys.modules
"""
    assert python(code).wait(300) == 0


def test_both_ways_of_saving_write_the_same_rows(home):
    graph = load_graph("sample:kws")
    profile = network(3).model_copy(update={"name": "a\0\uffff'", "raw_log": "log", "model": graph.info})
    stored = []
    for write in (lambda *run: runs.save(open_database(), *run), save_run):
        assert write(profile, graph.data) and not write(profile, graph.data)
        tables = (
            "* FROM npuscope_runs",
            "* FROM npuscope_blobs",
            "id, name, size_bytes, uploaded FROM npuscope_models",
        )
        stored.append([sql(home, f"SELECT {table}") for table in tables])
        delete_run(profile.id)
    assert stored[0] == stored[1] and all(stored[0])


def test_a_run_that_is_not_saved_loads_no_database_library(home):
    code = "finish_run(profile, name=None, save=False); sys.exit('sqlalchemy' in sys.modules)"
    assert python(code).wait(300) == 0
    assert not (home / "npuscope.db").exists()


def test_a_kill_during_a_save_loses_nothing_and_stores_no_half(home):
    kept = save("kept", "its log")
    size = (home / "npuscope.db").stat().st_size
    code = """
import functools, sqlite3
class Pausing(sqlite3.Connection):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.set_trace_callback(lambda sql: sql == "COMMIT" and (print(flush=True), input()))
sqlite3.connect = functools.partial(sqlite3.connect, factory=Pausing)
profile.raw_log = random.randbytes(6 << 20).hex()
finish_run(profile, name="killed", save=True)
"""
    with python(code, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        assert (home / "npuscope.db").stat().st_size > size, "the file is half written at this moment"
        child.kill()
    assert [run.name for run in history().runs] == ["kept"]
    assert (load_run("kept").nodes, raw_log("kept")) == (kept.nodes, "its log")
    assert sql(home, "PRAGMA integrity_check") == [("ok",)]
    assert sql(home, "SELECT DISTINCT owner FROM npuscope_blobs") == [(kept.id,)]


def test_a_kill_during_the_first_migration_leaves_a_usable_folder():
    code = """
import sqlalchemy as sa
sa.event.listen(sa.Engine, "commit", lambda connection: os._exit(9))
finish_run(profile, name="killed", save=True)
"""
    assert python(code).wait(300) == 9
    save("after")
    assert [run.name for run in history().runs] == ["after"]


def test_a_full_disk_is_named_and_loses_nothing(monkeypatch):
    class Full(sqlite3.Connection):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            self.execute("PRAGMA max_page_count=100")

    save("kept", "its log")
    for module in (sqlite3, sqlite3.dbapi2):  # SQLAlchemy calls the second
        monkeypatch.setattr(module, "connect", functools.partial(module.connect, factory=Full))
    unsaved = save("too large", noise(2 << 20))
    assert (unsaved.save_failed, "disk may be full" in unsaved.warnings[-1].message) == (True, True)
    assert [run.name for run in history().runs] == ["kept"]
    assert raw_log("kept") == "its log"


@pytest.mark.skipif(os.name != "posix", reason="needs a file size limit")
def test_a_write_that_the_system_refuses_loses_nothing():
    save("kept", "its log")
    code = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
profile.raw_log = random.randbytes(6 << 20).hex()
sys.exit(finish_run(profile, name="too large", save=True).warnings[-1].message)
"""
    assert "The disk may be full" in python(code, stderr=subprocess.PIPE).communicate(timeout=300)[1]
    assert [run.name for run in history().runs] == ["kept"]
    assert raw_log("kept") == "its log"


def test_a_database_from_a_newer_version_is_refused_and_left_alone(home, cli):
    save("kept")
    sql(home, "UPDATE npuscope_version SET version_num = '0999'")
    before = (home / "npuscope.db").read_bytes()
    outcome = cli("delete", "kept")
    assert outcome.code == 2
    assert "newer npuscope" in outcome.err
    assert (home / "npuscope.db").read_bytes() == before


@pytest.mark.parametrize(
    "damage", [lambda data: b"not a database" * 99, lambda data: data[:5000], lambda data: data[:200] * 999]
)
def test_a_damaged_database_is_named_and_left_alone(home, cli, damage):
    save("lost")
    path = home / "npuscope.db"
    path.write_bytes(damaged := damage(path.read_bytes()))
    outcome = cli("history")
    assert outcome.code == 3
    assert f"{path} is damaged" in outcome.err
    assert path.read_bytes() == damaged


def test_a_damaged_profile_in_the_database_is_named_and_can_be_deleted(home, cli):
    save("rotten")
    sql(home, "UPDATE npuscope_blobs SET data = substr(data, 1, 50)")
    assert "is damaged" in cli("show", "rotten").err
    assert cli("delete", "rotten").code == 0


@pytest.mark.usefixtures("either_database")
def test_a_raw_log_of_several_parts_comes_back_whole():
    log = "caf\u00e9 \x00 \U0001f600\r\n" * 700_000
    save("long", log)
    assert raw_log("long") == log


def test_a_raw_log_is_compressed_and_deleting_it_gives_the_space_back(home):
    save("long", "CONV_2D took 1234 ticks\n" * 2_000_000)
    path = home / "npuscope.db"
    assert 200_000 < path.stat().st_size < 2_000_000
    delete_run("long")
    assert path.stat().st_size < 200_000


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes")
@pytest.mark.parametrize("exists", [False, True])
def test_the_data_folder_and_its_database_are_private(tmp_path, monkeypatch, cli, exists):
    monkeypatch.setenv("NPUSCOPE_HOME", str(folder := tmp_path / "data"))
    if exists:
        save("old")
        folder.chmod(0o777)
        (folder / "npuscope.db").chmod(0o666)
    assert cli("history").code == 0
    assert [path.stat().st_mode & 0o777 for path in (folder, folder / "npuscope.db")] == [0o700, 0o600]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes")
@pytest.mark.parametrize("like", ["/tmp", "/home"])
def test_in_a_folder_that_everybody_shares_only_the_database_is_made_private(home, monkeypatch, like):
    home.chmod(0o1777 if like == "/tmp" else 0o777)
    if like == "/home":
        monkeypatch.setenv("HOME", str(home / "me"))
    save("here")
    assert [path.stat().st_mode & 0o777 for path in (home, home / "npuscope.db")] == [0o777, 0o600]


def test_postgresql_ends_a_transaction_that_stands_idle_and_frees_its_locks(postgres, monkeypatch):  # noqa: F811
    monkeypatch.setenv("NPUSCOPE_DATABASE_URL", postgres.new_database())
    run = save("locked")
    monkeypatch.setattr(database, "IDLE_TRANSACTION_S", 2)
    with pytest.raises(ToolError, match="idle-in-transaction"), open_database().write() as frozen:
        runs.summary(frozen, run.id, lock=True)
        delete_run("locked")
    assert history().total == 0


def test_a_data_folder_with_odd_characters_works(home, monkeypatch):
    monkeypatch.setenv("NPUSCOPE_HOME", str(folder := home / "100% caf\u00e9 #1"))
    save("here")
    assert (folder / "npuscope.db").is_file()


def test_a_data_folder_that_cannot_be_made_is_named(home, monkeypatch, cli):
    (home / "file").touch()
    monkeypatch.setenv("NPUSCOPE_HOME", str(home / "file" / "below"))
    assert "Cannot make the data folder" in cli("history").err


@pytest.mark.parametrize("url", ["nonsense", "mysql://{}/x", "sqlite://", "postgresql://{}x/x"])
def test_an_unusable_url_is_refused(url, monkeypatch, cli):
    with never_contacted() as address:
        monkeypatch.setenv("NPUSCOPE_DATABASE_URL", url.format(address))
        outcome = cli("history")
    assert (outcome.code, "Write it like postgresql://" in outcome.err) == (2, True)


def test_a_server_that_refuses_is_named_without_its_password(postgres, monkeypatch, cli):  # noqa: F811
    monkeypatch.setenv("NPUSCOPE_DATABASE_URL", f"postgres://tester:s3cret@127.0.0.1:{postgres.port}/absent")
    outcome = cli("history")
    assert (outcome.code, outcome.err.count("\n")) == (3, 2)
    assert "absent" in outcome.err
    assert "s3cret" not in outcome.err
