import pytest

from npuscope import InputError, ModelBuilder
from npuscope.graph.operators import BUILTINS, Role, operand, operands
from npuscope.graph.schema import OPERATOR_CODES, default_options, options_type_of


def test_the_table_has_a_row_for_each_builtin_of_the_schema():
    assert BUILTINS.keys() == OPERATOR_CODES.keys()


def test_a_caller_names_options_that_the_schema_has():
    for op, row in BUILTINS.items():
        assert set(row.callees) <= default_options(options_type_of(op)).keys()


def test_a_transposed_convolution_has_its_image_third():
    builder = ModelBuilder()
    layer = builder.build(builder.transpose_conv(builder.input((1, 4, 4, 3)), 8)).main.operators[0]
    shapes = [operand(layer, role).shape for role in (Role.DATA, Role.WEIGHTS, Role.BIAS, Role.PARAMETER)]
    assert shapes == [(1, 4, 4, 3), (8, 2, 2, 3), (8,), (4,)]


def test_inputs_beyond_the_listed_ones_are_data():
    builder = ModelBuilder()
    parts = [builder.input((1, size)) for size in (1, 2, 3)]
    assert len(operands(builder.build(builder.concat(parts)).main.operators[0], Role.DATA)) == 3


def test_a_file_that_lacks_a_required_operand_is_refused():
    builder = ModelBuilder()
    x = builder.input((4,))
    builder.operator("SELECT", [x, x], [y := builder.tensor((4,))])
    with pytest.raises(InputError, match="lacks input 2"):
        builder.build(y)
