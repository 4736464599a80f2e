"""The tables of a model's content."""

from collections.abc import Iterator, Sequence

from npuscope.reports.tables import Column, Table, bars
from npuscope.results.inspection import Inspection, OperatorInfo, SubgraphInfo, TensorInfo
from npuscope.units import format_bytes, format_count


def tensor_tables(inspection: Inspection) -> Iterator[Table]:
    variables = [
        tensor for each in inspection.subgraphs for tensor in each.tensors if tensor.kind == "variable"
    ]
    yield _tensors("Inputs", inspection.inputs)
    yield _tensors("Outputs", inspection.outputs)
    yield _tensors("Variables", variables)


def _tensors(title: str, tensors: Sequence[TensorInfo]) -> Table:
    columns = [
        Column("Name", [tensor.name for tensor in tensors], "name", least=20),
        Column("Shape", [_shape(tensor.shape_signature or tensor.shape) for tensor in tensors], least=14),
        Column("Type", [tensor.dtype for tensor in tensors]),
    ]
    given = [tensor.quantisation for tensor in tensors]
    if any(given):
        columns += [
            Column("Scale", [f"{each.scale:.6g}" if each else "" for each in given], "number"),
            Column("Zero point", [str(each.zero_point) if each else "" for each in given], "number"),
        ]
    return Table(title, columns)


def subgraph_tables(inspection: Inspection) -> Iterator[Table]:
    for subgraph in inspection.subgraphs:
        title = f"Subgraph {subgraph.index}: {subgraph.name[:60]}".removesuffix(": ")
        yield _operators(title if inspection.subgraphs[1:] else "Operators", subgraph)


def _operators(title: str, subgraph: SubgraphInfo) -> Table:
    operators = subgraph.operators
    sources, results = [], []
    for operator in operators:
        inputs = [subgraph.tensors[index] for index in operator.inputs if index is not None]
        sources.append([tensor for tensor in inputs if tensor.kind == "activation" and tensor.size_bytes])
        results.append([subgraph.tensors[index] for index in operator.outputs])

    indices = [operator.index for operator in operators]
    columns = [
        Column("#", [*map(str, indices)], "number", indices),
        Column("Operator", [_label(operator) for operator in operators], least=17),
        Column("Name", [operator.name for operator in operators], "name", as_text=()),
        Column("Input", [*map(_first_shape, sources)], least=12),
        Column("Output", [*map(_first_shape, results)], least=12),
        Column("Type", [each[0].dtype if each else "" for each in results]),
        *_amounts([each.macs for each in operators], [each.weight_bytes for each in operators]),
    ]
    return Table(title, columns, tags=[[operator.op] for operator in operators])


def totals_table(inspection: Inspection) -> Table:
    totals = inspection.operator_totals
    columns = [
        Column("Operator", [total.op for total in totals], least=17),
        Column("Count", [f"{total.count:,}" for total in totals], "number"),
        *_amounts([total.macs for total in totals], [total.weight_bytes for total in totals]),
    ]
    if any(total.macs for total in totals):
        shares = [(total.macs or 0) / max(1, inspection.known_macs) for total in totals]
        columns.append(bars(shares, title="Share of MACs"))
    return Table("By operator type", columns)


def _shape(sizes: Sequence[int]) -> str:
    return "x".join("?" if size < 0 else str(size) for size in sizes) or "scalar"


def _first_shape(tensors: Sequence[TensorInfo]) -> str:
    if len(tensors) > 1:
        return f"{_shape(tensors[0].shape)} +{len(tensors) - 1}"
    return _shape(tensors[0].shape) if tensors else ""


def _amounts(macs: Sequence[int | None], weight_bytes: Sequence[int]) -> list[Column]:
    return [
        Column("MACs", ["-" if count == 0 else format_count(count) for count in macs], "number", macs),
        Column(
            "Weights", [format_bytes(size) if size else "-" for size in weight_bytes], "number", weight_bytes
        ),
    ]


def _label(operator: OperatorInfo) -> str:
    label = operator.op
    if operator.subgraphs:
        label += f" \u2192 {','.join(map(str, operator.subgraphs))}"
    return label if operator.loop_trips is None else f"{label} (x{operator.loop_trips})"
