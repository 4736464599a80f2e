import pytest

from npuscope import __version__
from npuscope.api import targets
from npuscope.cli.app import PANELS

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
