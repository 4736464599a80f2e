"""Reads the records that VeriSilicon's OpenVX driver prints for each operation of each inference."""

import re
from dataclasses import dataclass, field
from itertools import chain

from npuscope.errors import InputError
from npuscope.importers.capture import REAL, WHOLE, last_line
from npuscope.importers.limits import bounded, check_record_count

RECAPTURE = "Set VIV_VX_DEBUG_LEVEL=1 CNN_PERF=1 VIV_VX_PROFILE=1, and save the whole output of the run."
CUT_OFF = f"The VeriSilicon driver's log is truncated. {RECAPTURE}"

# One search serves the whole log. It starts with a line end, which is found far faster than `^`.
_LINE = re.compile(
    r"\n[ \t]{0,8}+(?:\[ {0,12}+\d{1,12}+\] )?+(?:"
    rf"layer[ _]id: {{1,8}}-?\d{{1,12}} layer name:(?P<header>[^\n]{{0,600}})"
    rf"|(?:abs_op_id|op_abs_id): {{1,8}}(?P<number>{WHOLE})"
    rf"|execution time:\s{{0,40}}(?P<us>{WHOLE})\sus"
    rf"|DDR_READ_BANDWIDTH {{1,4}}\(MByte\): {{1,8}}(?P<read_mib>-?{REAL})"
    rf"|DDR_WRITE_BANDWIDTH {{1,4}}\(MByte\): {{1,8}}(?P<write_mib>-?{REAL})"
    rf"|(?:VPC_)?GPUTOTALCYCLES: {{1,8}}(?P<total_cycles>{WHOLE})"
    rf"|(?:VPC_)?GPUIDLECYCLES: {{1,8}}(?P<idle_cycles>{WHOLE})"
    rf"|VPC_ELAPSETIME: {{1,8}}(?P<elapsed_us>{WHOLE})"
    r"|\*{3,20} (?P<recap>per command) profiler"
    r")"
)
_HEADER = re.compile(r"(.*) operation\[\d+\]:(.*) target:([\w ]*)\..*")
_SIZES = r" {0,8}(\d{1,9}) {1,8}(\d{1,9}) {1,8}(\d{1,9}) {1,8}(\d{1,9}),"
_TABLE_ROW = re.compile(
    rf"\n {{0,8}}(\d{{1,6}}) (?:\( {{0,8}}-?\d{{1,9}}\))? {{0,16}}[A-Z]{{2,3}} "
    rf"\[\({_SIZES}[^>\n]{{0,200}}>{_SIZES}"
    r"[^\]\n]{0,300}\](?: P\[([\d, ]{0,2000})\])?(?: C\[([\d, ]{0,2000})\])?"
)


@dataclass(frozen=True)
class Header:
    layer: str
    operation: str
    target: str


@dataclass(slots=True)
class Record:
    """One operation in one inference. The driver's "bandwidth" is an amount, in MiB."""

    header: Header | None = None
    number: int | None = None
    us: int | None = None
    read_mib: float | None = None
    write_mib: float | None = None
    total_cycles: int | None = None
    idle_cycles: int | None = None
    elapsed_us: int | None = None

    @property
    def counters(self) -> tuple[float | None, ...]:
        return self.read_mib, self.write_mib, self.total_cycles, self.idle_cycles


@dataclass(frozen=True)
class Edges:
    """An operation's row in the table that the driver prints when it compiles. Shapes are innermost first."""

    input_shape: list[int]
    output_shape: list[int]
    parents: int
    children: int


@dataclass
class _Reader:
    records: list[Record] = field(default_factory=list)
    headers: dict[str, Header] = field(default_factory=dict)
    by_number: dict[int, Record] = field(default_factory=dict)
    current: Record = field(default_factory=lambda: Record(read_mib=0))
    recap: bool = False

    def header(self, text: str) -> None:
        if text not in self.headers:
            parts = _HEADER.fullmatch(text)
            if parts is None:
                raise InputError(CUT_OFF)
            self.headers[text] = Header(*(part.strip() for part in parts.groups()))
        self.current = Record(self.headers[text])
        if not self.recap:
            self.records.append(self.current)

    def number(self, number: int) -> None:
        if self.recap:
            # Without CNN_PERF the counters follow the inference, each under its header once more.
            self.current, self.recap = self.by_number.get(number, self.current), False
            if self.current.number is None:
                self.records.append(self.current)
        if self.current.header and self.current.number is None:
            self.current.number = number
            self.by_number[number] = self.current


def read_records(text: str) -> tuple[list[Record], bool]:
    """The records, and whether the log stops inside one."""
    check_record_count(max(text.count("DDR_READ_BANDWIDTH"), text.count(" layer name:")))
    reader = _Reader()
    first_line = "\n" + text[:1000].partition("\n")[0]
    for line in chain(_LINE.finditer(first_line), _LINE.finditer(text)):
        kind = line.lastgroup
        assert kind
        value = line[kind]
        if line.end() == len(text) and kind != "us":  # it may have lost its end
            return reader.records, True
        if kind == "header":
            reader.header(value)
        elif kind == "number":
            reader.number(int(value))
        elif kind == "recap":
            reader.recap = True
        elif kind == "read_mib":
            if reader.current.read_mib is not None:  # counters with no header before them
                reader.current = Record()
                reader.records.append(reader.current)
            reader.current.read_mib = max(float(value), 0)
        elif kind == "write_mib":
            reader.current.write_mib = max(float(value), 0)
        elif getattr(reader.current, kind) is None:
            setattr(reader.current, kind, int(value))
    return reader.records, reader.recap or _ends_inside_a_record(text)


def _ends_inside_a_record(text: str) -> bool:
    """Whether a block of counters is left open, or the last line is part of one that a record needs."""
    if max(text.count("TOTAL_READ_BANDWIDTH"), text.count(" profiler ***")) > text.count("GPUIDLECYCLES:"):
        return True
    end = last_line(text)
    starts = ("layer_id: ", "layer id: ", "************ total", "************ per command", "TOTAL_READ")
    if not end or end == "*" * 9:
        return False
    end = re.sub(r"^\[ *\d*\]? ?", "", end)
    opens = any(start.startswith(end[: len(start)]) for start in starts)
    return opens or end.startswith(("GPUIDLECYCLES", "VPC_GPUIDLECYCLES", "VPC_ELAPSETIME"))


def read_tables(text: str) -> list[list[Edges]]:
    """The distinct tables of operations, in the order printed. Newer drivers print each one twice."""
    tables: list[list[Edges]] = []
    if " pool(" not in text:
        return tables
    for row in bounded(_TABLE_ROW.finditer(text)):
        if int(row[1]) == 0:
            if len(tables) > 1 and tables[-1] == tables[-2]:
                tables.pop()
            tables.append([])
        if tables and int(row[1]) == len(tables[-1]):
            sizes = [int(size) for size in row.groups()[1:9]]
            parents, children = (len(re.findall(r"\d+", edges or "")) for edges in row.groups()[9:])
            tables[-1].append(Edges(sizes[:4], sizes[4:], parents, children))
    return tables[:-1] if len(tables) > 1 and tables[-1] == tables[-2] else tables
