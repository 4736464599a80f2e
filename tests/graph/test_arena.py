import csv
import random

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from npuscope.graph.arena import OFFLINE_PLAN, plan_arena
from npuscope.graph.builder import ModelBuilder
from npuscope.graph.load import load_graph
from npuscope.graph.planner import align, plan_offsets
from npuscope.graph.samples import SAMPLE_NAMES, sample_bytes
from tests.graph import zoo
from tests.graph.micro import micro_heads

NO_MICRO_KERNEL = {
    "conv_3d", "conv_uint8", "gelu", "local_response_normalization", "one_hot", "pow", "reduce_prod",
    "relu_0_to_1", "relu_n1_to_1", "rfft2d", "rnn", "scatter_nd", "sequence_rnn", "sign", "tile",
}  # fmt: skip


def assert_heads_match(models, folder):
    paths = [folder / name for name in models]
    for path in paths:
        path.write_bytes(models[path.name])
    ours = {path.name: plan_arena(load_graph(path)).head_bytes for path in paths}
    assert ours == dict(zip(models, micro_heads(paths), strict=True))


def tangle(b, seed):
    """Branches that join at random, with many tensors of equal size, so that ties and gaps matter."""
    source = random.Random(seed)
    tensors = [b.input((1, 8, 8, source.choice((3, 4))))]
    for _ in range(source.randint(3, 25)):
        x = source.choice(tensors[-4:])
        alike = source.choice([each for each in tensors if each.shape[:3] == x.shape[:3]])
        kind = source.choice(("conv", "conv", "depthwise", "join", "join", "up", "mean"))
        if kind == "join":
            tensors.append(b.add(x, alike) if x.shape == alike.shape else b.concat([x, alike]))
        elif kind == "up" and x.shape[1] < 16:
            tensors.append(b.transpose_conv(x, 4))
        elif kind == "mean":
            tensors.append(b.mean(x, keep_dims=True))
        elif kind == "depthwise":
            tensors.append(b.depthwise(x, stride=source.choice((1, 2))))
        else:
            tensors.append(b.conv(x, source.choice((4, 5, 8, 16)), 1))
    return list(dict.fromkeys([tensors[-1], source.choice(tensors[1:])]))


def test_each_kind_of_operator_has_tflite_micros_head(tmp_path):
    assert_heads_match(
        {name: zoo.model_bytes(name) for name in zoo.LAYERS.keys() - NO_MICRO_KERNEL}, tmp_path
    )


def test_random_networks_and_the_samples_have_tflite_micros_head(tmp_path):
    models = {str(seed): zoo.model_bytes(tangle, seed=seed) for seed in range(60)}
    assert_heads_match(models | {name[7:]: sample_bytes(name) for name in SAMPLE_NAMES}, tmp_path)


def test_an_offline_plan_is_obeyed(tmp_path):
    builder = ModelBuilder()
    output = builder.conv(builder.conv(builder.input(zoo.IMAGE), 8), 8)
    offsets = [4096, -1, -1, -1, -1, -1, 0]
    builder.metadata[OFFLINE_PLAN] = np.array([0, 0, len(offsets), *offsets], "<i4").tobytes()
    assert plan_arena(builder.build(output)).head_bytes == 4096 + 864
    assert_heads_match({"planned": builder.to_bytes(output)}, tmp_path)


def test_every_recorded_head_is_matched_to_the_byte(shared):
    with (shared / "calibration" / "tflm_arena.csv").open() as file:
        recorded = {row["model"]: int(row["head"]) for row in csv.DictReader(file)}
    assert len(recorded) >= 11
    assert {
        name: plan_arena(load_graph(shared / "models" / name)).head_bytes for name in recorded
    } == recorded


def test_the_peak_names_its_tensors_largest_first():
    def layers(b):
        kept = b.conv(b.input((1, 8, 8, 2)), 4, name="kept")
        return b.add(kept, b.conv(b.conv(kept, 32, name="wide"), 4, name="narrow"))

    plan = plan_arena(zoo.graph_of(layers))
    assert plan.live_bytes == [64 * channels for channels in (2 + 4, 4 + 32, 4 + 32 + 4, 4 + 4 + 4)]
    assert [(each.name, each.bytes) for each in plan.peak_tensors] == [
        ("wide", 2048),
        ("kept", 256),
        ("narrow", 256),
    ]


def test_variables_are_not_in_the_head():
    plan = plan_arena(zoo.graph_of("sequence_rnn"))
    assert plan.head_bytes == align(7 * 10 * 4) + 7 * 16 * 4


def plain_offsets(buffers):
    placed = {}
    for at in sorted(range(len(buffers)), key=lambda at: (align(buffers[at][0]), at), reverse=True):
        size, first, last = align(buffers[at][0]), *buffers[at][1:]
        offset = 0
        for start, end in sorted(
            (start, end) for start, end, a, z in placed.values() if a <= last and first <= z
        ):
            if start - offset < size:
                offset = max(offset, end)
        placed[at] = (offset, offset + size, first, last)
    return [placed[at][0] for at in range(len(buffers))]


@given(st.lists(st.tuples(st.integers(1, 200), st.integers(0, 40), st.integers(0, 25)), max_size=60))
def test_the_planner_agrees_with_a_plain_search(spans):
    buffers = [(size, first, first + length) for size, first, length in spans]
    assert plan_offsets(buffers) == plain_offsets(buffers)
