import numpy as np

from npuscope.graph.builder import ModelBuilder
from npuscope.packaging.self_test import _expectations, self_test
from npuscope.progress import quiet


def built(layers, size, dtype="int8"):
    model = ModelBuilder(dtype=dtype)
    return model.build(layers(model, model.input([1, size])))


def test_a_few_values_may_stray_on_an_npu_but_never_a_classifiers_only_peaks():
    graph = built(lambda model, x: model.softmax(x), 1000)
    dense = np.resize(np.arange(-100, 100, dtype=np.int8), 1000)
    peaked = np.where(np.arange(1000) < 3, 100, -128).astype(np.int8)

    def expected(values, accelerated):
        other = values.copy()
        other[0] -= 20
        return _expectations(graph, 0, {0: [values]}, {0: [other]}, accelerated)[0]

    found = [expected(dense, True), expected(peaked, True), expected(dense, False)]
    assert [(each.tolerance, each.outliers) for each in found] == [(4, 59), (60, 0), (60, 0)]


def test_a_model_that_refuses_values_below_zero_gets_none():
    graph = built(lambda model, x: model.op("RSQRT", [x]), 16)
    test, warnings = self_test(graph, graph, on_micro=True, accelerated=False, progress=quiet)
    assert not warnings and test.inputs[0].min() > graph.main.inputs[0].quantisation.zero_points[0]


def test_an_output_that_is_always_zero_is_said_to_prove_little():
    graph = built(lambda model, x: model.op("ZEROS_LIKE", [x]), 4, "float32")
    _, warnings = self_test(graph, graph, on_micro=True, accelerated=False, progress=quiet)
    assert "proves little" in warnings[0].message
