"""The cycle and PMU counters that NXP's Ethos-U delegate prints for each `ethos-u` node of each inference."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from npuscope.errors import InputError
from npuscope.importers.capture import WHOLE, last_line
from npuscope.importers.limits import bounded
from npuscope.importers.nodes import add_node, mean_count, warn_of_partial, warn_untried_format
from npuscope.importers.reading import Reading
from npuscope.importers.repeats import alike, one_models_runs
from npuscope.profile import Latency, Node, Profile

_CUT_OFF = "The Ethos-U counters are truncated. Save the whole output of the run, up to its last line end."
_LINE = re.compile(
    r"Ethos_u PMUs ?: ?\[(?P<counters>[\d ]{1,100})\]"
    rf"|Ethos-u cycle counter: ?(?P<cycles>{WHOLE})"
    r"|index:\d{1,9},qread:0x(?P<qread>[0-9a-fA-F]{1,8}),"
    rf"status:\w{{1,12}},cycle count:(?P<sample>{WHOLE})"
)
_EVENT_OPTION = re.compile(r"pmu_event([0-3])(?: set to |:)(\d{1,4})")
# Positions in Arm's list of PMU events. The AXI ones count beats of 16 bytes.
_BEAT_BYTES = 16
_BEATS = {62: "dram_read_bytes", 67: "dram_write_bytes", 40: "sram_read_bytes", 45: "sram_write_bytes"}
_CYCLES = {1: "cycles", 2: "idle_cycles", 5: "active_cycles", 6: "mac_active_cycles"}


@dataclass(slots=True)
class Record:
    cycles: int | None = None
    counters: tuple[int, ...] = ()
    samples: list[tuple[int, int]] = field(default_factory=list)
    """The position in the command stream, and the cycles so far."""


def recognises(text: str) -> bool:
    return "Ethos_u PMUs" in text or "Ethos-u cycle counter" in text


def read_records(text: str) -> list[Record]:
    records: list[Record] = []
    for line in bounded(_LINE.finditer(text)):
        if line["counters"]:
            records.append(Record(counters=tuple(int(count[:18]) for count in line["counters"].split())))
        elif line["cycles"]:
            if not records or records[-1].cycles is not None:
                records.append(Record())
            records[-1].cycles = int(line["cycles"])
        elif records:
            records[-1].samples.append((int(line["qread"], 16), int(line["sample"])))
    return records


def read(text: str) -> Reading:
    """The counters alone, from a program that prints no times."""
    records = read_records(text)
    count = len(records)
    if records and not _is_whole(records, last_line(text)):
        records.pop()
    cycles = [record.cycles or 0 for record in records]
    if not records:
        raise InputError(_CUT_OFF)
    if not all(cycles):
        raise InputError(
            "The Ethos-U cycle counter is off, or the log is truncated. "
            "Pass enable_cycle_counter:1 in the delegate's options, and save the whole output."
        )
    periods = range(1, min(len(cycles) // 2, 64) + 1)
    partitions = next((size for size in periods if alike(cycles, size, 0.25)), 1 if count == 1 else 0)
    if not partitions:
        raise InputError(
            "The Ethos-U counters are truncated or ambiguous: nothing shows which belong to one inference. "
            "Run the model twice or more, or save the whole output of benchmark_model."
        )
    profile = Profile(
        type="on_device",
        engine="npu",
        accelerator="Ethos-U65",
        latency=Latency(basis="measured", scope="npu_only"),
    )
    nodes = [
        add_node(profile, name=f"ethos-u_{each}", op="ethos-u", unit="npu") for each in range(partitions)
    ]
    starts = range(0, len(records) - partitions + 1, partitions)
    if len(starts) * partitions < count:
        warn_of_partial(profile)
    kept = one_models_runs(profile, [sum(cycles[start : start + partitions]) for start in starts])
    records = [record for at in kept for record in records[starts[at] : starts[at] + partitions]]
    _count(profile, nodes, records, partitions, _events(text))
    profile.latency.cycles = sum(node.cycles or 0 for node in nodes)
    profile.latency.runs = len(records) // partitions
    profile.warn(
        "npu_only", "The counters cover the NPU only: CPU operators and the hand-off are not in this."
    )
    warn_untried_format(profile)
    return Reading(profile)


def _is_whole(records: list[Record], end: str) -> bool:
    """A last count with no line end after it has lost digits if it is far below all the others."""
    *others, last = (record.cycles for record in records)
    if last is None:
        return not any(others)  # the cycle counter is off
    return not _LINE.fullmatch(end) or not others or last * 5 > min(each or 0 for each in others)


def attach(
    profile: Profile, text: str, *, inferences: int | None, warmup: int = 1, events: Sequence[int] = ()
) -> None:
    """Put the mean counters on the profile's NPU nodes. `inferences` includes the warm-up."""
    records = read_records(text)
    if not records:
        return
    if not inferences or len(records) % inferences:
        profile.warn("counters_unused", f"The {len(records)} Ethos-U records do not divide into inferences.")
        return
    size = len(records) // inferences
    if not profile.nodes:
        add_node(profile, name="EthosuDelegate", op="EthosuDelegate", unit="npu")
    nodes = [node for node in profile.top_nodes if node.unit == "npu"]
    _count(profile, nodes, records[warmup * size :] or records, size, events or _events(text))


def _events(text: str) -> list[int]:
    """The delegate drops the events that are set to 0, and moves the rest up."""
    slots = {int(slot): int(event) for slot, event in map(re.Match.groups, _EVENT_OPTION.finditer(text))}
    return [event for _, event in sorted(slots.items()) if event]


def _count(
    profile: Profile, nodes: list[Node], records: list[Record], size: int, events: Sequence[int]
) -> None:
    """`size` records make an inference."""
    means = [_means(records[position::size], events) for position in range(size)]
    totals = {key: sum(each.get(key, 0) for each in means) for key in means[0]}
    profile.settings["ethos_u_counters"] = dict(totals)
    if len(nodes) != size:  # one delegate node can hold several compiled operators
        nodes, means = nodes if len(nodes) == 1 else [], [totals]
    for node, counts in zip(nodes, means, strict=False):
        node.cycles = node.total_cycles = counts.get("cycles")
        node.idle_cycles = counts.get("idle_cycles")
        node.ddr_read_bytes = counts.get("dram_read_bytes")
        node.ddr_write_bytes = counts.get("dram_write_bytes")
    if any(key.startswith("pmu_") for key in totals):
        profile.warn(
            "pmu_events_unknown",
            "The log does not say which events the PMU counted, so its counts are kept as they are. "
            "Keep the delegate's 'pmu_event0 set to' lines in the capture.",
        )


def _means(records: list[Record], events: Sequence[int]) -> dict[str, int]:
    means: dict[str, int] = {}
    for slot in range(min(len(record.counters) for record in records)):
        count = mean_count([record.counters[slot] for record in records])
        if slot >= len(events):
            means |= {f"pmu_{slot}": count} if count else {}
        elif events[slot] in _BEATS:
            means[_BEATS[events[slot]]] = count * _BEAT_BYTES
        else:
            means[_CYCLES.get(events[slot], f"event_{events[slot]}")] = count
    if cycles := [record.cycles for record in records if record.cycles]:
        means["cycles"] = mean_count(cycles)
    return means
