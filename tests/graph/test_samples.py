import numpy as np
import pytest

from npuscope.errors import InputError
from npuscope.estimators.options import Options
from npuscope.estimators.run import estimate_graph
from npuscope.graph.builder import ModelBuilder
from npuscope.graph.load import load_graph
from npuscope.graph.samples import SAMPLE_NAMES
from npuscope.graph.summary import summarise
from npuscope.targets.catalog import get_target
from tests.graph import litert


@pytest.mark.parametrize(
    ("name", "million_macs", "classes"),
    [
        ("kws", 2.66, 12),
        ("resnet8", 12.5, 10),
        ("mobilenet_v1", 569, 1001),
        ("mobilenet_v2", 300.8, 1001),
        ("resnet8_float", 12.5, 10),
        ("mobilenet_v2_float", 299.5, 10),
    ],
)
def test_a_sample_has_the_work_of_its_architecture_and_runs_in_litert(name, million_macs, classes):
    graph = load_graph(f"sample:{name}")
    assert summarise(graph).macs == pytest.approx(million_macs * 1e6, rel=0.002)
    (scores,) = litert.run(graph.data)
    assert scores.shape == (1, classes)
    assert len(np.unique(scores)) > 2, "the signal neither fades nor saturates"


@pytest.mark.parametrize("name", [name for name in SAMPLE_NAMES if not name.endswith("_float")])
def test_a_sample_compiles_in_vela_with_nothing_left_on_the_cpu(name):
    profile = estimate_graph(load_graph(name), get_target("imx93"), Options())
    assert (profile.latency.basis, profile.fallbacks) == ("vendor", [])


def test_a_seed_decides_the_weights():
    def built(seed):
        builder = ModelBuilder(seed=seed)
        return builder.to_bytes(builder.conv(builder.input((1, 4, 4, 3)), 4))

    assert built(1) == built(1) != built(2)


def test_a_sample_is_named_without_regard_to_case():
    assert load_graph("Sample:KWS").name == "sample:kws"


@pytest.mark.parametrize(
    ("name", "hint"),
    [("sample:mobilenetv2", "Did you mean sample:mobilenet_v2"), ("sample:", "are sample:kws, ")],
)
def test_an_unknown_sample_gets_a_hint(name, hint):
    with pytest.raises(InputError, match=hint):
        load_graph(name)
