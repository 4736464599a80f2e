"""What holds for every format."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from npuscope.errors import InputError
from npuscope.importers import limits, loose_json
from npuscope.importers.capture import clean
from npuscope.importers.detect import read_log
from npuscope.targets.catalog import get_target
from tests.importers.logs import content, one_of_each, runner_json, small_model, tflm_csv, zephelin_events

LOGS = one_of_each()


def each_line(text, form):
    return "".join(form.format(line) + "\n" for line in text.splitlines())


@pytest.mark.parametrize("name", LOGS)
def test_a_terminals_additions_change_nothing(name):
    log = LOGS[name]
    forms = ["{}\r", "{}\r\r", "\x1b[1;32m{}\x1b[0m\x1b[K", "{}  ", "{:120}"]
    saved = [each_line(log, form) for form in forms]
    saved += [
        log.replace("\r\n", "\n").replace("\n", "\r"),
        f"\x1b]0;title\x07\0root@evk:~# ./go\n{log}\n# exit\n",
    ]
    expected = content(read_log(log))
    for text in saved:
        assert content(read_log(text)) == expected, text


@pytest.mark.parametrize("name", LOGS)
@given(st.data())
def test_a_damaged_file_gives_a_short_error_or_valid_json(name, data):
    log = LOGS[name]
    start = data.draw(st.integers(0, len(log)))
    damage = data.draw(
        st.sampled_from(["", "0", "-", "9" * 30, "e999", "nan", "\n", '"', "[", "}", "\u0663"])
    )
    text = log[:start] + damage + log[start + data.draw(st.integers(0, 40)) :]
    try:
        profile = read_log(text, graph=data.draw(st.sampled_from([None, MODEL])))
    except InputError as error:
        assert str(error).count("\n") <= 1
    else:
        assert profile.model_validate_json(profile.model_dump_json()).latency.ms != 0


MODEL = small_model()


def test_cleaning_works_across_the_slices_of_a_large_log():
    plain = "a line of the log\n" * 70_000
    assert clean(plain) is plain
    assert clean(plain + plain.replace("\n", "\r\n")) == plain * 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "empty"), (" \r\n", "empty"), ("Dear board,", "not recognised"), ("{}", "not recognised")],
)
def test_other_text_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        read_log(text)


def nested(depth):
    return "[" * depth + "]" * depth


def test_json_may_be_nested_64_deep():
    assert read_log(runner_json()[:-1] + f',"more": {nested(63)}}}').latency.ms == 0.987
    assert read_log(json.dumps(zephelin_events())[:-1] + f",{nested(63)}]").latency.ms == 0.987


@pytest.mark.parametrize(
    "text",
    [
        runner_json()[:-1] + f',"more": {nested(64)}}}',
        json.dumps(zephelin_events())[:-1] + f",{nested(64)}]",
        "[" * 100_000,
        '{"a":' * 100_000,
    ],
    ids=["modelrunner", "zephelin", "arrays", "objects"],
)
def test_deeper_json_is_refused_by_naming_the_limit(text):
    with pytest.raises(InputError, match="more than 64 deep"):
        read_log(text)


def test_too_many_layers_or_values_are_refused_by_naming_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "NODE_LIMIT", 2)
    monkeypatch.setattr(loose_json, "VALUE_LIMIT", 10)
    with pytest.raises(InputError, match="more than 2 layers"):
        read_log(tflm_csv())
    with pytest.raises(InputError, match="more than 10 values"):
        read_log(runner_json())


# The limits on layers and on JSON values bound the other two.
@pytest.mark.parametrize("name", sorted(LOGS.keys() - {"benchmark", "zephelin"}))
def test_too_many_records_are_refused_by_naming_the_limit(name, monkeypatch):
    monkeypatch.setattr(limits, "RECORD_LIMIT", 0)
    with pytest.raises(InputError, match="more than 0 records"):
        read_log(LOGS[name])


def test_records_may_reach_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "RECORD_LIMIT", 3)
    assert len(read_log(tflm_csv()).nodes) == 3


@pytest.mark.parametrize(
    ("figures", "fits"),
    [({}, True), ({"ktensor_arena_size": 600_000}, False), ({"model_size": 3 << 20}, False)],
)
def test_a_target_adds_its_limits(figures, fits):
    profile = read_log(runner_json(**figures), target=get_target("mcxn947"))
    assert (profile.target, profile.memory.ram_limit_bytes, profile.memory.fits) == (
        "mcxn94x",
        416 << 10,
        fits,
    )


def test_with_no_arena_the_fit_is_unknown():
    assert read_log(runner_json(layout="A"), target=get_target("mcxn947")).memory.fits is None


def test_an_mcus_profile_does_not_borrow_the_cores_or_dram_of_a_linux_chip():
    profile = read_log(runner_json(), target=get_target("imx93"))
    assert (profile.target, profile.accelerator, profile.warnings[0].code) == ("imx93", None, "mcu_core")
    assert (profile.memory.ram_limit_bytes, profile.memory.fits) == (None, None)
