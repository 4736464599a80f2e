import sys

import pytest

from npuscope.api.saving import finish_run
from npuscope.profile import Latency
from tests.support.profiles import HOSTILE, network


def save(name=None, **fields):
    return finish_run(network(3).model_copy(update=fields), name=name, save=True)


def test_an_empty_history_says_how_to_make_a_run(cli):
    assert "npuscope estimate" in cli("history").out
    assert cli("history", "--json").json == {"runs": [], "total": 0}


def test_the_table_has_one_page_and_the_json_has_every_run(cli):
    ids = [save(f"run {number}").id for number in range(27)]
    assert [run["id"] for run in cli("history", "--json").json["runs"]] == ids[::-1]
    assert "25 of 27 runs" in cli("history").out
    assert cli("history", "--json", "--search", "run 26", "--limit", 1).json["runs"][0]["name"] == "run 26"


def test_the_table_fits_80_columns_and_qualifies_each_time(cli):
    save(HOSTILE, target="imxrt1060", latency=Latency(basis="modelled"))
    save(latency=Latency(basis="modelled", lower_bound_ms=3))
    save(latency=Latency(basis="vendor", ms=2, scope="npu_only"))
    lines = cli("history").out.splitlines()
    assert max(map(len, lines)) <= 80
    assert [line.split("  ")[-1].strip() for line in lines[2:5]] == ["*2.0 ms", ">3.0 ms", "unknown"]
    assert "NPU only" in lines[5]


def test_show_prints_the_profile_as_it_was_saved(cli):
    profile = save("mine")
    assert cli("show", "mine", "--json").json == profile.model_dump(mode="json")
    assert profile.id in cli("show", profile.id[:5]).out


def test_show_raw_prints_the_log_exactly_but_spares_a_terminal_its_escape_codes(cli, monkeypatch):
    save("logged", raw_log="a\tb\r\n\x1b[2Jc")
    assert cli("show", "logged", "--raw").out == "a\tb\r\n\x1b[2Jc"
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert cli("show", "logged", "--raw").out == "a\tb\n\\x1b[2Jc\n"


def test_show_raw_says_when_there_is_no_log(cli):
    save("silent")
    outcome = cli("show", "silent", "--raw")
    assert (outcome.code, outcome.out, "has no raw log" in outcome.err) == (2, "", True)


def test_delete_removes_the_runs_named(cli):
    one, _, kept = save("one"), save("two"), save("kept")
    assert f"Deleted {one.id} one" in cli("delete", "one", "two").out
    assert [run["id"] for run in cli("history", "--json").json["runs"]] == [kept.id]
    assert cli("delete", "one").code == cli("show", "one").code == 2


@pytest.mark.parametrize("command", [("show", "odd", "--json"), ("history", "--json"), ("export", "odd")])
def test_json_holds_no_character_that_a_terminal_obeys(cli, command):
    odd = "\x1b[2J\x7f\x9b2J\x85\u202e\u2028caf\u00e9"
    profile = network(2)
    profile.model.name = odd
    finish_run(profile, name="odd", save=True)
    outcome = cli(*command)
    assert (outcome.out.replace("\n", "").isprintable(), "caf\u00e9" in outcome.out) == (True, True)
    assert outcome.json.get("runs", [outcome.json])[0]["model"]["name"] == odd
