import csv

import pytest
from pytest import approx

import npuscope
from npuscope.errors import InputError
from npuscope.graph.builder import ModelBuilder
from npuscope.targets.catalog import built_in_targets, get_target
from tests.importers.logs import small_model

MODEL = small_model()


def estimate(target, graph=MODEL, **options):
    return npuscope.estimate(graph, target, save=False, **options)


@pytest.fixture
def own_chip(home):
    def write(text, base="mcxn94x"):
        (home / "targets").mkdir(exist_ok=True)
        (home / "targets" / "ours.toml").write_text(f'format = 2\nbased_on = "{base}"\n{text}')
        return get_target("ours")

    return write


def test_energy_is_time_by_power_and_its_range_covers_both():
    profile = estimate("imxrt1060")
    energy, latency = profile.energy, profile.latency
    assert (energy.low_mj, energy.mj, energy.high_mj) == approx(
        (0.274 * latency.low_ms, 0.363 * latency.ms, 0.363 * latency.high_ms)
    )
    assert energy.scope.startswith("the chip alone") and "data sheet" in energy.sources[0]


def test_with_no_figure_it_is_unknown_and_names_the_key(cli):
    assert (estimate("mcxn94x").energy.mj, estimate("mcxn94x").energy.missing) == (None, ["npu"])
    assert estimate("imxrt1060", clock="300MHz").energy.missing == ["cpu"]
    assert "power.npu" in cli("estimate", "sample:kws", "-t", "imxrt700").out
    assert "the chip alone" in cli("estimate", "sample:kws", "-t", "imxrt1060").out


def test_a_model_that_cannot_run_or_has_no_whole_time_has_no_energy():
    for layer in (lambda m, x: m.op("NEG", [x]), lambda m, x: m.custom("Mine", [x], shape=x.shape)):
        model = ModelBuilder()
        graph = model.build(layer(model, model.conv(model.input([1, 8, 8, 4]), 4)))
        assert estimate("imxrt1060", graph).energy.mj is None


def test_a_users_figure_replaces_the_chips_whole_and_each_unit_has_its_own(own_chip):
    chip = own_chip('[power]\nnpu = "1W"\nsleep = { value = "2mW", scope = "our board" }')
    assert (chip.power.sleep.range_mw, chip.power.sleep.source) == ((2, 2, 2), None)
    profile = estimate("ours")
    watts = {"npu": 1, "cpu": 0.0371}
    assert profile.energy.mj == approx(sum(node.ms * watts[node.unit] for node in profile.nodes))
    with pytest.raises(InputError, match=r"power\.npu.*no unit"):
        own_chip("[power]\nnpu = 36")


def test_only_the_same_chip_at_the_same_clock_inherits_figures(own_chip):
    assert own_chip("[memory]\nram_bytes = 1000000", "imx93").power == get_target("imx93").power
    assert not any(dict(own_chip("[npu]\nclock_hz = 800e6", "imx93").power).values())
    with_figures = {chip.id for chip in built_in_targets() if any(dict(chip.power).values())}
    assert with_figures == {"mcxn94x", "imxrt1060", "imx93", "imx95"}


def test_every_built_in_figure_is_a_published_one_of_that_chip(shared):
    with (shared / "calibration" / "power.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    to_mw = {"mW": 1, "mA": 3.3, "uA": 3.3e-3, "uA/MHz": 3.3e-3 * 150}
    for chip in built_in_targets():
        known = [float(row["value"]) * to_mw.get(row["unit"], 0) for row in rows if row["chip"] == chip.id]
        for draw in filter(None, dict(chip.power).values()):
            assert any(draw.value == approx(mw, rel=0.002) for mw in known), chip.id
            assert draw.source and draw.scope.startswith("the chip alone")
