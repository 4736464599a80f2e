import codecs
import dataclasses
import io
import json

import pytest

from npuscope.api.models import load_model
from npuscope.api.runs import delete_run, history, load_run, raw_log, stored_model
from npuscope.api.saving import finish_run, keeping_the_log
from npuscope.errors import InputError, NotFoundError, ToolError
from npuscope.profile import ModelInfo
from npuscope.store import models
from npuscope.store.database import open_database
from tests.importers.logs import small_model
from tests.support.postgres import either_database, postgres  # noqa: F401
from tests.support.profiles import HOSTILE, delegated, network, piped

on_both = pytest.mark.usefixtures("either_database")


def save(name=None, **fields):
    return finish_run(network(3).model_copy(update=fields), name=name, save=True)


def names(**filters):
    return [run.name for run in history(**filters).runs]


@on_both
def test_a_saved_run_comes_back_by_id_prefix_and_name():
    profile = finish_run(piped(), name="first", save=True)
    for key in (profile.id, profile.id[:4], profile.id[:8].upper(), "first"):
        assert load_run(key) == profile


def test_a_measured_run_gets_findings_and_keeps_those_it_has():
    findings = finish_run(delegated(), name=None, save=False).findings
    assert findings
    own = delegated().model_copy(update={"findings": findings[:1] * 2})
    assert finish_run(own, name=None, save=False).findings == findings[:1] * 2


@on_both
@pytest.mark.parametrize("name", ["a\x00b", "\uffff0041 \u00c9\U0001f600", "100%_\\'; --", HOSTILE])
def test_an_odd_name_is_stored_found_and_searched_as_it_is(name):
    save("plain")
    profile = save(name)
    assert load_run(name) == profile
    assert names(search=name.upper()) == [name]


def test_a_name_that_is_not_utf8_is_saved_with_a_replacement_mark():
    profile = save("caf\udce9", model=ModelInfo(name="\udcff.tflite"), raw_log="log")
    assert (load_run(profile.id).name, profile.model.name) == ("caf\ufffd", "\ufffd.tflite")
    assert raw_log(profile.id) == "log"


@on_both
def test_history_filters_and_pages_newest_first():
    save("\u00c9t\u00e9 one"), save("two", target="imx95"), save("three", type="mcu")
    assert names() == ["three", "two", "\u00c9t\u00e9 one"]
    assert names(search="ONE \u00e9t\u00e9 net.tfl") == ["\u00c9t\u00e9 one"]
    assert names(search="%") == names(status="failed") == []
    assert names(target="i.MX 95") == names(limit=1, offset=1) == ["two"]
    assert names(type="mcu") == ["three"]
    assert (history(limit=1).total, names(offset=10**30)) == (3, [])


@on_both
def test_a_search_takes_numbers_whole_chips_by_any_name_and_ids_by_their_start():
    for name in ("trial 7", "trial_7.", "Trial7", "trial 17", "trial v1.7", "trial 7.5", "trial\t70"):
        save(name)
    save("trial int7", id="77face777777", target="imxrt700")
    assert names(search="trial 7") == ["Trial7", "trial_7.", "trial 7"]
    assert (
        names(search="i.MX RT700") == names(search="rt 700 trial") == names(search="77FA") == ["trial int7"]
    )
    assert names(search="face") == names(search="77") == []
    assert [history(search="trial", limit=3, offset=offset).total for offset in (0, 6, 9)] == [8, 8, 8]


@pytest.mark.parametrize("filters", [{"type": "real"}, {"status": "done"}, {"target": "x9"}, {"limit": -1}])
def test_history_refuses_a_filter_that_could_match_nothing(filters):
    with pytest.raises(InputError):
        history(**filters)


def test_a_shared_name_opens_the_newest_run_and_deletes_none():
    save("nightly")
    newest = save("nightly")
    assert load_run("nightly").id == newest.id
    with pytest.raises(InputError, match=f"several runs: {newest.id}"):
        delete_run("nightly")


def test_a_shared_prefix_is_refused():
    save(id="abc111"), save(id="abc222")
    with pytest.raises(InputError, match="abc222, abc111"):
        load_run("abc")


@pytest.mark.parametrize("text", ["", "%", "_", "absent.json", "a\x00", "x" * 5000])
def test_text_that_names_no_run_finds_none(text):
    save("only")
    with pytest.raises(NotFoundError):
        load_run(text)


@on_both
def test_deleting_takes_all_the_runs_named_or_none():
    one, _, _ = save("one"), save("two"), save("three")
    with pytest.raises(NotFoundError):
        delete_run("one", "absent")
    assert delete_run("one", one, "two").total == 2
    assert names() == ["three"]


def test_deleting_never_takes_a_file(tmp_path):
    (path := tmp_path / "run.json").write_text(save("kept").model_dump_json(), encoding="utf-8")
    with pytest.raises(InputError, match="is a file"):
        delete_run(str(path))
    assert (path.exists(), names()) == (True, ["kept"])


def test_a_run_named_after_a_file_that_is_no_profile_is_still_found(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kws.tflite").write_bytes(b"TFL3")
    profile = save("kws.tflite")
    assert load_run("kws.tflite") == profile


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [(b"", "utf-8"), (codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le"), (b"", "utf-16-le")],
)
def test_a_saved_profile_opens_as_any_shell_writes_it(tmp_path, mark, encoding):
    profile = piped().model_copy(update={"name": "caf\u00e9"})
    text = profile.model_dump_json(indent=2).replace("\n", "\r\n") + "\r\n"
    (path := tmp_path / "run.json").write_bytes(mark + text.encode(encoding))
    assert load_run(path) == load_run(str(path)) == profile


def edited(**changes):
    return json.dumps(delegated().model_dump(mode="json") | changes)


def with_parents(*parents, ids=(0, 1)):
    node = delegated().nodes[0].model_dump(mode="json")
    return edited(
        nodes=[node | {"id": id, "parent": parent} for id, parent in zip(ids, parents, strict=True)]
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        ("<html>", "not JSON"),
        ("[" * 100_000, "not JSON"),
        (edited()[:300], "cut short"),
        ("[1]", 'no "schema" key'),
        (edited(schema=2, latency="changed"), "newer npuscope"),
        (edited(latency={"basis": "measured", "ms": float("nan")}), "latency.ms"),
        (with_parents(1, 0), "inside itself"),
        (with_parents(None, 7), "parent 7 is missing"),
        (with_parents(None, None, ids=(0, 0)), "one id"),
    ],
    ids=lambda value: value[:16],
)
def test_a_file_that_is_no_usable_profile_is_refused_with_the_cause(tmp_path, text, cause):
    (path := tmp_path / "run.json").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=cause):
        load_run(str(path))


def fail(error, save=True):
    facts = {"model": ModelInfo(name="net.tflite"), "device": "evk", "target": "imx93"}
    with pytest.raises(ToolError) as raised, keeping_the_log(name="night", save=save, **facts):
        raise error
    return raised.value


def test_a_failed_board_run_keeps_its_log_and_has_no_profile():
    error = fail(ToolError("The delegate crashed.", raw_log="Segmentation fault"))
    [run] = history().runs
    assert (run.status, run.error, run.device) == ("failed", "The delegate crashed.", "evk")
    assert str(error) == f"The delegate crashed.\nFor its log: npuscope show {run.id} --raw"
    assert raw_log("night") == "Segmentation fault"
    with pytest.raises(InputError, match=r"failed, so it has no profile\. The delegate crashed"):
        load_run("night")


def test_a_failure_that_is_silent_or_not_to_be_saved_is_not_kept():
    for error, wanted in (
        (ToolError("No route."), True),
        (ToolError("Crashed.", raw_log="log"), False),
    ):
        assert fail(error, wanted) is error
    assert names() == []


@on_both
def test_a_model_is_kept_once_and_goes_with_its_last_run():
    graph = small_model()
    first, second = (
        finish_run(network(3).model_copy(update={"model": graph.info}), name=None, save=True, graph=graph)
        for _ in range(2)
    )
    assert len(models.newest_first(open_database())) == 1
    delete_run(first)
    assert stored_model(graph.sha256) == graph.data
    delete_run(second)
    assert stored_model(graph.sha256) is None


def test_an_uploaded_model_outlives_its_runs():
    graph = small_model()
    profile = finish_run(
        network(3).model_copy(update={"model": graph.info}), name=None, save=True, graph=graph
    )
    models.add(open_database(), graph.name, io.BytesIO(graph.data))
    delete_run(profile)
    assert stored_model(graph.sha256) == graph.data


def test_a_graph_that_is_not_the_users_own_file_is_not_kept():
    for graph in (load_model("sample:kws"), dataclasses.replace(small_model(), sha256="b" * 64)):
        finish_run(network(3).model_copy(update={"model": graph.info}), name=None, save=True, graph=graph)
        assert stored_model(graph.sha256) is None


def test_a_profile_whose_id_is_taken_or_unusable_gets_a_new_one():
    ids = {save(id=wanted).id for wanted in ("abc", "abc", "../x")}
    assert "abc" in ids
    assert (len(ids), all(each.isalnum() for each in ids)) == (3, True)
