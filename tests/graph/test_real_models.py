import pytest

from npuscope.graph.arena import plan_arena
from npuscope.graph.load import load_graph
from npuscope.graph.summary import summarise
from tests.graph.micro import micro_heads


@pytest.fixture(scope="module")
def graphs(shared):
    return {path.stem: load_graph(path) for path in sorted((shared / "models").glob("*.tflite"))}


def test_every_real_model_is_read_with_the_shapes_that_it_stores(graphs):
    assert len(graphs) > 60
    for name, graph in graphs.items():
        assert summarise(graph).operator_totals, name
        assert {warning.code for warning in graph.warnings} <= {
            "dynamic_shape",
            "guessed_size",
            "signature_taken",
        }, name


def test_a_file_is_recognised_as_compiled_only_if_it_is(graphs):
    for name, graph in graphs.items():
        expected = next((compiler for compiler in ("vela", "neutron") if f"_{compiler}" in name), None)
        assert (graph.compilation and graph.compilation.compiler) == expected, name


def test_every_real_model_that_tflite_micro_loads_has_its_head(graphs, shared):
    heads = micro_heads([shared / "models" / f"{name}.tflite" for name in graphs])
    loaded = {name: head for name, head in zip(graphs, heads, strict=True) if head is not None}
    assert len(loaded) > 30
    assert {name: plan_arena(graphs[name]).head_bytes for name in loaded} == loaded
