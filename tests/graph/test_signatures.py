from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import npuscope
from npuscope.graph.builder import ModelBuilder
from npuscope.graph.model import Signature
from npuscope.graph.writer import write_graph
from tests.graph import zoo


@pytest.fixture
def model(tmp_path):
    """A small `detect`, and a far larger `embed` in float."""
    b, other = ModelBuilder(), ModelBuilder(dtype="float32")
    b.subgraph(other, other.conv(other.conv(other.input((1, 48, 48, 3)), 32, 3), 32, 3))
    graph = b.build(b.conv(b.input((1, 8, 8, 3)), 4, 1))
    signatures = {"detect": Signature(0, {"x": 0}, {"y": 0}), "embed": Signature(1, {"a": 0}, {"b": 0})}
    (tmp_path / "two.tflite").write_bytes(write_graph(replace(graph, signatures=signatures)))
    return tmp_path / "two.tflite"


def note(result):
    return next(each["message"] for each in result["warnings"] if each["code"] == "signature_taken")


@pytest.mark.parametrize(
    "command", ["inspect", "estimate -t imxrt1060", "advise -t imxrt1060", "run --runs 3"]
)
def test_each_command_says_which_signature_it_took(cli, model, command):
    first, second = (
        cli(*command.split(), model, *flags, "--json").json for flags in ([], ["--signature", "embed"])
    )
    assert "for the signature 'detect'. The model also has 'embed'. Choose one with --signature" in note(
        first
    )
    assert note(second) == "The figures are for the signature 'embed'. The model also has 'detect'."


def test_the_verdict_is_of_the_chosen_signature_even_from_the_cache(cli, model):
    for flags, verdict in (([], "pass"), (["--signature", "embed"], "fail")):
        asked = [model, "-t", "imxrt1060", "--budget", "5ms", "--json", *flags]
        assert cli("fit", *asked).json["targets"][0]["verdict"] == verdict
        assert cli("check", *asked).json["verdict"] == verdict


def test_the_advices_command_keeps_the_signature(model):
    advice = npuscope.advise(model, "imxrt1060", signature="embed")
    assert advice.optimized.flags[-2:] == ["--signature", "embed"]


def test_every_signature_still_gives_its_own_outputs(model):
    inputs = {
        "detect": {"x": np.ones((1, 8, 8, 3), "int8")},
        "embed": {"a": np.ones((1, 48, 48, 3), "float32")},
    }
    files = (model.read_bytes(), npuscope.load_model(model, signature="embed").data)
    for name, values in inputs.items():
        before, after = (
            Interpreter(model_content=data).get_signature_runner(name)(**values) for data in files
        )
        np.testing.assert_equal(after, before)


def test_a_signature_that_is_also_a_branch_is_refused():
    graph = zoo.graph_of(zoo.choice)
    signed = replace(graph, signatures={"small": Signature(1, {"x": 0}, {"y": 0})})
    with pytest.raises(npuscope.InputError, match="also called by another"):
        npuscope.load_model(replace(signed, data=write_graph(signed)), signature="small")


def test_an_unknown_signature_lists_the_known_ones(cli, model):
    outcome = cli("estimate", model, "-t", "imx93", "--signature", "embedd")
    assert outcome.code == 2 and "no signature 'embedd'. It has 'detect', 'embed'" in " ".join(
        outcome.err.split()
    )


def test_a_saved_run_keeps_its_signature_when_it_is_imported_with_its_model(model):
    saved = npuscope.estimate(model, "imxrt1060", signature="embed", save=False)
    again = npuscope.import_profile(saved.model_dump_json().encode(), model=model, save=False)
    assert again.interface == saved.interface
