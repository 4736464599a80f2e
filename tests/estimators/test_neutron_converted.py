import json
import re

import pytest
from pytest import approx

import npuscope
from npuscope.errors import InputError, ToolError
from npuscope.estimators.options import Options
from npuscope.estimators.run import estimate_graph
from npuscope.graph.builder import ModelBuilder
from npuscope.graph.load import load_graph
from npuscope.packaging.build import settle
from npuscope.progress import quiet
from npuscope.targets.catalog import get_target
from tests.importers.logs import compiled_model, compiler_log, small_model
from tests.support.conversions import converted
from tests.support.neutron_compiler import install_compiler  # noqa: F401

# ruff: noqa: F811

MODEL = small_model()


def estimate(file, graph=MODEL, target="mcxn94x", **options):
    return estimate_graph(graph, get_target(target), Options(**options), converted=file)


def test_the_placement_and_sizes_are_those_of_the_file():
    file = converted(MODEL, 1, scratch_bytes=50_000, weights_bytes=300_000)
    profile = estimate(file)
    assert [node.unit for node in profile.nodes] == ["npu", "cpu", "cpu"]
    assert profile.nodes[1].ms == approx(estimate(None, engine="cpu").nodes[1].ms)
    assert 50_000 < profile.memory.arena_bytes < 53_000
    assert profile.memory.flash_bytes == profile.memory.code_bytes + file.size_bytes
    assert [each.code for each in profile.warnings] == ["converted_file"]
    assert "3.1.1" in profile.warnings[0].message


def test_a_file_that_outgrows_the_chip_does_not_fit_though_its_original_would():
    assert estimate(None).memory.fits
    assert not estimate(converted(MODEL, 2, scratch_bytes=500_000)).memory.fits


def test_an_operator_that_the_file_leaves_to_the_cpu_needs_a_kernel():
    model = ModelBuilder()
    graph = model.build(model.op("NEG", [model.conv(model.conv(model.input([1, 8, 8, 8]), 8, 1), 8, 1)]))
    whole, split = (
        estimate(converted(graph, taken, target="imxrt700"), graph, "imxrt700") for taken in (3, 2)
    )
    assert (whole.runnable, split.runnable) == (True, False)
    assert "NEG (node 2)" in split.warnings[0].message


@pytest.mark.parametrize(
    ("file", "target", "options", "cause"),
    [
        (converted(small_model(size=16), 2), "mcxn94x", {}, "its input is 1x16x16x3"),
        (converted(small_model(classes=7), 2), "mcxn94x", {}, "its output is 1x7"),
        (compiled_model(), "mcxn94x", {}, "'logits' is quantised differently"),
        (converted(MODEL, 2), "imxrt700", {}, "for mcxn94x, so it cannot run on the i.MX RT700"),
        (converted(MODEL, 2), "imxrt1170", {}, "cannot run on the i.MX RT1170"),
        (converted(MODEL, 2, target=None), "imx93", {}, "cannot run on the i.MX 93"),
        (converted(MODEL, 2), "mcxn94x", {"engine": "cpu"}, "needs the NPU"),
        (converted(MODEL, 2), "mcxn94x", {"compiler_flags": ("--verbose",)}, "does not run"),
        (MODEL, "mcxn94x", {}, "has no NeutronGraph"),
    ],
)
def test_a_conversion_of_another_model_or_for_another_chip_is_refused(file, target, options, cause):
    with pytest.raises(InputError, match=cause):
        estimate(file, target=target, **options)


def test_the_command_takes_the_file_and_says_how_when_given_it_alone(cli, tmp_path):
    original, file = tmp_path / "small.tflite", tmp_path / "small_npu.tflite"
    original.write_bytes(MODEL.data)
    file.write_bytes(converted(MODEL, 1).data)
    result = cli("estimate", original, "-t", "mcxn946", "--converted", file, "--json", "--no-save")
    assert [node["unit"] for node in json.loads(result.out)["nodes"]] == ["npu", "cpu", "cpu"]
    with pytest.raises(InputError, match=r"--target mcxn94x --converted small_npu\.tflite"):
        npuscope.estimate(file, "mcxn94x")


def test_the_findings_gain_no_more_than_what_they_remove_costs():
    model = ModelBuilder()
    features = model.conv(model.conv(model.input([1, 32, 32, 8]), 8, 3), 8, 3)
    graph = model.build(model.dequantize(features))
    profile = npuscope.estimate(graph, "mcxn94x", converted=converted(graph, 1), save=False)
    gains = {tuple(finding.nodes): finding.gain_ms for finding in profile.findings}
    assert gains[2,] == approx(profile.nodes[2].ms, rel=0.05)
    assert any(
        "Another release of the converter may take CONV_2D" in each.message for each in profile.findings
    )


def pairs(shared):
    for path in sorted(shared.glob("models/*_neutron_*.tflite")):
        name, target = re.fullmatch(r"(.*)_neutron_(\w+)", path.stem).groups()
        yield load_graph(path.with_stem(name)), load_graph(path), target


def test_every_real_conversion_is_taken_and_lies_within_what_was_modelled(shared):
    every = list(pairs(shared))
    assert len(every) >= 13
    for graph, file, target in every:
        real, modelled = estimate(file, graph, target), estimate(None, graph, target, compile=False)
        on_cpu = [operator for operator in file.main.operators if operator.op != "NeutronGraph"]
        assert (len(real.fallbacks), real.runnable) == (len(on_cpu), True), file.name
        assert modelled.latency.low_ms < real.latency.ms < modelled.latency.high_ms, file.name
        assert real.memory.arena_bytes <= modelled.memory.arena_bytes, file.name
        assert real.memory.flash_bytes <= (modelled.memory.flash_bytes or file.size_bytes), file.name
        for other, _, _ in every:
            if other.sha256 != graph.sha256:
                with pytest.raises(InputError, match="is not a conversion of"):
                    estimate(file, other, target)


def test_the_arena_of_a_real_conversion_is_just_above_what_the_board_used(shared):
    name = "models/mobilenet_v1_0.25_128_quant_int8"
    graph, file = (load_graph(shared / f"{name}{suffix}.tflite") for suffix in ("", "_neutron_rt700"))
    assert (
        0 < estimate(file, graph, "imxrt700").memory.arena_bytes - 149_184 < 1024
    )  # as NXP's example prints


def test_a_real_vela_file_is_refused_with_what_to_do(shared):
    graph, file = (load_graph(shared / f"models/person_detect{suffix}.tflite") for suffix in ("", "_vela"))
    with pytest.raises(InputError, match="npuscope runs Vela itself"):
        estimate(file, graph, "imx93")


def build(file, target="mcxn94x", **options):
    return settle(MODEL, get_target(target), Options(**options), file, MODEL.name, quiet)


def test_with_no_conversion_there_is_the_command_and_every_kernel_that_may_be_needed():
    options = {"target": "imxrt700", "weights": "flash", "vendor_tools": False}
    assert estimate(None, **options).memory.kernels == ["SOFTMAX"]
    with pytest.raises(ToolError, match="runs only a converted model") as error:
        build(None, **options)
    assert str(error.value).endswith(
        " --input small.tflite --output small_neutron.tflite --target imxrt700 --fetch-constants-to-sram"
    )


def test_a_package_takes_the_users_file_before_the_compilers(install_compiler):
    by_compiler, by_user = converted(MODEL, 2), converted(MODEL, 1)
    install_compiler(compiler_log(), by_compiler.data)
    compiled, given = build(None), build(by_user)
    assert (compiled.shipped.data, given.shipped.data) == (by_compiler.data, by_user.data)
    assert given.profile.memory.kernels == ["FULLY_CONNECTED", "SOFTMAX"]
    assert compiled.profile.memory.flash_bytes - compiled.profile.memory.code_bytes == by_compiler.size_bytes
