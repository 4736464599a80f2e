"""Reads the console and the statistics files of NXP's Neutron compiler."""

import re
from dataclasses import dataclass, field

from npuscope.errors import InputError
from npuscope.importers.capture import REAL, WHOLE, last_line
from npuscope.importers.limits import bounded, check_node_count, check_record_count

RECAPTURE = "Save all that the compiler prints, with `> compile.log 2>&1`."

_VERSION = re.compile(r"neutron[-_](?:converter|compiler)(?:\.exe)? version (\d[\w.]{0,20})(?:\+(\w{1,20}))?")
_GRAPH_HEADING = re.compile(r'Statistics for NeutronGraph "([^"\n]{1,200})":')
_OVERALL_HEADING = re.compile(r'Overall statistics for graph "[^"\n]{0,200}":|Conversion statistics:')
_FIGURE = re.compile(r"([A-Z][A-Za-z]{1,20}(?: [A-Za-z]{1,20}){0,6})\s{1,40}=\s(\d[\d,]{0,22})(?![\d,.])")
_OPTION = re.compile(r"^ {0,8}(Input|Target) {1,8}= ((?<=Target = )\w{1,40}|[^\n]{1,1000})", re.MULTILINE)
_WARNING = re.compile(r"WARNING: (?:\S{1,200}\.(?:cpp|h):\d{1,6} )?([^\n]{1,1000})")
_TABLE_NAME = re.compile(r"= (\w{1,200}) ={3,200}[^=|]{1,200}$")
_TABLE_START = "Number of Jobs:"
_TABLE_TOTAL = re.compile(rf"((?:Number|Cycles) [^:\n]{{1,60}}):\s{{1,80}}({WHOLE})(?:\s/\s({WHOLE}))?")
_TICK = re.compile(rf"\| *+({WHOLE}) *+\| *+({WHOLE}) *+\| *+({WHOLE}) *+\|([^|\n]{{0,4000}})\|")
_LOW_RATIO = 0.8
_MOVEMENTS = ("DFETCH", "WFETCH", "PUSH", "TCM2TCM", "V2P", "RELOCATE")


@dataclass(frozen=True)
class Tick:
    index: int
    start_cycles: int
    cycles: int
    jobs: tuple[str, ...]

    @property
    def kernel(self) -> str | None:
        """The job that computes. The others move data alongside it."""
        return next((job for job in self.jobs if not job.startswith(_MOVEMENTS)), None)


@dataclass(frozen=True)
class TickTable:
    name: str | None
    """The graph's name, which only the console prints."""
    cycles: int
    ms: float | None
    ticks: list[Tick]
    totals: dict[str, int]
    """The header's figures, such as `jobs`, `data_fetches_bytes` and `dram_access_cycles`."""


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


def has_tick_table(text: str) -> bool:
    return _TABLE_START in text or "| Absolute Cycle Count |" in text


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
    ratio = re.search(rf"Operator conversion ratio\s+=\s({WHOLE})\s/\s({WHOLE})", rest)
    if not end or not ratio:
        raise cut_off
    figures = _figures(rest[: end.end()])
    graphs = _graphs(text[: overall.start()])
    cycles, count = figures.get("Cycle estimation"), figures.get("Number of Neutron graphs")
    if graphs and count is not None and len(graphs) != count:
        raise cut_off
    clock = re.search(rf"\(@ ({REAL}) MHz\)", rest)
    options = {line[1]: line[2] for line in _OPTION.finditer(text, 0, overall.start())}
    # The warnings are printed once more at the end, where the last may have been cut short.
    warnings = list(dict.fromkeys(line[1].strip() for line in bounded(_WARNING.finditer(text))))
    if "WARNING" in last_line(text) and any(other.startswith(warnings[-1]) for other in warnings[:-1][:100]):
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
    return {line[1].strip(): int(line[2].replace(",", "")) for line in bounded(_FIGURE.finditer(text))}


def _graphs(text: str) -> list[NeutronGraph]:
    check_node_count(text.count("Statistics for NeutronGraph"))
    parts = _GRAPH_HEADING.split(text)
    graphs = []
    for name, block in zip(parts[1::2], parts[2::2], strict=True):
        figures = _figures(block)
        if "Cycle estimation" in figures:
            labels = ("Number of Neutron operators", "Scratch")
            graphs.append(NeutronGraph(name, figures["Cycle estimation"], *map(figures.get, labels)))
    return graphs


def read_tick_tables(text: str) -> list[TickTable]:
    """Each graph's schedule, from `--dump-statistics` or from statistics files."""
    check_record_count(sum(map(text.count, ("Number ", "Cycles ", "|\n"))))
    before, *blocks = text.split(_TABLE_START)
    if "| Absolute Cycle Count |" in before:
        raise InputError(
            "The Neutron statistics are truncated: their header is missing. Give the whole file."
        )
    tables = []
    for block in blocks:
        name = _TABLE_NAME.search(before[-420:])
        tables.append(_tick_table(name[1] if name else None, _TABLE_START + block))
        before = block
    return tables


def _tick_table(name: str | None, text: str) -> TickTable:
    check_node_count(text.count("|") // 5 - 1)
    totals: dict[str, int] = {}
    for label, first, second in _TABLE_TOTAL.findall(text):
        key = _total_key(label)
        totals |= {f"priority_{key}": int(first), key: int(second)} if second else {key: int(first)}
    ticks = [
        Tick(
            int(index), int(start), int(cycles), tuple(job.strip() for job in jobs.split(",") if job.strip())
        )
        for index, start, cycles, jobs in _TICK.findall(text.replace("\n", ""))
    ]
    cycles = totals.pop("whole_subgraph_cycles", None)
    # Many ticks take no cycles, so the count of jobs is checked too.
    if (
        not ticks
        or cycles != sum(tick.cycles for tick in ticks)
        or totals.get("jobs") != sum(len(tick.jobs) for tick in ticks)
    ):
        raise InputError(
            "The Neutron statistics are truncated: the ticks do not add up to the header's cycles and jobs. "
            "Give the whole file that --dump-statistics-file wrote."
        )
    ms = re.search(rf"Predicted Latency of the Whole Subgraph:\s+({REAL})\sms", text)
    return TickTable(name, cycles, float(ms[1]) or None if ms else None, ticks, totals)


def _total_key(label: str) -> str:
    """`Cycles of DRAM Access` becomes `dram_access_cycles`."""
    kind, _, what = label.replace("(High-Priority) ", "").partition(" of ")
    words = re.findall(r"[a-z0-9]+", what.lower().removeprefix("the "))
    return "_".join([*words, *{"Cycles": ["cycles"], "Number Bytes": ["bytes"]}.get(kind, [])])
