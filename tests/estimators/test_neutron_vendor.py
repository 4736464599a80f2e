import pytest
from pytest import approx

import npuscope
from npuscope.errors import InputError
from npuscope.estimators.options import Options
from npuscope.estimators.run import estimate_graph
from npuscope.graph.builder import ModelBuilder
from npuscope.graph.load import load_graph
from npuscope.targets.catalog import get_target
from tests.importers.logs import DROPPED, codes, compiled_model, compiler_log, small_model
from tests.support.neutron_compiler import install_compiler  # noqa: F401

# ruff: noqa: F811

MODEL, CONVERTED = small_model(), compiled_model().data


def estimate(graph=MODEL, target="mcxn94x", **options):
    profile = estimate_graph(graph, get_target(target), Options(**options))
    assert sorted(n for node in profile.nodes for n in node.operators) == list(
        range(len(graph.main.operators))
    )
    assert sum(node.ms for node in profile.nodes) == approx(profile.latency.ms)
    return profile


def npu_cycles(nodes, target="mcxn94x"):
    """The compiler's cycles that lie behind the nodes."""
    npu = get_target(target).npu
    ms = sum(node.ms - (node.handoff_ms or 0) for node in nodes if node.unit == "npu")
    return ms * npu.clock_hz / 1e3 / max(npu.coefficients["compiler_slowdown"].value, 1)


def with_only_the_convolution_converted():
    model = ModelBuilder()
    features = model.custom("NeutronGraph", [model.input([1, 8, 8, 3])], shape=[1, 8, 8, 4], name="features")
    return model.build(model.softmax(model.dense(features, 5, name="logits"), name="scores")).data


def test_the_estimate_is_the_compilers_cycles_and_memory_with_our_cpu_cost(install_compiler):
    install_compiler(compiler_log(), CONVERTED)
    profile = estimate()
    assert 2222 < profile.memory.arena_bytes < 2222 + 2048  # the interpreter's own records come on top
    assert (profile.latency.basis, profile.latency.scope) == ("vendor", "whole")
    assert npu_cycles(profile.nodes) == approx(5000)
    assert profile.nodes[2].ms == approx(estimate(engine="cpu").nodes[2].ms)
    assert profile.nodes[2].fallback_reason and profile.latency.low_ms < profile.latency.ms
    assert (profile.settings["neutron_compiler"], profile.raw_log) == ("3.2.2", compiler_log())
    assert {"conversion_ratio", "untried_on_hardware"} <= set(codes(profile))


@pytest.mark.parametrize("target", ["mcxn54x", "mcxn94x", "imxrt700", "imx943", "imx95", "imx952"])
def test_no_estimate_is_below_the_compilers_own_figure(install_compiler, target):
    install_compiler(compiler_log({"subgraph_007": 900_000}), CONVERTED)
    latency = estimate(target=target).latency
    assert latency.basis == "vendor" and latency.ms > 900_000 / get_target(target).npu.clock_hz * 1e3


@pytest.mark.parametrize("options", [{"vendor_tools": False}, {"compile": False}, {"engine": "cpu"}])
def test_the_compiler_is_not_run_where_it_is_unwanted_or_cannot_help(install_compiler, options):
    installed = install_compiler(compiler_log(), CONVERTED)
    assert (estimate(**options).latency.basis, installed.calls) == ("modelled", [])


@pytest.mark.parametrize(
    ("target", "options", "flags"),
    [
        ("imxrt700", {}, ""),
        ("imxrt700", {"weights": "flash"}, "--fetch-constants-to-sram "),
        ("imxrt700", {"reserve": "7678KiB"}, "--fetch-constants-to-sram "),
        ("imxrt700", {"compiler_flags": "--use-sequencer"}, "--use-sequencer "),
        (
            "imxrt700",
            {"weights": "flash", "compiler_flags": ["--fetch-constants-to-sram"]},
            "--fetch-constants-to-sram ",
        ),
        ("mcxn94x", {"weights": "flash"}, ""),
        ("imx95", {"compiler_flags": "--optimization-level 'OOpt'"}, "--optimization-level OOpt "),
    ],
)
def test_the_compiler_gets_the_flag_for_weights_in_flash_and_the_users_own(
    install_compiler, target, options, flags
):
    installed = install_compiler(compiler_log(), CONVERTED)
    profile = npuscope.estimate(MODEL, target, save=False, **options)
    assert installed.calls[0].endswith(f"--target {target} {flags}--dump-statistics-file")
    assert (profile.latency.basis, profile.settings.get("compiler_flags", "")) == ("vendor", flags.strip())


@pytest.mark.parametrize(
    ("target", "options", "cause"),
    [
        ("imxrt700", {"weights": "flash", "compiler_flags": "--use-sequencer"}, "cannot combine"),
        (
            "imxrt700",
            {"weights": "ram", "compiler_flags": "--fetch-constants-to-sram"},
            "is for weights in flash",
        ),
        ("imxrt700", {"compiler_flags": "--target=imx95"}, "Leave out --target"),
        ("imxrt700", {"compiler_flags": "--verbose 'open"}, "No closing quotation"),
        ("imx93", {"compiler_flags": "--verbose"}, "does not run"),
    ],
)
def test_flags_that_cannot_apply_are_refused(target, options, cause):
    with pytest.raises(InputError, match=cause):
        npuscope.estimate(MODEL, target, save=False, **options)


def test_flags_with_no_compiler_are_not_dropped_silently(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "compiler_unused" in codes(estimate(compiler_flags=("--verbose",)))


def test_each_graph_keeps_its_own_cycles_and_added_operators_are_costed(install_compiler):
    model = ModelBuilder()
    image = model.op(
        "PAD", [model.input([1, 8, 8, 3]), model.constant([[0, 0]] * 3 + [[0, 1]])], name="input/pad"
    )
    features = model.custom("NeutronGraph", [image], options=b"one\0", name="features")
    logits = model.custom("NeutronGraph", [features], shape=[1, 5], options=b"two\0", name="logits")
    install_compiler(
        compiler_log({"one": 1000, "two": 70_000}), model.build(model.softmax(logits, name="scores")).data
    )
    conv, dense, _, pad = estimate().nodes
    assert (npu_cycles([conv]), npu_cycles([dense])) == approx((1000, 70_000))
    assert (pad.op, pad.unit, pad.operators) == ("PAD", "cpu", []) and pad.ms > 0


def test_what_a_dropped_graph_held_is_costed_on_the_cpu(install_compiler):
    install_compiler(
        compiler_log(converted=1, total=3, middle=DROPPED), with_only_the_convolution_converted()
    )
    profile = estimate()
    assert ([node.unit for node in profile.nodes], codes(profile)[0]) == (
        ["npu", "cpu", "cpu"],
        "graph_dropped",
    )
    assert profile.nodes[1].ms == approx(estimate(engine="cpu").nodes[1].ms)


@pytest.mark.parametrize(
    "written", [None, b"junk", CONVERTED, MODEL.data], ids=["none", "junk", "other", "input"]
)
@pytest.mark.parametrize("warning", [DROPPED, ""], ids=["dropped", "low-ratio"])
def test_a_poor_conversion_that_no_file_explains_costs_as_much_as_the_cpu(install_compiler, written, warning):
    install_compiler(compiler_log(converted=2, total=40, middle=warning), written)
    profile = estimate()
    assert (profile.latency.ms, profile.latency.basis) == (
        approx(estimate(engine="cpu").latency.ms),
        "modelled",
    )
    assert {"low_conversion", "placement_unknown"} <= set(codes(profile))


def test_a_dropped_graph_in_an_unreadable_log_costs_as_much_as_the_cpu(install_compiler):
    install_compiler(DROPPED)
    assert estimate().latency.ms == approx(estimate(engine="cpu").latency.ms)


def test_with_no_file_a_conversion_like_ours_still_gives_its_cycles(install_compiler):
    install_compiler(compiler_log())
    profile = estimate()
    assert (npu_cycles(profile.nodes), profile.nodes[2].unit) == (approx(5000), "cpu")
    assert "placement_modelled" in codes(profile)


@pytest.mark.parametrize(
    ("log", "status", "code"),
    [
        (compiler_log(), 1, "compiler_failed"),
        (compiler_log()[:300], 0, "compiler_failed"),
        (compiler_log({}), 0, "no_cycles"),
        (compiler_log({"subgraph_007": 20}), 0, "compiler_implausible"),
        (compiler_log(converted=90, total=100), 0, "placement_unknown"),
    ],
)
def test_a_figure_that_cannot_be_trusted_gives_way_to_the_model(install_compiler, log, status, code):
    install_compiler(log, CONVERTED, status=status)
    profile = estimate()
    assert (profile.latency.basis, profile.latency.ms) == (
        "modelled",
        estimate(vendor_tools=False).latency.ms,
    )
    assert code in codes(profile)


@pytest.mark.parametrize(
    ("log", "name", "cycles", "arena"),
    [
        ("kws", "kws_ref_model", 467002, 17984),
        ("resnet8", "pretrainedResnet_quant", 851115, 53264),
        ("ad", "ad01_int8", 70691, 1536),
    ],
)
def test_real_logs_and_converted_files(install_compiler, shared, log, name, cycles, arena):
    install_compiler(
        (shared / "logs/neutron" / f"neutron-3.2.2_mcxn94x_{log}.log").read_bytes(),
        (shared / "models" / f"{name}_neutron_mcxn.tflite").read_bytes(),
    )
    profile = estimate(load_graph(shared / "models" / f"{name}.tflite"))
    assert npu_cycles(profile.nodes) == approx(cycles)
    assert arena < profile.memory.arena_bytes < arena + 2048
    assert "placement_modelled" not in codes(profile)


def test_the_real_log_of_a_dropped_graph_never_gives_its_tiny_figure(install_compiler, shared):
    (log,) = shared.glob("logs/neutron/*deextracted*")
    install_compiler(log.read_bytes(), (shared / "models/yolov8n-int8_neutron_imx95.tflite").read_bytes())
    profile = estimate(load_graph(shared / "models/yolov8n-int8.tflite"), "imx95")
    assert profile.latency.ms > 100 and "graph_dropped" in codes(profile)
