"""For each substitute, small models of seeded shapes that it applies to. The operator to replace is the last."""

from dataclasses import replace

import numpy as np

from npuscope.graph.model import Quantisation

CASES = {}


def case(*dtypes):
    def add(layers):
        CASES[layers.__name__] = layers, dtypes
        return layers

    return add


def sizes(r, rank, low=1, high=4):
    return [r.randint(low, high) for _ in range(rank)]


def image(b, r, channels=None, batch=1):
    return b.input((batch, *sizes(r, 2, 3, 9), channels or r.randint(1, 6)))


@case("int8", "int16", "float32")
def plain_slice(b, r):
    shape = sizes(r, r.randint(2, 5), 3, 5)
    kinds = [
        r.choice(["span", "span", "all", "back", "shrinkAxis"]) for _ in shape[: r.randint(1, len(shape) - 1)]
    ]
    if len(shape) < 5:
        kinds.insert(r.randint(0, len(kinds)), r.choice(["newAxis", "ellipsis"]))
    bounds = {"span": (1, -1, r.randint(1, 2)), "back": (-1, 0, -r.randint(1, 2)), "shrinkAxis": (-2, -1, 1)}
    masks = {
        f"{name}Mask": sum(1 << at for at, kind in enumerate(kinds) if kind in names)
        for name, names in {
            "begin": ["all"], "end": ["all", "back"], "newAxis": ["newAxis"], "ellipsis": ["ellipsis"],
            "shrinkAxis": ["shrinkAxis"],
        }.items()
    }  # fmt: skip
    starts, stops, strides = zip(*(bounds.get(kind, (0, 0, 1)) for kind in kinds), strict=True)
    return b.op("STRIDED_SLICE", [b.input(shape), starts, stops, strides], **masks)


@case("int8", "float32")
def reversing_slice(b, r):
    rank = r.randint(1, 5)
    return b.op("REVERSE_V2", [b.input(sizes(r, rank, 2)), [r.randrange(-rank, rank)]])


@case("int8", "int16", "float32")
def split_concatenation(b, r):
    shape, axis = sizes(r, 3), r.randrange(3)
    parts = [
        b.input([r.randint(1, 3) if at == axis else size for at, size in enumerate(shape)]) for _ in range(4)
    ]
    return b.concat(r.choices(parts, k=r.choice([11, 21, 105])), axis)


@case("int8", "int16")
def concatenated_pack(b, r):
    shape = sizes(r, r.randint(1, 3))
    return b.op("PACK", [b.input(shape) for _ in range(3)], valuesCount=3, axis=r.randint(-1, len(shape)))


@case("int8", "float32")
def repeated_tile(b, r):
    rank = r.randint(1, 4)
    return b.op("TILE", [b.input(sizes(r, rank)), [r.choice([1, 2, 3, 11]) for _ in range(rank)]])


@case("int8", "float32")
def plain_pad(b, r):
    x = b.conv(image(b, r), 3)
    zero = b.constant(0 if x.is_float else -128, x.dtype, quantisation=x.quantisation)
    return b.op("PADV2", [x, [sizes(r, 2, 0, 2) for _ in range(4)], zero])


@case("int8", "float32")
def pad_as_image(b, r):
    rank = r.choice([1, 2, 3, 5])
    return b.op("PAD", [b.input(sizes(r, rank)), [sizes(r, 2, 0, 2) for _ in range(rank)]])


@case("int8", "float32")
def simpler_transpose(b, r):
    order = r.choice([[0, 1], [-1, 0, 1], [0, 3, 4, 1, 2], [0, 1, 4, 5, 2, 3]])
    return b.transpose(b.input(sizes(r, len(order))), order)


@case("int8", "float32")
def elementwise_as_image(b, r):
    shape, kept = sizes(r, 5, 2, 3), r.randint(1, 3)
    op, x = r.choice(["MAXIMUM", "MINIMUM", "LESS"]), b.input(shape)
    other = b.input([*shape[-kept:-1], r.choice([1, shape[-1]])])
    return b.op(op, [x, other], dtype="bool" if op == "LESS" else None)


@case("float32")
def merged_reduction(b, r):
    return b.op("SUM", [b.input(sizes(r, 4, 2)), r.sample(range(4), 3)], keepDims=r.random() < 0.5)


@case("int8", "float32")
def gathered_resize(b, r):
    return b.op("RESIZE_NEAREST_NEIGHBOR", [image(b, r), sizes(r, 2, 2, 23)], halfPixelCenters=True)


@case("int8")
def padded_first(b, r):
    x = b.conv(image(b, r), 3)
    return b.op("SPACE_TO_BATCH_ND", [x, [2, 2], [[2, side % 2] for side in x.shape[1:3]]])


@case("int8", "int16")
def pooled_singly(b, r):
    return r.choice([b.max_pool, b.average_pool])(image(b, r, batch=r.choice([2, 3, 12])))


@case("int8", "float32")
def global_pool(b, r):
    return b.op(r.choice(["MEAN", "REDUCE_MAX"]), [image(b, r), [1, -2]], keepDims=r.random() < 0.5)


@case("int8", "int16", "float32")
def groups_apart(b, r):
    groups = r.randint(2, 4)
    return b.conv(
        image(b, r, groups * r.randint(2, 3)), groups * r.randint(1, 3), r.choice([1, 3]), groups=groups
    )


@case("int8", "float32")
def ungrouped(b, r):
    return groups_apart(b, r)


@case("int8", "int16")
def padding_convolution(b, r):
    return b.op("PAD", [b.conv(image(b, r), 5), [[0, 0], [0, 0], [0, 0], sizes(r, 2)]])


def _transposed(b, r, kernel, stride, **options):
    x = image(b, r, 4)
    inputs = [
        [1, x.shape[1] * stride, x.shape[2] * stride, 3],
        b.random_constant((3, kernel, kernel, 4), "int8"),
        x,
    ]
    scale = Quantisation((x.quantisation.scales[0] * 4,), (0,))
    return b.op("TRANSPOSE_CONV", inputs, quantisation=scale, strideH=stride, strideW=stride, **options)


@case("int8", "int16")
def zero_bias(b, r):
    return _transposed(b, r, 2, 2)


@case("int8")
def cropped_afterwards(b, r):
    return _transposed(b, r, r.randint(4, 6), r.randint(1, 3))


@case("int8")
def unfused_activation(b, r):
    return _transposed(b, r, 2, 2, fusedActivationFunction=r.choice([1, 3]))


@case("int16")
def wide_bias(b, r):
    x = b.input((1, r.randint(2, 9)))
    bias = b.constant(
        sizes(r, 4, -90_000, 90_000), quantisation=Quantisation((x.quantisation.scales[0] / 128,), (0,))
    )
    return b.op("FULLY_CONNECTED", [x, b.random_constant((4, x.shape[1]), "int8"), bias])


@case("float32")
def float_weights(b, r):
    return b.op("FULLY_CONNECTED", [b.input((1, 16)), b.random_constant((r.randint(2, 9), 16), "int8")])


@case("int8", "float32")
def fused_activation(b, r):
    return b.op(r.choice(["RELU", "RELU6", "RELU_N1_TO_1"]), [b.conv(image(b, r), 4, activation=None)])


@case("int8", "float32")
def dilated_convolution(b, r):
    x, block = b.conv(image(b, r), 8), r.randint(2, 3)
    edge = block + r.choice([0, 0, 1])
    crops = [[0, -(side + 2 * edge) % block] for side in x.shape[1:3]]
    x = b.op("SPACE_TO_BATCH_ND", [x, [block] * 2, [[edge, edge + extra] for _, extra in crops]])
    x = b.depthwise(x, padding="valid") if r.random() < 0.5 else b.conv(x, 4, padding="valid")
    return b.op("BATCH_TO_SPACE_ND", [x, [block] * 2, crops])


@case("int8", "float32")
def clamp(b, r):
    return b.op(r.choice(["RELU_N1_TO_1", "RELU_0_TO_1"]), [b.conv(image(b, r), 4, activation=None)])


@case("float32")
def broadcasting_select(b, r):
    shape = sizes(r, 3, 2)
    chooser = shape[: r.choice([1, 3])]
    condition = b.op("LESS", [b.input(chooser), b.input(chooser)], dtype="bool")
    return b.op("SELECT", [condition, b.input(shape), b.input(shape)], dtype="float32")


@case("float32")
def pairwise_sum(b, r):
    shape = sizes(r, 2)
    return b.op("ADD_N", [b.input(shape) for _ in range(3)])


@case("float32")
def spelled_power(b, r):
    base = b.op("EXP", [b.input(sizes(r, 2))])
    return b.op("POW", [base, b.constant(r.choice([1, 2, 3, 0.5, -0.5, -2]), "float32")])


@case("float32")
def compared_sign(b, r):
    return b.op("SIGN", [b.op("FLOOR", [b.input(sizes(r, 3))])])


@case("float32")
def negated_maximum(b, r):
    return b.op("REDUCE_MIN", [b.input(sizes(r, 3, 2)), [r.randrange(3)]], keepDims=r.random() < 0.5)


@case("float32")
def sliced_product(b, r):
    return b.op("REDUCE_PROD", [b.input(sizes(r, 3, 1, 7)), r.sample(range(3), r.randint(1, 2))])


@case("int32")
def floored_division(b, r):
    return b.op(r.choice(["FLOOR_DIV", "FLOOR_MOD"]), [b.input(sizes(r, 2, 4, 9)), r.choice([1, 3, 48])])


@case("uint8")
def dequantised_bytes(b, r):
    return b.op("CAST", [b.input(sizes(r, 3, 4, 9))], dtype=r.choice(["float32", "int32"]))


@case("float32")
def through_int8(b, r):
    return b.quantize(b.input(sizes(r, 3, 4, 9)), "uint8")


@case("uint8")
def rescaled_parts(b, r):
    x = image(b, r)
    return b.op(
        "CONCATENATION",
        [x, b.op("QUANTIZE", [x], quantisation=replace(x.quantisation, zero_points=(9,)))],
        axis=3,
    )


@case("int8")
def looked_up(b, r):
    op = r.choice(["EXP", "GELU"])
    options = {"approximate": r.random() < 0.5} if op == "GELU" else {}
    return b.op(op, [b.conv(image(b, r), 8, activation=None)], **options)


@case("float32")
def sigmoid_gelu(b, r):
    return b.op("GELU", [b.conv(image(b, r), 8, activation=None)], approximate=r.random() < 0.5)


@case("int8", "int16")
def in_float(b, r):
    x = b.conv(image(b, r), 4, activation=None)
    if r.random() < 0.3:
        return b.op(
            r.choice(["FLOOR_DIV", "FLOOR_MOD"]), [x, b.constant(7, x.dtype, quantisation=x.quantisation)]
        )
    return r.choice(
        [lambda: b.resize(x, 11), lambda: b.conv(x, 3), lambda: b.op("LEAKY_RELU", [x], alpha=0.2)]
    )()


@case("float32")
def plain_constants(b, r):
    scales = Quantisation(tuple(np.linspace(0.01, 0.1, 3)), (0,) * 3, 1)
    levels = b.constant(np.reshape(sizes(r, 6, -99, 99), (2, 3)), "int8", quantisation=scales)
    stored = r.choice([levels, b.random_constant((2, 3), "float16")])
    return b.add(b.input((2, 3)), b.dequantize(stored))


@case("uint8")
def shifted_bytes(b, r):
    pixels = b._inputs[0] = b._tensors[0] = replace(image(b, r), quantisation=None)
    return b.op(
        "QUANTIZE",
        [b.op("CAST", [pixels], dtype="float32")],
        dtype="int8",
        quantisation=Quantisation((1.0,), (-128,)),
    )
