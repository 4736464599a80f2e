import pytest

from npuscope.analysis.judge import judge
from npuscope.errors import InputError
from npuscope.estimators.options import Options
from npuscope.estimators.run import estimate_graph
from npuscope.graph.builder import ModelBuilder
from npuscope.graph.load import load_graph
from npuscope.targets.catalog import built_in_targets, get_target
from tests.importers.logs import codes
from tests.support.conversions import converted


def estimate(graph, target, file=None, **options):
    return estimate_graph(graph, get_target(target), Options(compile=False, **options), converted=file)


def ending_in(layer, dtype="int8", side=48, channels=8):
    model = ModelBuilder(dtype=dtype)
    return model.build(layer(model, model.conv(model.input([1, side, side, 8]), channels, 1)))


@pytest.mark.parametrize(
    "target", [each for each in built_in_targets() if each.npu and each.npu.family == "neutron"]
)
def test_an_estimate_names_the_release_that_it_assumes(target):
    profile = estimate(load_graph("sample:kws"), target.id)
    assert any(f"release {profile.settings['neutron_release']} " in each.message for each in profile.warnings)
    assert profile.settings["neutron_release"].startswith("3.")


@pytest.mark.parametrize(
    ("target", "layer", "dtype", "taken"),
    [
        ("imxrt700", lambda model, x: model.transpose(x, [0, 3, 1, 2]), "int8", 1),
        ("imxrt700", lambda model, x: model.op("HARD_SWISH", [x]), "int8", 1),
        ("imxrt700", lambda model, x: model.conv(x, 8, 3), "int16", 2),
        ("mcxn94x", lambda model, x: model.op("TANH", [x]), "int8", 2),
        ("mcxn94x", lambda model, x: model.mul(x, x), "int8", 2),
    ],
)
def test_the_range_covers_the_other_placement_of_a_disputed_operator(target, layer, dtype, taken):
    graph = ending_in(layer, dtype)
    profile, alone = estimate(graph, target), estimate(graph, target, converters="assumed").latency
    other_ms = estimate(graph, target, converted(graph, taken, target=target)).latency.ms
    assert not alone.low_ms < other_ms < alone.high_ms
    assert profile.latency.low_ms < other_ms < profile.latency.high_ms and profile.latency.ms == alone.ms
    assert "placement_disputed" in codes(profile)


def test_a_model_on_which_all_agree_keeps_its_range():
    graph = ending_in(lambda model, x: model.depthwise(x, 3))
    assert estimate(graph, "imxrt700").latency == estimate(graph, "imxrt700", converters="assumed").latency


@pytest.mark.parametrize(("op", "dtype"), [("EXP", "int8"), ("NEG", "int8"), ("SOFTMAX", "uint8")])
def test_a_disputed_operator_with_no_cpu_kernel_never_passes(op, dtype):
    profile = estimate(ending_in(lambda model, x: model.op(op, [x]), dtype), "imxrt700")
    assert profile.runnable is None
    for budget_ms in (None, 1e6):
        assert judge(profile, budget_ms).verdict == "unknown" and op in judge(profile, budget_ms).reason


def test_large_depthwise_layers_widen_the_range_to_the_cpus_time_and_plain_ones_only_have_a_note():
    small, large = (
        ending_in(lambda model, x: model.depthwise(x, 3), side=side, channels=96) for side in (112, 160)
    )
    plain = ending_in(lambda model, x: model.conv(x, 96, 3), side=160, channels=96)
    assert ["converter_limit" in codes(estimate(each, "imx95")) for each in (small, large, plain)] == [
        False,
        True,
        True,
    ]
    assert estimate(large, "imx95").latency.high_ms > estimate(large, "imx95", engine="cpu").latency.ms
    assert estimate(plain, "imx95").latency.high_ms < estimate(plain, "imx95", engine="cpu").latency.ms


def test_the_range_holds_the_mobilenet_that_an_old_converter_left_on_the_cpu(shared):
    profile = estimate(load_graph(shared / "models/rebuilt_mobilenet_v2_320_int8.tflite"), "imx95")
    assert profile.latency.ms < 10 and profile.latency.high_ms > 87.38


def test_a_conversion_of_another_network_with_the_same_float_ends_is_refused():
    def network(name, filters):
        model = ModelBuilder()
        features = model.conv(model.quantize(model.input([1, 8, 8, 4], dtype="float32")), filters, 1)
        return model.build(model.dequantize(model.conv(features, 4, 1, name=name)))

    with pytest.raises(InputError, match="their layers differ"):
        estimate(network("ours", 16), "mcxn94x", converted(network("theirs", 8), 3))
