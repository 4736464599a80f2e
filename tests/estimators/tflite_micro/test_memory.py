"""The arena and the flash that a model needs on an MCU, against the chip's."""

from statistics import median

import pytest

import npuscope
from npuscope.errors import InputError
from npuscope.estimators.tflite_micro import arena
from npuscope.estimators.tflite_micro.kernels import KERNELS, VARIANTS, code_bytes
from npuscope.graph.arena import plan_arena
from npuscope.importers.target_facts import apply_target
from npuscope.targets.catalog import get_target
from tests.estimators.test_rules import codes, modelled
from tests.estimators.tflite_micro import measured
from tests.graph import zoo


def needing(kib):
    """A model whose arena is a little over this size."""
    return zoo.graph_of(lambda b: b.op("RELU", [b.input((1, kib, 32, 16))]))


def weighing(kib):
    return zoo.graph_of(lambda b: b.dense(b.input((1, 1024 * 64)), kib // 64))


def verdict(graph, chip, **options):
    return npuscope.advise(graph, chip, engine="cpu", **options).verdict


@pytest.mark.parametrize("name", measured.ZOO)
def test_the_arena_is_the_smallest_that_starts(name):
    assert 0 <= modelled(zoo.graph_of(name), "imxrt1060").memory.arena_bytes - measured.ZOO[name][0] <= 64


def test_a_transposed_convolution_needs_only_cmsis_nns_scratch():
    graph = zoo.graph_of(lambda b: b.transpose_conv(b.input((1, 80, 80, 32)), 8))
    memory = modelled(graph, "imxrt1060").memory
    assert 400 << 10 < memory.activation_bytes < memory.arena_bytes < 403 << 10


def test_no_measured_arena_is_larger_than_ours():
    spare = [
        arena.starting_bytes(graph, arena.plan(graph).head_bytes) - int(row["min_arena_bytes"])
        for graph, row in measured.small_models() + measured.real_models()
        if row["min_arena_bytes"]
    ]
    assert len(spare) > 700
    assert (min(spare), median(spare)) == (0, 0) and max(spare) < 1024


def test_neither_arena_nor_file_is_under_that_of_a_real_conversion(shared):
    paths = [*shared.glob("models/*_neutron_mcxn.tflite"), *shared.glob("models/*_neutron_rt700.tflite")]
    assert len(paths) >= 12
    for path in paths:
        name, chip = path.stem.split("_neutron_")
        converted = measured.model(path.name)
        memory = modelled(measured.model(f"{name}.tflite"), chip).memory
        assert memory.arena_bytes >= arena.starting_bytes(converted, plan_arena(converted).head_bytes), (
            path.name
        )
        assert 1 <= (memory.flash_bytes - memory.code_bytes) / converted.size_bytes < 1.35, path.name


def test_code_sizes_are_those_measured():
    rows = measured.rows("code_size.csv")
    for row in rows:
        if row["kind"] in ("model", "model_int8_only"):
            operators = measured.model(row["name"]).main.operators
            found = code_bytes(operators, typed=row["kind"] != "model")
            assert 1 <= found / int(row["flash_bytes"]) < 1.1, row["name"]
    added = {row["registration"]: int(row["added_bytes"]) for row in rows if row["kind"] == "operator"}
    assert KERNELS.keys() == {row["name"] for row in rows if row["kind"] == "operator"}
    for op, variants in VARIANTS.items():
        assert variants.code_alone_bytes == {
            end: added[f"Register_{op}_{end}"] for end in variants.code_alone_bytes
        }


def test_flash_holds_the_model_and_only_the_kernels_that_run_on_the_cpu():
    graph = zoo.graph_of("conv")
    cpu, npu = (modelled(graph, "mcxn94x", engine).memory for engine in ("cpu", "npu"))
    assert (cpu.code_bytes, cpu.flash_bytes) == (54_988, 54_988 + graph.size_bytes)
    assert npu.code_bytes == 20_396 + get_target("mcxn94x").npu.code_bytes
    assert modelled(graph, "imx93").memory.code_bytes is None


@pytest.mark.parametrize(
    ("chip", "block_kib"),
    [
        ("mcxn546", 256),
        ("mcxn946", 256),
        ("mcxn947", 416),
        ("imxrt1060", 768),
        ("imxrt1170", 1280),
        ("imxrt700", 5632),
    ],
)
def test_the_arena_must_fit_in_one_block_and_leave_room(chip, block_kib):
    profiles = [modelled(needing(block_kib - spare), chip, "cpu") for spare in (33, 31, 0)]
    assert profiles[0].memory.ram_limit_bytes == block_kib << 10
    assert [profile.memory.fits for profile in profiles] == [True, True, False]
    found = [[code for code in codes(profile) if code.startswith("ram_")] for profile in profiles]
    assert found == [[], ["ram_tight"], ["ram_exceeded"]]


def test_a_measured_arena_must_fit_in_one_block_too():
    profile = modelled(needing(450), "imxrt1170")
    apply_target(profile, get_target("mcxn94x"))
    assert (profile.memory.ram_limit_bytes, profile.memory.fits) == (416 << 10, False)


def test_a_reserve_replaces_the_margin_and_may_lie_in_another_block():
    graph = needing(400)
    verdicts = [verdict(graph, "mcxn94x", reserve=each) for each in (None, 0, "8KiB", "64KiB", "128KiB")]
    assert verdicts == ["close", "pass", "pass", "close", "fail"]


def test_the_code_and_the_application_need_flash_too():
    assert [verdict(weighing(kib), "mcxn946") for kib in (896, 960, 1024)] == ["pass", "close", "fail"]
    assert verdict(weighing(1024), "mcxn947") == "pass"


def test_ram_that_a_users_file_states_is_one_block(home):
    (home / "targets").mkdir()
    for name, memory in (("large", "ram_bytes = 614_400"), ("flashy", "flash_bytes = 4_194_304")):
        (home / "targets" / f"{name}.toml").write_text(f'based_on = "mcxn94x"\n[memory]\n{memory}\n')
    limits = [modelled(needing(1), name).memory.ram_limit_bytes for name in ("large", "flashy")]
    assert limits == [614_400, 416 << 10]


def test_a_stated_place_for_the_arena_sets_its_limit(cli, tmp_path):
    path = tmp_path / "model.tflite"
    path.write_bytes(needing(1500).data)
    default, stated = (
        cli("estimate", path, "-t", "imxrt1170", "--json", *more).json for more in ([], ["--arena", "sdram"])
    )
    assert (default["memory"]["fits"], stated["memory"]["fits"]) == (False, True)
    assert "--arena sdram" in default["warnings"][-1]["message"]
    assert default["latency"]["ms"] == stated["latency"]["ms"]
    assert [verdict(needing(kib), "imxrt1170", arena="tcm") for kib in (200, 300)] == ["pass", "fail"]


def test_weights_in_ram_count_against_it():
    assert [verdict(weighing(768), "imxrt1060", weights=each) for each in ("flash", "ram")] == [
        "pass",
        "fail",
    ]


@pytest.mark.parametrize(
    ("chip", "place", "words"),
    [
        ("mcxn94x", "tcm", "has no TCM"),
        ("imx93", "ram", "only on an MCU"),
        ("imxrt1170", "dram", "Unknown place"),
    ],
)
def test_a_place_that_the_chip_lacks_is_an_error(chip, place, words):
    with pytest.raises(InputError, match=words):
        modelled(needing(1), chip, arena=place)
