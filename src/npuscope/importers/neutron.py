"""The Neutron compiler's own estimate as a profile. It is a simulation, and covers the NPU only."""

from collections import Counter
from collections.abc import Iterable

from npuscope.compilers import neutron_report
from npuscope.compilers.neutron_report import Conversion, conversion_settings, conversion_warnings
from npuscope.errors import InputError
from npuscope.graph.work import sum_if_known
from npuscope.importers import neutron_log
from npuscope.importers.capture import file_name
from npuscope.importers.limits import check_node_count, check_record_count
from npuscope.importers.neutron_log import TickTable
from npuscope.importers.nodes import add_node, apply_clock
from npuscope.importers.reading import Reading
from npuscope.options import worded
from npuscope.profile import Latency, Memory, Node, Profile

_START = "Converting model with the following options"


def recognises(text: str) -> bool:
    found = neutron_report.has_conversion(text) or neutron_log.has_tick_table(text)
    return found or ("neutron" in text and neutron_report.read_version(text) is not None)


def read(text: str) -> Reading:
    version = neutron_report.read_version(text)
    profile = Profile(
        type="simulated",
        engine="npu",
        accelerator="Neutron",
        latency=Latency(basis="vendor", scope="npu_only"),
    )
    profile.warn(
        "npu_only",
        "This is the Neutron compiler's simulation of the NPU only. It is no measurement, and leaves out "
        "CPU operators and hand-offs; "
        + worded("'npuscope estimate'", "an estimate")
        + " covers the whole model.",
    )
    conversion = None
    if neutron_report.has_conversion(text):
        conversion, text = _one_conversion(profile, text)
        _add_conversion(profile, conversion, neutron_log.read_tick_tables(text))
    elif tables := neutron_log.read_tick_tables(text):
        _add_tables(profile, _one_models_tables(profile, tables))
    else:
        release = "+".join(filter(None, version or ()))
        raise InputError(
            f"This is only the Neutron compiler's version, {release}, with no conversion.\n"
            + neutron_report.RECAPTURE
        )
    if version:
        profile.settings["neutron_compiler"] = version[0]
    return Reading(profile, conversion=conversion)


def _one_conversion(profile: Profile, text: str) -> tuple[Conversion, str]:
    """The conversion and its text. A log may hold it several times, but no other."""
    check_record_count(sum(map(text.count, (_START, "= ", "WARNING"))))
    check_node_count(text.count("Statistics for NeutronGraph"))
    runs = [_START + run for run in text.split(_START)[1:]] or [text]
    conversions = [neutron_report.read_conversion(run) for run in runs]
    count = text.count("Operator conversion ratio")
    if count > len(runs) or any(each != conversions[0] for each in conversions):
        raise InputError(f"The log holds {count} runs of the Neutron compiler. Give each a file of its own.")
    if len(runs) > 1:
        profile.warn("several_runs", f"The log holds the same conversion {len(runs)} times.")
    return conversions[-1], runs[-1]


def _one_models_tables(profile: Profile, tables: list[TickTable]) -> list[TickTable]:
    """Only their names can show that tables are the graphs of one model, and a statistics file has none."""
    distinct = list({repr(table): table for table in tables}.values())
    names = {table.name for table in distinct}
    if len(distinct) > 1 and (None in names or len(names) < len(distinct)):
        raise InputError(
            f"The file holds {len(distinct)} different tables of ticks, and nothing shows that they are of one "
            "model.\nImport each statistics file alone, or the compiler's log, which has them all."
        )
    if len(distinct) < len(tables):
        profile.warn("several_runs", "The file repeats a table of ticks, which is counted once.")
    return distinct


def _add_tables(profile: Profile, tables: list[TickTable]) -> None:
    """A lone table's ticks are the profile's nodes. Those of several go inside a node for each graph."""
    for position, table in enumerate(tables):
        parent = (
            _add_graph(profile, table.name or f"graph {position}", table.cycles) if len(tables) > 1 else None
        )
        _add_ticks(profile, table, parent)
    profile.latency.cycles = sum(table.cycles for table in tables) or None
    _add_totals(profile, tables)
    if tables[0].ms and tables[0].cycles:
        # The time has six digits, and the compiler's clocks are whole megahertz.
        clock_hz = max(round(tables[0].cycles / tables[0].ms / 1e3), 1) * 1e6
        apply_clock(profile, clock_hz, "compiler")


def _add_conversion(profile: Profile, conversion: Conversion, tables: list[TickTable]) -> None:
    if conversion.cycles and not conversion.graphs:
        raise InputError(
            f"The Neutron compiler's log is truncated: its beginning is missing. {neutron_report.RECAPTURE}"
        )
    profile.target = conversion.target
    profile.model.name = file_name(conversion.input) if conversion.input else None
    profile.latency.cycles = conversion.cycles
    profile.memory = Memory(arena_bytes=conversion.data_bytes, weights_bytes=conversion.weights_bytes)
    by_name = {table.name: table for table in tables}
    for graph in conversion.graphs:
        node = _add_graph(profile, graph.name, graph.cycles)
        if graph.name in by_name:
            _add_ticks(profile, by_name[graph.name], node)
    _add_totals(profile, [table for graph in conversion.graphs if (table := by_name.get(graph.name))])
    profile.settings |= conversion_settings(conversion)
    profile.warnings += conversion_warnings(conversion)
    if conversion.clock_hz:
        apply_clock(profile, conversion.clock_hz, "compiler")
    if conversion.converted == 0:
        profile.engine, profile.accelerator = "cpu", None
    elif conversion.cycles is None:
        profile.warn(
            "no_cycles", "This compiler prints no cycles, so the latency is unknown. 3.0 and later do."
        )


def _add_graph(profile: Profile, name: str, cycles: int) -> Node:
    return add_node(profile, name=name, op="NeutronGraph", unit="npu", cycles=cycles)


def _add_ticks(profile: Profile, table: TickTable, parent: Node | None) -> None:
    for tick in table.ticks:
        job = tick.kernel or (tick.jobs[0] if tick.jobs else "idle")
        add_node(
            profile,
            name=f"tick {tick.index}: {', '.join(tick.jobs)}",
            op=job,
            unit="npu",
            parent=parent.id if parent else None,
            cycles=tick.cycles,
            hardware_op=job,
            processing="compute" if tick.kernel else "data movement",
        )
    if parent:
        fetched = [table.totals.get(key) for key in ("data_fetches_bytes", "weights_fetches_bytes")]
        parent.ddr_read_bytes = sum_if_known(fetched)
        parent.ddr_write_bytes = table.totals.get("data_pushes_bytes")


def _add_totals(profile: Profile, tables: Iterable[TickTable]) -> None:
    totals: Counter[str] = Counter()
    for table in tables:
        totals.update({"ticks": len(table.ticks)} | table.totals)
    if totals:
        profile.settings["neutron_statistics"] = dict(totals)
