import inspect
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from npuscope.api.pipelines import run_pipeline
from npuscope.api.running import run
from npuscope.api.runs import history, raw_log
from npuscope.cli.commands import run as run_command
from npuscope.errors import CancelledError, InputError, ToolError
from npuscope.graph.builder import ModelBuilder
from npuscope.graph.reader import read_graph
from npuscope.measure.bench import open_bench
from npuscope.measure.inputs import read_inputs
from npuscope.measure.options import RunOptions
from tests.graph import zoo
from tests.support.measuring import quick_run, small_model, warnings_of
from tests.support.sshd import wait_until
from tests.support.tflite import c_library, compile_library

WRAPPER = """
    void *TfLiteXNNPackDelegateCreate(void *);
    void TfLiteXNNPackDelegateDelete(void *);
    void *tflite_plugin_create_delegate() { return TfLiteXNNPackDelegateCreate(0); }
    void tflite_plugin_destroy_delegate(void *delegate) { TfLiteXNNPackDelegateDelete(delegate); }
"""


def leftovers():
    """The files of runs, and the processes that work in their folders."""
    temp, found = tempfile.gettempdir(), []
    for process in psutil.process_iter(["cwd"]):
        if (process.info["cwd"] or "").startswith(os.path.join(temp, "npuscope-")):
            found.append(process)
    return found + os.listdir(temp)


def test_a_run_gives_latency_memory_and_layers_and_is_saved(cli):
    outcome = cli(
        "run", "sample:kws", "--runs", "12", "--warmup", "2", "--threads", "2", "--name", "mine", "--json"
    )
    profile, latency = outcome.json, outcome.json["latency"]
    assert (profile["type"], profile["target"], profile["engine"]) == ("on_device", "host", "cpu")
    assert len(latency["samples_ms"]) == 12
    assert 0 < latency["p50_ms"] <= latency["p95_ms"] <= latency["p99_ms"] <= max(latency["samples_ms"])
    assert min(latency["init_ms"], latency["first_ms"]) > 0
    assert profile["memory"]["peak_rss_bytes"] > profile["memory"]["arena_bytes"] > 0
    assert profile["settings"].items() >= {"delegate": "xnnpack", "threads": 2, "warmup": 2}.items()
    assert [node["op"] for node in profile["nodes"][:2]] == ["CONV_2D", "DEPTHWISE_CONV_2D"]
    assert cli("show", "mine", "--json").json["id"] == profile["id"]
    assert json.loads(cli("show", "mine", "--raw").out)["npuscope_probe"] == 1
    assert leftovers() == []


def test_live_events_carry_the_samples():
    events = []
    profile = quick_run(small_model(), layers=False, on_event=events.append)
    assert (events[-1]["phase"], events[-1]["done"], events[-1]["total"]) == ("measure", 3, 3)
    assert events[-1]["recent_ms"] == profile.latency.samples_ms
    assert (profile.nodes, warnings_of(profile)) == ([], {})


def test_the_variable_selects_the_c_library_whose_arena_is_measured(monkeypatch):
    monkeypatch.chdir(c_library().parent)
    monkeypatch.setenv("TFLITE_LIBRARY_PATH", c_library().name)
    profile = quick_run(small_model(), delegate="none")
    assert (profile.settings["runtime"], profile.memory.arena_planned) == ("TFLite 2.17.1", False)
    assert profile.memory.arena_bytes >= profile.memory.activation_bytes
    assert [node.hardware_op for node in profile.nodes] == [None] * 4


def test_a_library_that_cannot_be_loaded_is_not_passed_over(monkeypatch):
    monkeypatch.setenv("TFLITE_LIBRARY_PATH", "/absent/libtensorflowlite_c.so")
    with pytest.raises(ToolError, match="Check TFLITE_LIBRARY_PATH"):
        quick_run(small_model())


@pytest.fixture
def python_only(tmp_path, monkeypatch):
    """A board's library that lacks the C API leaves the probe with the Python interpreter."""
    (tmp_path / "usr/lib").mkdir(parents=True)
    (tmp_path / "usr/lib/libtensorflow-lite.so.2").write_bytes(compile_library("int nothing;"))
    monkeypatch.setenv("NPUSCOPE_BOARD_ROOT", str(tmp_path))


@pytest.mark.parametrize("name", ["lstm", "svdf"])
def test_a_recurrent_model_has_layer_times(name):
    graph = read_graph(zoo.model_bytes(name), name)
    (node,) = quick_run(graph).nodes
    assert (node.op, node.operators, node.ms is not None) == (graph.main.operators[0].op, [0], True)


def test_a_real_quantised_lstm_has_layer_times(shared):
    profile = quick_run(shared / "models/micro_speech_lstm.tflite")
    assert (profile.nodes[0].op, profile.nodes[0].ms > 0) == ("UNIDIRECTIONAL_SEQUENCE_LSTM", True)


def test_the_python_interpreter_gives_a_time_and_no_layers(python_only):
    profile = quick_run(small_model())
    assert "Python" in profile.settings["runtime"]
    assert profile.latency.runs == 3
    assert "no profiler" in warnings_of(profile)["no_layers"]


@pytest.mark.parametrize(
    ("runtime", "layers"), [("LiteRT", True), ("LiteRT", False), ("C", True), ("C", False), ("Python", False)]
)
def test_a_run_is_called_xnnpacks_only_if_that_took_a_node(runtime, layers, request, monkeypatch):
    if runtime == "C":
        monkeypatch.setenv("TFLITE_LIBRARY_PATH", str(c_library()))
    elif runtime == "Python":
        request.getfixturevalue("python_only")
    left = quick_run(read_graph(zoo.model_bytes("svdf"), "svdf"), layers=layers)
    taken = quick_run(small_model(), layers=layers)
    assert (left.settings["delegate"], list(warnings_of(left))) == ("none", ["delegate_unused"])
    assert (taken.settings["delegate"], list(warnings_of(taken))) == ("xnnpack", [])


def test_a_real_external_delegate_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("TFLITE_LIBRARY_PATH", str(c_library()))
    path = tmp_path / "lib wrapper.so"
    path.write_bytes(compile_library(WRAPPER))
    profile = quick_run(small_model(), delegate=str(path))
    assert (profile.engine, profile.settings["delegate"], warnings_of(profile)) == ("cpu", "external", {})
    assert "Convolution" in profile.nodes[0].hardware_op


def test_an_operator_that_no_runtime_has_is_named():
    builder = ModelBuilder()
    with pytest.raises(ToolError, match="unresolved custom op: Mystery") as failure:
        quick_run(builder.build(builder.custom("Mystery", [builder.input((1, 4))])))
    assert "\n" not in str(failure.value)


def test_input_files_reach_the_model(tmp_path):
    builder = ModelBuilder(dtype="int32")
    graph = builder.build(builder.op("FLOOR_DIV", [builder.input((2,)), builder.input((2,))]))
    np.save(tmp_path / "ones.npy", np.ones(2, np.int32))
    (tmp_path / "zeros.bin").write_bytes(bytes(8))
    files = [tmp_path / "zeros.bin", tmp_path / "ones.npy"]
    assert quick_run(graph, inputs=files, layers=False).settings["inputs"] == "files"
    with pytest.raises(ToolError, match="Division by 0"):
        quick_run(graph, inputs=files[::-1], layers=False)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (bytes(767), "has 767 bytes"),
        (np.zeros((1, 16, 16, 3), np.uint8), "is uint8"),
        (np.zeros((1, 3, 16, 16), np.int8), r"\[1, 3, 16, 16\]"),
        (np.array([{}]), "not a plain NumPy array"),
    ],
)
def test_an_input_that_does_not_fit_is_refused(tmp_path, content, words):
    path = tmp_path / "input.npy"
    path.write_bytes(content) if isinstance(content, bytes) else np.save(path, content)
    with pytest.raises(InputError, match=words):
        read_inputs([path], small_model())


def test_an_array_gives_the_same_bytes_however_it_was_stored(tmp_path):
    builder = ModelBuilder(dtype="float32")
    graph = builder.build(builder.softmax(builder.input((1, 2, 3))))
    array = np.arange(6, dtype="<f4").reshape(2, 3)
    np.save(tmp_path / "input.npy", np.asfortranarray(array.astype(">f4")))
    assert read_inputs([tmp_path / "input.npy"], graph) == [array.tobytes()]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--backend", "tpu"], "Unknown backend"),
        (["--delegate", "xnpack"], "Unknown delegate"),
        (["--delegate", "./absent.so"], "does not exist"),
        (["--delegate-option", "novalue"], "KEY=VALUE"),
        (["--runs", "0"], "--runs"),
        (["--threads", "-1"], "--threads"),
        (["--timeout", "soon"], "time limit"),
        (["--input", "a", "--input", "b"], "one --input for each"),
        (["--target", "imx95"], "npuscope estimate"),
        (["--device", "evk"], "No device is named"),
    ],
)
def test_bad_flags_are_refused_before_anything_runs(cli, flags, words):
    outcome = cli("run", "sample:kws", *flags)
    assert (outcome.code, outcome.out) == (2, "")
    assert words in outcome.err
    assert len(outcome.err.splitlines()) <= 2


@pytest.mark.parametrize("function", [run, run_pipeline])
def test_every_setting_of_the_python_api_has_a_flag(function):
    only_in_python = {"device_file", "progress", "on_event", "cancel", "run_options"}
    renamed = {"save": "no_save", "delegate_options": "delegate_option"}
    settings = {renamed.get(name, name) for name in inspect.signature(function).parameters}
    assert settings - set(inspect.signature(run_command.run).parameters) <= only_in_python


def test_a_time_limit_is_in_seconds_unless_it_has_a_unit():
    assert [RunOptions(timeout=given).timeout_s for given in (90, "90", "90s", "90000ms")] == [90] * 4


def test_a_model_that_never_returns_is_stopped_and_its_log_is_kept(cli, endless):
    outcome = cli("run", endless, "--timeout", "2")
    assert outcome.code == 3
    assert "did not return within 2 s" in outcome.err
    (failed,) = cli("history", "--json").json["runs"]
    assert "did not return" in cli("show", failed["id"], "--raw").out
    assert leftovers() == []


@pytest.mark.skipif(sys.platform == "win32", reason="sets a POSIX limit")
def test_a_full_temporary_folder_is_a_fault_that_leaves_nothing():
    script = 'ulimit -f 8; exec "$0" -B -m npuscope run sample:kws --no-save'
    finished = subprocess.run(
        ["sh", "-c", script, sys.executable], capture_output=True, text=True, check=False
    )
    assert finished.returncode == 3
    assert "Cannot write to the temporary folder" in finished.stderr
    assert leftovers() == []


def test_cancelling_ends_the_run_and_leaves_nothing(endless):
    cancel = threading.Event()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(quick_run, endless, cancel=cancel)
        wait_until(lambda: len(leftovers()) == 3)
        cancel.set()
        with pytest.raises(CancelledError):
            running.result()
    wait_until(lambda: not leftovers())


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL", "SIGTERM", "SIGHUP"])
def test_nothing_is_left_when_the_command_is_interrupted_or_killed(endless, name):
    command = [sys.executable, "-m", "npuscope", "run", endless]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as child:
        wait_until(lambda: len(leftovers()) == 3)
        # Ctrl-C, `timeout` and a closed terminal reach the whole group.
        child.kill() if name == "SIGKILL" else os.killpg(child.pid, getattr(signal, name))
        error = child.stderr.read()
    if name == "SIGINT":
        (kept,) = history(status="cancelled").runs
        assert (child.returncode, error.splitlines()[-2]) == (3, "error: Cancelled.")
        assert (kept.id in error, raw_log(kept.id).endswith("Cancelled.\n")) == (True, True)
    wait_until(lambda: not leftovers())


def test_a_model_that_the_runtime_refuses_gives_the_cause_and_a_next_step():
    builder = ModelBuilder("custom.tflite")
    model = builder.build(builder.custom("Mine", [builder.input((1, 4))], shape=(1, 4)))
    with pytest.raises(ToolError, match=r"custom op: Mine\. 'npuscope inspect' lists"):
        quick_run(model)


def test_a_second_run_waits_for_the_first():
    steps, graph = [], small_model()
    with ThreadPoolExecutor() as pool:
        with open_bench(graph, None, RunOptions()):
            second = pool.submit(quick_run, graph, layers=False, progress=steps.append)
            wait_until(lambda: steps)
            assert steps == ["Waiting for this machine, which another run is using"]
        assert second.result().latency.runs == 3
