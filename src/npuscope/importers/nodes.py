"""What the importers share in building a profile."""

import statistics
from collections.abc import Sequence
from typing import Any

from npuscope.errors import InputError
from npuscope.graph.compiled import COMPILED_OPS
from npuscope.importers.failures import Failure
from npuscope.importers.limits import check_node_count
from npuscope.options import CLOCK
from npuscope.profile import Latency, Node, Notice, Profile, Unit

LEFT_ON_CPU = "The NPU's compiler or delegate left it on the CPU"
NO_TIMER = (
    "Every time in the file is 0: timer not implemented in this firmware. "
    "Implement GetCurrentTimeTicks() and ticks_per_second() of micro_time.h, and capture again."
)


def clock_unknown() -> Notice:
    message = (
        f"The file does not give the rate of its ticks, so they stay cycles. Give {CLOCK}, as in 150MHz."
    )
    return Notice(code="clock_unknown", message=message)


def add_node(profile: Profile, *, name: str, op: str, unit: Unit, **facts: Any) -> Node:
    """Append a node. Ids count up through the profile."""
    position = len(profile.nodes)
    check_node_count(position + 1)
    node = Node(id=position, order=position, name=name, op=op, unit=unit, **facts)
    profile.nodes.append(node)
    return node


def unit_of(op: str) -> Unit:
    return "npu" if op in COMPILED_OPS else "cpu"


def delegate_unit(profile: Profile) -> Unit:
    """Where any delegate but XNNPACK runs."""
    return "gpu" if profile.engine == "gpu" else "npu"


def name_engine(profile: Profile) -> None:
    """Set an MCU profile's engine from its layers, which are the only evidence that such a file holds."""
    on_npu = next((node for node in profile.nodes if node.unit == "npu"), None)
    profile.engine = "npu" if on_npu else "cpu"
    if on_npu:
        profile.accelerator = COMPILED_OPS.get(on_npu.op)
        mark_fallbacks(profile)


def mark_fallbacks(profile: Profile, reason: str = LEFT_ON_CPU) -> None:
    for node in profile.top_nodes:
        if node.unit == "cpu":
            node.fallback_reason = node.fallback_reason or reason


def measured(samples_ms: Sequence[float]) -> Latency:
    """The latency of one or more timed inferences."""
    if not any(samples_ms):
        raise InputError(NO_TIMER)
    latency = Latency(basis="measured", ms=statistics.fmean(samples_ms), runs=len(samples_ms))
    if len(samples_ms) > 1:
        cuts = statistics.quantiles(samples_ms, n=100, method="inclusive")
        latency.p50_ms, latency.p95_ms, latency.p99_ms = cuts[49], cuts[94], cuts[98]
        latency.std_ms = statistics.stdev(samples_ms)
        latency.samples_ms = list(samples_ms)
    return latency


def mean_count(counts: Sequence[int]) -> int:
    return round(sum(counts) / len(counts))


def apply_clock(profile: Profile, clock_hz: float, source: str) -> None:
    """Give a time to all that has only cycles. `source` says where the rate came from."""
    timed: list[Latency | Node] = [profile.latency, *profile.nodes]
    for part in timed:
        if part.ms is None and part.cycles is not None:
            part.ms = part.cycles * 1e3 / clock_hz
    profile.settings |= {"clock_hz": clock_hz, "clock_source": source}


def warn_of_partial(profile: Profile) -> None:
    profile.warn("partial_inference", "A run that is cut off was left out. The figures are of whole ones.")


def warn_of_other_failure(profile: Profile, failure: Failure) -> None:
    profile.warn(
        "other_run_failed",
        f"This is not the only run in the log. {failure.what}: {failure.words.rstrip('.')}. "
        "Keep only the sound run in the file.",
    )


def warn_untried_format(profile: Profile) -> None:
    profile.warn(
        "untried_on_hardware",
        "This format is read as its documentation describes it, and is untried on a board's own output.",
    )


def lay_out(profile: Profile) -> None:
    """Start each node where the one before it ends, as far as the times are known."""
    next_start: dict[int | None, float | None] = {None: 0.0}
    for node in profile.nodes:
        if node.start_ms is None and node.ms is not None:
            node.start_ms = next_start.get(node.parent)
        next_start[node.id] = node.start_ms
        end_ms = None if node.start_ms is None or node.ms is None else node.start_ms + node.ms
        next_start[node.parent] = end_ms
