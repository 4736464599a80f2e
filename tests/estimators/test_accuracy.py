"""The shipped coefficients against the measurements, and the commands that fetch the models and refit."""

import functools
import hashlib
import importlib
import io
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median

import pytest

from npuscope.estimators.fitting import Solution
from npuscope.graph.load import load_graph
from npuscope.graph.reader import read_graph
from npuscope.graph.work import macs
from npuscope.targets.catalog import built_in_targets, get_target

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture
def benchmark(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return importlib.import_module


def shipped(key):
    chip, unit, name = key
    return get_target(chip).engines[unit].coefficients[name]


def test_every_shipped_coefficient_is_what_the_measurements_give(benchmark, shared, monkeypatch):
    """A cost that is changed, in a chip's file or in a cost model, shows here until `make refit` is run."""
    monkeypatch.setenv("NPUSCOPE_DATA", str(shared))
    accuracy = benchmark("accuracy")
    rows = accuracy.load()
    fitted = accuracy.fit(rows)
    assert fitted.keys() == accuracy.priors().keys()
    ratios = {key: shipped(key).value / value for key, (value, _, _) in fitted.items()}
    assert {key: ratio for key, ratio in ratios.items() if abs(ratio - 1) > 0.03} == {}

    solution = Solution({key: shipped(key).value for key in fitted}, {})
    scores = [
        accuracy.Score(row, solution.predict(row.observation)[0], []) for row in rows if not row.is_layer
    ]
    for engine, own in accuracy.grouped(scores, lambda row: (row.target, row.engine)).items():
        errors = accuracy.model_errors(own, lambda score: score.error)
        assert median(errors) < (0.15 if len(errors) >= 10 else 0.35), engine
        assert len(errors) < 10 or max(errors) < 0.6, engine


def test_every_built_in_coefficient_has_a_prior_and_an_assumed_one_keeps_it():
    for target in built_in_targets():
        for engine in target.engines.values():
            for name, each in engine.coefficients.items():
                assert each.prior and each.origin in ("fitted", "assumed"), name
                assert each.origin == "fitted" or (each.value, each.doubt) == (each.prior, each.spread), name


def test_the_manifest_has_every_measured_model_and_every_row_a_source(benchmark):
    read_rows = benchmark("fetch_models").read_rows
    rows, manifest = read_rows("latencies.csv") + read_rows("layers.csv"), read_rows("models.csv")
    assert {row["model"] for row in rows} == {entry["file"] for entry in manifest}
    assert all(row["source"] for row in rows)
    rebuilt = {entry["file"] for entry in manifest if not entry["sha256"]}
    assert rebuilt == benchmark("rebuilt_models").RECIPES.keys()


@pytest.mark.parametrize(
    "name", ["rebuilt_mnasnet_a1_075_int8.tflite", "rebuilt_yolov4_tiny_416_int8.tflite"]
)
def test_a_recipe_gives_the_work_of_the_model_that_was_fitted(benchmark, shared, name):
    graphs = read_graph(benchmark("rebuilt_models").rebuilt(name), name), load_graph(shared / "models" / name)
    ours, theirs = ([(each.op, macs(each)) for each in graph.main.operators] for graph in graphs)
    assert ours == theirs


@pytest.fixture
def server(tmp_path):
    """Serves one model from a repository as a file, inside a zip, and as a C array."""
    folder = tmp_path / "served" / "owner" / "repository" / "abc123"
    folder.mkdir(parents=True)
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("model/a.tflite", b"TFL3\x00\x7f")
    (folder / "a.tflite").write_bytes(b"TFL3\x00\x7f")
    (folder / "a.zip").write_bytes(packed.getvalue())
    (folder / "a.h").write_text(
        "int mean[] = {0x10};\nchar model[] = {\n0x54, 0x46, 0x4C, 0x33, 0x0, 0x7f,\n};\n"
    )
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as serving:
        threading.Thread(target=serving.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{serving.server_port}"
        serving.shutdown()


def entry(name, path, content=b"TFL3\x00\x7f"):
    return {
        "file": name,
        "origin": f"owner/repository@abc123:{path}",
        "sha256": hashlib.sha256(content).hexdigest(),
    }


def test_models_are_downloaded_unpacked_or_rebuilt(benchmark, server, tmp_path):
    entries = [entry("plain", "a.tflite"), entry("zipped", "a.zip!model/a.tflite"), entry("array", "a.h")]
    rebuilt = {"file": "rebuilt_deepface_emotion_int8.tflite", "origin": "rebuilt"}
    assert benchmark("fetch_models").fetch([*entries, rebuilt], tmp_path / "models", server) == []
    assert {(tmp_path / "models" / each["file"]).read_bytes() for each in entries} == {b"TFL3\x00\x7f"}
    assert len(load_graph(tmp_path / "models" / rebuilt["file"]).main.operators) == 15


def test_a_wrong_or_absent_file_is_reported_and_nothing_is_replaced(benchmark, server, tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / "mine").write_bytes(b"other")
    entries = [entry("changed", "a.tflite", b"older"), entry("absent", "b.tflite"), entry("mine", "a.tflite")]
    changed, absent, mine = benchmark("fetch_models").fetch(entries, tmp_path / "models", server)
    assert ("checksum" in changed, "404" in absent, "not the measured file" in mine) == (True, True, True)
    assert {path.name: path.read_bytes() for path in (tmp_path / "models").iterdir()} == {"mine": b"other"}
