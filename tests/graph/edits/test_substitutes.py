"""Every substitute computes what the operator did, on LiteRT, and every repair starts in TFLite Micro."""

import random
from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import OpResolverType

from npuscope.analysis.advice.repairs import refused, repairs
from npuscope.graph.builder import ModelBuilder
from npuscope.graph.edits import arithmetic, layers, layouts
from npuscope.graph.edits.constants import with_constant_shapes, with_int32_indices
from npuscope.graph.edits.quantise import in_int8
from npuscope.graph.edits.substitutes import substituted, substitutes_for
from npuscope.graph.model import Quantisation, Tensor
from npuscope.graph.reader import read_graph
from npuscope.graph.values import stored_values
from npuscope.graph.writer import write_graph
from npuscope.targets.catalog import get_target
from tests.estimators.tflite_micro import refused as refusable
from tests.graph import litert, zoo
from tests.graph.edits.spellings import CASES
from tests.graph.micro import micro_heads

SEEDS = 12


def built(name, dtype, seed):
    builder = ModelBuilder(dtype=dtype, seed=seed)
    return builder.build(CASES[name][0](builder, random.Random(seed)))


def both_outputs(graph, edited, **arguments):
    inputs = litert.seeded_inputs(graph)
    data = write_graph(edited)
    assert not [each for each in read_graph(data, "edited").warnings if each.code == "stale_shapes"]
    return litert.outputs(graph.data, inputs, **arguments)[0], litert.outputs(data, inputs, **arguments)[0]


def assert_close(before, after):
    steps = {"int8": 2, "uint8": 2, "int16": 100}.get(before.dtype.name)
    assert before.dtype == after.dtype
    np.testing.assert_allclose(after.astype(float), before, atol=steps or 0.01 * np.abs(before).max())


@pytest.mark.parametrize(
    ("name", "dtype"), [(name, dtype) for name, (_, dtypes) in CASES.items() for dtype in dtypes]
)
def test_a_substitute_gives_the_same_bits_or_if_it_says_so_nearly(name, dtype):
    for seed in range(SEEDS):
        graph = built(name, dtype, seed)
        substitute = next(
            each
            for operator in graph.main.operators[::-1]
            for each in substitutes_for(operator, graph.main, repairing=True)
            if each.code == name
        )
        edited = substituted(graph, [substitute]).graph
        if substitute.fidelity != "exact":
            assert_close(*both_outputs(graph, edited))
            continue
        for kernels in (OpResolverType.BUILTIN_REF, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES):
            before, after = both_outputs(graph, edited, kernels=kernels)
            np.testing.assert_array_equal(after, before, f"seed {seed}, {kernels}", strict=True)


def test_every_substitute_has_a_case():
    recipes = {each.spell.__name__ for module in (arithmetic, layers, layouts) for each in module.RECIPES}
    assert recipes - set(CASES) == {"dense_weights"}


def test_sparse_blocks_and_packed_nibbles_are_read_as_dense_values():
    def level(size=0, segments=None, indices=None):
        arrays = [each and schema.Int32VectorT(values=np.array(each)) for each in (segments, indices)]
        return schema.DimensionMetadataT(denseSize=size, arraySegments=arrays[0], arrayIndices=arrays[1])

    levels = [level(3), level(segments=[0, 1, 1, 3], indices=[1, 0, 1]), level(2)]
    sparsity = schema.SparsityParametersT(traversalOrder=[0, 1, 2], blockMap=[1], dimMetadata=levels)
    sparse = Tensor(0, "", (3, 4), "int8", data=bytes([1, 2, 3, 4, 5, 6]), sparsity=sparsity)
    assert stored_values(sparse).tolist() == [[0, 0, 1, 2], [0, 0, 0, 0], [3, 4, 5, 6]]
    assert stored_values(replace(sparse, data=b"12345")) is None
    assert stored_values(Tensor(0, "", (3,), "int4", data=b"\xf1\x08")).tolist() == [1, -1, -8]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_computed_shapes_become_constants_and_the_batch_is_fixed(seed):
    height, width = (random.Random(seed + side).randint(2, 9) for side in range(2))

    def model(b):
        x = b.input((-1, height, width, 4))
        batch = b.op(
            "STRIDED_SLICE", [b.op("SHAPE", [x], dtype="int32", outType=2), [0], [1], [1]], shrinkAxisMask=1
        )
        shape = b.op("PACK", [batch, width, height, 4], valuesCount=4)
        return b.conv(b.op("RESHAPE", [x, shape], shape=(1, width, height, 4)), 4)

    graph = zoo.graph_of(model)
    edited = with_constant_shapes(graph).graph
    assert [operator.op for operator in edited.main.operators] == ["RESHAPE", "CONV_2D"]
    assert edited.main.inputs[0].signature is None
    np.testing.assert_array_equal(*both_outputs(graph, edited), strict=True)


def test_a_size_that_depends_on_the_data_is_not_taken_as_fixed():
    def model(b):
        part = b.op(
            "STRIDED_SLICE",
            [b.input((16,), dtype="float32"), [0], b.input((1,), dtype="int32"), [1]],
            shape=(),
        )
        return b.op(
            "FILL",
            [b.op("SHAPE", [part], dtype="int32", outType=2), b.constant(1, "float32")],
            dtype="float32",
        )

    assert with_constant_shapes(zoo.graph_of(model)) is None


@pytest.mark.parametrize("seed", range(SEEDS))
def test_int64_indices_become_int32_with_the_same_values(seed):
    count = random.Random(seed).randint(2, 300)

    def model(b):
        best = b.op("ARG_MAX", [b.input((5, count)), b.constant(1, "int64")], dtype="int64", outputType=4)
        return b.op(
            "GATHER", [b.constant(np.arange(count) * 7, "int64"), b.reshape(best, (5, 1))], shape=(5, 1)
        )

    graph = zoo.graph_of(model)
    before, after = both_outputs(graph, with_int32_indices(graph).graph)
    assert (after.dtype, after.tolist()) == (np.int32, before.tolist())


def test_int64_arithmetic_stays_wide_as_it_could_overflow():
    def model(b):
        best = b.op("ARG_MAX", [b.input((5, 9)), 1], dtype="int64", outputType=4)
        return b.op("MUL", [best, b.constant(2**30, "int64")])

    assert with_int32_indices(zoo.graph_of(model)) is None


@pytest.mark.parametrize("zero_point", [128, 90, 200])
def test_uint8_weights_lose_their_zero_point_and_the_ends_stay_uint8(zero_point):
    def model(b):
        x = b.input((1, 6, 6, 4), dtype="uint8")
        levels = np.random.default_rng(0).integers(0, 256, (8, 3, 3, 4))
        taps = b.constant(levels, "uint8", quantisation=Quantisation((0.002,), (zero_point,)))
        bias = b.constant(
            np.arange(8) * 999, quantisation=Quantisation((0.002 * x.quantisation.scales[0],), (0,))
        )
        y = b.op("CONV_2D", [x, taps, bias], quantisation=Quantisation((0.03,), (100,)), strideH=1, strideW=1)
        return b.op("CONCATENATION", [y, x], axis=3)

    graph = zoo.graph_of(model)
    edit = in_int8(graph, "uint8")
    assert not edit.has_stand_ins and not refused(edit.graph, get_target("imxrt1170"), ())
    before, after = both_outputs(graph, edit.graph)
    assert before.std() > 10
    assert_close(before, after)


def test_what_tflite_micro_refuses_starts_after_its_repair(tmp_path):
    chip = get_target("imxrt1170")
    graphs = {name: read_graph(refusable.model_bytes(name, True), name) for name in refusable.CASES}
    graphs |= {
        f"{name}.{dtype}": built(name, dtype, 0) for name, (_, dtypes) in CASES.items() for dtype in dtypes
    }
    paths, hopeless = [], []
    for name, graph in graphs.items():
        mended = [repair.edit.graph for repair in repairs(graph, chip, ())]
        if refused([graph, *mended][-1], chip, ()):
            hopeless.append(name)
        elif mended:
            paths.append(tmp_path / name)
            paths[-1].write_bytes(write_graph(mended[-1]))
    assert hopeless == ["projecting_lstm"]
    heads = micro_heads(paths, invoke=True)
    assert (
        len(paths) > 60 and [path.name for path, head in zip(paths, heads, strict=True) if head is None] == []
    )
