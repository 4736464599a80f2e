import hashlib
import itertools
import json
import random
import socket
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import httpx
import pytest

from npuscope.api.advice import advise
from npuscope.api.estimating import estimate, fit
from npuscope.api.exporting import FORMATS, export
from npuscope.api.saving import finish_run
from npuscope.profile import Profile
from npuscope.store.database import open_database
from tests.importers.logs import compiled_model, runner_json, small_model
from tests.support.endless import endless_model
from tests.support.hub import Hub, holding, is_gone, never_contacted
from tests.support.profiles import HOSTILE, network
from tests.support.sshd import wait_until

MODEL = small_model().data
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


def refusal(response):
    return response.status_code, response.json()["detail"]


def test_a_model_is_stored_once_described_and_deleted(hub):
    model_id = hub.upload(MODEL, "C:\\work\\caf\u00e9.tflite")
    assert hub.upload(MODEL, "../caf\u00e9.tflite") == model_id
    own, *samples = hub.get("/models")["models"]
    assert (own["name"], own["sha256"]) == ("caf\u00e9.tflite", hashlib.sha256(MODEL).hexdigest())
    assert "sample:kws" in [sample["id"] for sample in samples]
    assert hub.get(f"/models/{model_id}")["inspection"]["model"]["size_bytes"] == len(MODEL)
    hub.call("DELETE", f"/models/{model_id}")
    assert hub.api.get(f"/models/{model_id}").status_code == 404
    assert hub.api.delete("/models/sample:kws").status_code == 409


@pytest.mark.parametrize(
    ("path", "command", "data"),
    [
        ("/models", "inspect", b""),
        ("/models", "inspect", MODEL[:300]),
        ("/imports", "import", b'{"timing": '),
    ],
    ids=["empty", "cut model", "cut log"],
)
def test_a_bad_file_gets_the_command_lines_message(hub, cli, tmp_path, monkeypatch, path, command, data):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bad.bin").write_bytes(data)
    status, message = refusal(hub.api.post(path, files={"file": ("bad.bin", data)}))
    assert (status, f"error: {message}\n") == (400, cli(command, "bad.bin").err)
    assert hub.get("/runs")["total"] == 0
    assert all(model["sample"] for model in hub.get("/models")["models"])


def test_a_model_of_several_parts_comes_back_whole_and_a_damaged_part_is_never_passed_on(home):
    data = MODEL + random.Random(0).randbytes(3 << 20)
    with Hub(home) as hub:
        model_id = hub.upload(data)
        assert hub.api.get(f"/models/{model_id}/file").content == data
        assert (
            hub.profile(hub.simulate(model_id=model_id))["model"]["sha256"]
            == hashlib.sha256(data).hexdigest()
        )
        with open_database().write() as connection:
            connection.exec_driver_sql("UPDATE npuscope_blobs SET data = substr(data, 1, 50) WHERE part = 1")
        assert "is damaged" in hub.ended(hub.simulate(model_id=model_id))["error"]
        with pytest.raises(httpx.TransportError):
            hub.api.get(f"/models/{model_id}/file")


def test_the_upload_limit_is_exact(hub):
    at_limit = MODEL.ljust(1 << 20, b"\0")
    assert hub.upload(at_limit)
    over = hub.api.post("/models", files={"file": ("big.tflite", at_limit + b"\0")})
    assert refusal(over) == (413, "The file is larger than 1 MiB, the limit for a model.")


@pytest.mark.parametrize("announced", [True, False])
def test_an_oversized_upload_is_refused_before_it_ends(hub, announced):
    head = "POST /api/v1/imports HTTP/1.1\r\nHost: localhost\r\n"
    head += "Content-Type: multipart/form-data; boundary=b\r\n"
    body = b'--b\r\nContent-Disposition: form-data; name="file"; filename="x"\r\n\r\n' + bytes(1_200_000)
    with socket.create_connection(("127.0.0.1", urlsplit(hub.url).port), timeout=300) as connection:
        if announced:
            connection.sendall(f"{head}Content-Length: {1 << 40}\r\n\r\n".encode())
        else:
            connection.sendall(f"{head}Transfer-Encoding: chunked\r\n\r\n{1 << 30:x}\r\n".encode() + body)
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_a_simulation_gives_what_the_api_gives(hub):
    options = {"engine": "neutron", "clock": "200MHz", "reserve": "8KiB", "input_shapes": ["1x8x8x3"]}
    run_id = hub.simulate(model_id=hub.upload(MODEL), target="i.MX RT700", name="first", **options)
    profile, local = hub.profile(run_id), estimate(small_model(), "imxrt700", save=False, **options)
    listed = hub.get("/runs")["runs"][0]
    assert (listed["low_ms"], listed["high_ms"]) == (local.latency.low_ms, local.latency.high_ms)
    assert (profile["id"], profile["name"], profile["model"]["name"]) == (run_id, "first", "net.tflite")
    for key in ("latency", "memory", "nodes", "settings"):
        assert profile[key] == local.model_dump(mode="json")[key]


def test_fit_gives_what_the_api_gives_and_saves_no_runs(hub):
    answer = hub.call("POST", "/fit", json={"model_id": "sample:kws", "budget": "5ms"})
    assert answer == fit("sample:kws", budget="5ms").model_dump(mode="json")
    assert hub.get("/runs")["total"] == 0


def test_advice_gives_what_the_api_gives(hub):
    options = {"target": "imxrt1170", "budget": "5ms", "reserve": "8KiB"}
    answer = hub.call("POST", "/advice", json={"model_id": "sample:kws", "threads": 1.0} | options)
    assert answer == advise("sample:kws", **options).model_dump(mode="json")


def test_the_examples_of_runs_and_questions_work_as_shown(hub):
    schemas = hub.api.get(f"{hub.url}/openapi.json").json()["components"]["schemas"]

    def send(method, path, schema):
        return [hub.call(method, path, json=example) for example in schemas[schema]["examples"]]

    simulated, measured = (hub.profile(run["id"]) for run in send("POST", "/runs", "Submission"))
    assert (simulated["target"], measured["target"]) == ("imxrt700", "host")
    assert send("PATCH", f"/runs/{simulated['id']}", "Rename")[0]["name"] == "baseline"
    (fit,) = send("POST", "/fit", "FitRequest")
    assert [chip["target"] for chip in fit["targets"]] == ["mcxn94x", "imxrt700"]
    assert fit["budget_ms"] == pytest.approx(1000 / 30)
    assert send("POST", "/advice", "AdviceRequest")[0]["budget_ms"] == 5
    assert send("POST", "/models/sample:kws/trim", "TrimRequest")[0]["name"] == "kws-trimmed.tflite"


def test_one_reply_names_every_bad_key_and_threads_have_one_limit(hub):
    bad = {"threads": 257, "reserve": "lots", "arena": "moon", "compiler_flags": ["--output=x"]}
    for path, own in (("/runs", {"type": "simulated"}), ("/advice", {}), ("/optimize", {}), ("/package", {})):
        reply = hub.api.post(path, json={"model_id": "sample:kws", "target": "imx93"} | own | bad).json()
        assert set(reply["fields"]) == set(bad)
        assert reply["fields"]["threads"] == "Cannot use 257. Give a whole number from 1 to 256."


def test_a_slow_question_reports_its_steps_and_ends_when_nobody_listens(hub):
    question = {"model_id": "sample:mobilenet_v2", "target": "imx93"}
    with hub.api.stream("POST", f"{hub.url}/parts/advice", json=question) as response:
        lines = response.iter_lines()
        assert any("Vela" in json.loads(line)["step"] for line in lines)
        children = hub.children()
        hub.job_processes()[0].suspend()  # so that it cannot end by finishing
    wait_until(lambda: all(map(is_gone, children)))


def test_questions_whose_clients_have_left_end_whether_running_or_waiting_and_hold_up_nobody(hub):
    frozen = set()

    def freeze():
        for child in set(hub.job_processes()) - frozen:
            child.suspend()
            frozen.add(child)
        return len(frozen) >= 2

    model = {"model_id": "sample:mobilenet_v2"}
    with ExitStack() as stack:
        for path, body in [("fit", model), ("advice", model | {"target": "imx93"})] * 3:
            client = stack.enter_context(closing(HTTPConnection(urlsplit(hub.url).netloc)))
            client.request("POST", f"/api/v1/{path}", json.dumps(body), {"Content-Type": "application/json"})
        wait_until(freeze)
    wait_until(lambda: freeze() and not hub.children())


@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({"target": "imx39"}, 400, "Did you mean"),
        ({"target": None}, 400, "needs a target"),
        ({"engine": "gpu"}, 400, "GPU"),
        ({"reserve": "lots"}, 400, "64KiB"),
        ({"backend": "npu"}, 400, "takes no backend"),
        ({"model_id": "absent"}, 404, "no model"),
        ({"model_id": __file__}, 404, "no model"),
        ({"treads": 2}, 422, "treads"),
        ({"type": "on_device", "target": "host", "threads": 999}, 422, "threads"),
        ({"type": "on_device", "target": None}, 400, "needs a device"),
        ({"type": "on_device"}, 404, "no imxrt700 board"),
        ({"type": "on_device", "device": "local"}, 409, "not imxrt700"),
        ({"type": "on_device", "target": "host", "backend": "npu"}, 409, "no npu backend"),
        ({"type": "on_device", "target": "host", "image": "2026 Q1"}, 409, "not 2026 Q1"),
        ({"type": "on_device", "target": "host", "delegate": "./delegate.so"}, 422, "delegate"),
        ({"type": "on_device", "target": "host", "device_file": "devices.toml"}, 422, "device_file"),
    ],
)
def test_a_job_that_could_only_fail_is_refused_at_once(hub, fields, status, cause):
    request = {"type": "simulated", "model_id": "sample:kws", "target": "imxrt700"} | fields
    code, message = refusal(hub.api.post("/runs", json=request))
    assert (code, cause.lower() in message.lower(), hub.get("/runs")["total"]) == (status, True, 0), message


@pytest.mark.parametrize("form", ["root@{}", "http://{}"])
def test_a_request_cannot_name_a_host(hub, form):
    with never_contacted() as address:
        request = {"type": "on_device", "model_id": "sample:kws", "device": form.format(address)}
        status, message = refusal(hub.api.post("/runs", json=request))
    assert (status, "no device called" in message) == (404, True)


def test_a_job_that_fails_says_why_and_has_no_profile(hub):
    run = hub.ended(hub.simulate(model_id=hub.upload(compiled_model().data)))
    assert (run["status"], run["bad_input"], run["profile"]) == ("failed", True, None)
    assert "original" in run["error"]


def test_this_machine_is_measured_and_the_job_can_be_repeated(hub):
    image = hub.devices()["local"]["image"]
    first = hub.measure(device="local", backend="cpu", image=image, name="here")
    profile = hub.profile(first)
    assert (profile["target"], profile["latency"]["basis"]) == ("host", "measured")
    assert "machine_busy" not in [warning["code"] for warning in profile["warnings"]]
    with holding(hub.temp):
        again = hub.call("POST", f"/runs/{first}/rerun")["id"]
        hub.blocked(again)
        hub.profile(hub.simulate())
    profile = hub.profile(again)
    assert (again != first, profile["name"], len(profile["latency"]["samples_ms"])) == (True, "here", 3)
    assert "machine_busy" in [warning["code"] for warning in profile["warnings"]]


@pytest.mark.parametrize("method", ["cancel", "delete"])
def test_cancelling_or_deleting_a_job_ends_its_process_and_frees_the_board(hub, method):
    model_id = hub.upload(MODEL)
    with holding(hub.temp):
        running, waiting = (hub.measure(device="local", model_id=model_id) for _ in range(2))
        hub.blocked(running)
        assert (hub.run(waiting)["status"], hub.devices()["local"]["run_id"]) == ("queued", running)
        assert hub.api.delete(f"/models/{model_id}").status_code == 409
        children = hub.children()
        assert children
        assert hub.call("POST", f"/runs/{waiting}/cancel")["status"] == "cancelled"
        hub.call(
            *(("POST", f"/runs/{running}/cancel") if method == "cancel" else ("DELETE", f"/runs/{running}"))
        )
        wait_until(lambda: all(map(is_gone, children)))
        hub.await_status("online", "local")
    assert {run["status"] for run in hub.get("/runs")["runs"]} == {"cancelled"}


@pytest.mark.parametrize("folder", ["npuscope-local-*", "npuscope-vela-*"])
def test_a_cancelled_job_leaves_no_file(hub, folder):
    if "local" in folder:
        run_id = hub.measure(device="local", model_id=hub.upload(endless_model()))
    else:
        run_id = hub.simulate(model_id="sample:mobilenet_v2", target="imx93")
    wait_until(lambda: any(hub.temp.glob(folder)))
    hub.call("DELETE", f"/runs/{run_id}")
    wait_until(lambda: not hub.children() and not any(hub.temp.iterdir()))


def test_json_sent_as_a_form_is_told_its_header(hub):
    status, message = refusal(hub.api.post("/runs", content='{"type": "simulated"}', headers=FORM))
    assert (status, "Content-Type: application/json" in message) == (422, True)


def test_a_job_past_its_time_limit_fails_with_that_reason(hub):
    with holding(hub.temp):
        run = hub.ended(hub.measure(device="local", time_limit_s=0.5))
    assert (run["status"], run["error"]) == ("failed", "The work was stopped at its time limit of 0.5 s.")
    assert hub.children() == []
    assert refusal(hub.api.post(f"/runs/{run['id']}/cancel")) == (
        409,
        f"The run sample:kws ({run['id']}) has already failed.",
    )


def test_a_job_whose_process_crashes_fails_and_the_hub_goes_on(hub):
    with holding(hub.temp):
        hub.blocked(run_id := hub.measure(device="local"))
        hub.job_processes()[0].kill()
        assert "crashed with signal 9" in hub.ended(run_id)["error"]
    assert hub.get("/health") == {"status": "ok"}


def test_an_import_takes_its_options_and_keeps_the_file(hub):
    fields = {"target": "mcxn947", "model_id": hub.upload(MODEL), "name": "bench", "clock": "150MHz"}
    run = hub.call(
        "POST", "/imports", data=fields, files={"file": ("a.json", runner_json().encode("utf-16"))}
    )
    profile = hub.profile(run["id"])
    assert (run["status"], profile["type"], profile["target"]) == ("succeeded", "mcu", "mcxn94x")
    assert (profile["name"], profile["latency"]["ms"], profile["nodes"][0]["operators"]) == (
        "bench",
        0.987,
        [0],
    )
    assert hub.api.get(f"/runs/{run['id']}/log").text == runner_json()
    assert hub.api.post(f"/runs/{run['id']}/rerun").status_code == 409


@pytest.fixture
def saved(hub, monkeypatch):
    """Saves a run as the command line does, in the hub's data folder."""
    monkeypatch.setenv("NPUSCOPE_HOME", str(hub.home))
    seeds = itertools.count()
    return lambda name, **fields: finish_run(
        network(5, next(seeds)).model_copy(update=fields), name=name, save=True
    )


def test_the_history_is_shared_with_the_command_line(hub, saved, cli):
    first, second = saved("one"), saved("two", target="imx95")
    assert [run["id"] for run in hub.get("/runs")["runs"]] == [second.id, first.id]
    assert [run["id"] for run in hub.get("/runs", target="i.MX 95", search="TWO")["runs"]] == [second.id]
    assert hub.get("/runs", limit=1, offset=1)["runs"][0]["id"] == first.id
    hub.call("PATCH", f"/runs/{first.id}", json={"name": "a\x00" + HOSTILE})
    assert cli("show", first.id, "--json").json["name"] == "a\x00" + HOSTILE
    hub.call("DELETE", f"/runs/{second.id}")
    assert cli("history", "--json").json["total"] == 1


def test_every_export_is_what_the_api_writes(hub, saved):
    profile = saved('a"b\r\n/\u00e9')
    for name, kind in FORMATS.items():
        response = hub.api.get(f"/runs/{profile.id}/export", params={"format": name})
        assert response.content == export(profile, name)
        assert response.headers["content-disposition"] == (
            f"attachment; filename=\"a_b_{kind.suffix}\"; filename*=UTF-8''a_b_%C3%A9{kind.suffix}"
        )


def test_check_and_diff_take_ids_and_never_paths(hub, saved, tmp_path):
    a, b = saved("a"), saved("b")
    assert hub.get(f"/runs/{a.id}/check", budget="1s")["verdict"] == "pass"
    assert hub.get(f"/runs/{a.id}/check", budget="1us")["verdict"] == "fail"
    assert hub.get("/diff", a=a.id, b=b.id)["b"]["id"] == b.id
    (path := tmp_path / "run.json").write_text(a.model_dump_json(), encoding="utf-8")
    assert hub.api.get("/diff", params={"a": a.id, "b": str(path)}).status_code == 404
    assert hub.api.get(f"/runs/{a.id}/check", params={"baseline": str(path)}).status_code == 404


def test_a_published_profile_cannot_replace_a_run_or_choose_an_odd_id(hub, saved):
    kept = saved("kept")
    other = network(2).model_copy(update={"id": kept.id}).model_dump_json()
    assert hub.api.post("/profiles", files={"file": ("run.json", other)}).status_code == 409
    assert Profile.model_validate(hub.profile(kept.id)) == kept
    assert hub.publish(network(2).model_copy(update={"id": "../x"})).isalnum()
