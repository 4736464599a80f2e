"""Target files of format 1. The first release's own `calibrate` wrote those in the fixtures."""

import shutil
import tomllib
from pathlib import Path

import pytest
import tomlkit

import npuscope
from npuscope.graph.load import load_graph
from npuscope.targets import migration
from npuscope.targets.catalog import get_target, user_folder
from tests.api.test_calibrating import measured
from tests.estimators.test_rules import modelled
from tests.support import models

SAVED = Path(__file__).parents[1] / "fixtures" / "v1" / "targets"
RELEASE = tomllib.loads(Path(migration.__file__).with_name("format_1.toml").read_text())
OWN_ENGINES = [
    (chip, unit) for chip, units in RELEASE.items() for unit, each in units.items() if isinstance(each, dict)
]


@pytest.fixture
def write():
    def write(table):
        user_folder().mkdir(parents=True, exist_ok=True)
        (user_folder() / "mine.toml").write_text(tomlkit.dumps(table))

    return write


def correction(chip, base, engine, graph=None):
    graph = graph or load_graph("sample:kws")
    return modelled(graph, chip, engine).latency.ms / modelled(graph, base, engine).latency.ms


@pytest.mark.parametrize(
    ("chip", "base", "factors"),
    [
        ("our-8mp", "imx8mp", {"npu": 2, "cpu": 1.5, "gpu": 2}),
        ("our-93", "imx93", {"npu": 1.4, "cpu": 1.4}),
        ("our-93-again", "imx93", {"npu": 1.4, "cpu": 2.1}),
        ("our-943", "imx943", {"npu": 0.7, "cpu": 0.7}),
        ("our-mcx", "mcxn94x", {"npu": 2, "cpu": 2}),
        ("our-rt700", "imxrt700", {"npu": 1.3, "cpu": 1.3}),
        ("our-rt1060", "imxrt1060", {"cpu": 1.6}),
    ],
)
def test_a_calibration_keeps_its_correction_and_its_file(chip, base, factors):
    shutil.copytree(SAVED, user_folder())
    graphs = [load_graph("sample:resnet8"), load_graph("sample:kws"), models.convolutions(64, 32)]
    for engine, factor in factors.items():
        assert [correction(chip, base, engine, graph) for graph in graphs] == pytest.approx(
            [factor] * 3, rel=0.1
        )
    assert (user_folder() / f"{chip}.toml").read_bytes() == (SAVED / f"{chip}.toml").read_bytes()


def test_a_correction_of_the_old_float_costs_cannot_give_a_false_pass():
    """It was fitted to four small float models on a Teensy, for which the built-in estimate is now right."""
    shutil.copytree(SAVED, user_folder())
    graph = models.convolutions(dtype="float32")
    mine, base = (modelled(graph, chip).latency for chip in ("teensy", "imxrt1060"))
    assert mine.ms < base.ms / 2 < base.ms < mine.high_ms


def test_a_calibration_can_be_calibrated_again():
    shutil.copytree(SAVED, user_folder())
    runs = [measured(each, "our-mcx", 1.5, engine="cpu") for each in ("sample:kws", "sample:resnet8")]
    result = npuscope.calibrate(runs, "our-mcx", name="again")
    assert Path(result.path).read_text().startswith("format = 2")
    assert correction("again", "mcxn94x", "cpu") == pytest.approx(3, rel=0.1)


@pytest.mark.parametrize(("chip", "unit"), OWN_ENGINES)
def test_every_coefficient_of_format_1_can_still_be_stated(write, chip, unit):
    doubled = {
        name: 2 * value
        for name, value in RELEASE[chip][unit].items()
        if not name.endswith(("_factor", "_share"))
    }
    write({"based_on": chip, unit: {"coefficients": RELEASE[chip][unit] | doubled}})
    assert correction("mine", chip, unit) == pytest.approx(2, rel=0.1)


def test_one_written_figure_moves_only_its_own_work(write):
    slower = 3 * RELEASE["imx93"]["cpu"]["depthwise_cycles_per_mac"]
    write({"based_on": "imx93", "cpu": {"coefficients": {"depthwise_cycles_per_mac": slower}}})
    mine, base = (modelled(load_graph("sample:kws"), chip, "cpu").nodes for chip in ("mine", "imx93"))
    assert (mine[1].ms > 2.5 * base[1].ms, mine[2].ms) == (True, base[2].ms)


def test_a_written_figure_whose_name_is_still_in_use_stands(write):
    write({"format": 1, "based_on": "imx93", "npu": {"coefficients": {"cycles_per_call": 300_000}}})
    assert get_target("mine").npu.coefficients["cycles_per_call"].value == 300_000


def test_a_whole_chip_that_builds_on_none_opens_with_its_old_family(write):
    def engine(unit, **facts):
        coefficients = {
            name: value * (1 if name.endswith(("_factor", "_share")) else 2)
            for name, value in RELEASE["imx8mp"][unit].items()
        }
        return {"name": unit, "evidence": {"range_factor": 1.5}, "coefficients": coefficients} | facts

    write(
        {
            "kind": "linux",
            "rank": 1,
            "memory": {"ram_bytes": 1 << 30, "dram_bytes_per_s": 16e9},
            "cpu": engine("cpu", family="xnnpack", cores=4, clock_hz=1.8e9, cache_bytes=524_288),
            "npu": engine(
                "npu", family="vsi", clock_hz=1e9, macs_per_cycle=1152, cores=6, sram_bytes=262_144
            ),
        }
    )
    assert [correction("mine", "imx8mp", unit) for unit in ("cpu", "npu")] == pytest.approx([2, 2], rel=0.1)
