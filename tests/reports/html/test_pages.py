"""The exported files in real Chromium. The `page` fixture fails a test that reaches outside the file."""

import re
import socket
from itertools import pairwise

import pytest
from playwright.sync_api import expect

from npuscope.api.decisions import check, diff
from npuscope.profile import Latency, Memory, ModelInfo, Notice, Profile
from npuscope.reports.breakdown import Breakdown
from npuscope.reports.html.check import check_fragment
from npuscope.reports.html.diff import diff_fragment, diff_html
from npuscope.reports.html.fit import fit_fragment, fit_html
from npuscope.reports.html.profile import profile_fragment, profile_html
from npuscope.reports.html.profile_charts import pipeline_timeline
from npuscope.reports.text import printable
from npuscope.results.fit import ChipFit, Fit
from tests.support.browser import browser, open_page, page, wait_for_charts  # noqa: F401
from tests.support.profiles import HOSTILE, estimate, hostile, measured, network, node, piped

# ruff: noqa: F811


@pytest.fixture
def show(page, tmp_path):
    def load(html):
        path = tmp_path / "report.html"
        path.write_text(html, encoding="utf-8")
        page.goto(path.as_uri())
        wait_for_charts(page)
        return page

    return load


def panel(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title, exact=True))


def column(table, number):
    return table.locator(f"tbody td:nth-child({number}) > span").all_text_contents()


def assert_names_stay_text(page):
    expect(page.locator("h1")).to_contain_text(printable(HOSTILE))
    assert page.evaluate("[window.hit, document.querySelectorAll('script:not([type])').length]") == [None, 2]
    expect(page.locator("img")).to_have_count(0)
    chart = page.locator(".report-chart").first
    chart.evaluate(
        "chart => Plotly.Fx.hover(chart, chart.data.map((_, n) => ({curveNumber: n, pointNumber: 0})))"
    )
    expect(chart.locator(".hoverlayer")).to_contain_text("<script>window.hit=1</script><img src=x")


def chips(name="MCX N94x", budget_ms=10.0, smallest="imx93"):
    def chip(target, name, verdict, fits=True, **latency):
        latency, memory = Latency(basis="modelled", **latency), Memory(fits=fits)
        fields = {"engine": "npu", "accelerator": "Neutron", "threads": 1, "fallbacks": 0, "reason": name}
        fields["warnings"] = [Notice(code="noisy", message=name)]
        return ChipFit(target=target, name=name, verdict=verdict, latency=latency, memory=memory, **fields)

    targets = [
        chip("mcxn94x", name, "fail", False, ms=300, low_ms=200, high_ms=450),
        chip("imx8mp", "i.MX 8M Plus", "close", ms=9, low_ms=7, high_ms=12),
        chip("imx93", "i.MX 93", "pass", ms=5, low_ms=4, high_ms=6),
        chip("imx95", "i.MX 95", "unknown", lower_bound_ms=1),
    ]
    return Fit(
        model=ModelInfo(name=name), budget_ms=budget_ms, reserve_bytes=0, targets=targets, smallest=smallest
    )


def test_the_report_draws_its_charts_and_follows_the_theme(show):
    page = show(profile_html(network(10)))
    expect(page.locator(".report-figure").first).to_contain_text("1.0 ms0.82 to 1.3 ms")
    expect(panel(page, "Advice")).to_contain_text("saves 0.20 ms")
    for title, bars in (
        ("Timeline", 10),
        ("Time by layer", 10),
        ("Memory over the run", 10),
        ("Utilisation", 9),
    ):
        expect(panel(page, title).locator(".point")).to_have_count(bars)
    expect(panel(page, "Memory over the run").locator("svg").get_by_text("RAM limit 1 MiB")).to_be_visible()
    assert column(panel(page, "By unit"), 4) == ["80.5%", "19.5%"]
    assert column(panel(page, "By operator type"), 1)[0] == "CONV_2D"

    bar = panel(page, "Timeline").locator(".point path").first
    expect(bar).to_have_css("fill", "rgb(11, 124, 140)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 19, 24)")
    expect(bar).to_have_css("fill", "rgb(60, 194, 211)")


def test_the_node_table_sorts_by_keyboard_with_unknowns_last_and_filters(show):
    nodes = [node(0, ms=9.0), node(1, "FlexAdd", None, "cpu"), node(2, "ADD", 10.0), node(3, ms=0.5)]
    table = panel(show(profile_html(measured([20.0], nodes))), "Nodes")
    for expected in (["2", "0", "3", "1"], ["3", "0", "2", "1"], ["0", "1", "2", "3"]):
        table.get_by_role("button", name="Time").press("Enter")
        assert column(table, 1) == expected
    table.get_by_role("searchbox").fill("add")
    assert column(table, 1) == ["1", "2"]
    table.get_by_label("Unit").select_option("CPU")
    assert column(table, 5) == ["unknown"]
    expect(table.get_by_role("status")).to_have_text("1 of 4 nodes")


def test_a_report_of_10000_nodes_is_small_and_keeps_every_row_and_spike(show):
    profile = network(10_000)
    profile.nodes[4321].ms = 99.0
    assert len(profile_fragment(profile)) < 4 << 20
    page = show(profile_html(profile))
    assert page.locator("*").count() < 20_000
    assert page.evaluate("document.documentElement.scrollWidth") <= 1280
    for title, axis in (("Time by layer", "y"), ("Timeline", "x")):
        sizes = panel(page, title).locator(".report-chart").evaluate(f"c => c.data.flatMap(d => d.{axis})")
        assert max(sizes) == 99.0
    assert sum(sizes) == pytest.approx(sum(each.ms for each in profile.nodes))
    table = panel(page, "Nodes")
    table.get_by_label("Rows").select_option(label="Rows 9,901 to 10,000")
    assert column(table, 1)[-1] == "9999"
    table.get_by_role("button", name="Time").click()
    assert column(table, 1)[0] == "4321"
    table.get_by_role("searchbox").fill("block_2499/")
    assert sorted(column(table, 1)) == ["9996", "9997", "9998"]


def test_a_table_keeps_its_filter_and_order_over_a_reload(show):
    page = show(profile_html(network(12)))
    table = panel(page, "Nodes")
    table.get_by_role("searchbox").fill("conv")
    table.get_by_label("Unit").select_option("NPU")
    table.get_by_role("button", name="Cycles").click()
    before = column(table, 1)
    assert len(before) == 9
    page.reload()
    expect(table.get_by_role("searchbox")).to_have_value("conv")
    assert column(table, 1) == before != sorted(before, key=int)


def test_a_pipeline_has_a_lane_for_each_stage_and_slot(show):
    page = show(profile_html(piped(frames=4)))
    chart = panel(page, "Pipeline timeline")
    assert chart.locator(".ytick").all_text_contents() == ["decode 0", "inference 0", "inference 1"]
    expect(chart.locator(".point")).to_have_count(4 * 2 + 4 * 4)
    expect(panel(page, "DDR traffic").locator(".point")).to_have_count(4)
    assert (
        panel(page, "Utilisation").locator(".report-chart").evaluate("chart => chart.data[0].y") == [0.75] * 2
    )


def test_the_fit_chart_shows_ranges_against_the_budget_and_names_as_text(show):
    page = show(fit_html(chips(HOSTILE)))
    expect(page.locator(".report-answer")).to_contain_text(
        "i.MX 93 is the smallest chip that meets the budget"
    )
    chart = panel(page, "Estimated latency by chip")
    line = chart.locator(".shape-group path").bounding_box()["x"]
    passing, close, failing = (chart.locator(".xerror").nth(index).bounding_box() for index in range(3))
    assert passing["x"] + passing["width"] < line < failing["x"]
    assert close["x"] < line < close["x"] + close["width"]
    assert_names_stay_text(page)


def test_the_fit_table_needs_no_sideways_scrolling_and_shows_grave_caveats_unfolded(show):
    fit = chips()
    fit.targets[0].engine, fit.targets[0].accelerator, fit.targets[0].threads = "cpu", "Cortex-A53", 4
    fit.targets[0].reason = "The arena needs 1.3 MiB of RAM; 512 KiB is free. " * 2
    fit.targets[1].warnings = [Notice(code=code, message=f"Of {code}.") for code in ("noisy", "vela_failed")]
    page = show(fit_html(fit))
    page.set_viewport_size({"width": 960, "height": 900})
    assert page.locator(".report-scroll").evaluate("box => box.scrollWidth - box.clientWidth") == 0
    expect(page.get_by_text("Doubtful: Of vela_failed.")).to_be_visible()
    expect(page.get_by_text("Of noisy.")).to_be_hidden()


def test_a_diff_numbers_layers_as_the_runs_do_and_can_show_only_the_slower(show):
    a = estimate([node(0, ms=2), node(1, "ADD", 2), node(2, "MUL", 2), node(3, "TANH", 2)])
    kept = [("CONV_2D", 0, 3), ("MUL", 2, 1), ("TANH", 3, 5)]
    b = estimate([node(n, op, ms, name=f"layer_{was}") for n, (op, was, ms) in enumerate(kept)], sha256="b")
    page = show(diff_html(diff(a, b)))
    table = panel(page, "Layers")
    assert column(table, 1) == ["0", "1\u2192-", "2\u21921", "3\u21922"]
    assert panel(page, "Change by layer").locator(".xtick").all_text_contents() == column(table, 1)
    table.get_by_label("Change").select_option("slower")
    assert column(table, 3) == ["layer_0", "layer_3"]


def test_a_diffs_bars_do_not_cover_their_neighbours(show):
    a, b = (estimate([node(n, ms=ms) for n, ms in enumerate(times)]) for times in ([2, 2, 2], [1, 3, 1]))
    bars = panel(show(diff_html(diff(a, b))), "Change by layer").locator(".point")
    expect(bars).to_have_count(3)
    boxes = sorted((bar.bounding_box() for bar in bars.all()), key=lambda box: box["x"])
    assert all(left["x"] + left["width"] < right["x"] for left, right in pairwise(boxes))


def test_a_diff_filters_its_layers_by_change_and_shows_names_as_text(show):
    a = estimate([node(0), node(1, "TANH"), node(2, "ADD")])
    b = estimate([node(0), node(1, "TANH", 4.0, "cpu", fallback_reason="too wide")], sha256="b")
    for run in (a, b):
        run.name = run.model.name = run.accelerator = run.nodes[1].name = run.nodes[1].op = HOSTILE
        run.warn("noisy", HOSTILE)
    page = show(diff_html(diff(a, b)))
    expect(page.locator(".report-answer")).to_contain_text("B is slower")
    expect(panel(page, "Change by layer").locator(".point")).to_have_count(2)
    expect(panel(page, "Both runs by layer").locator(".legendtext")).to_have_text(
        ["A, estimated", "B, estimated"]
    )
    table = panel(page, "Layers")
    assert column(table, 2) == ["matched", "moved to CPU", "removed"]
    table.get_by_label("Change").select_option("moved to CPU")
    assert (column(table, 7), column(table, 8)) == (["+3.0 ms"], ["too wide"])
    assert_names_stay_text(page)


def test_names_stay_text_in_the_report_and_in_its_charts(show):
    assert_names_stay_text(show(profile_html(hostile())))


def test_fragments_need_no_inline_script_or_style():
    run = piped()
    fragments = [profile_fragment(run), profile_fragment(network(3)), diff_fragment(diff(run, run))]
    for html in (*fragments, fit_fragment(chips()), check_fragment(check(run, budget=1))):
        assert not re.search(r'<style|\sstyle=|\son\w+=|<script(?! type="application/json")', html)


def test_a_run_with_nothing_known_has_no_charts_and_no_zeros():
    html = profile_fragment(Profile(type="mcu", latency=Latency(basis="measured"), nodes=[node(0, ms=None)]))
    assert "report-chart" not in html
    assert "<dt>Total time</dt><dd>unknown</dd>" in html
    assert not re.search(r"\b0(\.0+)? ?(ms|B|%)<", html)


def test_a_brief_stage_has_no_outline_to_hide_it():
    profile = piped(frames=1)
    profile.pipeline.spans[0].ms = 0.01
    chart = pipeline_timeline(profile, Breakdown(profile))
    assert (chart.data[0]["x"], chart.data[0]["marker"]["line"]["width"]) == ([0.01, 9.0], [0, 0.6])


def test_a_limit_far_above_the_model_gets_a_logarithmic_scale():
    profile = network(4)
    assert "logarithmic" not in profile_fragment(profile)
    profile.memory.ram_limit_bytes = 2 << 30
    assert "logarithmic" in profile_fragment(profile)


def test_a_fit_with_no_passing_chip_names_the_close_ones():
    assert "Too close to call: i.MX 8M Plus." in fit_fragment(chips(smallest=None))
    assert "has room for the model" in fit_fragment(chips(budget_ms=None))


def test_a_fit_rounds_no_range_into_its_budget():
    fit = chips()
    fit.targets[1].latency.high_ms = 10.04
    page = fit_fragment(fit)
    assert "7.0 to 10.04 ms" in page
    assert not re.search(r"7\.0 to 10\b(?!\.04)", page)


def test_a_page_that_reaches_outside_fails_its_test(browser, monkeypatch):
    monkeypatch.setattr("tests.support.browser._LOOPBACK", ())
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.png"
        with pytest.raises(AssertionError, match="outside request"), open_page(browser) as page:
            page.set_content(f'<img src="{url}">')
