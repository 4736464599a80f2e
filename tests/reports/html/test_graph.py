"""The picture of the graph, and the map of the arena."""

from itertools import combinations

import pytest
from playwright.sync_api import expect

from npuscope.api.estimating import estimate
from npuscope.estimators.tflite_micro.arena import starting_bytes
from npuscope.graph.builder import ModelBuilder
from npuscope.graph.load import load_graph
from npuscope.importers.detect import read_log
from npuscope.profile import ArenaMap, Buffer, Profile, Vertex
from npuscope.reports.breakdown import Breakdown
from npuscope.reports.html.graph import Picture
from npuscope.reports.html.profile import profile_fragment, profile_html
from npuscope.reports.html.profile_charts import arena_map
from npuscope.reports.text import printable
from tests.importers import logs
from tests.support.browser import browser, open_page, page, wait_for_charts  # noqa: F401
from tests.support.profiles import HOSTILE, delegated, hostile, measured, network, node

# ruff: noqa: F811


def estimated(graph, target, **options):
    return estimate(graph, target, vendor_tools=False, save=False, **options)


def picture_of(profile):
    return Picture(profile, Breakdown(profile))


def shapes(view, kind):
    return [shape for shape in view.shapes if shape.kind == kind]


def split_model():
    """Two convolutions, an operator that no NPU takes, then a convolution whose result is added to the second's."""
    builder = ModelBuilder()
    x = builder.conv(builder.conv(builder.input((1, 16, 16, 8)), 8), 8)
    return builder.build(builder.add(builder.conv(builder.custom("Mine", [x]), 8), x))


def residual(count):
    """`network`, in one partition of blocks of four layers, each with an edge around it."""
    profile = network(count)
    profile.graph = [
        Vertex(op=each.op, reads=[at - 1, at - 4][: 1 + (at % 4 == 3)] if at else [], partition=0)
        for at, each in enumerate(profile.nodes)
    ]
    profile.graph[-1].partition = None
    return profile


def test_an_estimate_has_its_edges_and_each_partition_in_a_box():
    profile = estimated(split_model(), "imx8mp")
    assert [(each.reads, each.partition) for each in profile.graph] == [
        *[([], 0), ([0], 0), ([1], None), ([2], 1), ([1, 3], 1)]
    ]
    (view,) = picture_of(profile).views
    layers = shapes(view, "layer")
    assert len(view.edges) == 5
    assert [each.parent and each.parent.details[0][-1] for each in layers] == ["1", "1", None, "2", "2"]
    for layer in layers:
        x, y, width, height = layer.place
        for box in shapes(view, "box"):
            left, top, box_width, box_height = box.place
            is_inside = left < x < x + width < left + box_width and top < y < y + height < top + box_height
            assert is_inside == (layer.parent is box)
    assert profile.nodes[2].fallback_reason in layers[2].details[-1]
    by_time = sorted(layers, key=lambda layer: profile.nodes[layer.node].ms or 0)
    assert [layer.shade for layer in by_time] == sorted(layer.shade for layer in layers)
    assert (by_time[0].shade, by_time[-1].shade) == (0, 1)


def test_a_fused_partition_has_its_time_on_the_box_and_none_on_its_layers():
    picture = picture_of(read_log(logs.runner_json(logs.COMPILED_LAYERS), graph=logs.small_model()))
    assert [(shape.lines, shape.node) for shape in picture.views[0].shapes] == [
        (["NPU partition · 0.061 ms"], 0),
        (["CONV_2D", "op 0 · NPU"], 0),
        (["FULLY_CONNECTED", "op 1 · NPU"], 0),
        (["SOFTMAX", "#1 · CPU · 0.007 ms"], 1),
    ]
    assert "no time of its own" in picture.notes[0]


def test_each_measured_time_is_drawn_once_and_what_is_untied_is_named():
    inside = [(1, 1.0, [0, 1]), (2, 2.0, [2]), (3, 0.5, [2]), (4, 0.5, [])]
    nodes = [node(at, ms=ms, parent=0, operators=operators) for at, ms, operators in inside]
    profile = measured([5.0], [node(0, "DELEGATE", 4.0, operators=[0, 1, 2]), *nodes])
    profile.graph = [Vertex(op=op, reads=[at - 1]) for at, op in enumerate(("PAD", "CONV_2D", "ADD", "MUL"))]
    picture = picture_of(profile)
    layers = shapes(picture.views[0], "layer")
    assert [(each.lines[0], each.cost) for each in layers] == [("PAD +1", 1.0), ("ADD", 2.5), ("MUL", None)]
    assert picture.notes == [
        "The run does not account for 1 operator, drawn in grey.",
        "Nodes that are tied to no operator are only in the table: 4.",
    ]


def test_a_profile_saved_without_a_graph_gets_no_edges_and_no_map():
    profile = Profile.model_validate(delegated().model_dump(exclude={"graph", "arena_map"}))
    picture = picture_of(profile)
    assert [(each.node, bool(each.parent)) for each in shapes(picture.views[0], "layer")] == [
        *[(1, True), (2, True), (3, False)]
    ]
    assert (picture.views[0].edges, arena_map(profile)) == ([], None)
    assert "does not say how its layers connect" in profile_fragment(profile)


def test_folding_keeps_residual_blocks_whole_and_every_layer_once():
    profile = residual(201)
    whole, *blocks = picture_of(profile).views
    assert len(whole.shapes) <= 14
    assert len(whole.edges) == len(whole.shapes) - 2  # a chain, and its box
    assert sorted(x.node for view in (whole, *blocks) for x in shapes(view, "layer")) == list(range(201))
    assert sum(shape.cost or 0 for shape in whole.shapes) == pytest.approx(profile.latency.ms)


def test_a_model_of_very_many_partitions_folds_them_and_counts_its_fallbacks():
    profile = residual(400)
    for at, (each, vertex) in enumerate(zip(profile.nodes, profile.graph, strict=True)):
        each.unit, each.fallback_reason, vertex.partition = (
            ("cpu", "odd", None) if at % 2 else ("npu", None, at)
        )
    blocks = shapes(picture_of(profile).views[0], "block")
    assert len(blocks) <= 14
    assert sum(int(block.lines[1].removesuffix(" fallbacks")) for block in blocks) == 200


@pytest.mark.parametrize("name", ["litert_nested_while", "litert_call_once_mul", "yolov8n-int8"])
def test_real_models_are_drawn_whole_with_no_layer_over_another(shared, name):
    graph = load_graph(shared / "models" / f"{name}.tflite")
    profile = estimated(graph, "mcxn94x")
    views = picture_of(profile).views
    assert sum(len(shapes(view, "layer")) for view in views) == len(graph.main.operators)
    assert views[0].frame[2] < 450 and views[0].frame[3] < 900
    for view in views:
        places = [shape.place for shape in view.shapes if shape.kind != "box"]
        for (x, y, w, h), (x2, y2, w2, h2) in combinations(places, 2):
            assert x + w <= x2 or x2 + w2 <= x or y + h <= y2 or y2 + h2 <= y
    assert all(0 <= each.first <= each.last < len(profile.graph) for each in profile.arena_map.buffers)


def test_the_map_is_the_plan_that_sized_the_arena():
    builder = ModelBuilder()
    x = builder.conv(builder.input((1, 8, 8, 4)), 16, name="wide")
    graph = builder.build(builder.conv(x, 8, name="narrow"))
    profile = estimated(graph, "mcxn94x", engine="cpu")
    plan = profile.arena_map
    tensors = [(x.name, x.offset, x.bytes, x.first, x.last) for x in plan.buffers if not x.scratch]
    assert tensors == [("wide", 0, 1024, 0, 1), ("narrow", 1600, 512, 1, 1), ("input", 1024, 256, 0, 0)]
    assert plan.bytes == 1600 + 512
    assert profile.memory.arena_bytes == starting_bytes(graph, plan.bytes)
    chart = arena_map(profile)
    assert [chart.data[0][key][1] for key in ("x", "width", "base", "y")] == [1, 1, 1600 / 1024, 0.5]
    assert "is not drawn" in chart.note


def test_a_long_map_keeps_its_largest_buffers_and_says_so():
    builder = ModelBuilder()
    x = builder.input((1, 4))
    for _ in range(520):
        x = builder.op("RELU", [x])
    profile = estimated(builder.build(builder.concat([x, x])), "mcxn94x", engine="cpu")
    assert profile.arena_map.buffers[0].bytes == 8
    assert "The 22 smallest buffers are left out." in arena_map(profile).note


def test_there_is_a_map_only_where_tflite_micro_planned_that_very_graph():
    small, fused = logs.small_model(), logs.runner_json(logs.COMPILED_LAYERS)
    assert read_log(logs.runner_json(), graph=small).arena_map.bytes == 192 + 256
    assert read_log(fused, graph=logs.compiled_model()).arena_map.bytes == 192 + 16
    unplanned = [
        read_log(logs.benchmark_log(), graph=small),
        read_log(logs.runner_json()),
        read_log(fused, graph=small),
        read_log(logs.tflm_log() + logs.tflm_arena(head=300, tail=100), graph=small),
    ]
    assert [profile.arena_map for profile in unplanned] == [None] * 4


@pytest.mark.parametrize("chip", ["imx8mp", "imx93", "imx95"])
def test_on_linux_the_map_is_the_plan_behind_the_estimated_size(chip):
    profile = estimated(logs.small_model(), chip)
    assert profile.arena_map.bytes == profile.memory.arena_bytes
    assert "choose other offsets" in arena_map(profile).note


def opened(page, profile, folder):
    (folder / "report.html").write_text(profile_html(profile), encoding="utf-8")
    page.goto((folder / "report.html").as_uri())
    wait_for_charts(page)
    return page.locator(".report-graph"), page.locator(".report-long tr[aria-current] td:first-child")


def test_choosing_a_layer_of_10000_marks_its_row_on_another_page_behind_a_filter(page, tmp_path):
    profile = residual(10_000)
    profile.nodes[4321].ms = 99.0
    graph, marked = opened(page, profile, tmp_path)
    page.get_by_role("searchbox").fill("arg_max")
    graph.locator("[data-node='9999']").hover()
    expect(graph.locator(".report-chosen")).to_contain_text("ARG_MAX needs the last axis")
    for kind in ("block", "block", "layer"):
        graph.locator(f"[data-depth='0'] .{kind}[data-node='4321']").click()
    expect(marked).to_have_text("4321")
    page.reload()
    expect(graph.locator(".layer[aria-current]")).to_be_visible()
    graph.get_by_role("button", name="Go to its row").click()
    expect(marked).to_be_in_viewport()


def test_blocks_open_and_close_by_touch_and_by_keyboard_on_a_phone(browser, tmp_path):
    with open_page(browser, viewport={"width": 390, "height": 800}, has_touch=True) as page:
        graph, marked = opened(page, residual(61), tmp_path)
        caption = graph.locator("figcaption:visible")
        expect(caption).to_have_text("Whole model")
        graph.locator(".block").first.tap()
        expect(caption).to_contain_text("#0 to #")
        page.keyboard.press("Enter")  # Back has the focus
        expect(caption).to_have_text("Whole model")
        for key in ("Enter", "Tab", "ArrowDown", "ArrowDown", "Enter"):
            page.keyboard.press(key)
        expect(marked).to_have_text("2")
        assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_names_stay_text_in_the_graph_and_in_the_map(page, tmp_path):
    profile = hostile()
    profile.graph = [Vertex(op=HOSTILE, reads=[at - 1, at, 99]) for at in range(3)]
    profile.arena_map = ArenaMap(bytes=16, buffers=[Buffer(name=HOSTILE, offset=0, bytes=9, first=0, last=1)])
    graph, _ = opened(page, profile, tmp_path)
    graph.locator(".fallback").click()
    expect(graph.locator(".report-chosen")).to_contain_text(f"falls back to the CPU: {printable(HOSTILE)}")
    chart = page.locator("section", has_text="Map of the arena").locator(".report-chart")
    chart.evaluate("chart => Plotly.Fx.hover(chart, [{curveNumber: 0, pointNumber: 0}])")
    expect(chart.locator(".hoverlayer")).to_contain_text("<img src=x onerror=window.hit=1>")
    assert (page.evaluate("window.hit"), page.locator("img").count()) == (None, 0)
