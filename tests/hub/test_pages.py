import json
import mimetypes
import re
from contextlib import closing

import pytest
from playwright.sync_api import expect

from npuscope.api.advice import advise
from npuscope.api.exporting import FORMATS
from npuscope.api.saving import finish_run, keeping_the_log
from npuscope.api.targets import list_targets
from npuscope.api.tokens import create_token, revoke_token
from npuscope.errors import ToolError
from npuscope.hub.app import make_app
from npuscope.hub.settings import HubSettings
from npuscope.hub.state import HubState
from npuscope.profile import ModelInfo
from npuscope.reports.wording import range_text
from npuscope.store.database import open_database
from tests.importers.logs import runner_json, small_model
from tests.support.browser import TIMEOUT_MS, open_page, wait_for_charts
from tests.support.hub import Hub, holding
from tests.support.needs import program
from tests.support.pages import MODEL, browse, button, drop, link
from tests.support.profiles import HOSTILE, delegated, hostile, network
from tests.support.sshd import ssh_board


def options(page, label):
    return page.get_by_label(label, exact=True).locator("option:enabled").all_inner_texts()


def test_models_are_dropped_in_described_and_deleted(hub, page):
    page.goto(hub.url)
    expect(page.get_by_text("None yet")).to_be_visible()
    drop(page, {"page.tflite": b"<!DOCTYPE html><html>", "small.tflite": MODEL})
    expect(page.get_by_role("alert")).to_contain_text(re.compile("page.tflite.*(HTML|web page)"))
    expect(page.get_by_text("Uploaded small.tflite")).to_be_visible()
    browse(page, "Browse", "big.tflite", bytes(2 << 20))
    expect(page.get_by_role("alert")).to_contain_text(["page.tflite", "larger than 1 MiB"])
    link(page, "small.tflite").click()
    expect(page.get_by_role("row", name=re.compile("1x8x8x3 int8"))).to_be_visible()
    page.get_by_label("Filter the operators").fill("softmax")
    expect(page.get_by_text("1 of 3 operators")).to_be_visible()
    button(page, "Delete").click()
    button(page.get_by_role("dialog"), "Delete").click()
    expect(page.get_by_text("None yet")).to_be_visible()


def test_which_chip_draws_ranges_and_the_budget_and_leads_to_the_layers(hub, page):
    page.goto(f"{hub.url}/fit")
    page.get_by_label("Budget").fill("soon")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Write it like 10ms")
    browse(page, "Upload a model", "small.tflite", MODEL)
    expect(page.locator("#model option:checked")).to_have_text("small.tflite")
    page.get_by_label("Budget").fill("5ms")
    button(page, "Compare chips").click()
    expect(page.get_by_text("is the smallest chip that meets the budget of 5 ms")).to_be_visible()
    expect(page).to_have_url(re.compile(r"/fit\?model=\w+&budget=5ms"))
    expect(page.locator(".report tbody tr")).to_have_count(len(list_targets().targets))
    expect(page.locator(".report-chart[data-drawn] .shapelayer path")).not_to_have_count(0)
    expect(page.locator("#chip option:checked")).to_contain_text("MCX N546: pass")
    page.get_by_label("Look closer at").select_option(label="i.MX 8M Mini: pass")
    link(page, "See the layers and fallbacks").click()
    expect(page.locator("#model option:checked")).to_have_text("small.tflite")
    expect(page.get_by_label("Target")).to_have_value("imx8mm")


def test_advice_leads_to_a_run_and_a_board_with_the_same_model_chip_and_budget(hub, page, save):
    earlier = save(network(3), "earlier")
    advice = advise("sample:resnet8", "imxrt1170", budget="20ms", reserve="8KiB")
    page.goto(f"{hub.url}/advice?model=sample:resnet8&target=imxrt1170&budget=20ms&reserve=8KiB")
    expect(page.locator(".report-findings li")).to_contain_text([each.message for each in advice.findings])
    expect(page.locator("td .badge")).to_have_text([point.verdict for point in advice.sweep.points])
    link(page, "See the layers and fallbacks").click()
    button(page, "Run").click()
    expect(page.locator(".step .outcome")).to_contain_text(range_text(advice.latency))
    link(page, "Open the run").click()
    expect(page.locator("#verdict")).to_contain_text("the budget of 20 ms")
    address = "/advice?model=sample%3Aresnet8&engine=cpu&threads=1&reserve=8KiB&target=imxrt1170"
    expect(link(page, "Advice")).to_have_attribute("href", address)
    page.locator("#others summary").press("Enter")
    expect(page.locator("#others a").first).to_have_attribute("href", re.compile(f"a={earlier.id}&b="))
    page.keyboard.press("Escape")
    expect(page.locator("#others a").first).to_be_hidden()
    link(page, "Measure").click()
    expect(page.locator("#missing")).to_contain_text("no i.MX RT1170 board online")
    expect(page.locator("#device option:checked")).to_have_text("Choose a device")


def test_the_canvas_joins_a_model_to_steps_and_runs_each(hub, page):
    page.goto(f"{hub.url}/simulate")
    steps, edges = page.locator(".step"), page.locator("#edges path")
    steps.first.get_by_label("Target").select_option("imx8mp")
    engines = steps.first.get_by_label("Engine").locator("option").all_inner_texts()
    assert {engine[:3] for engine in engines} == {"NPU", "GPU", "CPU"}
    steps.first.get_by_label("Engine").select_option("gpu")
    button(page, "+ Add a step").click()
    button(page, "+ Add a step").click()
    steps.last.get_by_label("Target").select_option("imxrt1170")
    button(page, "Remove step 2").click()
    expect(edges).to_have_count(3)
    before = edges.nth(1).get_attribute("d")
    steps.first.locator("h2").drag_to(page.locator("#canvas"), target_position={"x": 650, "y": 40})
    assert edges.nth(1).get_attribute("d") != before
    page.get_by_label("Run name").fill("sweep")
    button(page, "Run").click()
    expect(page.locator("#confirmation")).to_contain_text("Submitted 2 runs")
    expect(page.locator(".step .status")).to_have_text(["succeeded"] * 2)
    link(page, "Open the profiling history").click()
    expect(page.locator("tbody tr")).to_have_text(
        [re.compile(r"sweep.*imxrt1170 CPU", re.S), re.compile(r"sweep.*imx8mp GPU", re.S)]
    )


def test_on_device_offers_only_what_the_farm_has_and_confirms(hub, page, tmp_path):
    with ssh_board(tmp_path / "a", "imx8mp") as a, ssh_board(tmp_path / "b", "imx8mp", "6.12.3") as b:
        a.add_to(hub.home / "devices.toml", "a"), b.add_to(hub.home / "devices.toml", "b")
        hub.await_status("online", "a", "b")
        page.goto(f"{hub.url}/on-device")
        expect(page.get_by_text("Only .tflite models are supported.")).to_be_visible()
        assert options(page, "Device")[0] == "Any i.MX 8M Plus (2 boards)"
        assert options(page, "Yocto image") == ["Any", "2026 Q1", hub.devices()["b"]["image"]]
        page.get_by_label("Device", exact=True).select_option("local")
        assert options(page, "Backend") == ["CPU"]
        page.get_by_label("Device", exact=True).select_option("a")
        assert (options(page, "Backend")[0], options(page, "Yocto image")) == ("NPU", ["2026 Q1"])
        page.get_by_label("Run name").fill("on the board")
        page.get_by_label("CPU threads").fill("2")
        with holding(a.temp):
            button(page, "Profile").click()
            expect(page.get_by_role("heading", name="Profiling is in progress")).to_be_visible()
            expect(link(page, "Open the profiling history")).to_have_attribute("href", "/history")
            link(page, "Profile another model").click()
            page.get_by_role("link", name="Devices").click()
            expect(page.locator("#boards .status")).to_have_text(["busy", "online", "online"])
            expect(page.locator("#boards tbody tr").first).to_contain_text(
                re.compile("imx8mp.*2026 Q1.*NPU", re.S)
            )
            page.locator("#queue").get_by_role("link", name="on the board").click()
            expect(page.locator("#pending")).to_contain_text("running")
        expect(page.locator(".report-figures")).to_contain_text("measured")
        assert hub.profile(hub.get("/runs")["runs"][0]["id"])["settings"]["threads"] == 2
    (hub.home / "devices.toml").unlink()


def test_an_mcu_file_is_chosen_removed_refused_and_analysed(hub, page):
    page.goto(f"{hub.url}/mcu")
    button(page, "Analyse").click()
    expect(page.get_by_role("alert")).to_have_text("Choose a file first.")
    browse(page, "Browse", "notes.txt", b"nothing of use")
    button(page, "Analyse").click()
    expect(page.get_by_role("alert")).to_be_visible()
    button(page, "Remove").click()
    expect(page.locator("#chosen")).to_be_hidden()
    drop(page, {"profile.json": runner_json().encode()})
    expect(page.locator("#chosen")).to_contain_text("profile.json")
    page.get_by_label("Target").select_option("mcxn94x")
    page.get_by_label("Run name").fill("bench")
    button(page, "Analyse").click()
    expect(link(page, "Open the profiling history")).to_be_visible()
    link(page, "Open the run").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("bench")
    expect(page.locator(".report-figures")).to_contain_text(re.compile("0.987 ms.*4.2 KiB", re.S))


def test_the_history_pages_searches_filters_and_compares(hub, page, save):
    page.goto(f"{hub.url}/history")
    expect(page.get_by_text("No runs yet.")).to_be_visible()
    first = save(delegated(), "measured")
    last = [save(network(3), f"estimate {number}") for number in range(26)][-1]
    expect(page.get_by_text("1 to 25 of 27 runs")).to_be_visible()
    page.get_by_label("Compare estimate 25").check()
    link(page, "Older").click()
    expect(page.locator("td.main a")).to_have_text(["estimate 0", "measured"])
    page.get_by_label("Search").fill("estimate 25")
    expect(page.get_by_label("Compare estimate 25")).to_be_checked()
    page.get_by_label("Type").select_option("on_device")
    expect(page.get_by_text("No run matches.")).to_be_visible()
    page.get_by_label("Search").fill("")
    page.get_by_label("Compare measured").check()
    button(page, "Compare the two runs").click()
    expect(page).to_have_url(f"{hub.url}/compare?a={first.id}&b={last.id}")
    expect(page.locator(".report")).to_contain_text("estimate 25")


def test_the_history_renames_cancels_reruns_and_deletes_by_keyboard(hub, page):
    def press(name):
        button(page, name).focus()
        page.keyboard.press("Enter")

    with holding(hub.temp):
        hub.measure(device="local", name="old")
        page.goto(f"{hub.url}/history")
        press("Rename old")
        page.keyboard.type("new\n")
        expect(page.locator("tbody tr")).to_contain_text(re.compile("new.*Waiting for.*running", re.S))
        expect(button(page, "Rename new")).to_be_focused()
        press("Cancel new")
        expect(page.locator("tbody .status")).to_have_text("cancelled")
    press("Re-run new")
    expect(page.locator("tbody .status")).to_have_text(["succeeded", "cancelled"])
    button(page, "Delete new").last.press("Enter")
    page.keyboard.press("Escape")
    assert hub.get("/runs")["total"] == 2
    button(page, "Delete new").last.press("Enter")
    page.keyboard.press("Enter")
    expect(page.locator("tbody .status")).to_have_text(["succeeded"])


def test_a_run_shows_its_columns_verdict_log_and_exports(hub, page, save):
    profile = save(delegated().model_copy(update={"raw_log": "first\tline\r\n\x1b[31msecond"}), "board")
    page.goto(f"{hub.url}/runs/{profile.id}")
    wait_for_charts(page)
    for text in (
        "On device",
        "imx8mp",
        "VeriSilicon",
        "Model size",
        "Arena size",
        "Total time",
        "VXNNE_OP_TENSOR_ADD",
        profile.findings[0].message,
    ):
        expect(page.get_by_role("main")).to_contain_text(text)
    for budget, verdict in (("20ms", "pass"), ("2ms", "fail")):
        page.get_by_label("Budget").fill(budget)
        page.keyboard.press("Enter")
        expect(page.locator("#verdict")).to_contain_text(f"budget: {verdict}")
    page.get_by_text("Raw log", exact=True).click()
    assert page.locator("pre").inner_text() == "first   line\n\\x1b[31msecond\n"
    page.get_by_text("Export", exact=True).click()
    expect(page.locator("#exports a")).to_have_text([each.title for each in FORMATS.values()])
    with page.expect_download() as download:
        link(page, "JSON").click()
    assert download.value.suggested_filename == "board.json"
    assert json.loads(download.value.path().read_bytes())["id"] == profile.id


def test_a_command_line_run_is_rerun_through_a_form_with_its_own_model_or_none(hub, page, save):
    graph = small_model()
    kept = save(network(3).model_copy(update={"model": graph.info, "target": "imx95"}), graph=graph)
    for run, model in ((kept, "small.tflite"), (save(network(3)), "Choose or upload the model")):
        page.goto(f"{hub.url}/runs/{run.id}")
        link(page, "Re-run").click()
        expect(page.locator("#model option:checked")).to_have_text(model)
        expect(page.get_by_label("Target")).to_have_value(run.target)


def test_users_text_stays_text_on_every_page(hub, page, save):
    run = save(hostile().model_copy(update={"raw_log": HOSTILE}))
    facts = {"name": HOSTILE, "model": ModelInfo(name=HOSTILE), "device": HOSTILE, "target": None}
    with pytest.raises(ToolError), keeping_the_log(save=True, **facts):
        raise ToolError(HOSTILE, raw_log=HOSTILE)
    failed = hub.get("/runs")["runs"][0]["id"]
    model = hub.upload(MODEL, "<img src=x onerror=window.hit=1>")
    for path in (
        "/",
        f"/models/{model}",
        "/simulate",
        "/history",
        f"/runs/{run.id}",
        f"/runs/{failed}",
        f"/compare?a={run.id}&b={run.id}",
        "/runs/<img src=x onerror=window.hit=1>",
    ):
        page.goto(hub.url + path)
        expect(page.get_by_role("main")).to_contain_text("<img src=x onerror=window.hit=1>")
        assert page.locator("main img").count() == 0


def test_pages_follow_the_systems_theme_until_one_is_chosen(hub, browser):
    with open_page(browser, color_scheme="dark") as page:
        page.goto(f"{hub.url}/absent")
        expect(page.get_by_role("alert")).to_have_text("There is no page at this address.")
        expect(page.locator("body")).to_have_css("background-color", re.compile(r"rgb\(\d\d?,"))
        button(page, "Light or dark").click()
        page.goto(f"{hub.url}/devices")
        expect(page.locator("body")).to_have_css("background-color", re.compile(r"rgb\(2\d\d,"))
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(page.get_by_role("main")).to_be_focused()


def test_the_docs_script_keeps_its_media_type_when_the_system_has_it_wrong():
    mimetypes.add_type("text/plain", ".js")  # as Windows' registry often has it
    make_app(HubState(open_database(), HubSettings(), needs_token=False))
    assert mimetypes.guess_type("swagger-ui-bundle.js")[0] == "text/javascript"


def test_a_browser_signs_in_and_is_told_when_the_hub_is_gone(home, page):
    token = create_token().token
    with Hub(home, "--require-token") as hub:
        page.goto(f"{hub.url}/history")
        page.get_by_label("Token").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("wrong, or has been revoked")
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_text("No runs yet.")).to_be_visible()
    expect(page.get_by_role("alert")).to_contain_text("not answering")


def test_back_shows_no_run_after_a_sign_out_or_a_revoke(home, browser):
    create_token()
    finish_run(network(3), name="secret", save=True)
    # Playwright's own browser has no cache of live pages, and `open_page` turns off that of files.
    caching = browser.browser_type.launch(
        executable_path=program("chromium"), ignore_default_args=["--disable-back-forward-cache"]
    )
    with closing(caching), Hub(home, "--require-token") as hub:
        for ending in ("sign-out", "revoke"):
            token, page = create_token(), caching.new_page()
            page.set_default_timeout(TIMEOUT_MS)
            page.goto(f"{hub.url}/history")
            page.get_by_label("Token").fill(token.token)
            page.keyboard.press("Enter")
            page.get_by_role("link", name="secret", exact=True).click()
            page.wait_for_url("**/runs/*")
            if ending == "sign-out":
                button(page, "Sign out").click()
                page.wait_for_url("**/sign-in")
            else:
                page.get_by_role("link", name="MCU profiling analysis").click()
                page.wait_for_url("**/mcu")
                revoke_token(token.id)
            page.evaluate("history.back()")
            page.wait_for_url("**/sign-in?next=/runs/*")
