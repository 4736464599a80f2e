"""The instructions of TFLite Micro's kernels, and their time on a Cortex-M."""

import csv
import importlib
from pathlib import Path
from statistics import median

import pytest
from flatbuffers import flexbuffers

from npuscope.estimators.tflite_micro.cost import CORES, instructions, table_for
from npuscope.estimators.tflite_micro.kernels import KERNELS, data_type
from npuscope.estimators.tflite_micro.loops import trips_of
from npuscope.graph.operators import CALLERS
from tests.estimators.test_rules import modelled
from tests.estimators.tflite_micro import measured
from tests.graph import zoo
from tests.support import models


@pytest.fixture(scope="module")
def refit():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[3] / "benchmarks")
        return importlib.import_module("instructions")


@pytest.fixture(scope="module")
def samples(refit):
    return refit.load()


@pytest.mark.parametrize("core", CORES)
def test_every_shipped_count_is_what_the_measurements_give(refit, samples, core):
    """Any one that is off shows here, as does a change to the loops without `make refit`."""
    fitted, shipped = refit.fit(samples, core), table_for(core)
    assert fitted.keys() == shipped.keys()
    for kernel, loops in fitted.items():
        assert {loop: each for loop, each in shipped[kernel].items() if each} == pytest.approx(
            loops, rel=0.02
        ), kernel


def test_shapes_left_out_of_the_fit_are_predicted(refit, samples):
    errors = [error for own in samples.values() for error in refit.left_out_errors(own, "m33")]
    assert len(errors) > 4000
    assert median(map(abs, errors)) < 0.03
    assert sum(refit.factor(error) > 2 for error in errors) < 0.01 * len(errors)


def test_real_models_are_predicted_though_none_is_in_the_fit():
    errors = [
        sum(instructions(trips_of(each), table_for("m33")) for each in graph.main.operators)
        / int(row["instructions"])
        - 1
        for graph, row in measured.real_models()
        if row["runs"] == "yes" and len(graph.subgraphs) == 1
    ]
    assert len(errors) > 35
    assert median(map(abs, errors)) < 0.02 and max(map(abs, errors)) < 0.1


def test_every_kernel_has_counts_for_every_type_that_it_takes(refit):
    with refit.COUNTS_PATH.open(encoding="utf-8") as file:
        rows = {row["op"]: row for row in csv.DictReader(file)}
    for op in KERNELS.keys() - CALLERS:
        row = rows.get(op, {"op": op, "inputs": "int8:4 int8:4", "outputs": "int8:4", "options": ""})
        own = data_type(refit.read_operator(row))
        for dtype in (*KERNELS[op].types, "uint8", "float16"):
            retyped = row | {
                side: row[side].replace(f"{own}:", f"{dtype}:") for side in ("inputs", "outputs")
            }
            assert trips_of(refit.read_operator(retyped)).kernel in table_for("m33"), (op, dtype)


@pytest.mark.parametrize("name", sorted(measured.ZOO.keys() - {"if", "detector"}))
def test_the_m33_takes_a_little_over_a_cycle_for_each_real_instruction(name):
    count = measured.ZOO[name][1]
    cycles = modelled(zoo.graph_of(name), "mcxn94x", "cpu").latency.cycles
    assert 0.95 * count < cycles < 1.6 * count + 4000


def test_neutrons_fallbacks_cost_what_they_do_on_the_cpu():
    graph = models.around(models.float_island)
    beside, alone = (modelled(graph, "mcxn94x", engine).nodes[2] for engine in ("npu", "cpu"))
    assert (beside.op, beside.unit, beside.ms) == ("FLOOR", "cpu", alone.ms)


def test_an_audio_front_end_has_a_time():
    def layers(b):
        options = bytes(flexbuffers.Dumps({"T": 7, "fft_length": 512}))
        return b.custom("SignalRfft", [b.input((480,), dtype="int16")], shape=(514,), options=options)

    assert 50_000 < modelled(zoo.graph_of(layers), "mcxn94x", "cpu").latency.cycles < 100_000


def test_the_m7_waits_longer_the_further_away_its_data_lies():
    graph = zoo.graph_of(lambda b: b.conv(b.conv(b.input((1, 40, 40, 32)), 64, 1), 64, 3, 4))

    def ms(**places):
        return modelled(graph, "imxrt1170", **places).latency.ms

    assert ms(arena="tcm", weights="ram") < ms(arena="tcm") < ms(arena="ram") < ms(arena="sdram")
    assert ms(arena="ram", weights="ram") < ms(arena="ram")
    assert (ms(), ms(reserve_bytes=200 << 10)) == (ms(arena="tcm"), ms(arena="ram"))


def test_a_model_that_fits_in_the_cache_waits_for_nothing():
    graph = zoo.graph_of("dense")
    near, far = (
        modelled(graph, "imxrt1060", **places) for places in ({"arena": "tcm", "weights": "ram"}, {})
    )
    assert near.latency.ms == far.latency.ms
