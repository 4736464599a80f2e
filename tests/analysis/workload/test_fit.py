import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from pytest import approx

import npuscope
from npuscope.graph.builder import ModelBuilder
from npuscope.reports.html.workload import turns
from tests.importers.logs import small_model
from tests.support.conversions import converted


def built(layers, shape=(1, 16, 16, 4), name="m.tflite"):
    model = ModelBuilder(name)
    return model.build(layers(model, model.input(shape)))


def conv(side, name="m.tflite"):
    """Its activations take 8 bytes a pixel."""
    return built(lambda model, x: model.conv(x, 4, 1), (1, side, side, 4), name)


SMALL, LARGE = small_model(), conv(64, "large.tflite")


def workload(*entries, **keys):
    models = [{"file": str(at), **entry} for at, (_, entry) in enumerate(entries)]
    return npuscope.parse_workload({"models": models, **keys}), lambda file: entries[int(file)][0]


def row(target, *entries, **keys):
    parsed, resolve = workload(*entries, **keys)
    return npuscope.fit_workload(parsed, resolve=resolve, targets=target).targets[0]


def at(hz, **keys):
    return {"rate": f"{hz}Hz", **keys}


def alone(graph, target, **options):
    return npuscope.estimate(graph, target, save=False, **options)


def test_loads_and_responses_follow_from_the_estimates():
    found = row("mcxn94x", (SMALL, at(10)), (LARGE, at(2, engine="cpu")))
    small, large = alone(SMALL, "mcxn94x"), alone(LARGE, "mcxn94x", engine="cpu")
    for end in ("ms", "low_ms", "high_ms"):
        first, second = getattr(small.latency, end), getattr(large.latency, end)
        assert getattr(found.models[0], f"response_{end}") == approx(first + second)
        assert getattr(found, f"load_{end}".removesuffix("_ms")) == approx(first / 100 + second / 500)
    assert found.npu_load == approx(sum(node.ms for node in small.nodes if node.unit == "npu") / 100)
    assert found.cpu_load + found.npu_load == approx(found.load)
    assert found.verdict == "pass"
    both = small.memory.flash_bytes + large.memory.flash_bytes
    assert small.memory.flash_bytes + LARGE.size_bytes < found.memory.flash_bytes < both - 20_000


def test_a_model_that_passes_alone_can_miss_its_budget_behind_another():
    small, large = (alone(each, "imxrt1060").latency for each in (SMALL, LARGE))
    budgets = (small.high_ms + large.high_ms + 0.01, small.ms + large.ms, small.high_ms)
    rows = [row("imxrt1060", (SMALL, at(1, budget=f"{ms}ms")), (LARGE, at(1))) for ms in budgets]
    assert [each.verdict for each in rows] == ["pass", "close", "fail"]
    assert rows[2].reason.startswith("small: ") and rows[2].models[1].verdict == "pass"


def test_by_priority_the_tightest_waits_for_one_other_only():
    entries = [(LARGE, at(1)), (LARGE, at(1)), (SMALL, at(1, budget="500ms"))]
    fifo, ranked = (row("imxrt1060", *entries, scheduling=each) for each in ("fifo", "priority"))
    assert ranked.models[2].response_ms == approx(fifo.models[2].response_ms - fifo.models[0].latency.ms)
    assert [each.name for each in ranked.models] == ["large", "large #2", "small"]
    assert [turn.model for turn in turns(ranked, by_priority=True)] == [2, 0, 1]


def test_an_overload_fails_whatever_the_budgets_and_has_no_battery_life():
    hz = 0.9e3 / alone(LARGE, "imxrt1060").latency.low_ms
    found = row("imxrt1060", *[(LARGE, at(hz, budget="1000s"))] * 2, battery="1Wh")
    assert (found.verdict, found.models[0].response_ms, found.battery_hours) == ("fail", None, None)
    assert found.load_low == approx(1.8) and "load" in found.reason


def test_models_too_large_for_separate_arenas_may_share_one():
    entries = [(conv(180), at(0.1))] * 2
    shared, separate = (row("mcxn94x", *entries, arenas=each) for each in ("auto", "separate"))
    single = shared.models[0].memory.arena_bytes
    assert (shared.verdict, shared.arenas, shared.separate_arena_bytes) == ("pass", "shared", 2 * single)
    assert single < shared.memory.arena_bytes < single + 4096 and "share" in shared.reason
    assert (separate.verdict, separate.obstacles) == ("fail", ["ram"])
    assert row("mcxn94x", *entries, reserve="300KiB").verdict == "fail"


def test_weights_that_fit_one_by_one_must_fit_together():
    heavy = built(lambda model, x: model.dense(x, 1024), (1, 1200))
    assert row("mcxn94x", (heavy, at(1))).verdict == "pass"
    assert row("mcxn94x", *[(heavy, at(1))] * 2).obstacles == ["flash"]
    two, five = (row("imxrt700", *[(heavy, at(0.1))] * count) for count in (2, 5))
    assert two.ram_bytes > 2 * heavy.weights_bytes
    assert (five.verdict, five.ram_bytes) == ("pass", five.memory.arena_bytes + 1200 * 1024)
    assert five.models[0].latency.ms > two.models[0].latency.ms


def test_arenas_that_outgrow_the_tcm_together_get_the_time_of_slower_ram():
    graph = conv(100)
    found = row("imxrt1060", *[(graph, at(1))] * 2)
    assert found.models[0].latency.ms == alone(graph, "imxrt1060", arena="ram").latency.ms
    assert found.models[0].latency.ms > alone(graph, "imxrt1060").latency.ms


@pytest.mark.parametrize(
    ("graph", "verdict"),
    [
        (built(lambda model, x: model.op("NEG", [x])), "fail"),
        (built(lambda model, x: model.custom("Mine", [x], shape=x.shape)), "unknown"),
        (built(lambda model, x: model.conv(x, 4), (1, -1, -1, 4)), "unknown"),
    ],
)
def test_one_models_caveat_keeps_every_gate_from_passing(graph, verdict):
    parsed, resolve = workload((SMALL, at(1)), (graph, at(1, name="odd")), scheduling="priority")
    check = npuscope.check_workload(parsed, resolve=resolve, targets="imxrt1060")
    assert check.workload.targets[0].verdict == verdict and check.warnings[0].message.startswith("odd: ")
    assert "pass" not in {gate.verdict for gate in check.gates}


def test_a_conversion_counts_on_its_own_chip_only():
    files = {"m": SMALL, "npu": converted(SMALL, 2, scratch_bytes=500_000)}
    parsed = npuscope.parse_workload({"models": [at(1, file="m", converted={"mcxn947": "npu"})]})
    found = npuscope.fit_workload(parsed, resolve=files.get, targets=["mcxn94x", "mcxn54x"])
    assert [each.verdict for each in found.targets] == ["pass", "fail"]


def test_power_is_each_states_time_by_its_figure():
    power = {"mcxn94x": {"cpu": "30mW", "npu": "36mW", "sleep": "1mW"}}
    found = row("mcxn94x", (SMALL, at(100)), power=power, battery="660mWh")
    assert found.average_mw == approx(30 * found.cpu_load + 36 * found.npu_load + 1 - found.load)
    assert found.average_low_mw < found.average_mw < found.average_high_mw
    assert (found.battery_hours, found.battery_low_hours) == approx(
        (660 / found.average_mw, 660 / found.average_high_mw)
    )
    assert found.power_scope == "your figures"

    partly = row("mcxn94x", (SMALL, at(100)), power={"mcxn94x": {"npu": "36mW"}})
    assert "npu: your figures" in partly.power_scope and "sleep: the chip alone" in partly.power_scope
    other = row("imxrt700", (SMALL, at(100)), power=power, battery="660mWh")
    assert other.average_mw is other.battery_hours is None and {"npu", "sleep"} <= set(other.power_missing)


def test_the_manuals_workload_runs_as_a_page_and_as_a_gate(cli, tmp_path):
    manual = (Path(__file__).parents[3] / "docs" / "workloads.md").read_text(encoding="utf-8")
    name = "<script>|*x*\\u001b"
    text = re.search(r"```toml\n(.*?)```", manual, re.DOTALL)[1] + f'name = "{name}"\n'
    for file in re.findall(r'file = "(.*)"', text):
        (tmp_path / file).write_bytes(SMALL.data)
    (path := tmp_path / "w.toml").write_text(text)
    shown = cli("fit", path, "--html", tmp_path / "w.html")
    assert shown.out.startswith("Smallest chip that passes: mcxn94x") and "\x1b" not in shown.out
    page = (tmp_path / "w.html").read_text(encoding="utf-8")
    assert "One period on the MCX N94x" in page and "Load by chip" in page and "<script>|" not in page
    assert "under [power.imxrt700]" in cli("fit", path, "-t", "imxrt700").out

    reports = ("--markdown", tmp_path / "w.md", "--junit", tmp_path / "w.xml")
    assert cli("check", path).code == 0
    assert cli("check", path, "--max-flash", "1KiB", *reports).code == 1
    cases = {case.get("name"): case[0].tag for case in ElementTree.parse(tmp_path / "w.xml").iter("testcase")}
    assert (len(cases), cases["imxrt700 flash"], cases["mcxn94x load"]) == (10, "failure", "system-out")
    assert "&lt;script&gt;\\|\\*x\\*" in (tmp_path / "w.md").read_text(encoding="utf-8")

    assert cli("fit", path, "--html", tmp_path / "keywords.tflite").code == 2
    for command, *flags in (
        ("fit", "--budget", "1ms"),
        ("check", "--budget", "1ms"),
        ("check", "--engine", "cpu"),
    ):
        assert f"{flags[0]} is for one model" in cli(command, path, *flags).err
    path.write_text(re.sub("targets.*", "", text))
    assert "names no chip" in cli("check", path).err
