"""Checks that a decoded graph makes sense, so that later code can rely on its operands."""

from npuscope.graph import schema
from npuscope.graph.control import callees
from npuscope.graph.flat import DamageError
from npuscope.graph.model import TYPE_BITS, Graph, Operator, Subgraph, Tensor, format_shape
from npuscope.graph.operators import BUILTINS, CALLERS, LAYERS, POOLS, RESIZES, Role, builtin_of, operand

MAX_CALL_DEPTH = 32
_MAX_CALLED_OPERATORS = 200_000

_NO_OUTPUT = frozenset({"ASSIGN_VARIABLE", "CALL_ONCE", "HASHTABLE_IMPORT", "IF"})
_MATRICES = range(2, 17)
_SEQUENCE = (2, 3)
_Ranks = dict[int, range | tuple[int, ...]]
_LSTM: _Ranks = {0: _SEQUENCE, **dict.fromkeys((2, 3, 4, 6, 7, 8), (2,))}
_OUTPUT = -1

# The ranks that an operand may have, by position.
_RANKS: dict[str, _Ranks] = {
    **{op: {0: (4,), _OUTPUT: (4,)} for op in (*POOLS, "SPACE_TO_DEPTH", "DEPTH_TO_SPACE")},
    **{op: {0: (4,), 1: (1,), _OUTPUT: (4,)} for op in RESIZES},
    **{op: {0: _SEQUENCE, 1: (2,), 2: (2,)} for op in ("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN")},
    "BATCH_MATMUL": {0: _MATRICES, 1: _MATRICES, _OUTPUT: _MATRICES},
    "BIDIRECTIONAL_SEQUENCE_LSTM": _LSTM,
    "BIDIRECTIONAL_SEQUENCE_RNN": {0: (3,), 1: (2,), 2: (2,)},
    "CONV_2D": {0: (4,), 1: (4,), _OUTPUT: (4,)},
    "CONV_3D": {0: (5,), 1: (5,), _OUTPUT: (5,)},
    "CONV_3D_TRANSPOSE": {1: (5,), 2: (5,), _OUTPUT: (5,)},
    "DEPTHWISE_CONV_2D": {0: (4,), 1: (4,), _OUTPUT: (4,)},
    "FULLY_CONNECTED": {1: (2,), _OUTPUT: range(1, 17)},
    "LSTM": {0: _SEQUENCE, 2: (2,)},
    "SVDF": {0: (2,), 1: (2,), 2: (2,)},
    "TRANSPOSE_CONV": {1: (4,), 2: (4,), _OUTPUT: (4,)},
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _LSTM,
}
_STRIDES = ("strideH", "strideW")
_DILATED = (*_STRIDES, "dilationHFactor", "dilationWFactor")
_POSITIVE_OPTIONS = {
    **dict.fromkeys(POOLS, (*_STRIDES, "filterHeight", "filterWidth")),
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D"), _DILATED),
    **dict.fromkeys(("CONV_3D", "CONV_3D_TRANSPOSE"), (*_DILATED, "strideD", "dilationDFactor")),
    **dict.fromkeys(("SPACE_TO_DEPTH", "DEPTH_TO_SPACE"), ("blockSize",)),
    "TRANSPOSE_CONV": _STRIDES,
    "SVDF": ("rank",),
}


def describe(operator: Operator) -> str:
    return f"operator {operator.index} ({operator.op[:60]})"


def check_structure(graph: Graph) -> None:
    """Everything that does not depend on the shapes of activations. Raises `DamageError`."""
    if not graph.main.operators:
        raise DamageError("its main graph has no operators")
    for subgraph in graph.subgraphs:
        for tensor in subgraph.tensors:
            # TFLite Micro's compressed constants are shorter than their shapes.
            _check_tensor(tensor, sized="COMPRESSION_METADATA" not in graph.metadata)
        for operator in subgraph.operators:
            if builtin_of(operator):
                _check_operands(operator)
                _check_options(operator)
                _check_callees(operator, graph)
        _check_order(subgraph)
    _called_operators(graph, 0, {}, 0)


def check_ranks(graph: Graph) -> None:
    for subgraph in graph.subgraphs:
        for operator in subgraph.operators:
            for position, ranks in _RANKS.get(operator.op, {}).items():
                tensor = operator.outputs[0] if position == _OUTPUT else operator.input(position)
                if tensor and (len(tensor.shape) not in ranks or not tensor.elements):
                    role = "output" if position == _OUTPUT else f"input {position}"
                    shape = format_shape(tensor.shape)
                    raise DamageError(f"{describe(operator)} cannot have the shape {shape} for its {role}")
            bias = operand(operator, Role.BIAS) if operator.op in LAYERS else None
            if bias and bias.is_constant and bias.elements != operator.outputs[0].shape[-1]:
                raise DamageError(f"the bias of {describe(operator)} does not match its channels")


def _check_tensor(tensor: Tensor, *, sized: bool) -> None:
    if sized and tensor.data is not None and not tensor.sparsity:
        stored, bits = len(tensor.data), TYPE_BITS[tensor.dtype]
        # Rows of values narrower than a byte may be padded.
        if stored < tensor.size_bytes or (stored > tensor.size_bytes and bits >= 8):
            raise DamageError(
                f"tensor {tensor.index} holds {stored:,} bytes, but its shape needs {tensor.size_bytes:,}"
            )
    if tensor.quantisation and tensor.quantisation.per_channel:
        # Old converters gave a bias the axis of its filter.
        axis = tensor.quantisation.axis if len(tensor.shape) > 1 else 0
        if axis < 0 or tensor.shape[axis : axis + 1] != (len(tensor.quantisation.scales),):
            raise DamageError(f"the scales of tensor {tensor.index} do not match its channels")


def _check_operands(operator: Operator) -> None:
    if not operator.outputs and operator.op not in _NO_OUTPUT:
        raise DamageError(f"{describe(operator)} has no output")
    for position in BUILTINS[operator.op].required:
        if operator.input(position) is None:
            raise DamageError(f"{describe(operator)} lacks input {position}")


def _check_options(operator: Operator) -> None:
    options = operator.options
    for name in _POSITIVE_OPTIONS.get(operator.op, ()):
        if options.get(name, 0) < 1:
            raise DamageError(f"the {name} of {describe(operator)} is {options.get(name, 'missing')}")
    is_windowed = operator.op in _POSITIVE_OPTIONS
    if is_windowed and options.get("padding", schema.SAME) not in (schema.SAME, schema.VALID):
        raise DamageError(f"{describe(operator)} has an unknown kind of padding")
    if options.get("fusedActivationFunction", 0) not in schema.ACTIVATION_NAMES:
        raise DamageError(f"{describe(operator)} has an unknown activation")


def _check_callees(operator: Operator, graph: Graph) -> None:
    if operator.op not in CALLERS:
        return
    if not all(0 < index < len(graph.subgraphs) for index in callees(operator)):
        raise DamageError(f"{describe(operator)} calls a subgraph that does not exist")
    given, results = len(operator.inputs), len(operator.outputs)
    wanted = {"IF": [(given - 1, results)] * 2, "WHILE": [(given, 1), (given, given)]}.get(operator.op)
    called = [graph.subgraphs[index] for index in callees(operator)]
    found = [(len(callee.inputs), len(callee.outputs)) for callee in called]
    is_uneven_loop = operator.op == "WHILE" and given != results
    if wanted not in (None, found) or None in operator.inputs or is_uneven_loop:
        raise DamageError(f"{describe(operator)} and its subgraphs disagree about their operands")


def _check_order(subgraph: Subgraph) -> None:
    """Each activation is written once, before it is read. Only Vela's nodes share one, as parts of a concatenation."""
    ready, from_vela = set(subgraph.inputs), set()
    for operator in subgraph.operators:
        for tensor in operator.data_inputs:
            if tensor not in ready and not tensor.is_variable:
                # Custom operators list their scratch memory among their inputs.
                is_needed = builtin_of(operator) is not None and tensor.size_bytes > 0
                if is_needed or tensor.index in subgraph.producers:
                    raise DamageError(
                        f"{describe(operator)} reads tensor {tensor.index} before it has a value"
                    )
        for tensor in operator.outputs:
            is_shared = operator.op == "ethos-u" and tensor in from_vela
            if (tensor in ready or tensor.is_constant) and not (tensor.is_variable or is_shared):
                raise DamageError(f"{describe(operator)} overwrites tensor {tensor.index}")
            ready.add(tensor)
            if operator.op == "ethos-u":
                from_vela.add(tensor)


def _called_operators(
    graph: Graph, index: int, known: dict[int, tuple[int, int]], depth: int
) -> tuple[int, int]:
    """The operators and the depth of a subgraph with its calls written out, as planners and estimates walk it."""
    if index not in known and depth <= MAX_CALL_DEPTH:
        subgraph = graph.subgraphs[index]
        count, height = len(subgraph.operators) + len(subgraph.tensors) // 16, 0
        for operator in subgraph.operators:
            for callee in callees(operator):
                inner_count, inner_height = _called_operators(graph, callee, known, depth + 1)
                count, height = count + inner_count, max(height, inner_height + 1)
        known[index] = count, height
    if index not in known or depth + known[index][1] > MAX_CALL_DEPTH:
        raise DamageError(f"its subgraphs call each other in a circle, or more than {MAX_CALL_DEPTH} deep")
    if known[index][0] > _MAX_CALLED_OPERATORS:
        raise DamageError(
            f"its calls between subgraphs add up to more than {_MAX_CALLED_OPERATORS:,} operators"
        )
    return known[index]
