"""No output replaces an input."""

import os
import shutil
from pathlib import Path

import pytest

import npuscope
from npuscope.errors import InputError
from npuscope.files import read_limited
from npuscope.outputs import writing
from tests.importers.logs import small_model
from tests.support.profiles import network

pytestmark = pytest.mark.skipif(os.name == "nt", reason="on Windows, links need a privilege")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.tflite").write_bytes(small_model().data)
    for name in ("run.json", "base.json"):
        Path(name).write_text(network(3).model_dump_json())
    return tmp_path


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def other_names(name):
    os.symlink(name, "soft")
    os.link(name, "hard")
    os.symlink(".", "here")
    return [name, f"./{name}", os.path.abspath(name), "soft", "hard", f"here/{name}", f"absent/../{name}"]


@pytest.mark.parametrize(
    ("command", "lost"),
    [
        ("fit m.tflite --html", "m.tflite"),
        ("advise m.tflite --target imxrt700 --write", "m.tflite"),
        ("export run.json --format csv -o", "run.json"),
        ("diff base.json run.json --html", "base.json"),
        ("diff base.json run.json --html new.html --markdown", "run.json"),
        ("check run.json --budget 1s --junit", "run.json"),
        ("check run.json --baseline base.json --no-new-fallbacks --markdown", "base.json"),
    ],
)
def test_a_command_refuses_to_write_over_its_input_by_any_name(cli, command, lost):
    names = other_names(lost)
    before = files()
    for name in names:
        outcome = cli(*command.split(), name)
        assert (outcome.code, outcome.out, "would be lost" in outcome.err) == (2, "", True), name
    assert files() == before


@pytest.mark.parametrize("command", ["export run.json --format html -o", "probe -o"])
def test_no_report_replaces_a_model_or_npuscopes_own_files(cli, home, command):
    cli("history")
    (home / "targets").mkdir()
    shutil.copy(home / "npuscope.db", "backup.db")
    for path in (home / "devices.toml", home / "targets" / "mine.toml"):
        path.write_text("format = 1")
    for path in [Path("m.tflite"), Path("backup.db"), *filter(Path.is_file, home.rglob("*"))]:
        before = path.read_bytes()
        assert (cli(*command.split(), path).code, path.read_bytes() == before) == (2, True), path


@pytest.mark.parametrize("second", ["report", "./report", "link"])
def test_two_outputs_of_one_name_are_refused_before_either_is_written(cli, second):
    os.symlink("report", "link")
    outcome = cli("check", "run.json", "--budget", "1s", "--markdown", "report", "--junit", second)
    assert (outcome.code, "Two outputs" in outcome.err, Path("report").exists()) == (2, True, False)


def test_an_old_report_is_replaced_and_a_stream_takes_several(cli):
    Path("report").write_text("old")
    assert cli("check", "run.json", "--budget", "1s", "--junit", "report").code == 0
    assert "<testsuite" in Path("report").read_text()
    assert (
        cli("check", "run.json", "--budget", "1s", "--junit", os.devnull, "--markdown", os.devnull).code == 0
    )


def test_a_result_is_printed_although_its_report_cannot_be_written(cli):
    outcome = cli("diff", "base.json", "run.json", "--json", "--markdown", "run.json/below")
    assert (outcome.code, "Cannot write" in outcome.err, "a" in outcome.json) == (2, True, True)


def test_a_model_that_was_loaded_earlier_is_known_too():
    model = npuscope.load_model("m.tflite")
    with pytest.raises(InputError, match="the model itself"):
        npuscope.advise(model, "imxrt700", write="m.tflite")


def test_a_file_in_an_input_folder_is_kept_and_a_new_one_may_join_it():
    Path("data/cats").mkdir(parents=True)
    Path("data/cats/1.npy").write_text("sample")
    os.symlink("../run.json", "data/linked")
    os.symlink("..", "data/cats/loop")
    for name in ("data/cats/1.npy", "run.json"):
        with pytest.raises(InputError, match="in the input folder data"), writing(name, inputs=["data"]):
            pass
    with writing("data/new", "base.json", inputs=["data"]) as write:
        write("data/new", b"new")
        write("base.json", b"new")
    assert Path("data/new").read_bytes() == Path("base.json").read_bytes() == b"new"


def test_a_path_that_was_not_declared_is_held_against_all_that_was_read_or_written():
    with writing() as write:
        with writing() as inner:
            read_limited(Path("run.json"), 1 << 20, "labels")
            inner("out/a.h", b"first")
        for name, refusal in (("run.json", "would be lost"), ("out/a.h", "Two outputs")):
            with pytest.raises(InputError, match=refusal):
                write(name, b"second")
    assert Path("out/a.h").read_bytes() == b"first"


def test_only_npuscopes_own_files_are_written_without_the_guard():
    """A module that fails this must use `outputs.writing`, unless no user can name its file."""
    package = Path(npuscope.__file__).parent
    writers = {
        path.relative_to(package).as_posix()
        for path in package.rglob("*.py")
        if "write_whole" in path.read_text(encoding="utf-8")
    }
    own = {"client/session.py", "compilers/cache.py", "measure/device_file.py", "targets/saving.py"}
    assert writers == {"files.py", "outputs.py", *own}
