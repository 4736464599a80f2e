"""What holds for every estimate, on every chip and engine."""

import pytest

import npuscope
from npuscope.errors import InputError
from npuscope.estimators.options import Options
from npuscope.estimators.run import estimate_graph
from npuscope.graph.load import load_graph
from npuscope.targets.catalog import built_in_targets, get_target
from tests.support import models
from tests.support.needs import SHARED

ENGINES = [(target.id, engine) for target in built_in_targets() for engine in target.engines]
NPUS = [chip for chip, engine in ENGINES if engine == "npu"]


def modelled(graph, chip, engine=None, **options):
    return estimate_graph(graph, get_target(chip), Options(engine, compile=False, **options))


def codes(profile):
    return [warning.code for warning in profile.warnings]


def assert_sound(profile, graph):
    assert sorted(index for node in profile.nodes for index in node.operators) == list(
        range(len(graph.main.operators))
    )
    assert all(node.parent is None for node in profile.nodes)
    assert all(node.fallback_reason for node in profile.fallbacks)
    latency = profile.latency
    if latency.ms is None:
        assert (latency.low_ms, latency.high_ms, latency.cycles) == (None, None, None)
        assert "unknown_cost" in codes(profile)
    else:
        assert sum(node.ms for node in profile.nodes) == pytest.approx(latency.ms)
        assert 0 < latency.low_ms < latency.ms < latency.high_ms


@pytest.mark.parametrize(("chip", "engine"), ENGINES)
def test_nodes_cover_each_operator_once_and_add_up_to_the_total(chip, engine):
    graph = load_graph("sample:resnet8")
    profile = modelled(graph, chip, engine)
    assert_sound(profile, graph)
    assert (profile.type, profile.target, profile.engine) == ("simulated", chip, engine)
    first = profile.nodes[0]
    assert (first.op, first.macs, first.input_shapes[0]) == ("CONV_2D", 32 * 32 * 16 * 27, [1, 32, 32, 3])
    assert first.cycles > 0
    assert first.live_bytes >= 32 * 32 * (3 + 16)


@pytest.mark.parametrize(("chip", "engine"), ENGINES)
def test_more_work_takes_longer_and_no_engine_beats_its_peak_rate(chip, engine):
    small, large = (modelled(models.convolutions(size, 64), chip, engine) for size in (32, 64))
    assert 1.5 * small.latency.ms < large.latency.ms < 6 * small.latency.ms
    peak = getattr(get_target(chip).engines[engine], "macs_per_cycle", 16)
    assert large.latency.cycles >= sum(node.macs for node in large.nodes) / peak


@pytest.mark.parametrize(("chip", "engine"), ENGINES)
def test_the_weights_values_do_not_move_a_modelled_estimate(chip, engine):
    one, other = (modelled(models.convolutions(seed=seed), chip, engine) for seed in (1, 2))
    assert one.model.sha256 != other.model.sha256
    assert one.latency == other.latency


@pytest.mark.parametrize(("chip", "engine"), ENGINES)
def test_a_custom_operator_makes_the_total_unknown_with_a_lower_bound(chip, engine):
    graph = models.around(models.custom)
    profile = modelled(graph, chip, engine)
    assert_sound(profile, graph)
    assert (profile.latency.ms, profile.nodes[1].ms, profile.nodes[1].unit) == (None, None, "cpu")
    assert profile.latency.lower_bound_ms >= profile.nodes[0].ms + profile.nodes[2].ms


@pytest.mark.parametrize("chip", sorted(set(NPUS) - {"imx8mp"}))
def test_a_float_model_on_an_npu_gets_its_cpu_time_and_a_warning(chip):
    graph = models.convolutions(dtype="float32")
    profile = npuscope.estimate(graph, chip, save=False)
    assert (profile.engine, codes(profile)[0]) == ("cpu", "float_model")
    assert profile.latency.ms == modelled(graph, chip, "cpu").latency.ms


@pytest.mark.parametrize(
    ("derived", "measured", "engine"), [("imx943", "imx93", "cpu"), ("imx8mq", "imx8mp", "gpu")]
)
def test_a_chip_with_no_measurements_says_so(derived, measured, engine):
    graph = models.convolutions()
    assert "no_measurements" in codes(modelled(graph, derived, engine))
    assert "no_measurements" not in codes(modelled(graph, measured, engine))


def test_fallbacks_widen_the_range():
    plain, split = (
        modelled(models.around(middle, 64), "imx93") for middle in (lambda _, x: x, models.float_island)
    )
    assert split.latency.high_ms / split.latency.ms > plain.latency.high_ms / plain.latency.ms


@pytest.mark.parametrize("name", sorted(path.name for path in SHARED.glob("models/*.tflite")) or ["absent"])
def test_each_real_model_is_estimated_soundly_or_refused_as_compiled(shared, name):
    graph = load_graph(shared / "models" / name)
    if graph.compilation:
        with pytest.raises(InputError, match="Give the original"):
            modelled(graph, "imx93")
        return
    for chip, engine in ENGINES:
        assert_sound(modelled(graph, chip, engine), graph)
