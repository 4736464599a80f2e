# ruff: noqa: F811 - fixtures are imported by name
import http.server
import threading

import pytest

from npuscope.api.runs import history, load_run, raw_log
from npuscope.api.saving import finish_run
from npuscope.client.runs import estimate_on_hub, login, run_on_hub
from npuscope.errors import CancelledError, InputError, ToolError
from tests.importers.logs import compiled_model, small_model
from tests.support.hub import holding, hub, module_hub, never_contacted  # noqa: F401
from tests.support.profiles import delegated


@pytest.fixture(autouse=True)
def no_hub_of_the_users_own(monkeypatch):
    monkeypatch.delenv("NPUSCOPE_HUB_URL", raising=False)


@pytest.fixture
def logged_in(hub):
    login(hub.url)
    return hub


def test_publishing_twice_makes_one_run_with_its_log(logged_in, cli):
    profile = finish_run(delegated().model_copy(update={"raw_log": "a\r\n\u00e9"}), name="mine", save=True)
    assert f"{logged_in.url}/runs/{profile.id}" in cli("publish", "mine").out
    assert cli("publish", "mine", "--name", "ours", "--json").json["name"] == "ours"
    assert logged_in.get("/runs")["total"] == 1
    assert logged_in.profile(profile.id) == profile.model_dump(mode="json") | {"name": "ours"}
    assert logged_in.api.get(f"/runs/{profile.id}/log").text == "a\r\n\u00e9"


def test_estimate_through_the_hub_is_in_both_histories(logged_in, cli, tmp_path):
    (path := tmp_path / "small.tflite").write_bytes(small_model().data)
    flags = (path, "--target", "imx8mp", "--engine", "cpu", "--threads", 2, "--json")
    remote, local = (
        cli("estimate", *flags, "--hub", "--name", "far").json,
        cli("estimate", *flags, "--no-save").json,
    )
    assert (remote["model"], remote["latency"]) == (local["model"], local["latency"])
    assert logged_in.profile(remote["id"]) == remote == load_run("far").model_dump(mode="json")


def test_run_through_the_hub_uses_its_device(hub, cli, monkeypatch):
    monkeypatch.setenv("NPUSCOPE_HUB_URL", hub.url)
    profile = cli(
        "run", "sample:kws", "--hub", "--device", "local", "--runs", 4, "--warmup", 0, "--json"
    ).json
    assert (len(profile["latency"]["samples_ms"]), hub.run(profile["id"])["device"]) == (4, "local")
    assert raw_log(profile["id"]) == hub.api.get(f"/runs/{profile['id']}/log").text


def test_a_failed_job_is_the_same_kind_of_error_as_here(logged_in):
    with pytest.raises(InputError, match="original"):
        estimate_on_hub(compiled_model(), "imx95")
    with holding(logged_in.temp), pytest.raises(ToolError, match="time limit"):
        run_on_hub("sample:kws", target="host", time_limit_s=0.5)
    assert history().total == 0


def test_an_interrupt_cancels_the_job(logged_in):
    def interrupt(step):
        if "Queued" not in step:
            raise KeyboardInterrupt

    with holding(logged_in.temp), pytest.raises(KeyboardInterrupt):
        run_on_hub("sample:kws", device="local", progress=interrupt)
    assert logged_in.get("/runs")["runs"][0]["status"] == "cancelled"


def test_a_job_cancelled_on_the_hub_says_so(logged_in):
    def cancel(step):
        logged_in.call("POST", f"/runs/{logged_in.get('/runs')['runs'][0]['id']}/cancel")

    with holding(logged_in.temp), pytest.raises(CancelledError, match="cancelled on the hub"):
        run_on_hub("sample:kws", device="local", progress=cancel)


@pytest.mark.parametrize(
    ("options", "flag"),
    [
        ({"delegate": "./x.so"}, "--delegate"),
        ({"device_file": "x"}, "--device-file"),
        ({"device": None}, "--target"),
    ],
)
def test_an_option_that_a_hub_cannot_take_is_named(options, flag):
    with pytest.raises(InputError, match=flag):
        run_on_hub("sample:kws", **{"device": "evk"} | options)


def test_without_a_login_the_next_step_is_named(cli):
    outcome = cli("estimate", "sample:kws", "-t", "imx95", "--hub")
    assert (outcome.code, "npuscope login URL" in outcome.err) == (2, True)


@pytest.mark.parametrize("url", ["", "ftp://{}", "http://", "http://{}x", "http://me:secret@{}"])
def test_login_refuses_what_is_no_address(url):
    with never_contacted() as address, pytest.raises(InputError, match="not a hub's address"):
        login(url.format(address))


def test_login_names_a_server_that_is_no_hub_or_is_gone():
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as server:
        threading.Thread(target=server.handle_request).start()
        with pytest.raises(ToolError, match="answered 501"):
            login(url := f"127.0.0.1:{server.server_port}")
        server.socket.close()
        with pytest.raises(ToolError, match="Cannot reach the hub"):
            login(url)
