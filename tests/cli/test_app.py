import ast
import errno
import importlib
import inspect
import io
import os
import sys
from types import SimpleNamespace

import pytest

from npuscope import __version__
from npuscope.api import targets
from npuscope.cli.app import PANELS, run
from npuscope.cli.options import set_up

VERBS = [verb for verbs in PANELS.values() for verb in verbs]


def test_version(cli):
    assert cli("--version").out == f"npuscope {__version__}\n"


def test_without_a_terminal_no_command_gives_the_help(cli):
    outcome = cli()
    assert outcome.code == 0
    assert all(verb in outcome.out for verb in VERBS)


@pytest.mark.parametrize("verb", VERBS)
def test_each_command_has_help(cli, verb):
    outcome = cli(verb, "--help")
    assert (outcome.code, f"npuscope {verb}" in outcome.out) == (0, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["estimat"], "estimate"),
        (["estimate", "sample:kws"], "--target"),
        (["fit", "sample:kws", "--bugdet", "1"], "--budget"),
    ],
)
def test_wrong_usage_gives_exit_2_and_two_lines(cli, arguments, cause):
    outcome = cli(*arguments)
    assert (outcome.code, outcome.out, len(outcome.err.splitlines())) == (2, "", 2)
    assert cause in outcome.err


def raising(error):
    def fail():
        raise error

    return fail


def test_a_bug_shows_its_traceback_only_with_debug(cli, monkeypatch):
    monkeypatch.setattr(targets, "all_targets", raising(KeyError("lost")))
    outcome = cli("targets")
    assert (outcome.code, "--debug" in outcome.err, "Traceback" in outcome.err) == (3, True, False)
    with pytest.raises(KeyError):
        cli("targets", "--debug")


def test_ctrl_c_gives_exit_3_and_says_so(cli, monkeypatch):
    monkeypatch.setattr(targets, "all_targets", raising(KeyboardInterrupt()))
    outcome = cli("targets")
    assert (outcome.code, outcome.err) == (3, "error: Cancelled.\n")


@pytest.mark.parametrize("arguments", [["targets"], ["targets", "--json"], ["export", "--schema"]])
@pytest.mark.parametrize(("cause", "code"), [(errno.EPIPE, 0), (errno.EINVAL, 0), (errno.ENOSPC, 2)])
def test_a_closed_pipe_is_no_failure_but_a_full_disk_is(arguments, cause, code, tmp_path, capsys):
    class Refusing(io.FileIO):
        def write(self, data):
            if not os.path.sameopenfile(self.fileno(), original.fileno()):
                return len(data)
            raise OSError(cause, os.strerror(cause))

    with (
        open(tmp_path / "out", "wb") as original,
        io.TextIOWrapper(Refusing(os.dup(original.fileno()), "w"), encoding="utf-8") as stdout,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr(sys, "stdout", stdout)
        assert run(arguments) == code
    full = f"error: Cannot write to standard output: {os.strerror(errno.ENOSPC)}.\n"
    assert capsys.readouterr().err == (full if code else "")


@pytest.mark.parametrize("verb", ["fit", "estimate", "advise", "optimize", "check", "package"])
def test_a_flag_that_a_command_does_not_read_goes_to_the_api(verb):
    function = getattr(importlib.import_module(f"npuscope.cli.commands.{verb}"), verb)
    names = {node.id for node in ast.walk(ast.parse(inspect.getsource(function))) if type(node) is ast.Name}
    unread = {name: "given" for name in inspect.signature(function).parameters if name not in names}
    assert len(set_up(SimpleNamespace(params=unread))) == len(unread)
