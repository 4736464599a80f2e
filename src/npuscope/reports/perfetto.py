"""A profile as a Perfetto trace."""

from typing import Any

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import TrackDescriptor, TrackEvent
from perfetto.trace_builder.proto_builder import TraceProtoBuilder

from npuscope.errors import InputError
from npuscope.profile import Profile
from npuscope.reports import wording
from npuscope.reports.breakdown import Breakdown
from npuscope.reports.text import printable
from npuscope.reports.timeline import Slice, inference_slices, pipeline_slices

_MOST_NESTED = 20_000


class _Trace:
    def __init__(self) -> None:
        self.builder: Any = TraceProtoBuilder()
        self._tracks = 0

    def track(self, name: str, parent: int | None = None, *, counts_bytes: bool = False) -> int:
        self._tracks += 1
        track = self.builder.add_packet().track_descriptor
        track.uuid, track.name = self._tracks, printable(name)
        if parent is None:
            track.child_ordering = TrackDescriptor.EXPLICIT
        else:
            track.parent_uuid, track.sibling_order_rank = parent, self._tracks
        if counts_bytes:
            track.counter.unit = track.counter.UNIT_SIZE_BYTES
        return self._tracks

    def event(self, track: int, kind: int, time_ns: int) -> Any:
        packet = self.builder.add_packet()
        packet.timestamp, packet.trusted_packet_sequence_id = _int64(time_ns), 1
        packet.track_event.type, packet.track_event.track_uuid = kind, track
        return packet.track_event

    def add_slices(self, slices: list[Slice], tracks: dict[str, int], ns_per_unit: float) -> None:
        # An end closes the latest open slice of its track, so each is written before the next at its depth.
        open_slices: list[tuple[int, int]] = []
        for each in slices:
            self._close(open_slices, each.depth)
            start, end = round(each.start * ns_per_unit), round(each.end * ns_per_unit)
            if open_slices:
                start, end = min(start, open_slices[-1][1]), min(end, open_slices[-1][1])
            kind = TrackEvent.TYPE_INSTANT if each.length is None else TrackEvent.TYPE_SLICE_BEGIN
            _describe(self.event(tracks[each.track], kind, start), each)
            if each.length is not None:
                open_slices.append((tracks[each.track], end))
        self._close(open_slices, 0)

    def _close(self, open_slices: list[tuple[int, int]], depth: int) -> None:
        while len(open_slices) > depth:
            track, end = open_slices.pop()
            self.event(track, TrackEvent.TYPE_SLICE_END, end)


def _int64(number: int) -> int:
    return min(max(number, 0), 2**63 - 1)


def _describe(event: Any, each: Slice) -> None:
    event.name = printable(each.name)
    facts: dict[str, Any] = {"frame": each.frame}
    if node := each.node:
        event.categories.append(printable(node.op))
        if each.frame is None:
            facts = node.model_dump(exclude={"name", "start_ms"})
        else:
            facts |= {"id": node.id, "op": node.op, "unit": node.unit, "ms": node.ms}
    for key, value in facts.items():
        if isinstance(value, int):
            event.debug_annotations.add(name=key, int_value=_int64(value))
        elif isinstance(value, float):
            event.debug_annotations.add(name=key, double_value=value)
        elif value:
            event.debug_annotations.add(name=key, string_value=printable(str(value)))


def profile_trace(profile: Profile) -> bytes:
    breakdown = Breakdown(profile)
    inference = inference_slices(profile, breakdown)
    pipeline = pipeline_slices(profile, inference, _MOST_NESTED)
    # A coarse timer reads 0 for every layer, and may still have timed the whole.
    if profile.latency.ms and not breakdown.in_cycles and not any(each.length for each in inference):
        inference = [Slice("Whole", 0, 0, profile.latency.ms, "inference"), *inference]
    if all(each.length is None for each in inference + pipeline):
        raise InputError(
            "This run has no times and no cycles, so it has no timeline. Export it as JSON or CSV."
        )

    trace = _Trace()
    scope = ", NPU only" if profile.latency.scope == "npu_only" else ""
    scale = ", 1 ns is 1 cycle" if breakdown.in_cycles else ""
    kind = wording.kind_text(profile.latency)
    group = trace.track(f"{wording.run_title(profile)}: one inference, {kind}{scope}{scale}")
    names = sorted({each.track for each in inference}, key=lambda name: name == "CPU")
    ns_per_unit = 1 if breakdown.in_cycles else 1e6
    trace.add_slices(inference, {name: trace.track(name, group) for name in names}, ns_per_unit)

    live = [
        (each, each.node.live_bytes) for each in inference if each.node and each.node.live_bytes is not None
    ]
    if live:
        memory = trace.track("Live memory", group, counts_bytes=True)
        for each, size in live:
            event = trace.event(memory, TrackEvent.TYPE_COUNTER, round(each.start * ns_per_unit))
            event.counter_value = _int64(size)

    if pipeline:
        group = trace.track("Pipeline: layers are scaled from a separate pass")
        tracks = {name: trace.track(name, group) for name in dict.fromkeys(each.track for each in pipeline)}
        trace.add_slices(pipeline, tracks, 1e6)
    return bytes(trace.builder.serialize())
