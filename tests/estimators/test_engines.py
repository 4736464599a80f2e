"""What is particular to each engine's cost model."""

import pytest

from npuscope import ModelBuilder
from npuscope.errors import InputError
from npuscope.graph.load import load_graph
from npuscope.targets.catalog import get_target
from tests.estimators.test_rules import codes, modelled
from tests.graph import zoo
from tests.support import models


def test_threads_shorten_a_convolution_by_less_than_their_count():
    one, four = (modelled(models.convolutions(96, 32), "imx8mp", "cpu", threads=n).latency.ms for n in (1, 4))
    assert one / 4 < four < one / 2


def test_threads_do_not_shorten_a_prelu():
    graph = models.around(lambda builder, x: builder.op("PRELU", [x, builder.random_constant((16,))]), 64)
    one, four = (modelled(graph, "imx8mp", "cpu", threads=n).nodes[1].ms for n in (1, 4))
    assert four == one


def test_an_mcu_takes_twice_as_long_at_half_the_clock_fallbacks_included():
    graph = load_graph("sample:kws")
    full, half = (modelled(graph, "mcxn94x", clock_hz=hz) for hz in (150e6, 75e6))
    assert half.fallbacks
    assert (half.latency.ms, half.latency.cycles) == pytest.approx((2 * full.latency.ms, full.latency.cycles))


def test_an_operator_that_tflite_micro_lacks_has_no_time_on_an_mcu():
    graph = models.around(lambda builder, x: builder.op("GELU", [x]))
    profile = modelled(graph, "imxrt1170")
    assert profile.latency.ms is None
    assert "no kernel for GELU" in profile.warnings[0].message
    assert modelled(graph, "imx8mm").latency.ms


def test_uint8_layers_on_an_mcus_cpu_get_a_warning():
    assert "unsupported_type" in codes(modelled(models.convolutions(dtype="uint8"), "imxrt1170"))


@pytest.mark.parametrize(
    ("chip", "middle", "reason"),
    [
        ("mcxn94x", lambda builder, x: builder.op("TANH", [x]), "Neutron has no TANH operator"),
        (
            "mcxn94x",
            lambda builder, x: builder.mul(x, x),
            "2 operands are computed; the limit on this Neutron is 1",
        ),
        ("imxrt700", lambda builder, x: builder.resize(x, 48), "the scale is 3; it must be 1, 2, 4 or 8"),
        (
            "imxrt700",
            lambda builder, x: builder.conv(x, 16, groups=2),
            "the group count is 2; the limit is 1",
        ),
        (
            "imxrt700",
            lambda builder, x: builder.transpose_conv(x, 8, 4, 4),
            "the stride is 4; the limit is 2",
        ),
        ("imx8mp", lambda builder, x: builder.op("TILE", [x, [1, 1, 1, 1]]), "VIP8000 has no TILE operator"),
    ],
)
def test_a_fallback_gives_its_limit_and_actual_value(chip, middle, reason):
    profile = modelled(models.around(middle), chip)
    assert [(node.id, node.fallback_reason) for node in profile.fallbacks] == [(1, reason)]


def test_a_fallback_costs_its_cpu_time_and_one_more_call():
    graph = models.around(models.float_island)
    split, on_cpu = modelled(graph, "imx95"), modelled(graph, "imx95", "cpu")
    assert [node.unit for node in split.nodes] == ["npu", "cpu", "cpu", "cpu", "npu"]
    assert [node.ms for node in split.nodes[1:4]] == [node.ms for node in on_cpu.nodes[1:4]]
    whole = modelled(models.around(lambda _, x: x), "imx95")
    handoffs = [sum(node.handoff_ms or 0 for node in profile.nodes) for profile in (whole, split)]
    assert handoffs[1] == pytest.approx(2 * handoffs[0], rel=0.05)


def test_a_transposed_convolutions_computed_shape_is_not_taken_for_its_activation():
    builder = ModelBuilder()
    x, shape = builder.input((1, 8, 8, 8)), builder.input((4,), dtype="int32")
    operands = [shape, builder.random_constant((8, 2, 2, 8)), x]
    y = builder.op("TRANSPOSE_CONV", operands, shape=(1, 16, 16, 8), dtype="int8", strideH=2, strideW=2)
    assert modelled(builder.build(y), "imx95").fallbacks == []


def test_one_channel_past_neutrons_lanes_costs_a_whole_further_pass():
    eight, nine, sixteen = (modelled(models.convolutions(64, n, 1), "imxrt700").nodes[0] for n in (8, 9, 16))
    assert nine.ms == pytest.approx(sixteen.ms, rel=0.05)
    assert nine.ms == pytest.approx(2 * eight.ms, rel=0.1)
    assert nine.utilisation < 0.6 * sixteen.utilisation


def test_weights_in_flash_make_a_dense_layer_wait_for_memory():
    builder = ModelBuilder()
    graph = builder.build(builder.dense(builder.input((1, 1024)), 256))
    in_ram, in_flash = (modelled(graph, "imxrt700", weights=place) for place in ("ram", "flash"))
    assert in_flash.nodes[0].bound == "memory"
    assert in_flash.latency.ms > 4 * in_ram.latency.ms
    squeezed = modelled(graph, "imxrt700", reserve_bytes=get_target("imxrt700").memory.ram_bytes - 100_000)
    assert (squeezed.settings["weights"], squeezed.latency.ms) == ("flash", in_flash.latency.ms)


def test_a_smaller_sram_sends_tiles_through_dram():
    graph = models.around(lambda builder, x: builder.add(x, x), 128)
    roomy, tight = (modelled(graph, "imx95", sram_bytes=size).nodes[1] for size in (4 << 20, 64 << 10))
    assert (roomy.bound, tight.bound) == ("compute", "memory")
    assert tight.ms > roomy.ms


def test_the_reserve_comes_off_the_ram_to_the_byte():
    graph = load_graph("sample:kws")
    free = modelled(graph, "mcxn94x").memory
    spare = get_target("mcxn94x").memory.ram_bytes - free.arena_bytes
    assert modelled(graph, "mcxn94x", reserve_bytes=spare).memory.fits
    over = modelled(graph, "mcxn94x", reserve_bytes=spare + 1)
    assert (over.memory.fits, codes(over)) == (False, ["release_assumed", "ram_exceeded"])


def test_a_loop_costs_its_body_for_each_trip_or_gives_a_lower_bound():
    def looped(bound):
        builder = ModelBuilder()
        return modelled(builder.build(zoo.loop(builder, bound=bound)), "imxrt1170")

    assert looped(100).latency.ms == pytest.approx(10 * looped(10).latency.ms, rel=0.05)
    unbounded = looped(None)
    assert (unbounded.latency.ms, unbounded.latency.lower_bound_ms > 0) == (None, True)
    assert "unknown trip count" in unbounded.warnings[0].message


@pytest.mark.parametrize(
    ("chip", "options", "cause"),
    [
        ("imx8mm", {"engine": "npu"}, "has no NPU"),
        ("imx93", {"engine": "tpu"}, "Unknown engine"),
        ("imx93", {"threads": 3}, "1 to 2 threads, not 3"),
        ("imx93", {"sram_bytes": 100}, "between 16 KiB and 64 MiB"),
        ("imx93", {"weights": "flash"}, "only for the Neutron of an MCU"),
        ("mcxn94x", {"sram_bytes": 1 << 20}, "no SRAM of its own"),
        ("mcxn94x", {"weights": "ram"}, "in flash only"),
    ],
)
def test_an_option_that_the_chip_cannot_honour_is_refused(chip, options, cause):
    with pytest.raises(InputError, match=cause):
        modelled(models.convolutions(), chip, **options)
