"""The names and numbers of the TFLite schema, taken from LiteRT's generated classes."""

from typing import Any

from ai_edge_litert import schema_py_generated

classes: Any = schema_py_generated

FILE_IDENTIFIER = b"TFL3"
VERSION = 3
UNKNOWN_PREFIX = "BUILTIN_"
"""Starts the name of an operator that is newer than the schema, as in `BUILTIN_300`."""
CUSTOM_PREFIX = "custom:"
"""Starts the name of a custom operator that is called like a builtin."""


def _names(enum: type) -> dict[int, str]:
    return {number: name for name, number in vars(enum).items() if not name.startswith("_")}


def _numbers(names: dict[int, str]) -> dict[str, int]:
    return {name: number for number, name in names.items()}


OPERATOR_NAMES = _names(classes.BuiltinOperator)
OPERATOR_CODES = _numbers(OPERATOR_NAMES)
TYPE_NAMES = {number: name.lower() for number, name in _names(classes.TensorType).items()}
TYPE_CODES = _numbers(TYPE_NAMES)
# A union holds at most 127 kinds, so the schema has a second one for the newer options.
OPTIONS_NAMES = (_names(classes.BuiltinOptions), _names(classes.BuiltinOptions2))
OPTIONS_CODES = (_numbers(OPTIONS_NAMES[0]), _numbers(OPTIONS_NAMES[1]))
ACTIVATION_NAMES = _names(classes.ActivationFunctionType)
ACTIVATION_CODES = _numbers(ACTIVATION_NAMES)
SAME: int = classes.Padding.SAME
VALID: int = classes.Padding.VALID

_ODD_OPTIONS = {
    "AVERAGE_POOL_2D": "Pool2D", "MAX_POOL_2D": "Pool2D", "L2_POOL_2D": "Pool2D", "L2_NORMALIZATION": "L2Norm",
    "MEAN": "Reducer", "SUM": "Reducer", "REDUCE_PROD": "Reducer", "REDUCE_MAX": "Reducer",
    "REDUCE_MIN": "Reducer", "REDUCE_ANY": "Reducer", "REDUCE_ALL": "Reducer", "CONV_3D_TRANSPOSE": "Conv3D",
    "MAXIMUM": "MaximumMinimum", "MINIMUM": "MaximumMinimum", "UNIDIRECTIONAL_SEQUENCE_RNN": "SequenceRNN",
    "RANDOM_UNIFORM": "Random", "RANDOM_STANDARD_NORMAL": "Random", "MULTINOMIAL": "Random",
}  # fmt: skip
_OPTIONS_BY_KEY = {name.lower(): name for union in OPTIONS_CODES for name in union}


def options_type_of(op: str) -> str | None:
    """The kind of options that a builtin takes, if it takes any."""
    return _OPTIONS_BY_KEY.get(_ODD_OPTIONS.get(op, op).replace("_", "").lower() + "options")


def default_options(options_type: str | None) -> dict[str, Any]:
    return dict(vars(getattr(classes, options_type + "T")())) if options_type else {}
