"""A model's content in the terminal."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from npuscope.reports.tables.model import subgraph_tables, tensor_tables, totals_table
from npuscope.reports.terminal.hints import Asked, hint
from npuscope.reports.terminal.parts import facts
from npuscope.reports.terminal.tables import table_section
from npuscope.results.inspection import Inspection
from npuscope.units import UNKNOWN, format_bytes, format_count

_LISTED = 16
_COMPILERS = {"vela": "Vela", "neutron": "NXP's Neutron compiler"}


def inspection_view(inspection: Inspection, asked: Asked) -> RenderableType:
    is_whole = asked.everything or sum(len(each.operators) for each in inspection.subgraphs) <= _LISTED
    operators = subgraph_tables(inspection) if is_whole else ()
    tables = (*tensor_tables(inspection), *operators, totals_table(inspection))
    hints = [] if is_whole else [Text(), hint("Every operator:", asked.again("--all"))]
    return Group(facts(_header(inspection)), *map(table_section, tables), *hints)


def _header(inspection: Inspection) -> Iterator[tuple[str, str]]:
    yield "Model", f"{inspection.model.name} ({format_bytes(inspection.model.size_bytes)})"
    if made := inspection.compilation:
        version, target = made.version or f"(version {UNKNOWN})", made.target or f"an {UNKNOWN} target"
        yield "Compiled", f"by {_COMPILERS[made.compiler]} {version} for {target}"
    if lines := inspection.description.strip().splitlines():
        yield "Description", lines[0][:200]
    yield "Precision", inspection.precision
    count, subgraphs = sum(len(each.operators) for each in inspection.subgraphs), len(inspection.subgraphs)
    yield "Operators", f"{count:,} in {subgraphs} subgraphs" if subgraphs > 1 else f"{count:,}"
    macs = format_count(inspection.macs)
    if inspection.macs is None and inspection.known_macs > 0:
        macs += f" (at least {format_count(inspection.known_macs)})"
    yield "MACs", macs
    yield "Weights", format_bytes(inspection.weights_bytes)
    yield "Activations", f"{format_bytes(inspection.activation_bytes)} (TFLite Micro's plan)"
    for label, names in (("Signatures", inspection.signatures), ("Metadata", inspection.metadata)):
        if names:
            yield label, ", ".join(names)[:300]
