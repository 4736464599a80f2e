"""Writes a graph as a `.tflite` file."""

from typing import Any

import flatbuffers
import numpy as np

from npuscope.errors import InputError
from npuscope.graph import schema
from npuscope.graph.model import Graph, Operator, Signature, Subgraph, Tensor, format_shape
from npuscope.graph.packed import with_archive

_ALIGNMENT_BYTES = 16
_LAST_BYTE_WIDE_CODE = 127


def write_graph(graph: Graph) -> bytes:
    """A file that holds the graph's subgraphs, metadata, signatures and packed files. `graph.data` is not read."""
    writer = _Writer()
    model = schema.classes.ModelT()
    model.version = schema.VERSION
    model.description = graph.description
    model.subgraphs = [writer.subgraph(subgraph) for subgraph in graph.subgraphs]
    model.metadata = [
        schema.classes.MetadataT(name=name, buffer=writer.buffer(content))
        for name, content in graph.metadata.items()
    ]
    model.signatureDefs = [_signature(key, each, graph) for key, each in graph.signatures.items()]
    model.operatorCodes = [_operator_code(*key) for key in writer.codes]
    model.buffers = writer.buffers
    builder = flatbuffers.Builder(sum(len(buffer.content) for buffer in writer.buffers) + (1 << 19))
    builder.Finish(model.Pack(builder), file_identifier=schema.FILE_IDENTIFIER)
    return with_archive(bytes(builder.Output()), graph.archive)


def require_weights(graph: Graph, verb: str) -> None:
    """For any work but an estimate."""
    if graph.needs_export:
        sizes = ", ".join(format_shape(tensor.shape) for tensor in graph.main.inputs)
        raise InputError(
            f"{graph.name} has weights that depend on its input size, so there is no file to {verb} at {sizes}.\n"
            "That size can only be estimated. Export the model at it."
        )


def rewritten_file(graph: Graph) -> bytes:
    """`write_graph` for a file that a user gets, which must lack nothing that theirs had."""
    require_weights(graph, "write")
    if graph.unmodelled:
        raise InputError(
            f"{graph.name} holds {' and '.join(sorted(graph.unmodelled))}, which a changed file would lose.\n"
            "Make the change in the model's export."
        )
    return write_graph(graph)


class _Buffer:
    """Stands in for the schema's `BufferT`, which does not align its content as kernels require."""

    def __init__(self, content: bytes | memoryview) -> None:
        self.content = content

    def Pack(self, builder: Any) -> Any:
        vector = None
        if len(self.content):
            builder.Prep(_ALIGNMENT_BYTES, len(self.content))
            vector = builder.CreateByteVector(bytes(self.content))
        schema.classes.BufferStart(builder)
        if vector:
            schema.classes.BufferAddData(builder, vector)
        return schema.classes.BufferEnd(builder)


class _Writer:
    def __init__(self) -> None:
        self.buffers = [_Buffer(b"")]
        self.codes: dict[tuple[str, bool, int], int] = {}
        self._placed: dict[int, int] = {}

    def buffer(self, content: bytes | memoryview | None) -> int:
        """The index of the buffer that holds `content`. Tensors that share one go on sharing it."""
        if content is None:
            return 0
        if id(content) not in self._placed:
            self._placed[id(content)] = len(self.buffers)
            self.buffers.append(_Buffer(content))
        return self._placed[id(content)]

    def subgraph(self, subgraph: Subgraph) -> Any:
        return schema.classes.SubGraphT(
            name=subgraph.name,
            tensors=[self._tensor(tensor) for tensor in subgraph.tensors],
            operators=[self._operator(operator) for operator in subgraph.operators],
            inputs=[tensor.index for tensor in subgraph.inputs],
            outputs=[tensor.index for tensor in subgraph.outputs],
        )

    def _tensor(self, tensor: Tensor) -> Any:
        entry = schema.classes.TensorT(
            name=tensor.name,
            shape=tensor.shape,
            shapeSignature=tensor.signature,
            hasRank=True,
            type=schema.TYPE_CODES[tensor.dtype],
            buffer=self.buffer(tensor.data),
            isVariable=tensor.is_variable,
            sparsity=tensor.sparsity,
        )
        if given := tensor.quantisation:
            entry.quantization = schema.classes.QuantizationParametersT(
                scale=np.array(given.scales, np.float32),
                zeroPoint=np.array(given.zero_points, np.int64),
                quantizedDimension=given.axis,
            )
        return entry

    def _operator(self, operator: Operator) -> Any:
        key = operator.op, operator.is_custom, operator.version
        entry = schema.classes.OperatorT(
            opcodeIndex=self.codes.setdefault(key, len(self.codes)),
            inputs=[tensor.index if tensor else -1 for tensor in operator.inputs],
            outputs=[tensor.index for tensor in operator.outputs],
            intermediates=[tensor.index for tensor in operator.intermediates] or None,
        )
        if operator.custom_options:
            entry.customOptions = np.frombuffer(operator.custom_options, np.uint8)
        if kind := operator.options_type:
            options = getattr(schema.classes, kind + "T")(**operator.options)
            if kind in schema.OPTIONS_CODES[0]:
                entry.builtinOptionsType, entry.builtinOptions = schema.OPTIONS_CODES[0][kind], options
            else:
                entry.builtinOptions2Type, entry.builtinOptions2 = schema.OPTIONS_CODES[1][kind], options
        return entry


def _operator_code(op: str, is_custom: bool, version: int) -> Any:
    code = schema.OPERATOR_CODES.get("CUSTOM" if is_custom else op)
    if code is None:
        code = int(op.removeprefix(schema.UNKNOWN_PREFIX))
    return schema.classes.OperatorCodeT(
        builtinCode=code,
        deprecatedBuiltinCode=min(code, _LAST_BYTE_WIDE_CODE),
        customCode=op.removeprefix(schema.CUSTOM_PREFIX) if is_custom else None,
        version=version,
    )


def _signature(key: str, signature: Signature, graph: Graph) -> Any:
    def listed(positions: dict[str, int], ends: tuple[Tensor, ...]) -> list[Any]:
        return [
            schema.classes.TensorMapT(name=name, tensorIndex=ends[at].index) for name, at in positions.items()
        ]

    subgraph = graph.subgraphs[signature.subgraph]
    return schema.classes.SignatureDefT(
        signatureKey=key,
        subgraphIndex=signature.subgraph,
        inputs=listed(signature.inputs, subgraph.inputs),
        outputs=listed(signature.outputs, subgraph.outputs),
    )
