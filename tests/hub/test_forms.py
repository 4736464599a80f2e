"""What every form promises, tried as an impatient user would."""

import json
import re
import threading
from contextlib import contextmanager

import pytest
import uvicorn
from playwright.sync_api import expect

from npuscope import ModelBuilder
from npuscope.api.saving import finish_run
from npuscope.api.tokens import create_token, revoke_token
from npuscope.hub.app import make_app
from npuscope.hub.settings import HubSettings
from npuscope.hub.state import HubState
from npuscope.store.database import open_database
from tests.importers.logs import runner_json
from tests.support.browser import wait_for_charts
from tests.support.pages import MODEL, browse, button, drop, link, overflows
from tests.support.profiles import network
from tests.support.sshd import ssh_board, wait_until

TWO_CHIPS = "targets=mcxn94x&targets=imxrt1170"


@contextmanager
def hub_in_this_process(*, needs_token=False):
    """It has no worker, and starts at once. Gives its address."""
    app = make_app(HubState(open_database(), HubSettings(), needs_token))
    server = uvicorn.Server(uvicorn.Config(app, port=0, log_config=None))
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        wait_until(lambda: server.started)
        yield f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}"
    finally:
        server.should_exit = True
        thread.join()


def held_back(page, pattern):
    """The requests to `pattern`, which reach the hub only if the test lets them."""
    held = []
    page.route(
        pattern, lambda route: held.append(route) if route.request.method == "POST" else route.fallback()
    )
    return held


def first_of(page, held):
    wait_until(lambda: page.wait_for_timeout(20) or held)
    return held.pop(0)


def test_which_chip_answers_when_no_chip_passes_and_clears_when_the_question_changes(hub, page):
    page.goto(f"{hub.url}/fit?model=sample:kws&budget=100000fps&{TWO_CHIPS}")
    answer = page.locator("#answer")
    expect(answer.locator(".asked")).to_have_text(
        "Model sample:kws Budget 100000fps Chips MCX N94x, i.MX RT1170"
    )
    expect(answer.locator(".report-answer.fail")).to_contain_text("No chip")
    expect(answer.locator("td .badge")).to_have_text(["fail", "fail"])
    wait_for_charts(page)
    assert not overflows(page)
    page.get_by_label("Model", exact=True).select_option("sample:resnet8")
    expect(answer).to_be_empty()
    page.reload()
    expect(page.get_by_label("Model", exact=True)).to_have_value("sample:resnet8")
    expect(page.get_by_label("MCX N94x")).to_be_checked()
    expect(page.get_by_text("Give a model and the time")).to_be_visible()


def test_every_question_answers_for_a_model_whose_time_is_unknown(hub, page):
    builder = ModelBuilder()
    model = hub.upload(builder.to_bytes(builder.custom("Mine", [builder.input((1, 8))], shape=[1, 8])))
    for path, words in (
        (f"/fit?model={model}&budget=10ms&{TWO_CHIPS}", "unknown"),
        (f"/advice?model={model}&budget=10ms&target=imxrt1170", "unknown"),
        (f"/workload?model={model}&rate=1Hz&{TWO_CHIPS}", "unknown"),
    ):
        page.goto(hub.url + path)
        expect(page.locator("#answer .report")).to_contain_text(words)
        wait_for_charts(page)
        expect(page.locator("#answer .pass")).to_have_count(0)
        assert not overflows(page)
        page.locator("[name=model]").select_option("sample:kws")
        expect(page.locator("#answer")).to_be_empty()


def test_an_answer_that_arrives_after_its_chip_was_changed_is_not_shown(hub, page):
    page.goto(f"{hub.url}/advice")
    held = held_back(page, "**/parts/advice")
    button(page, "Get advice").click()
    late = first_of(page, held)
    with page.expect_event("requestfailed"):
        page.get_by_label("Target").select_option("mcxn94x")
    late.fulfill(body=json.dumps({"html": "For the i.MX 93"}) + "\n")
    expect(button(page, "Get advice")).not_to_have_attribute("aria-busy", "true")
    expect(page.locator("#answer")).to_be_empty()
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_bug_says_that_it_is_one(page, monkeypatch):
    run = finish_run(network(3), name=None, save=True)
    for name in ("questions.check_fragment", "run_pages.profile_fragment", "run_pages.run_table"):
        monkeypatch.setattr(f"npuscope.hub.pages.{name}", lambda _: 1 / 0)
    with hub_in_this_process() as url:
        for path, count in ((f"/runs/{run.id}?budget=1ms", 2), ("/history", 1)):
            page.goto(url + path)
            expect(page.get_by_role("alert")).to_contain_text(["This is a bug in npuscope."] * count)


@pytest.mark.parametrize(
    ("path", "submit", "route"),
    [
        ("/fit", "Compare chips", "/parts/fit"),
        ("/advice", "Get advice", "/parts/advice"),
        ("/package", "Make the package", "/parts/package"),
        ("/simulate", "Run", "/api/v1/runs"),
        ("/on-device", "Profile", "/api/v1/runs"),
        ("/mcu", "Analyse", "/api/v1/imports"),
    ],
)
def test_a_submit_waits_for_the_upload_and_a_double_click_is_one(module_hub, page, path, submit, route):
    page.goto(module_hub.url + path)
    uploads, requests = held_back(page, "**/api/v1/models"), held_back(page, f"**{route}")
    if path == "/mcu":
        drop(page, {"board.log": b"text"})

    browse(page, "Upload a model", "bad.tflite", b"bad")
    button(page, submit).click()
    first_of(page, uploads).fulfill(status=400, json={"detail": "It is no model."})
    expect(page.get_by_role("alert")).to_contain_text("bad.tflite: It is no model.")
    expect(button(page, submit)).not_to_have_attribute("aria-busy", "true")
    assert not requests

    browse(page, "Upload a model", "new.tflite", MODEL)
    button(page, submit).dblclick()
    first_of(page, uploads).fulfill(status=201, json={"id": "0123456789ab", "name": "new.tflite"})
    request = first_of(page, requests)
    assert b"0123456789ab" in request.request.post_data_buffer
    request.fulfill(status=409, json={"detail": "That is all."})
    expect(page.locator("[data-problem]")).to_have_text("That is all.")
    assert not requests


def test_the_canvas_comes_back_with_its_runs_and_each_caveat_shows_by_its_effect(hub, page):
    builder = ModelBuilder()
    x = builder.conv(builder.input((1, 8, 8, 3)), 4)
    model = hub.upload(builder.to_bytes(builder.custom("FlexErf", [x], shape=[1, 8, 8, 4])), "flex.tflite")
    page.goto(f"{hub.url}/simulate?model={model}&target=imxrt1170")
    steps = page.locator(".step")
    steps.first.get_by_text("More options").click()
    steps.first.get_by_label("Arena").select_option("sdram")
    steps.first.get_by_label("Weights").select_option("flash")
    button(page, "+ Add a step").click()
    steps.last.get_by_label("Target").select_option("imx8mp")
    steps.last.get_by_label("Engine").select_option("cpu")
    steps.last.get_by_label("CPU threads").fill("3")
    button(page, "Run").click()
    expect(steps.first.locator(".status.fail")).to_have_text("cannot run")
    expect(steps.first.locator(".caveat.fail")).to_contain_text("FlexErf")
    expect(steps.last.locator("[data-ended]")).to_be_visible()
    assert not overflows(page)

    def shown():
        return page.eval_on_selector_all(
            "[name], .outcome", "all => all.map(one => one.value ?? one.innerText)"
        )

    before = shown()
    link(page, "Open the run").first.click()
    expect(page.get_by_role("main")).to_contain_text("sdram")
    for again in (page.go_back, page.reload):
        again()
        expect(steps.locator("[data-ended]")).to_have_count(2)
        assert shown() == before
    steps.last.get_by_label("Target").select_option("imx95")
    expect(steps.locator(".status")).to_have_text(["cannot run"])
    page.get_by_label("Model", exact=True).select_option("sample:kws")
    expect(steps.locator(".status")).to_have_count(0)
    expect(page.locator("#confirmation")).to_be_hidden()


def test_the_lists_of_devices_and_images_come_back_as_they_were(hub, page, tmp_path):
    with ssh_board(tmp_path / "a", "imx8mp") as a, ssh_board(tmp_path / "b", "imx8mp", "6.12.3") as b:
        a.add_to(hub.home / "devices.toml", "a"), b.add_to(hub.home / "devices.toml", "b")
        hub.await_status("online", "a", "b")
        page.goto(f"{hub.url}/on-device")
        lists = page.locator("#device, #backend, #image")
        for choices in ({"Backend": "cpu", "Yocto image": "2026 Q1"}, {"Device": "b"}, {"Device": "local"}):
            for label, value in choices.items():
                page.get_by_label(label, exact=True).select_option(value)
            script = "all => all.map(list => [list.value, list.innerText])"
            before = lists.evaluate_all(script)
            page.goto(f"{hub.url}/health")
            for again in (page.go_back, page.reload):
                again()
                assert lists.evaluate_all(script) == before
    (hub.home / "devices.toml").unlink()


def test_bad_fields_are_named_by_their_labels_and_nothing_is_queued_or_lost(hub, page):
    page.goto(f"{hub.url}/simulate?model=sample:kws&name=mine")
    page.get_by_label("RAM to reserve").fill("lots")
    page.get_by_label("Input shapes").fill("large")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text(re.compile(r"RAM to reserve: .*\sInput shapes: .*large"))
    page.get_by_label("RAM to reserve").fill("")
    page.get_by_label("Input shapes").fill("1x2")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text(re.compile("^Input shapes: .*1x2"))
    expect(page.get_by_role("alert")).not_to_contain_text("--")
    expect(page.get_by_label("Run name")).to_have_value("mine")
    assert hub.get("/runs")["total"] == 0
    for path, words in (
        ("/history?page=last", "page: Cannot use 'last'. Give a whole number."),
        ("/runs/0123456789ab", "There is no run with the id '0123456789ab'. It may have been deleted."),
        ("/models/0123456789ab", "The hub has no model with the id"),
    ):
        page.goto(hub.url + path)
        expect(page.get_by_role("alert")).to_contain_text(words)


def test_each_dropped_file_keeps_its_line_and_a_log_keeps_its_model_and_its_name(hub, page):
    page.goto(hub.url)
    drop(page, {"first.tflite": b"not a model"})
    expect(page.get_by_role("alert")).to_contain_text("first.tflite")
    drop(page, {"small.tflite": MODEL})
    expect(page.locator("#uploads .line")).to_contain_text(["first.tflite", "Uploaded small.tflite"])

    page.goto(f"{hub.url}/mcu")
    drop(page, {"small.tflite": MODEL, "tuesday.json": runner_json().encode(), "more.log": b"text"})
    button(page, "Analyse").click()
    expect(page.locator("#uploads")).to_contain_text("small.tflite is already here")
    expect(page.get_by_role("alert")).to_contain_text("more.log was left out")
    link(page, "Open the run").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("tuesday.json")
    expect(page.locator(".report-figures")).to_contain_text("small.tflite")


def test_the_interactive_docs_work_offline_and_run_their_example(hub, page):
    page.goto(f"{hub.url}/docs")
    page.get_by_text("Submit Run").click()
    button(page, "Try it out").click()
    button(page, "Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"queued"')


def test_signing_out_works_with_a_token_that_has_been_revoked(page):
    create_token()
    token = create_token()
    with hub_in_this_process(needs_token=True) as url:
        page.goto(f"{url}/fit")
        page.get_by_label("Token").fill(token.token)
        page.keyboard.press("Enter")
        expect(button(page, "Sign out")).to_be_visible()
        revoke_token(token.id)
        button(page, "Sign out").click()
        expect(page).to_have_url(f"{url}/sign-in")
        expect(page.get_by_label("Token")).to_be_visible()
