"""One row for each builtin operator. Every other list of operators by what they are derives from this table.

What an engine takes is not here, but in that engine's package under `estimators`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import Literal

from npuscope.graph.model import Operator, Tensor
from npuscope.graph.schema import ACTIVATION_NAMES

DETECTION = "TFLite_Detection_PostProcess"


class Kind(Enum):
    """The kind of work that an operator does."""

    MATMUL = auto()
    RECURRENT = auto()
    METADATA = auto()
    """Reads no tensor's values."""
    VIEW = auto()
    """Gives the same bytes another shape."""
    COPY = auto()
    """Moves contiguous runs."""
    PAD = auto()
    SHUFFLE = auto()
    """Moves single elements."""
    ARITHMETIC = auto()
    CLAMP = auto()
    COMPARE = auto()
    CONVERT = auto()
    CURVE = auto()
    RECTIFY = auto()
    POOL = auto()
    REDUCE = auto()
    NORMALISE = auto()
    SOFTMAX = auto()
    INTERPOLATE = auto()
    DETECT = auto()
    CONTROL = auto()
    """Its work is that of other subgraphs, or of code that is not in the file."""
    OTHER = auto()
    """Like no other, so only a model of that very kernel can give it a cost."""


class Role(StrEnum):
    """What an input is to its operator."""

    DATA = auto()
    WEIGHTS = auto()
    BIAS = auto()
    STATE = auto()
    INDICES = auto()
    PARAMETER = auto()
    """A size, an axis, an order or a bound."""


@dataclass(frozen=True)
class Builtin:
    kind: Kind
    roles: tuple[Role, ...]
    """By position. Further inputs, as of a CONCATENATION, are data."""
    required: tuple[int, ...]
    """The positions of the inputs that it cannot do without."""
    form: Literal["unary", "binary", ""] = ""
    """`unary` has the shape of its first input, and `binary` broadcasts two."""
    int8: Literal["keeps", "rescales", ""] = ""
    """What quantising makes of it. One that `keeps` its input's scale has a kernel that does not rescale."""
    callees: tuple[str, ...] = ()
    """The options that name the subgraphs that it runs."""


def _rows(
    kind: Kind,
    names: str,
    operands: str = "data",
    form: Literal["unary", "binary", ""] = "",
    int8: Literal["keeps", "rescales", ""] = "",
    callees: tuple[str, ...] = (),
) -> dict[str, Builtin]:
    """A question mark follows an optional operand."""
    words = operands.split()
    roles = tuple(Role(word.rstrip("?")) for word in words)
    required = tuple(at for at, word in enumerate(words) if not word.endswith("?"))
    return dict.fromkeys(names.split(), Builtin(kind, roles, required, form, int8, callees))


_LAYER = "data weights bias?"
_TRANSPOSED = "parameter weights data bias?"
_TWO = "data data"
_WITH_ONE = "data parameter"
_WITH_TWO = "data parameter parameter"
_RNN = "data weights weights bias? state?"
# Four input matrices and four recurrent ones, of which the input gate's may be absent; three peepholes; four
# biases; the projection with its bias.
_GATES = "weights? weights weights weights " * 2 + "weights? " * 3 + "bias? " * 4 + "weights? bias? "
_LSTM = f"data {_GATES} state? state? " + "weights? " * 4
# The basic form of LSTM has five inputs, with all its weights in the third.
_EITHER_LSTM = "data weights? weights " + " ".join(word.rstrip("?") + "?" for word in _LSTM.split()[3:])

# fmt: off
BUILTINS: dict[str, Builtin] = {
    **_rows(Kind.MATMUL, "CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED", _LAYER, int8="rescales"),
    **_rows(Kind.MATMUL, "TRANSPOSE_CONV", _TRANSPOSED, int8="rescales"),
    **_rows(Kind.MATMUL, "CONV_3D", _LAYER),
    **_rows(Kind.MATMUL, "CONV_3D_TRANSPOSE", _TRANSPOSED),
    **_rows(Kind.MATMUL, "BATCH_MATMUL", _TWO, int8="rescales"),

    **_rows(Kind.RECURRENT, "UNIDIRECTIONAL_SEQUENCE_LSTM", _LSTM, int8="rescales"),
    **_rows(Kind.RECURRENT, "LSTM", _EITHER_LSTM),
    **_rows(Kind.RECURRENT, "BIDIRECTIONAL_SEQUENCE_LSTM",
            f"data {_GATES * 2} {'state? ' * 4} data? {'weights? ' * 8}"),
    **_rows(Kind.RECURRENT, "RNN UNIDIRECTIONAL_SEQUENCE_RNN SVDF", _RNN),
    **_rows(Kind.RECURRENT, "BIDIRECTIONAL_SEQUENCE_RNN",
            f"{_RNN} weights? weights? bias? state? data? weights? weights?"),

    **_rows(Kind.METADATA, "SHAPE", int8="rescales"),
    **_rows(Kind.METADATA, "RANK"),
    **_rows(Kind.METADATA, "BROADCAST_ARGS", "parameter parameter"),
    **_rows(Kind.METADATA, "VAR_HANDLE", ""),

    **_rows(Kind.VIEW, "RESHAPE", "data parameter?", int8="keeps"),
    **_rows(Kind.VIEW, "SQUEEZE", int8="keeps"),
    **_rows(Kind.VIEW, "EXPAND_DIMS", _WITH_ONE, int8="keeps"),

    **_rows(Kind.COPY, "CONCATENATION PACK UNPACK DEPTH_TO_SPACE SPACE_TO_DEPTH", int8="keeps"),
    **_rows(Kind.COPY, "SPLIT", "parameter data", int8="keeps"),
    **_rows(Kind.COPY, "SPLIT_V SLICE SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND", _WITH_TWO, int8="keeps"),
    **_rows(Kind.COPY, "RESIZE_NEAREST_NEIGHBOR TILE BROADCAST_TO", _WITH_ONE, int8="keeps"),
    **_rows(Kind.COPY, "GATHER GATHER_ND", "data indices", int8="keeps"),
    **_rows(Kind.COPY, "EMBEDDING_LOOKUP", "indices data"),
    **_rows(Kind.COPY, "FILL", "parameter data"),
    **_rows(Kind.COPY, "BITCAST"),
    **_rows(Kind.COPY, "ZEROS_LIKE", form="unary"),
    **_rows(Kind.COPY, "DYNAMIC_UPDATE_SLICE", "data data indices", "unary"),
    **_rows(Kind.COPY, "READ_VARIABLE", "state"),
    **_rows(Kind.COPY, "ASSIGN_VARIABLE", "state data"),

    **_rows(Kind.PAD, "PAD PADV2", "data parameter data?", int8="keeps"),

    **_rows(Kind.SHUFFLE, "TRANSPOSE MIRROR_PAD", _WITH_ONE, int8="keeps"),
    **_rows(Kind.SHUFFLE, "STRIDED_SLICE", "data parameter parameter parameter", int8="keeps"),
    **_rows(Kind.SHUFFLE, "REVERSE_V2", _WITH_ONE, "unary", "keeps"),
    **_rows(Kind.SHUFFLE, "REVERSE_SEQUENCE", "data indices", "unary"),

    **_rows(Kind.ARITHMETIC, "ADD SUB MUL SQUARED_DIFFERENCE", _TWO, "binary", "rescales"),
    **_rows(Kind.ARITHMETIC, "ADD_N"),
    **_rows(Kind.ARITHMETIC, "SQUARE", form="unary"),

    **_rows(Kind.CLAMP, "RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 ABS", form="unary", int8="rescales"),
    **_rows(Kind.CLAMP, "MAXIMUM MINIMUM", _TWO, "binary", "keeps"),
    **_rows(Kind.CLAMP, "NEG FLOOR CEIL ROUND", form="unary"),

    **_rows(Kind.COMPARE, "EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL", _TWO, "binary"),
    **_rows(Kind.COMPARE, "LOGICAL_AND LOGICAL_OR BITWISE_XOR RIGHT_SHIFT", _TWO, "binary"),
    **_rows(Kind.COMPARE, "LOGICAL_NOT SIGN", form="unary"),
    **_rows(Kind.COMPARE, "SELECT SELECT_V2", "indices data data"),

    **_rows(Kind.CONVERT, "QUANTIZE DEQUANTIZE CAST", form="unary"),

    **_rows(Kind.CURVE, "LOGISTIC TANH HARD_SWISH GELU EXP RSQRT", form="unary", int8="rescales"),
    **_rows(Kind.CURVE, "ELU LOG SQRT SIN COS", form="unary"),
    **_rows(Kind.CURVE, "POW DIV FLOOR_DIV FLOOR_MOD", _TWO, "binary"),

    **_rows(Kind.RECTIFY, "PRELU", _TWO, "binary", "rescales"),
    **_rows(Kind.RECTIFY, "LEAKY_RELU", form="unary", int8="rescales"),

    **_rows(Kind.POOL, "AVERAGE_POOL_2D MAX_POOL_2D", int8="keeps"),
    **_rows(Kind.POOL, "L2_POOL_2D"),

    **_rows(Kind.REDUCE, "MEAN SUM ARG_MAX ARG_MIN", _WITH_ONE, int8="rescales"),
    **_rows(Kind.REDUCE, "REDUCE_MAX REDUCE_MIN", _WITH_ONE, int8="keeps"),
    **_rows(Kind.REDUCE, "REDUCE_PROD REDUCE_ANY REDUCE_ALL", _WITH_ONE),

    **_rows(Kind.NORMALISE, "L2_NORMALIZATION", form="unary", int8="rescales"),
    **_rows(Kind.NORMALISE, "LOCAL_RESPONSE_NORMALIZATION", form="unary"),

    **_rows(Kind.SOFTMAX, "SOFTMAX LOG_SOFTMAX", form="unary", int8="rescales"),

    **_rows(Kind.INTERPOLATE, "RESIZE_BILINEAR", _WITH_ONE, int8="keeps"),

    **_rows(Kind.CONTROL, "IF", callees=("thenSubgraphIndex", "elseSubgraphIndex")),
    **_rows(Kind.CONTROL, "WHILE", callees=("condSubgraphIndex", "bodySubgraphIndex")),
    **_rows(Kind.CONTROL, "CALL_ONCE", "", callees=("initSubgraphIndex",)),
    **_rows(Kind.CONTROL, "STABLEHLO_COMPOSITE", "", callees=("decompositionSubgraphIndex",)),
    **_rows(Kind.CONTROL, "STABLEHLO_WHILE", callees=("condSubgraphIndex", "bodySubgraphIndex")),
    **_rows(Kind.CONTROL, "CALL CUSTOM DELEGATE PLACEHOLDER_FOR_GREATER_OP_CODES"),
    **_rows(Kind.CONTROL, "STABLEHLO_CASE STABLEHLO_CUSTOM_CALL"),

    **_rows(Kind.OTHER, "COMPLEX_ABS REAL IMAG DENSIFY FAKE_QUANT", form="unary"),
    **_rows(Kind.OTHER, "CUMSUM", _WITH_ONE, "unary"),
    **_rows(Kind.OTHER, "MATRIX_SET_DIAG", _TWO, "unary"),
    **_rows(Kind.OTHER, "ATAN2", _TWO, "binary"),
    **_rows(Kind.OTHER, "TOPK_V2 RFFT2D MULTINOMIAL", _WITH_ONE),
    **_rows(Kind.OTHER, "RANGE", "parameter parameter parameter"),
    **_rows(Kind.OTHER, "RANDOM_UNIFORM RANDOM_STANDARD_NORMAL", "parameter"),
    **_rows(Kind.OTHER, "ONE_HOT", "indices parameter data data"),
    **_rows(Kind.OTHER, "SCATTER_ND", "indices data parameter"),
    **_rows(Kind.OTHER, "SPARSE_TO_DENSE", "indices parameter data data"),
    **_rows(Kind.OTHER, "SEGMENT_SUM", "data indices"),
    **_rows(Kind.OTHER, "UNSORTED_SEGMENT_SUM UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN",
            "data indices parameter"),
    **_rows(Kind.OTHER, "NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5", f"{_TWO} {'parameter? ' * 4}"),
    **_rows(Kind.OTHER, "HASHTABLE STABLEHLO_IOTA", ""),
    **_rows(Kind.OTHER, "HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE", "state"),
    **_rows(Kind.OTHER, "HASHTABLE_LOOKUP EMBEDDING_LOOKUP_SPARSE", "indices indices"),
    **_rows(Kind.OTHER, """
        BUCKETIZE CONCAT_EMBEDDINGS DILATE LSH_PROJECTION MATRIX_DIAG REDUCE_WINDOW SKIP_GRAM UNIQUE WHERE
        STABLEHLO_ABS STABLEHLO_ADD STABLEHLO_AND STABLEHLO_BROADCAST_IN_DIM STABLEHLO_CBRT STABLEHLO_CLAMP
        STABLEHLO_COMPARE STABLEHLO_CONCATENATE STABLEHLO_CONVERT STABLEHLO_CONVOLUTION STABLEHLO_COSINE
        STABLEHLO_DIVIDE STABLEHLO_DOT_GENERAL STABLEHLO_DYNAMIC_SLICE STABLEHLO_DYNAMIC_UPDATE_SLICE
        STABLEHLO_EXPONENTIAL STABLEHLO_FLOOR STABLEHLO_GATHER STABLEHLO_LOG STABLEHLO_LOGISTIC
        STABLEHLO_MAXIMUM STABLEHLO_MINIMUM STABLEHLO_MULTIPLY STABLEHLO_NEGATE STABLEHLO_OR STABLEHLO_PAD
        STABLEHLO_POWER STABLEHLO_REDUCE STABLEHLO_REDUCE_WINDOW STABLEHLO_REMAINDER STABLEHLO_RESHAPE
        STABLEHLO_RNG_BIT_GENERATOR STABLEHLO_RSQRT STABLEHLO_SCATTER STABLEHLO_SELECT STABLEHLO_SHIFT_LEFT
        STABLEHLO_SLICE STABLEHLO_SORT STABLEHLO_SUBTRACT STABLEHLO_TANH STABLEHLO_TRANSPOSE
    """),
}
# fmt: on


def builtins_where(test: Callable[[Builtin], object]) -> frozenset[str]:
    return frozenset(name for name, row in BUILTINS.items() if test(row))


def of_kind(*kinds: Kind) -> frozenset[str]:
    return builtins_where(lambda row: row.kind in kinds)


UNARY = builtins_where(lambda row: row.form == "unary")
BINARY = builtins_where(lambda row: row.form == "binary")
CALLERS = builtins_where(lambda row: row.callees)
"""The operators that run other subgraphs."""
LAYERS = builtins_where(lambda row: row.kind is Kind.MATMUL and Role.WEIGHTS in row.roles and row.int8)
"""The two-dimensional convolutions, and the dense layer."""
VIEWS = of_kind(Kind.VIEW)
POOLS = of_kind(Kind.POOL)
ARG_REDUCTIONS = frozenset(name for name in of_kind(Kind.REDUCE) if name.startswith("ARG_"))
REDUCTIONS = of_kind(Kind.REDUCE) - ARG_REDUCTIONS
RESIZES = frozenset(name for name in BUILTINS if name.startswith("RESIZE_"))
UNPACKERS = frozenset({"DEQUANTIZE", "DENSIFY"})
"""On a constant, these widen weights that are stored small."""
RELUS = frozenset(name for name in BUILTINS if name.startswith("RELU"))


def builtin_of(operator: Operator) -> Builtin | None:
    """`None` for a custom operator, and for one that is newer than this table."""
    return None if operator.is_custom else BUILTINS.get(operator.op)


def kind_of(operator: Operator) -> Kind:
    if row := builtin_of(operator):
        return row.kind
    return Kind.DETECT if operator.op == DETECTION and operator.input(1) else Kind.OTHER


def fused_activation(operator: Operator) -> str:
    """Such as `RELU6`, or `NONE`."""
    return ACTIVATION_NAMES.get(operator.options.get("fusedActivationFunction", 0), "NONE")


def position_of(op: str, role: Role) -> int | None:
    """Where a builtin takes its first input of this role."""
    roles = BUILTINS[op].roles if op in BUILTINS else ()
    return roles.index(role) if role in roles else None


def operands(operator: Operator, role: Role) -> list[Tensor]:
    """The inputs that have this role, constant or not."""
    row = builtin_of(operator)
    roles = row.roles if row else ()
    return [
        tensor
        for at, tensor in enumerate(operator.inputs)
        if tensor and (roles[at] if at < len(roles) else Role.DATA) is role
    ]


def operand(operator: Operator, role: Role) -> Tensor | None:
    return next(iter(operands(operator, role)), None)
