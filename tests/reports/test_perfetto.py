from collections import defaultdict

import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

from npuscope.api.exporting import export
from npuscope.errors import InputError
from npuscope.profile import Latency, Profile
from npuscope.reports.text import printable
from tests.support.profiles import HOSTILE, delegated, estimate, hostile, measured, network, node, piped


def decode(profile):
    """Each track's events as (name, depth, start, duration) in ns, paired up by time as in Perfetto."""
    packets = Trace.FromString(export(profile, "perfetto")).packet
    names = {
        p.track_descriptor.uuid: p.track_descriptor.name for p in packets if p.HasField("track_descriptor")
    }
    tracks, stacks = {name: [] for name in names.values()}, defaultdict(list)
    for packet in sorted((p for p in packets if p.HasField("track_event")), key=lambda p: p.timestamp):
        assert packet.trusted_packet_sequence_id
        event, track = packet.track_event, names[packet.track_event.track_uuid]
        if event.type == TrackEvent.TYPE_SLICE_END:
            begun = stacks[track].pop()
            begun[3] = packet.timestamp - begun[2]
        elif event.type == TrackEvent.TYPE_COUNTER:
            tracks[track].append([packet.timestamp, event.counter_value])
        else:
            tracks[track].append([event.name, len(stacks[track]), packet.timestamp, None])
            if event.type == TrackEvent.TYPE_SLICE_BEGIN:
                stacks[track].append(tracks[track][-1])
    assert not any(stacks.values())
    return {name: [tuple(each) for each in events] for name, events in tracks.items()}


def test_layers_follow_each_other_on_the_track_of_their_unit():
    tracks = decode(delegated())
    assert tracks["NPU"] == [
        ("Vx Delegate", 0, 0, 6_000_000),
        ("stem", 1, 0, 4_000_000),
        ("sum", 1, 4_000_000, 1_000_000),
    ]
    assert tracks["CPU"] == [("scores", 0, 6_000_000, 2_000_000)]


def test_each_of_many_layers_has_its_slice_and_its_live_memory():
    profile = network(300)
    tracks = decode(profile)
    slices = tracks["NPU"] + tracks["CPU"]
    assert [(name, depth) for name, depth, _, _ in slices] == [(each.name, 0) for each in profile.nodes]
    assert [length for *_, length in slices] == pytest.approx(
        [each.ms * 1e6 for each in profile.nodes], abs=1
    )
    assert [size for _, size in tracks["Live memory"]] == [each.live_bytes for each in profile.nodes]


def test_a_slice_carries_its_nodes_figures():
    packets = Trace.FromString(export(delegated(), "perfetto")).packet
    [event] = [packet.track_event for packet in packets if packet.track_event.name == "stem"]
    facts = {each.name: getattr(each, each.WhichOneof("value")) for each in event.debug_annotations}
    assert (facts["op"], facts["ms"], facts["ddr_read_bytes"]) == ("CONV_2D", 4.0, 1 << 20)
    assert "cycles" not in facts


def test_stated_starts_are_kept_unless_they_overlap():
    tracks = decode(estimate([node(0, start_ms=1.0), node(1, start_ms=1.5), node(2, start_ms=5.0)]))
    assert [(depth, start) for _, depth, start, _ in tracks["NPU"]] == [(0, 1e6), (0, 2e6), (0, 5e6)]


def test_ticks_that_outlast_their_delegate_shrink_into_it():
    nodes = [node(0, ms=2.0), node(1, ms=3.0, parent=0), node(2, ms=1.0, parent=0), node(3)]
    slices = [each[1:] for each in decode(measured([3.0], nodes))["NPU"]]
    assert slices == [(0, 0, 2e6), (1, 0, 1.5e6), (1, 1.5e6, 0.5e6), (0, 2e6, 1e6)]


def test_a_node_of_unknown_time_is_an_instant():
    assert decode(measured([1.0], [node(0), node(1, ms=None)]))["NPU"][1] == ("layer_1", 0, 1e6, None)


def test_a_trace_of_cycles_says_so():
    tracks = decode(
        Profile(type="mcu", latency=Latency(basis="measured"), nodes=[node(0, ms=None, cycles=70)])
    )
    assert tracks["NPU"] == [("layer_0", 0, 0, 70)]
    assert any(name.endswith("1 ns is 1 cycle") for name in tracks)


@pytest.mark.parametrize(
    ("layer", "total_ms"), [({"ms": 0}, 2.0), ({"ms": 0}, 0), ({"ms": None, "cycles": 0}, None)], ids=str
)
def test_layers_that_all_read_zero_are_kept_beside_any_total(layer, total_ms):
    latency = Latency(ms=total_ms, basis="measured")
    tracks = decode(Profile(type="mcu", latency=latency, nodes=[node(0, **layer), node(1, **layer)]))
    assert tracks["NPU"] == [("layer_0", 0, 0, 0), ("layer_1", 0, 0, 0)]
    assert tracks.get("Whole") == ([("inference", 0, 0, 2e6)] if total_ms else None)


def test_a_run_with_only_a_total_is_one_slice_and_one_with_nothing_is_refused():
    assert decode(measured([2.0]))["NPU"] == [("inference", 0, 0, 2e6)]
    with pytest.raises(InputError, match="no timeline"):
        export(Profile(type="mcu", latency=Latency(basis="measured"), nodes=[node(0, ms=None)]), "perfetto")


def test_a_pipeline_has_a_track_for_each_stage_and_slot_with_layers_under_inference():
    tracks = decode(piped(frames=4))
    assert list(tracks)[-3:] == ["decode 0", "inference 0", "inference 1"]
    assert [start for _, _, start, _ in tracks["decode 0"]] == [0, 5e6, 10e6, 15e6]
    assert tracks["inference 1"][:5] == [
        ("inference", 0, 9e6, 9e6),
        ("Vx Delegate", 1, 9e6, 6.75e6),
        ("stem", 2, 9e6, 4.5e6),
        ("sum", 2, 13.5e6, 1.125e6),
        ("scores", 1, 15.75e6, 2.25e6),
    ]
    assert [depth for _, depth, _, _ in tracks["inference 1"][5:]] == [0, 1, 2, 2, 1]


def test_control_characters_are_spelled_out():
    assert decode(hostile())["CPU"][0][0] == printable(HOSTILE)
