"""Optimize, package and workloads over REST."""

import io
import sqlite3
import subprocess
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

import npuscope
from npuscope.graph.writer import write_graph
from tests.importers.logs import small_model
from tests.optimizer import models
from tests.support.conversions import converted
from tests.support.needs import onnx_python

SAMPLES = models.npy(models.samples())


def upload_data(hub, data=SAMPLES, name="samples.npy"):
    return hub.call("POST", "/sample-data", files={"file": (name, data)})


def optimize(hub, **fields):
    return hub.call("POST", "/optimize", json={"target": "mcxn94x"} | fields)["id"]


def own_models(hub):
    return [model for model in hub.get("/models")["models"] if not model["sample"]]


def unzipped(response):
    assert response.status_code == 200, response.text
    with zipfile.ZipFile(io.BytesIO(response.content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_a_float_model_becomes_one_that_is_named_for_its_chip_and_deleting_leaves_nothing(hub):
    source, data = hub.upload(write_graph(models.classifier()), "caf\u00e9 0.25.tflite"), upload_data(hub)
    assert (data["kind"], data["same_as"], upload_data(hub)["same_as"]) == ("arrays", None, "samples.npy")
    run_id = optimize(hub, model_id=source, data_id=data["id"], budget="5ms")
    in_use = hub.api.delete(f"/sample-data/{data['id']}")
    assert in_use.status_code == 409 and "optimised for mcxn94x" in in_use.text
    profile, result = hub.profile(run_id), hub.get(f"/runs/{run_id}/optimization")
    assert (result["verdict"], result["failure"]) == ("pass", None)
    assert result["agreement"]["calibration_samples"] == 60 and result["agreement"]["top1"] > 0.8
    assert profile["latency"]["ms"] == result["after"]["latency"]["ms"] < result["before"]["latency"]["ms"]

    made, _ = own_models(hub)
    assert result["model_ids"] == {"caf\u00e9 0.25_mcxn94x.tflite": made["id"]}
    assert (made["origin"]["source_id"], made["origin"]["run_id"]) == (source, run_id)
    graph = npuscope.read_model(hub.api.get(f"/models/{made['id']}/file").content, "made")
    assert (graph.sha256, graph.main.operators[0].op) == (profile["model"]["sha256"], "QUANTIZE")

    hub.call("DELETE", f"/models/{source}")
    assert "which has been deleted" in hub.api.get(f"{hub.url}/runs/{run_id}").text
    hub.call("DELETE", f"/runs/{run_id}")
    assert own_models(hub) == [made]
    hub.clear()
    with closing(sqlite3.connect(hub.home / "npuscope.db")) as database:
        assert database.execute("select kind from npuscope_blobs").fetchall() == []
    assert not list(hub.temp.rglob("*.tflite")) and not list(hub.temp.rglob("*.npy"))


def test_a_poor_agreement_fails_the_run_and_leaves_no_model(hub):
    source = hub.upload(models.ruined_by_int8())
    run = hub.ended(optimize(hub, model_id=source, data_id=upload_data(hub)["id"]))
    result = hub.get(f"/runs/{run['id']}/optimization")
    assert (run["status"], run["error"], result["model_ids"]) == ("failed", result["failure"], {})
    assert [model["id"] for model in own_models(hub)] == [source]
    assert hub.api.get(f"/runs/{run['id']}/package").status_code == 400
    page = hub.api.get(f"{hub.url}/runs/{run['id']}").text
    assert "no model to download" in page and "one_loud_channel" in page
    assert "/file" not in page and "Verdict" not in page


def test_an_onnx_model_with_an_open_size_is_taken_and_a_thin_proof_stays_in_doubt(hub, tmp_path):
    subprocess.run(
        [onnx_python(), Path(__file__).parents[1] / "compilers/onnx_models.py", tmp_path], check=True
    )
    source = hub.upload((tmp_path / "open.onnx").read_bytes(), "open.onnx")
    assert "has an open size" in hub.api.get(f"{hub.url}/models/{source}").text
    data = upload_data(hub, models.npy(models.samples(8, (3, 12, 10))))
    run_id = optimize(hub, model_id=source, data_id=data["id"], input_shapes=["1x3x12x10"])
    assert hub.profile(run_id)["model"]["name"] == "open_mcxn94x.tflite"
    assert "Too few samples" in own_models(hub)[0]["origin"]["caveat"]
    page = hub.api.get(f"{hub.url}/runs/{run_id}").text
    assert "The proof is in doubt" in page and "report-answer pass" not in page


def test_each_example_in_the_docs_runs_as_shown(hub):
    document = hub.api.get(f"{hub.url}/openapi.json").json()

    def send(path):
        body = document["paths"][f"/api/v1{path}"]["post"]["requestBody"]["content"]["application/json"]
        (example,) = document["components"]["schemas"][body["schema"]["$ref"].split("/")[-1]]["examples"]
        return hub.api.post(path, json=example)

    assert hub.profile(send("/optimize").json()["id"])["model"]["name"] == "kws_imxrt700.tflite"
    expected = npuscope.package_contents("sample:kws", "imxrt1170").files
    assert unzipped(send("/package")) == {f"kws_imxrt1170/{name}": data for name, data in expected.items()}
    assert send("/workload/check").json()["verdict"] == "pass"
    assert send("/workload").json()["smallest"] == "imxrt700"


def test_a_runs_package_has_its_options_and_its_conversion(hub):
    graph = small_model()
    model_id, conversion = hub.upload(graph.data), hub.upload(converted(graph, 1).data, "npu.tflite")
    run_id = hub.simulate(model_id=model_id, target="mcxn94x", converted=conversion)
    hub.profile(run_id)
    files = unzipped(hub.api.get(f"/runs/{run_id}/package"))
    assert b"NEUTRON" in files["net_mcxn94x/net_model.cpp"]


def test_a_workload_file_finds_its_models_in_the_library_and_never_on_the_disk(hub, tmp_path):
    path = tmp_path / "mine.tflite"
    path.write_bytes(small_model().data)
    text = f"targets = ['imxrt1060']\nbattery = '1Wh'\n[[models]]\nfile = '{path}'\nrate = '50Hz'"
    refused = hub.api.post("/workload", json={"text": text})
    assert refused.status_code == 400 and "no model called 'mine.tflite'" in refused.text
    hub.upload(path.read_bytes(), path.name)
    (chip,) = hub.call("POST", "/workload", json={"text": text})["targets"]
    (expected,) = npuscope.fit_workload(npuscope.parse_workload(text), resolve=str).targets
    assert (chip["load"], chip["battery_hours"]) == (expected.load, expected.battery_hours)
    assert chip["battery_hours"] > 0


@pytest.mark.parametrize(
    ("path", "body", "bad"),
    [
        (
            "/optimize",
            {"model_id": "x", "target": "z80", "budget": "soon", "force": True},
            "target budget force",
        ),
        ("/package", {"model_id": "x", "threads": 0, "arena": "moon"}, "target threads arena"),
        ("/workload", {}, "models"),
        ("/workload", {"text": "models = 1", "battery": "1Wh"}, "text battery"),
        (
            "/workload",
            {
                "models": [{"model_id": "x", "rate": "fast"}, {"rate": "1Hz"}],
                "power": {"imx93": {"cpu": "3"}},
            },
            "models.0.rate models.1.model_id power.imx93.cpu",
        ),
    ],
)
def test_one_reply_names_every_bad_key(hub, path, body, bad):
    reply = hub.api.post(path, json=body).json()
    assert set(reply["fields"]) == set(bad.split())
    assert "--" not in reply["detail"]


def test_sample_data_is_held_to_the_upload_limit(hub):
    files = [("file", (f"{number}.png", bytes(600_000))) for number in range(2)]
    refused = hub.api.post("/sample-data", files=files)
    assert refused.status_code == 413 and "1 MiB, the limit for sample data" in refused.text
