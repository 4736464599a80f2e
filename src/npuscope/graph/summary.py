"""Describes a graph for `inspect`."""

import math
from collections import Counter
from typing import Any

from pydantic import JsonValue

from npuscope.graph import schema
from npuscope.graph.arena import plan_arena
from npuscope.graph.control import callees, loop_trips
from npuscope.graph.model import Graph, Operator, Subgraph, Tensor
from npuscope.graph.work import macs, sum_if_known, weight_bytes
from npuscope.results.inspection import (
    CompilationInfo,
    Inspection,
    OperatorInfo,
    OperatorTotal,
    QuantisationInfo,
    SubgraphInfo,
    TensorInfo,
)

_OPTION_NAMES = {
    "fusedActivationFunction": schema.ACTIVATION_NAMES,
    "padding": {schema.SAME: "SAME", schema.VALID: "VALID"},
}


def summarise(graph: Graph) -> Inspection:
    counter = _MacCounter(graph)
    subgraphs = [_subgraph(index, each, graph, counter) for index, each in enumerate(graph.subgraphs)]
    main = subgraphs[0]
    return Inspection(
        model=graph.info,
        description=graph.description,
        precision=_precision(graph),
        compilation=CompilationInfo(**vars(graph.compilation)) if graph.compilation else None,
        macs=counter.of_subgraph(0),
        known_macs=sum(operator.macs or 0 for operator in main.operators),
        weights_bytes=graph.weights_bytes,
        activation_bytes=plan_arena(graph).head_bytes,
        inputs=[main.tensors[index] for index in main.inputs],
        outputs=[main.tensors[index] for index in main.outputs],
        signatures={key: signature.subgraph for key, signature in graph.signatures.items()},
        metadata={name: len(content) for name, content in graph.metadata.items()},
        operator_totals=_totals(main.operators),
        subgraphs=subgraphs,
        warnings=list(graph.warnings),
    )


class _MacCounter:
    """Counts through control flow: a loop by its trips, and a choice by its larger branch."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._totals: dict[int, int | None] = {}

    def of_subgraph(self, index: int) -> int | None:
        if index not in self._totals:
            self._totals[index] = sum_if_known(
                [self.of(each) for each in self._graph.subgraphs[index].operators]
            )
        return self._totals[index]

    def of(self, operator: Operator) -> int | None:
        if operator.op == "CALL_ONCE" or not callees(operator):
            return macs(operator)
        inner = [self.of_subgraph(index) for index in callees(operator)]
        if None in inner:
            return None
        counts = [count or 0 for count in inner]
        if operator.op != "WHILE" or not any(counts):
            return max(counts)
        trips = loop_trips(self._graph, operator)
        return None if trips is None else counts[0] + trips * sum(counts)


def _precision(graph: Graph) -> str:
    work: Counter[str] = Counter()
    for operator in graph.all_operators:
        for source in operator.data_inputs[:1]:
            count, weights, precision = macs(operator), operator.input(1), source.dtype
            if count and source.is_float and weights and not weights.is_float:
                precision += f" with {weights.dtype} weights"
            work[precision] += count or 1
    return max(work, key=work.__getitem__, default="none")


def _totals(operators: list[OperatorInfo]) -> list[OperatorTotal]:
    groups: dict[str, list[OperatorInfo]] = {}
    for operator in operators:
        groups.setdefault(operator.op, []).append(operator)
    totals = [
        OperatorTotal(
            op=op,
            count=len(group),
            macs=sum_if_known([operator.macs for operator in group]),
            weight_bytes=sum(operator.weight_bytes for operator in group),
        )
        for op, group in groups.items()
    ]
    return sorted(totals, key=lambda total: (-(total.macs or 0), -total.count))


def _subgraph(index: int, subgraph: Subgraph, graph: Graph, counter: _MacCounter) -> SubgraphInfo:
    operators = [
        OperatorInfo(
            index=operator.index,
            op=operator.op,
            name=operator.name,
            is_custom=operator.is_custom,
            version=operator.version,
            inputs=[tensor.index if tensor else None for tensor in operator.inputs],
            outputs=[tensor.index for tensor in operator.outputs],
            input_shapes=[list(tensor.shape) for tensor in operator.given_inputs],
            output_shapes=[list(tensor.shape) for tensor in operator.outputs],
            options={name: _option(name, value) for name, value in operator.options.items()},
            macs=counter.of(operator),
            weight_bytes=weight_bytes(operator),
            subgraphs=callees(operator),
            loop_trips=loop_trips(graph, operator),
        )
        for operator in subgraph.operators
    ]
    return SubgraphInfo(
        index=index,
        name=subgraph.name,
        inputs=[tensor.index for tensor in subgraph.inputs],
        outputs=[tensor.index for tensor in subgraph.outputs],
        tensors=[_tensor(tensor) for tensor in subgraph.tensors],
        operators=operators,
    )


def _option(name: str, value: Any) -> JsonValue:
    if isinstance(value, tuple):
        return [_option("", item) for item in value]
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    plain: JsonValue = _OPTION_NAMES.get(name, {}).get(value, value)
    return plain


def _tensor(tensor: Tensor) -> TensorInfo:
    info = TensorInfo(
        index=tensor.index,
        name=tensor.name,
        shape=list(tensor.shape),
        shape_signature=list(tensor.signature) if tensor.signature else None,
        dtype=tensor.dtype,
        size_bytes=tensor.size_bytes if tensor.data is None else len(tensor.data),
        kind="variable" if tensor.is_variable else "constant" if tensor.is_constant else "activation",
        is_sparse=tensor.sparsity is not None,
    )
    if given := tensor.quantisation:
        info.quantisation = QuantisationInfo(scale=given.scales[0], zero_point=given.zero_points[0])
        if given.per_channel:
            info.quantisation.channels, info.quantisation.axis = len(given.scales), given.axis
    return info
