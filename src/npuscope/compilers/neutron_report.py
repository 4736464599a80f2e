"""Reads the summary that NXP's Neutron compiler prints."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from pydantic import JsonValue

from npuscope.errors import InputError
from npuscope.profile import Notice

RECAPTURE = "Save all that the compiler prints, with `> compile.log 2>&1`."

_VERSION = re.compile(r"neutron[-_](?:converter|compiler)(?:\.exe)? version (\d[\w.]{0,20})(?:\+(\w{1,20}))?")
_GRAPH_HEADING = re.compile(r'Statistics for NeutronGraph "([^"\n]{1,200})":')
_OVERALL_HEADING = re.compile(r'Overall statistics for graph "[^"\n]{0,200}":|Conversion statistics:')
_FIGURE = re.compile(r"([A-Z][A-Za-z]{1,20}(?: [A-Za-z]{1,20}){0,6})\s{1,40}=\s(\d[\d,]{0,22})(?![\d,.])")
_OPTION = re.compile(r"^ {0,8}(Input|Target) {1,8}= ((?<=Target = )\w{1,40}|[^\n]{1,1000})", re.MULTILINE)
_WARNING = re.compile(r"WARNING: (?:\S{1,200}\.(?:cpp|h):\d{1,6} )?([^\n]{1,1000})")
_RATIO = re.compile(r"Operator conversion ratio\s+=\s(\d{1,18})\s/\s(\d{1,18})(?!\d)")
_CLOCK = re.compile(r"\(@ (\d{1,15}(?:\.\d{1,20})?) MHz\)")
_LOW_RATIO = 0.8
_WARNINGS_SHOWN = 20


@dataclass(frozen=True)
class NeutronGraph:
    name: str
    cycles: int
    neutron_operators: int | None
    scratch_bytes: int | None


@dataclass(frozen=True)
class Conversion:
    """What the compiler says of a model. It counts operators after its own rewrites, not the user's."""

    input: str | None
    target: str | None
    imported: int | None
    optimised: int | None
    extracted: int | None
    converted: int
    total: int
    graph_count: int | None
    graphs: list[NeutronGraph] = field(default_factory=list)
    cycles: int | None = None
    """For the NPU only. Releases before 3.0 print none."""
    clock_hz: float | None = None
    data_bytes: int | None = None
    weights_bytes: int | None = None
    warnings: list[str] = field(default_factory=list)

    @property
    def is_low(self) -> bool:
        """Whether so much stays on the CPU that the NPU's cycles say little of the inference."""
        return self.converted < self.total * _LOW_RATIO

    @property
    def dropped(self) -> list[str]:
        """The graphs that failed to compile. Their operators go back to the CPU, with only a warning."""
        return list(
            dict.fromkeys(re.findall(r'De-extracted NeutronGraph "([^"]*)"', "\n".join(self.warnings)))
        )


def read_version(text: str) -> tuple[str, str | None] | None:
    """The release and its hash, from what `--version` prints."""
    found = _VERSION.search(text)
    return (found[1], found[2]) if found else None


def has_conversion(text: str) -> bool:
    marks = (
        "Converting model with the following",
        "Statistics for NeutronGraph",
        "Operator conversion ratio",
    )
    return any(mark in text for mark in marks)


def read_conversion(text: str) -> Conversion:
    cut_off = InputError(f"The Neutron compiler's log is truncated. {RECAPTURE}")
    overall = _OVERALL_HEADING.search(text)
    if overall is None:
        if error := re.search(r"(?:ERROR|[Ee]rror): ([^\n]{1,200})", text):
            raise InputError(f"The Neutron compiler failed: {error[1].strip()}\nMend that and compile again.")
        raise cut_off
    rest = text[overall.end() :]
    # The compiler's own times close the summary, so a log that reaches them has every figure whole.
    end = re.search(
        r"Conversion time|Time for optimization|\(NPU only\)\s*+Latency[^\n]{1,80}\(NPU only\)", rest
    )
    ratio = _RATIO.search(rest)
    if not end or not ratio:
        raise cut_off
    figures = _figures(rest[: end.end()])
    graphs = _graphs(text[: overall.start()])
    cycles, count = figures.get("Cycle estimation"), figures.get("Number of Neutron graphs")
    if graphs and count is not None and len(graphs) != count:
        raise cut_off
    clock = _CLOCK.search(rest)
    options = {line[1]: line[2] for line in _OPTION.finditer(text, 0, overall.start())}
    # The warnings are printed once more at the end, where the last may have been cut short.
    warnings = list(dict.fromkeys(line[1].strip() for line in _WARNING.finditer(text)))
    ends_in_warning = "WARNING" in text[text.rfind("\n") + 1 :]
    if ends_in_warning and any(other.startswith(warnings[-1]) for other in warnings[:-1][:100]):
        warnings.pop()
    return Conversion(
        input=options.get("Input"),
        target=options["Target"].strip() if "Target" in options else None,
        imported=figures.get("Number of operators after import"),
        optimised=figures.get("Number of operators after optimize"),
        extracted=figures.get("Number of operators after extract"),
        converted=int(ratio[1]),
        total=int(ratio[2]),
        graph_count=count,
        graphs=graphs,
        cycles=cycles or None,
        # For the MCX N the compiler has no clock, and prints 0 MHz.
        clock_hz=float(clock[1]) * 1e6 if clock and float(clock[1]) >= 1 else None,
        data_bytes=figures.get("Total data"),
        weights_bytes=figures.get("Total weights"),
        warnings=warnings,
    )


def _figures(text: str) -> dict[str, int]:
    return {line[1].strip(): int(line[2].replace(",", "")) for line in _FIGURE.finditer(text)}


def _graphs(text: str) -> list[NeutronGraph]:
    parts = _GRAPH_HEADING.split(text)
    graphs = []
    for name, block in zip(parts[1::2], parts[2::2], strict=True):
        figures = _figures(block)
        if "Cycle estimation" in figures:
            labels = ("Number of Neutron operators", "Scratch")
            graphs.append(NeutronGraph(name, figures["Cycle estimation"], *map(figures.get, labels)))
    return graphs


def conversion_settings(conversion: Conversion) -> dict[str, JsonValue]:
    graphs = conversion.graphs
    facts = {
        "operators_imported": conversion.imported,
        "operators_optimised": conversion.optimised,
        "operators_extracted": conversion.extracted,
        "operators_converted": conversion.converted,
        "operators_total": conversion.total,
        "conversion_ratio": conversion.converted / conversion.total if conversion.total else None,
        "neutron_graphs": conversion.graph_count,
        "neutron_operators": sum(graph.neutron_operators or 0 for graph in graphs) if graphs else None,
        "scratch_bytes": max((graph.scratch_bytes or 0 for graph in graphs), default=None),
    }
    return {key: value for key, value in facts.items() if value is not None}


def conversion_warnings(conversion: Conversion) -> Iterator[Notice]:
    """The conversion ratio and the compiler's own warnings. Its cycles mean little without them."""
    converted, total = conversion.converted, conversion.total
    if conversion.dropped:
        yield Notice(
            code="graph_dropped",
            message=f"The compiler de-extracted {', '.join(conversion.dropped[:5])}: it failed on that part "
            "and left it on the CPU, which can take hundreds of times longer than the NPU's share.",
        )
    if converted < total:
        yield Notice(
            code="low_conversion" if conversion.is_low else "conversion_ratio",
            message=f"The compiler converted {converted} / {total} operators ({converted / total:.0%}), "
            f"counted after its own rewrites, and left {total - converted} on the CPU.",
        )
    for warning in conversion.warnings[:_WARNINGS_SHOWN]:
        yield Notice(code="compiler_warning", message=f"Neutron compiler: {warning}")
