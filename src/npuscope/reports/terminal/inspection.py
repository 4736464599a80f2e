"""A model's content in the terminal."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType

from npuscope.reports.terminal.listing import Column, Listing
from npuscope.reports.terminal.parts import bar, facts, section
from npuscope.results.inspection import Inspection, OperatorInfo, SubgraphInfo, TensorInfo
from npuscope.units import UNKNOWN, format_bytes, format_count

_COMPILERS = {"vela": "Vela", "neutron": "NXP's Neutron compiler"}


def inspection_view(inspection: Inspection) -> RenderableType:
    return Group(facts(_header(inspection)), *_sections(inspection))


def _header(inspection: Inspection) -> Iterator[tuple[str, str]]:
    yield "Model", f"{inspection.model.name} ({format_bytes(inspection.model.size_bytes)})"
    if made := inspection.compilation:
        version, target = made.version or f"(version {UNKNOWN})", made.target or f"an {UNKNOWN} target"
        yield "Compiled", f"by {_COMPILERS[made.compiler]} {version} for {target}"
    if lines := inspection.description.strip().splitlines():
        yield "Description", lines[0][:200]
    yield "Precision", inspection.precision
    count, subgraphs = sum(len(each.operators) for each in inspection.subgraphs), len(inspection.subgraphs)
    yield "Operators", f"{count:,}" + f" in {subgraphs} subgraphs" * (subgraphs > 1)
    is_partial = inspection.macs is None and inspection.known_macs > 0
    yield (
        "MACs",
        format_count(inspection.macs) + f" (at least {format_count(inspection.known_macs)})" * is_partial,
    )
    yield "Weights", format_bytes(inspection.weights_bytes)
    yield "Activations", f"{format_bytes(inspection.activation_bytes)} (TFLite Micro's plan)"
    for label, names in (("Signatures", inspection.signatures), ("Metadata", inspection.metadata)):
        if names:
            yield label, ", ".join(names)[:300]


def _sections(inspection: Inspection) -> Iterator[RenderableType]:
    variables = [
        tensor for each in inspection.subgraphs for tensor in each.tensors if tensor.kind == "variable"
    ]
    for title, tensors in (
        ("Input", inspection.inputs),
        ("Output", inspection.outputs),
        ("Variable", variables),
    ):
        if tensors:
            yield section(f"{title}s", _tensors(tensors))
    for subgraph in inspection.subgraphs:
        title = f"Subgraph {subgraph.index}: {subgraph.name[:60]}".removesuffix(": ")
        if subgraph.operators:
            yield section(title if len(inspection.subgraphs) > 1 else "Operators", _operators(subgraph))
    yield section("By operator type", _totals(inspection))


def _shape(sizes: Sequence[int]) -> str:
    return "x".join("?" if size < 0 else str(size) for size in sizes) or "scalar"


def _tensors(tensors: Sequence[TensorInfo]) -> Listing:
    columns = [
        Column("Name", [tensor.name for tensor in tensors], least=20, keep_end=True),
        Column("Shape", [_shape(tensor.shape_signature or tensor.shape) for tensor in tensors], least=14),
        Column("Type", [tensor.dtype for tensor in tensors]),
    ]
    given = [tensor.quantisation for tensor in tensors]
    if any(given):
        columns.append(Column("Scale", [f"{each.scale:.6g}" if each else "" for each in given], right=True))
        columns.append(
            Column("Zero point", [str(each.zero_point) if each else "" for each in given], right=True)
        )
    return Listing(columns)


def _amounts(macs: Sequence[int | None], weight_bytes: Sequence[int]) -> list[Column]:
    return [
        Column("MACs", ["-" if count == 0 else format_count(count) for count in macs], right=True),
        Column("Weights", [format_bytes(size) if size else "-" for size in weight_bytes], right=True),
    ]


def _label(operator: OperatorInfo) -> str:
    called = f" \u2192 {','.join(map(str, operator.subgraphs))}" * bool(operator.subgraphs)
    return operator.op + called + f" (x{operator.loop_trips})" * (operator.loop_trips is not None)


def _operators(subgraph: SubgraphInfo) -> Listing:
    operators = subgraph.operators
    sources, results = [], []
    for operator in operators:
        inputs = [subgraph.tensors[index] for index in operator.inputs if index is not None]
        sources.append([tensor for tensor in inputs if tensor.kind == "activation" and tensor.size_bytes])
        results.append([subgraph.tensors[index] for index in operator.outputs])

    def shapes(groups: list[list[TensorInfo]]) -> list[str]:
        return [
            _shape(each[0].shape) + f" +{len(each) - 1}" * (len(each) > 1) if each else "" for each in groups
        ]

    return Listing(
        [
            Column("#", [str(operator.index) for operator in operators], right=True),
            Column("Operator", [_label(operator) for operator in operators], least=17),
            Column("Input", shapes(sources), least=12),
            Column("Output", shapes(results), least=12),
            Column("Type", [each[0].dtype if each else "" for each in results]),
            *_amounts([each.macs for each in operators], [each.weight_bytes for each in operators]),
        ]
    )


def _totals(inspection: Inspection) -> Listing:
    totals = inspection.operator_totals
    shares = [bar((total.macs or 0) / max(1, inspection.known_macs), 20) for total in totals]
    return Listing(
        [
            Column("Operator", [total.op for total in totals], least=17),
            Column("Count", [f"{total.count:,}" for total in totals], right=True),
            *_amounts([total.macs for total in totals], [total.weight_bytes for total in totals]),
            *[Column("Share of MACs", shares, styles=["blue"] * len(totals))] * any(shares),
        ]
    )
