"""The route through benchmark_model, whose place is taken by a script that replays its output."""

import shlex

import pytest

from npuscope.errors import InputError, ToolError
from tests.importers.logs import NEUTRON, benchmark_log
from tests.support.measuring import neutron_model, quick_run, small_model, warnings_of

TOOL = "/usr/bin/tensorflow-lite-2.19.0/examples/benchmark_model"
KERNELS = (
    "Convolution (NHWC, QC8) IGEMM",
    "Convolution (NHWC, QC8) DWConv",
    "Fully Connected (NC, QS8) GEMM",
)


def install(root, clean_log, layer_log="", *, before=""):
    """`before` is shell code that runs first. Gives a function that lists the flags of each call."""
    calls, clean, layers = (
        shlex.quote(str(root.write(f"/replay/{name}", content)))
        for name, content in (("calls", ""), ("clean", clean_log), ("layers", layer_log))
    )
    script = f"""#!/bin/sh
        test -s model.tflite || exit 9
        echo "$@" >>{calls}
        {before}
        case "$*" in *op_profiling=true*) cat {layers};; *) cat {clean};; esac
    """
    root.write(TOOL, script, executable=True)
    return lambda: [line.split() for line in root.at("/replay/calls").read_text().splitlines()]


def cpu_layers():
    rows = [(kernel, f"Delegate/{kernel}:{number}", 0.4) for number, kernel in enumerate(KERNELS)]
    softmax = small_model().main.operators[3]
    return benchmark_log([*rows, ("SOFTMAX", f"[{softmax.name}]:3", 0.01)], mean_us=1300)


def by_tool(model, **options):
    return quick_run(model, runner="benchmark_model", **options)


def test_a_board_with_no_python_uses_it_and_takes_the_latency_from_the_clean_pass(board):
    board.root.write("/bin/python3", "#!/bin/sh\nexit 127\n", executable=True)
    calls = install(board.root, benchmark_log(()), cpu_layers())

    profile = quick_run(small_model(), device="evk", backend="cpu", threads=2)

    assert (profile.settings["runner"], profile.settings["runtime"]) == ("benchmark_model", "TFLite 2.19.0")
    assert (profile.latency.ms, profile.target, profile.device.image) == (1.0, "imx8mp", "2026 Q1")
    assert [(node.operators, node.ms) for node in profile.nodes] == [
        ([0], 0.4),
        ([1], 0.4),
        ([2], 0.4),
        ([3], 0.01),
    ]
    assert list(warnings_of(profile)) == ["untried_on_hardware"]
    clean, layers = calls()
    assert {"--num_runs=3", "--min_secs=0", "--num_threads=2", "--use_xnnpack=true"} <= set(clean)
    assert ["--enable_op_profiling=true" in flags for flags in (clean, layers)] == [False, True]
    board.wait_until_clean()


def test_a_board_with_neither_says_what_to_install(board):
    board.root.write("/bin/python3", "#!/bin/sh\nexit 127\n", executable=True)
    with pytest.raises(ToolError, match=r"no Python 3\.9 with ctypes, and no benchmark_model"):
        quick_run(small_model(), device="evk")


def test_a_tool_that_never_returns_is_ended_on_the_board(board):
    install(board.root, "", before="sleep 600")
    with pytest.raises(ToolError, match="did not finish in time"):
        by_tool(small_model(), device="evk", timeout=1)
    board.wait_until_clean()


def test_the_first_inference_is_never_among_the_timed_ones(become):
    calls = install(become("imx8mp"), benchmark_log(()))
    by_tool(small_model(), backend="cpu", warmup=0, layers=False)
    assert "--warmup_runs=1" in calls()[0]


@pytest.mark.parametrize(("backend", "mean_ms"), [("npu", 2.52559), ("gpu", 163.347)])
def test_real_logs_of_the_imx8mp_replay(become, shared, backend, mean_ms):
    log = (shared / f"logs/linux/imx8mp_mobilenet_{backend}.log").read_bytes()
    calls = install(become("imx8mp"), log, log)
    profile = by_tool(shared / "models/mobilenet_v1_1.0_224_quant.tflite", backend=backend)
    assert (profile.engine, profile.latency.ms) == (backend, mean_ms)
    assert [(node.unit, node.operators) for node in profile.nodes] == [(backend, list(range(31)))]
    assert any(flag.endswith("/usr/lib/libvx_delegate.so") for flag in calls()[0])


@pytest.mark.parametrize("layers", [True, False])
def test_an_xnnpack_that_took_nothing_is_not_named(become, layers):
    declined = (
        "Though XNNPACK delegate is explicitly applied, the model graph will not be executed by the delegate."
    )
    rows = [(each.op, f"[{each.name}]:{each.index}", 0.25) for each in small_model().main.operators]
    install(become("imx8mp"), benchmark_log((), before=[declined] * (not layers)), benchmark_log(rows))
    profile = by_tool(small_model(), backend="cpu", layers=layers)
    assert (profile.settings["delegate"], "delegate_unused" in warnings_of(profile)) == ("none", True)


def test_an_npus_delegate_that_took_nothing_is_not_named(become):
    counted = "INFO: NeutronDelegate delegate: 0 nodes delegated out of 2 nodes with 0 partitions."
    install(become("imx95"), benchmark_log((), before=[counted]))
    profile = by_tool(neutron_model(), layers=False)
    assert (profile.fell_back, "neutron_mode" in profile.settings) == (True, False)
    assert profile.settings.get("delegate") is None


def test_a_real_failure_gives_its_cause_and_keeps_the_log(become, shared):
    log = (shared / "logs/linux/imx93_deeplab_npu_failed.log").read_text()
    install(become("imx8mp"), log)
    with pytest.raises(ToolError, match="Unsupported vela compiled model") as failure:
        by_tool(small_model())
    assert failure.value.raw_log == log


def test_times_that_follow_a_failed_inference_are_not_believed(become):
    install(become("imx8mp"), benchmark_log((), during="ERROR: Node number 4 failed to invoke.\n"))
    with pytest.raises(ToolError, match="failed to invoke"):
        by_tool(small_model())


def test_a_failed_layer_pass_keeps_the_latency(become):
    install(become("imx8mp"), benchmark_log(()), "Benchmarking failed.\n")
    profile = by_tool(small_model(), backend="cpu")
    assert (profile.latency.ms, profile.nodes) == (1.0, [])
    assert "layer pass failed" in warnings_of(profile)["no_layers"]


def test_neutron_is_in_staging_without_dma_bufs_as_it_is_for_the_probe(become):
    version = "Neutron delegate version: v1.0.0-7399a58e, zerocp enabled."
    install(become("imx95"), benchmark_log((), before=(*NEUTRON, version)))
    profile = by_tool(neutron_model(), layers=False)
    assert (profile.engine, profile.settings["neutron_mode"]) == ("npu", "staging")


def test_a_neutron_crash_is_tried_again_without_zero_copy(become):
    crash = '[ "$NEUTRON_ENABLE_ZERO_COPY" = 0 ] || kill -KILL $$'
    install(become("imx95"), benchmark_log((), before=NEUTRON), before=crash)
    profile = by_tool(neutron_model(), layers=False)
    assert (profile.engine, profile.settings["NEUTRON_ENABLE_ZERO_COPY"]) == ("npu", "0")
    assert "zero_copy_failed" in warnings_of(profile)


def test_inputs_and_options_become_its_flags(become, tmp_path):
    calls = install(become("imx8mp"), benchmark_log(()), before="test -s input-0.bin || exit 9")
    (tmp_path / "a:b,c.bin").write_bytes(bytes(768))
    by_tool(small_model(), inputs=[tmp_path / "a:b,c.bin"], delegate_options={"a": 1, "b": 2}, layers=False)
    wanted = {"--external_delegate_options=a:1;b:2", "--input_layer_shape=1,16,16,3"}
    assert wanted <= set(calls()[0])
    with pytest.raises(InputError, match="would drop the option"):
        by_tool(small_model(), delegate_options={"path": "c:/cache"})
