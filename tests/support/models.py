"""Small models with one known property each, for tests of the estimates."""

from npuscope import ModelBuilder


def convolutions(size=32, filters=16, layers=2, dtype="int8", seed=0):
    builder = ModelBuilder(dtype=dtype, seed=seed)
    x = builder.input((1, size, size, 8))
    for _ in range(layers):
        x = builder.conv(x, filters)
    return builder.build(x)


def around(middle, size=16):
    """Two convolutions with the operators of `middle(builder, tensor)` between them."""
    builder = ModelBuilder()
    x = middle(builder, builder.conv(builder.input((1, size, size, 8)), 16))
    return builder.build(builder.conv(x, 16))


def float_island(builder, x):
    return builder.quantize(builder.op("FLOOR", [builder.dequantize(x)]))


def custom(builder, x):
    return builder.custom("MyOp", [x])
