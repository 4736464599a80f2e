"""Reads the tables of ticks that NXP's Neutron compiler prints, or writes as statistics files."""

import re
from dataclasses import dataclass

from npuscope.errors import InputError
from npuscope.importers.capture import REAL, WHOLE
from npuscope.importers.limits import check_node_count, check_record_count

_TABLE_NAME = re.compile(r"= (\w{1,200}) ={3,200}[^=|]{1,200}$")
_TABLE_START = "Number of Jobs:"
_TABLE_TOTAL = re.compile(rf"((?:Number|Cycles) [^:\n]{{1,60}}):\s{{1,80}}({WHOLE})(?:\s/\s({WHOLE}))?")
_TICK = re.compile(rf"\| *+({WHOLE}) *+\| *+({WHOLE}) *+\| *+({WHOLE}) *+\|([^|\n]{{0,4000}})\|")
_MOVEMENTS = ("DFETCH", "WFETCH", "PUSH", "TCM2TCM", "V2P", "RELOCATE")


@dataclass(frozen=True)
class Tick:
    index: int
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


def has_tick_table(text: str) -> bool:
    return _TABLE_START in text or "| Absolute Cycle Count |" in text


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
        Tick(int(index), int(cycles), tuple(job.strip() for job in jobs.split(",") if job.strip()))
        for index, _, cycles, jobs in _TICK.findall(text.replace("\n", ""))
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
