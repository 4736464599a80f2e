"""Every kernel of TFLite Micro as NXP ships it: nxp-mcuxpresso/mcuxsdk-middleware-tensorflow@a242972.

The types were read in the kernels' source. The sizes were measured on NXP's library for GCC and the Cortex-M33.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from npuscope.graph.model import Operator, Tensor
from npuscope.graph.operators import Role, operand


class Kernel(NamedTuple):
    method: str
    """The method of `MicroMutableOpResolver` that registers it."""
    types: tuple[str, ...]
    """The types of data with which it gives right results. Empty for one that takes any."""
    options_bytes: int
    state_bytes: int
    """What each operator keeps in the arena, whatever its shapes: its parsed options, and its kernel's state."""
    code_alone_bytes: int
    code_last_bytes: int
    """The flash that it adds to a bare interpreter, and to one that has every other kernel."""


class Variants(NamedTuple):
    """Smaller registrations, such as `Register_CONV_2D_INT8()`, to pass to a kernel's method.

    Each serves only a model in which every operator of that name has its type. `INT4` means int4 weights.
    """

    header: str
    """In `tensorflow/lite/micro/kernels`."""
    code_alone_bytes: dict[str, int]
    """By the end of the registration's name."""


_ANY = ()
_FLOAT = ("float32",)
_INT8 = (*_FLOAT, "int8")
_INT16 = (*_INT8, "int16")
_INT32 = (*_INT16, "int32")
_WIDE = (*_INT8, "int32", "int64")

# fmt: off
KERNELS = {
    "ABS": Kernel("AddAbs", _INT16, 0, 28, 6916, 1480),
    "ADD": Kernel("AddAdd", _INT32, 2, 60, 15692, 9272),
    "ADD_N": Kernel("AddAddN", _INT8, 0, 40, 7980, 2320),
    "ARG_MAX": Kernel("AddArgMax", _INT8, 1, 0, 2224, 392),
    "ARG_MIN": Kernel("AddArgMin", _INT8, 1, 0, 2224, 392),
    "ASSIGN_VARIABLE": Kernel("AddAssignVariable", _ANY, 0, 0, 2060, 1440),
    "AVERAGE_POOL_2D": Kernel("AddAveragePool2D", _INT16, 40, 36, 6284, 2584),
    "BATCH_MATMUL": Kernel("AddBatchMatMul", _INT16, 3, 36, 19636, 9536),
    "BATCH_TO_SPACE_ND": Kernel("AddBatchToSpaceNd", _INT8, 0, 0, 2856, 1624),
    "BROADCAST_ARGS": Kernel("AddBroadcastArgs", ("int32", "int64"), 0, 0, 3264, 1560),
    "BROADCAST_TO": Kernel("AddBroadcastTo", _ANY, 0, 0, 4096, 2248),
    "CALL_ONCE": Kernel("AddCallOnce", _ANY, 4, 8, 940, 736),
    "CAST": Kernel("AddCast", (*_INT32, "uint32", "bool"), 2, 0, 2984, 1984),
    "CEIL": Kernel("AddCeil", _FLOAT, 0, 0, 2064, 944),
    "CONCATENATION": Kernel("AddConcatenation", (*_INT32, "int64", "bool"), 8, 24, 6260, 4400),
    "CONV_2D": Kernel("AddConv2D", _INT16, 28, 60, 34592, 21048),
    "COS": Kernel("AddCos", _FLOAT, 0, 0, 5720, 528),
    "CUMSUM": Kernel("AddCumSum", _INT8, 2, 36, 8100, 2352),
    "DEPTHWISE_CONV_2D": Kernel("AddDepthwiseConv2D", _INT16, 28, 60, 25264, 18144),
    "DEPTH_TO_SPACE": Kernel("AddDepthToSpace", _INT8, 4, 0, 4564, 1856),
    "DEQUANTIZE": Kernel("AddDequantize", ("int8", "int16", "uint8"), 0, 32, 4276, 1168),
    "DIV": Kernel("AddDiv", (*_INT8, "int32"), 1, 28, 11600, 5616),
    "ELU": Kernel("AddElu", _INT8, 0, 256, 3560, 1072),
    "EMBEDDING_LOOKUP": Kernel("AddEmbeddingLookup", _INT8, 0, 8, 4440, 1832),
    "EQUAL": Kernel("AddEqual", (*_WIDE, "bool"), 0, 32, 8576, 3000),
    "EXP": Kernel("AddExp", _FLOAT, 0, 0, 2892, 1024),
    "EXPAND_DIMS": Kernel("AddExpandDims", _INT16, 0, 0, 2440, 1456),
    "FILL": Kernel("AddFill", (*_INT8, "int32"), 0, 0, 2400, 1488),
    "FLOOR": Kernel("AddFloor", _FLOAT, 0, 0, 1336, 552),
    "FLOOR_DIV": Kernel("AddFloorDiv", _FLOAT, 0, 0, 6740, 1760),
    "FLOOR_MOD": Kernel("AddFloorMod", _FLOAT, 0, 0, 4492, 2192),
    "FULLY_CONNECTED": Kernel("AddFullyConnected", _INT16, 5, 72, 24992, 11928),
    "GATHER": Kernel("AddGather", _INT8, 8, 0, 3860, 2336),
    "GATHER_ND": Kernel("AddGatherNd", _INT8, 0, 0, 3448, 1928),
    "GREATER": Kernel("AddGreater", _WIDE, 0, 32, 9284, 3704),
    "GREATER_EQUAL": Kernel("AddGreaterEqual", _WIDE, 0, 32, 8184, 2608),
    "HARD_SWISH": Kernel("AddHardSwish", _INT8, 0, 20, 6480, 1680),
    "IF": Kernel("AddIf", _ANY, 8, 8, 2840, 1424),
    "L2_NORMALIZATION": Kernel("AddL2Normalization", _INT8, 1, 4, 3436, 1448),
    "L2_POOL_2D": Kernel("AddL2Pool2D", _FLOAT, 40, 0, 3952, 1928),
    "LEAKY_RELU": Kernel("AddLeakyRelu", _INT16, 4, 24, 6412, 1440),
    "LESS": Kernel("AddLess", _WIDE, 0, 32, 8184, 2608),
    "LESS_EQUAL": Kernel("AddLessEqual", _WIDE, 0, 32, 8196, 2616),
    "LOG": Kernel("AddLog", _FLOAT, 0, 0, 2432, 392),
    "LOGICAL_AND": Kernel("AddLogicalAnd", ("bool",), 0, 0, 2708, 264),
    "LOGICAL_NOT": Kernel("AddLogicalNot", ("bool",), 0, 0, 1688, 400),
    "LOGICAL_OR": Kernel("AddLogicalOr", ("bool",), 0, 0, 2708, 264),
    "LOGISTIC": Kernel("AddLogistic", _INT16, 0, 16, 9272, 3000),
    "LOG_SOFTMAX": Kernel("AddLogSoftmax", _INT8, 0, 28, 11528, 3232),
    "MAXIMUM": Kernel("AddMaximum", (*_INT32, "int64"), 0, 0, 7732, 2560),
    "MAX_POOL_2D": Kernel("AddMaxPool2D", _INT16, 40, 36, 6396, 2736),
    "MEAN": Kernel("AddMean", _INT16, 1, 40, 10716, 2048),
    "MINIMUM": Kernel("AddMinimum", (*_INT32, "int64"), 0, 0, 7732, 2560),
    "MIRROR_PAD": Kernel("AddMirrorPad", _INT8, 1, 20, 1736, 1408),
    "MUL": Kernel("AddMul", _INT32, 1, 36, 14808, 8696),
    "NEG": Kernel("AddNeg", _FLOAT, 0, 0, 1160, 400),
    "NOT_EQUAL": Kernel("AddNotEqual", (*_WIDE, "bool"), 0, 32, 8536, 2960),
    "PACK": Kernel("AddPack", _WIDE, 8, 0, 1900, 1360),
    "PAD": Kernel("AddPad", _INT32, 0, 56, 7592, 264),
    "PADV2": Kernel("AddPadV2", _INT32, 0, 56, 7592, 264),
    "PRELU": Kernel("AddPrelu", _INT8, 0, 28, 7044, 2160),
    "QUANTIZE": Kernel("AddQuantize", (*_INT32, "uint8"), 0, 32, 7760, 2504),
    "READ_VARIABLE": Kernel("AddReadVariable", _ANY, 0, 0, 1076, 536),
    "REDUCE_MAX": Kernel("AddReduceMax", _INT8, 1, 40, 8236, 1904),
    "RELU": Kernel("AddRelu", _INT16, 0, 28, 6280, 1120),
    "RELU6": Kernel("AddRelu6", _INT16, 0, 8, 3144, 912),
    "RESHAPE": Kernel("AddReshape", _ANY, 36, 0, 3044, 1336),
    "RESIZE_BILINEAR": Kernel("AddResizeBilinear", _INT8, 2, 0, 4840, 3136),
    "RESIZE_NEAREST_NEIGHBOR": Kernel("AddResizeNearestNeighbor", _INT16, 2, 0, 4756, 2752),
    "ROUND": Kernel("AddRound", _FLOAT, 0, 0, 2112, 992),
    "RSQRT": Kernel("AddRsqrt", _INT16, 0, 28, 7804, 1688),
    "SELECT_V2": Kernel("AddSelectV2", _INT16, 0, 1, 6904, 4680),
    "SHAPE": Kernel("AddShape", _ANY, 1, 0, 1324, 680),
    "SIN": Kernel("AddSin", _FLOAT, 0, 0, 5724, 528),
    "SLICE": Kernel("AddSlice", (*_INT32, "bool"), 0, 0, 4748, 2816),
    "SOFTMAX": Kernel("AddSoftmax", _INT16, 4, 64, 13752, 7392),
    "SPACE_TO_BATCH_ND": Kernel("AddSpaceToBatchNd", _INT8, 0, 4, 2988, 1760),
    "SPACE_TO_DEPTH": Kernel("AddSpaceToDepth", _INT8, 4, 0, 4592, 1880),
    "SPLIT": Kernel("AddSplit", _INT32, 4, 0, 2720, 2024),
    "SPLIT_V": Kernel("AddSplitV", _INT32, 4, 0, 2848, 2128),
    "SQRT": Kernel("AddSqrt", _FLOAT, 0, 0, 1908, 416),
    "SQUARE": Kernel("AddSquare", _FLOAT, 0, 0, 1684, 392),
    "SQUARED_DIFFERENCE": Kernel("AddSquaredDifference", _INT32, 0, 112, 11188, 5272),
    "SQUEEZE": Kernel("AddSqueeze", _ANY, 36, 0, 3284, 1224),
    "STRIDED_SLICE": Kernel("AddStridedSlice", (*_INT32, "bool"), 24, 84, 15520, 13520),
    "SUB": Kernel("AddSub", _INT32, 2, 52, 13424, 7048),
    "SUM": Kernel("AddSum", _INT16, 1, 40, 10988, 1440),
    "SVDF": Kernel("AddSvdf", _INT8, 8, 40, 18640, 7800),
    "TANH": Kernel("AddTanh", _INT16, 0, 16, 9708, 2552),
    "TRANSPOSE": Kernel("AddTranspose", _INT16, 0, 0, 4080, 2720),
    "TRANSPOSE_CONV": Kernel("AddTransposeConv", _INT16, 16, 76, 19928, 9048),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": Kernel("AddUnidirectionalSequenceLSTM", _INT16, 16, 912, 23832, 14336),
    "UNPACK": Kernel("AddUnpack", _INT32, 8, 0, 1944, 1408),
    "VAR_HANDLE": Kernel("AddVarHandle", _ANY, 8, 4, 1024, 832),
    "WHILE": Kernel("AddWhile", _ANY, 8, 8, 3124, 1800),
    "ZEROS_LIKE": Kernel("AddZerosLike", _WIDE, 0, 0, 1500, 872),
    "CIRCULAR_BUFFER": Kernel("AddCircularBuffer", ("int8",), 0, 8, 2652, 1208),
    "SignalDelay": Kernel("AddDelay", ("int16",), 0, 20, 2676, 1088),
    "SignalEnergy": Kernel("AddEnergy", ("int16",), 0, 8, 1984, 928),
    "SignalFftAutoScale": Kernel("AddFftAutoScale", ("int16",), 0, 0, 2092, 1160),
    "SignalFilterBank": Kernel("AddFilterBank", ("uint32",), 0, 36, 3028, 1752),
    "SignalFilterBankLog": Kernel("AddFilterBankLog", ("uint32",), 0, 8, 2428, 1360),
    "SignalFilterBankSpectralSubtraction": Kernel(
        "AddFilterBankSpectralSubtraction", ("uint32",), 0, 44, 2840, 1464),
    "SignalFilterBankSquareRoot": Kernel("AddFilterBankSquareRoot", ("uint64",), 0, 0, 2368, 1432),
    "SignalFramer": Kernel("AddFramer", ("int16",), 0, 28, 3332, 1568),
    "SignalIrfft": Kernel("AddIrfft", ("float32", "int16", "int32"), 0, 32, 25592, 3920),
    "SignalOverlapAdd": Kernel("AddOverlapAdd", ("float32", "int16"), 0, 24, 8776, 2720),
    "SignalPCAN": Kernel("AddPCAN", ("uint32",), 0, 4, 2844, 1528),
    "SignalRfft": Kernel("AddRfft", ("float32", "int16", "int32"), 0, 32, 25608, 3944),
    "SignalStacker": Kernel("AddStacker", ("int16",), 0, 36, 3020, 1392),
    "SignalWindow": Kernel("AddWindow", ("int16",), 0, 8, 2488, 1240),
    "TFLite_Detection_PostProcess": Kernel(
        "AddDetectionPostprocess", ("float32", "uint8"), 0, 112, 15008, 9336),
}

VARIANTS = {
    "ADD": Variants("add.h", {"INT8": 11152, "INT16": 10376}),
    "AVERAGE_POOL_2D": Variants("pooling.h", {"INT8": 5608, "INT16": 5608}),
    "BATCH_MATMUL": Variants("batch_matmul.h", {"INT8": 16332, "INT16": 13100}),
    "CONV_2D": Variants("conv.h", {"INT4": 22028, "INT8": 16904, "INT16": 13544}),
    "DEPTHWISE_CONV_2D": Variants("depthwise_conv.h", {"INT4": 17128, "INT8": 15840, "INT16": 11256}),
    "FULLY_CONNECTED": Variants("fully_connected.h", {"INT4": 11816, "INT8": 20636, "INT16": 10924}),
    "MAXIMUM": Variants("maximum_minimum.h", {"INT8": 3048}),
    "MAX_POOL_2D": Variants("pooling.h", {"INT8": 5696, "INT16": 5704}),
    "MINIMUM": Variants("maximum_minimum.h", {"INT8": 3048}),
    "MUL": Variants("mul.h", {"INT8": 10980}),
    "PAD": Variants("pad.h", {"INT8": 4204}),
    "SOFTMAX": Variants("softmax.h", {"INT8": 12684, "INT16": 9700, "INT8_INT16": 12684}),
    "SVDF": Variants("svdf.h", {"INT8": 15900}),
    "TRANSPOSE_CONV": Variants("transpose_conv.h", {"INT8": 17264}),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": Variants("unidirectional_sequence_lstm.h", {"INT8": 17948, "INT16": 18220}),
}
# fmt: on

_INTERPRETER_BYTES = 20_396
# How much of a kernel's shared code the model's other kernels have not brought in already. Fitted to 26 resolvers.
_UNSHARED = 0.3
# A variant leaves out loops that are the kernel's own, but at least this share of what remains is its own too.
_VARIANT_OWN = 0.25


def data_type(operator: Operator) -> str:
    """The type by which a kernel chooses its loop."""
    tensor = operand(operator, Role.DATA) or next(iter(operator.given_inputs), None)
    return tensor.dtype if tensor else "int32"


def source_of(operator: Operator) -> Tensor:
    """The first input of data, for a kernel that has one."""
    source = operand(operator, Role.DATA) or operator.input(0)
    assert source
    return source


def lacks_operands(operator: Operator) -> bool:
    """The reader has checked those of the builtins."""
    return operator.is_custom and not (operator.input(0) and operator.outputs)


def variants_for(operators: Iterable[Operator]) -> dict[str, str]:
    """The smaller registration that serves every operator of a name, for the names that have one."""
    needs: dict[str, set[str]] = {}
    for operator in operators:
        if operator.op in VARIANTS:
            needs.setdefault(operator.op, set()).add(_variant_of(operator))
    return {
        op: end for op, (end, *others) in needs.items() if not others and end in VARIANTS[op].code_alone_bytes
    }


def _variant_of(operator: Operator) -> str:
    weights, source, result = operand(operator, Role.WEIGHTS), data_type(operator), operator.outputs[0].dtype
    if weights and weights.dtype == "int4" and source == "int8":
        return "INT4"
    return source.upper() if source == result else f"{source}_{result}".upper()


def code_bytes(operators: Iterable[Operator], *, typed: bool = False) -> int:
    """The flash for the interpreter and these operators' kernels: the general ones, or if `typed` the smallest."""
    operators = list(operators)
    return resolver_bytes((operator.op for operator in operators), variants_for(operators) if typed else {})


def resolver_bytes(names: Iterable[str], variants: Mapping[str, str]) -> int:
    own, shared = 0, []
    for op in set(names) & KERNELS.keys():
        kernel = KERNELS[op]
        alone = VARIANTS[op].code_alone_bytes[variants[op]] if op in variants else kernel.code_alone_bytes
        saved = kernel.code_alone_bytes - alone
        last = min(kernel.code_last_bytes, max(kernel.code_last_bytes - saved, round(alone * _VARIANT_OWN)))
        own += last
        shared.append(alone - last)
    *others, most = sorted(shared) or [0]
    return _INTERPRETER_BYTES + own + most + round(_UNSHARED * sum(others))
