"""The history, a run's page and Compare, in a browser."""

import csv
import re

import pytest
from playwright.sync_api import expect

from npuscope.api.estimating import estimate
from npuscope.api.running import run
from npuscope.api.saving import keeping_the_log
from npuscope.errors import ToolError
from npuscope.profile import Latency, Memory, Profile
from tests.importers.logs import small_model
from tests.support.browser import wait_for_charts
from tests.support.hub import holding
from tests.support.pages import button, link, overflows
from tests.support.profiles import delegated, measured, network


def changed(profile, **fields):
    return profile.model_copy(update=fields)


def warned(code):
    profile = network(3)
    profile.warn(code, f"The words of {code}.")
    return profile


def slow_double_click(page, control, between):
    """The second click lands on whatever is under the pointer once `between` has returned."""
    control.hover()
    for count in (1, 2):
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        between()


def is_in_view(cell):
    script = """cell => {
        const right = (each) => each.getBoundingClientRect().right;
        return right(cell) <= Math.min(right(cell.closest(".report-scroll")), innerWidth) + 1;
    }"""
    return cell.evaluate(script)


def test_only_a_run_whose_figures_stand_is_green(hub, page, save):
    runs = {
        "succeeded": warned("few_measurements"),
        "incomplete": warned("unknown_cost"),
        "doubtful": warned("guessed_size"),
        "cannot run": warned("unsupported_operator"),
        "does not fit": changed(network(3), memory=Memory(arena_bytes=9 << 20, fits=False)),
    }
    ids = {word: save(profile).id for word, profile in runs.items()}
    page.goto(f"{hub.url}/history")
    expect(page.locator("tbody .status")).to_have_text([*reversed(runs)])
    expect(page.locator("tbody .status.pass")).to_have_text(["succeeded"])
    row = page.query_selector("tbody tr")
    for _ in range(2):
        page.wait_for_event("requestfinished", lambda request: "/parts/history" in request.url)
    assert row.evaluate("row => row.isConnected"), (
        "a list that has not changed was replaced under the pointer"
    )
    assert not overflows(page)
    page.goto(f"{hub.url}/runs/{ids['does not fit']}")
    expect(page.locator("header .status.fail")).to_have_text("does not fit")


def test_runs_with_no_figures_open_compare_and_are_checked(hub, page, save):
    empty = save(Profile(type="mcu", latency=Latency(ms=None, basis="measured")))
    refused = save(warned("unsupported_operator"))
    for one, other, verdict in ((empty, empty, "inconclusive"), (refused, empty, "fail")):
        page.goto(f"{hub.url}/runs/{one.id}?budget=1s&max_arena=1GiB")
        expect(page.locator("#verdict .report-answer")).to_have_class([re.compile(verdict)] * 2)
        page.goto(f"{hub.url}/compare?a={one.id}&b={other.id}")
        expect(page.locator(".report-answer:not(.pass)")).to_be_visible()
        wait_for_charts(page)


def test_a_double_click_never_acts_on_what_has_moved_under_the_pointer(hub, page):
    queue, statuses = page.locator("#queue .main a"), page.locator("tbody .status")
    with holding(hub.temp):
        for name in ("first", "second", "third"):
            hub.measure(device="local", name=name)
        page.goto(f"{hub.url}/devices")
        slow_double_click(
            page, button(page, "Cancel second"), lambda: expect(queue).to_have_text(["first", "third"])
        )
        assert not overflows(page)
        page.goto(f"{hub.url}/history")
        slow_double_click(
            page, button(page, "Cancel third"), lambda: expect(statuses.first).to_have_text("cancelled")
        )
        slow_double_click(page, button(page, "Re-run second"), lambda: expect(statuses).to_have_count(4))
        page.reload()
        expect(page.locator(".main a")).to_have_text(["second", "third", "second", "first"])
        expect(statuses).to_have_text(["queued", "cancelled", "cancelled", "running"])
        hub.clear()


def test_the_gates_come_back_with_their_verdict_which_clears_when_one_changes(hub, page, save):
    page.goto(f"{hub.url}/runs/{save(delegated()).id}")
    page.get_by_label("Budget").fill("30fps")
    page.get_by_label("Largest arena").fill("1MiB")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Devices").click()
    page.wait_for_url("**/devices")
    for again in (page.go_back, page.reload):
        again()
        expect(page.get_by_label("Largest arena")).to_have_value("1MiB")
        expect(page.locator("#verdict .asked")).to_have_text("Budget 30fps Largest arena 1MiB")
    page.get_by_label("Budget").fill("1ms")
    expect(page.locator("#verdict")).to_be_empty()


def test_a_command_line_run_is_repeated_with_its_options(hub, page, save):
    options = {"engine": "cpu", "threads": 4, "input_shapes": ["1x64x64x3"]}
    first = estimate("sample:mobilenet_v1", "imx8mp", name="estimated", **options)
    run(small_model(), name="measured", runs=3, warmup=0, threads=2)
    page.goto(f"{hub.url}/history")
    link(page, "Re-run measured").click()
    for label, value in {
        "Device": "local",
        "CPU threads": "2",
        "Timed runs": "3",
        "Warm-up runs": "0",
    }.items():
        expect(page.get_by_label(label, exact=True)).to_have_value(value)
    page.go_back()
    link(page, "Re-run estimated").click()
    button(page, "Run").click()
    expect(link(page, "Open the run")).to_be_visible()
    assert hub.profile(hub.get("/runs")["runs"][0]["id"])["latency"]["ms"] == first.latency.ms


def test_a_command_line_runs_messages_name_fields_but_leave_commands_whole(hub, page, save):
    profile = network(3)
    profile.warn(
        "guessed_size", "The chip's size is open. Give --input-shape, or run: neutron-compiler --target x"
    )
    words = 'Give "Input shapes", or run: neutron-compiler --target x'
    run_id = save(profile).id
    page.goto(f"{hub.url}/runs/{run_id}?budget=1s")
    expect(page.locator("#verdict")).to_contain_text(words)
    expect(page.locator(".report-warnings")).to_contain_text(words)
    page.goto(f"{hub.url}/compare?a={run_id}&b={run_id}")
    expect(page.locator(".report-warnings")).to_contain_text(words)

    with (
        pytest.raises(ToolError),
        keeping_the_log(save=True, name=None, model=profile.model, device="local", target=None),
    ):
        raise ToolError("Raise --timeout.", raw_log="slow")
    page.goto(f"{hub.url}/runs/{hub.get('/runs')['runs'][0]['id']}")
    expect(page.get_by_role("alert")).to_contain_text('Raise "Timeout".')
    link(page, "Re-run").click()
    expect(page.get_by_text("its options were not saved")).to_be_visible()


def test_a_deleted_run_is_no_longer_ticked(hub, page, save):
    _, second, _ = (save(network(3), name) for name in ("one", "two", "three"))
    page.goto(f"{hub.url}/history")
    for name in ("one", "two"):
        page.get_by_label(f"Compare {name}").check()
    page.reload()
    expect(button(page, "Compare the two runs")).to_be_enabled()
    button(page, "Delete one").click()
    button(page.get_by_role("dialog"), "Delete").click()
    expect(button(page, "Tick one more to compare")).to_be_disabled()
    hub.call("DELETE", f"/runs/{second.id}")
    expect(button(page, "Tick two runs to compare")).to_be_disabled()
    expect(page).not_to_have_url(re.compile("pick"))


def test_the_figures_are_in_view_and_compare_names_and_numbers_layers_as_the_run_does(hub, page, save):
    before, after = network(12), network(12)
    for profile in (before, after):
        for each in profile.nodes:
            each.name = f"model/tf.math.multiply/stage_{each.id}/a_long_common_ending/Relu6;model/Fused"
    after.nodes[0].ms *= 3
    after.nodes[5].ms /= 3
    before, after = save(before), save(after)
    ids, names = page.locator(".report-long td:first-child"), page.locator(".report-long td.name > span")
    for path, column in ((f"/runs/{after.id}", "Cycles"), (f"/compare?a={before.id}&b={after.id}", "B - A")):
        page.goto(hub.url + path)
        expect(ids).to_have_text([str(number) for number in range(12)])
        assert len(set(names.all_inner_texts())) == 12
        for width in (390, 1280):
            page.set_viewport_size({"width": width, "height": 900})
            assert is_in_view(page.locator(f".report-long td[data-label='{column}']").first)
    page.get_by_label("Change", exact=True).select_option("slower")
    page.reload()
    expect(ids).to_have_text(["0"])


def test_search_finds_a_name_or_a_chip_and_nothing_else(hub, page, save):
    for name, run_id, target in (
        ("trial 7", "aaaaaaaaaaaa", "imx93"),
        ("trial 17", "bbbbbbbbbbbb", "imx93"),
        ("trial 1", "777777777777", "imx93"),
        ("trial 2", "cccccccccccc", "imxrt700"),
    ):
        save(changed(network(3), id=run_id, target=target), name)
    page.goto(f"{hub.url}/history")
    for words, found in (("trial 7", "trial 7"), ("i.MX RT700", "trial 2"), ("7777", "trial 1")):
        page.get_by_label("Search").fill(words)
        expect(page.locator(".main a")).to_have_text([found])
    page.reload()
    expect(page.get_by_label("Search")).to_have_value("7777")


def test_any_name_leaves_a_run_in_reach_and_a_total_alone_is_exported(hub, page, save):
    save(measured([4.25]), "named")
    page.goto(f"{hub.url}/history")
    button(page, "Rename named").click()
    page.keyboard.type(" \u3000 \n")
    link(page, "net.tflite").click()
    button(page, "Rename").click()
    page.keyboard.type("\u6d4b\u8bd5\n")
    expect(page.get_by_role("heading", level=1)).to_have_text("\u6d4b\u8bd5")
    page.get_by_text("Export", exact=True).click()
    with page.expect_download() as download:
        link(page, "CSV").click()
    assert download.value.suggested_filename == "\u6d4b\u8bd5.csv"
    (row,) = csv.DictReader(download.value.path().read_text(encoding="utf-8").splitlines())
    assert (row["op"], row["ms"]) == ("TOTAL", "4.25")
