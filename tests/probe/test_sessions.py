import threading
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from npuscope.graph.builder import ModelBuilder
from npuscope.graph.reader import read_graph
from npuscope.probe.delegates import Delegate
from npuscope.probe.errors import ProbeError
from npuscope.probe.passes import Extent, typical_events
from npuscope.probe.runtimes import open_session
from npuscope.probe.session import Event
from tests.graph import zoo
from tests.support.measuring import small_model
from tests.support.tflite import c_library, compile_library

XNNPACK, NONE = Delegate("xnnpack", "cpu", None, {}), Delegate("none", "cpu", None, {})


@pytest.fixture(params=["LiteRT", "C library", "Python"])
def opened(request, tmp_path):
    library = str(c_library()) if request.param == "C library" else None

    def open_(graph, delegate=XNNPACK, threads=1):
        path = tmp_path / "model.tflite"
        if not path.exists():
            path.write_bytes(graph.data)
        python = request.param == "Python"
        return open_session(
            str(path), delegate, library=library, threads=threads, profile=True, python=python
        )

    return open_


def difference_model():
    """The names are out of alphabetical order, which is the order of a signature."""
    builder = ModelBuilder(dtype="float32")
    z, a = builder.input((1, 3), name="z"), builder.input((1, 3), name="a")
    return builder.build(builder.op("SUB", [z, a], name="y"), builder.add(z, a, name="b"))


def test_tensors_are_in_the_order_of_the_main_subgraph(opened):
    with opened(difference_model()) as session:
        session.write(0, np.array([[5, 6, 7]], np.float32))
        np.frombuffer(session.input_view(1), np.float32)[:] = 1
        session.invoke()
        assert [info.name for info in session.inputs] == ["z", "a"]
        assert np.frombuffer(session.read(0), np.float32).tolist() == [4, 5, 6]
        assert np.frombuffer(session.read(1), np.float32).tolist() == [6, 7, 8]


def test_a_tensor_is_described_as_the_model_has_it(opened):
    with opened(small_model()) as session:
        assert session.inputs == [("input", "int8", (1, 16, 16, 3), 768)]


def test_seeded_inputs_depend_on_the_seed_alone(opened):
    with opened(difference_model()) as session:
        seen = []
        for seed in (1, 2, 1):
            session.fill(seed)
            seen.append(np.frombuffer(session.input_view(0), np.float32).tolist())
    assert seen[0] == seen[2] != seen[1]
    assert seen[0][0] == pytest.approx(0.134364244)


def test_an_lstm_keeps_its_state_from_one_inference_to_the_next(opened):
    graph = read_graph(zoo.model_bytes("lstm"), "lstm")
    reference = Interpreter(model_content=graph.data)
    reference.allocate_tensors()
    ones = np.ones(graph.main.inputs[0].shape, np.float32)
    with opened(graph) as session:
        for _ in range(2):
            session.write(0, ones)
            session.invoke()
            reference.set_tensor(graph.main.inputs[0].index, ones)
            reference.invoke()
            expected = reference.get_tensor(graph.main.outputs[0].index).ravel()
            assert np.frombuffer(session.read(0), np.float32) == pytest.approx(expected, abs=1e-5)


def test_an_input_of_the_wrong_size_is_refused(opened):
    with opened(difference_model()) as session, pytest.raises(ProbeError, match="takes 12 bytes"):
        session.write(0, b"abc")


def test_sessions_on_several_threads_keep_their_own_tensors(opened):
    results = {}

    def work(session, value):
        with session:
            session.write(0, np.full((1, 3), value, np.float32))
            session.write(1, np.zeros((1, 3), np.float32))
            for _ in range(200):
                session.invoke()
            results[value] = np.frombuffer(session.read(0), np.float32)[0]

    threads = [threading.Thread(target=work, args=(opened(difference_model()), value)) for value in (1, 2, 3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {1: 1, 2: 2, 3: 3}


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="counts threads through /proc")
def test_the_thread_count_reaches_the_runtime(opened):
    before = {task.name for task in Path("/proc/self/task").iterdir()}
    with opened(small_model(), threads=4) as session:
        session.invoke()
        assert len({task.name for task in Path("/proc/self/task").iterdir()} - before) >= 3


def test_no_delegate_runs_each_operator_by_itself(opened):
    with opened(small_model(), NONE) as session:
        expected = (
            ["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "SOFTMAX"] if session.can_profile else []
        )
        assert [event.name for event in session.profiled_invoke()] == expected


def test_no_delegate_holds_even_in_a_library_that_applies_xnnpack_unasked(tmp_path):
    source = """
        void *TfLiteXNNPackDelegateCreate(void *);
        void TfLiteInterpreterOptionsAddDelegate(void *, void *);
        void TfLiteInterpreterOptionsSetNumThreads(void *options, int threads) {
          TfLiteInterpreterOptionsAddDelegate(options, TfLiteXNNPackDelegateCreate(0));
        }
    """
    library, model = tmp_path / "libeager.so", tmp_path / "model.tflite"
    library.write_bytes(compile_library(source, str(c_library()), f"-Wl,-rpath,{c_library().parent}"))
    model.write_bytes(small_model().data)
    with open_session(
        str(model), NONE, library=str(library), threads=1, profile=True, python=False
    ) as session:
        assert [event.kind for event in session.profiled_invoke()] == ["operator"] * 4


def test_an_interruption_does_not_make_a_layer_look_slow():
    def inference(first_ns, second_ns):
        return [Event("kernel", "A", 0, 0, first_ns), Event("kernel", "B", 1, 0, second_ns)]

    inferences = [inference(100, 300)] * 7 + [inference(90_000, 300)]
    assert [event.ns for event in typical_events(inferences)] == [100, 300]


def test_a_loop_stops_early_only_for_a_slow_model():
    extent = Extent(least=100, least_s=0.5, most=1000, most_s=10, floor=10)
    assert [extent.reached(*state) for state in [(100, 0.4), (99, 9), (9, 60)]] == [False] * 3
    assert [extent.reached(*state) for state in [(100, 0.5), (1000, 0.1), (10, 10)]] == [True] * 3
