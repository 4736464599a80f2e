import pytest
from hypothesis import given
from hypothesis import strategies as st

from npuscope.errors import InputError
from npuscope.importers.detect import read_log
from npuscope.importers.ethos_u import read_records
from tests.importers.logs import ETHOS_U, benchmark_log, codes, ethos_u_record

counts = st.integers(1, 10**9)


def events(*numbers):
    return [f"Ethosu delegate: pmu_event{slot} set to {number}." for slot, number in enumerate(numbers)]


@given(counts, counts, counts)
def test_beats_become_bytes_and_the_warm_up_is_left_out(cycles, read, written):
    record = ethos_u_record(cycles, (read, written, 5, 0))
    before = [*ETHOS_U, *events(62, 67, 40, 0)]
    profile = read_log(benchmark_log((), before=before, warmup=ethos_u_record(1), during=record * 2))
    (node,) = profile.nodes
    assert (node.cycles, node.ddr_read_bytes, node.ddr_write_bytes, node.ms) == (
        cycles,
        read * 16,
        written * 16,
        1,
    )
    assert profile.settings["ethos_u_counters"]["sram_read_bytes"] == 80


def test_an_event_set_to_zero_moves_the_rest_up():
    profile = read_log("\n".join(events(0, 67, 0, 2)) + "\n" + ethos_u_record(900))
    assert (profile.nodes[0].ddr_write_bytes, profile.nodes[0].idle_cycles) == (1600, 20)


def test_counts_of_unknown_events_are_not_called_bytes():
    profile = read_log(ethos_u_record(900))
    assert (profile.nodes[0].ddr_read_bytes, profile.settings["ethos_u_counters"]["pmu_0"]) == (None, 100)
    assert "pmu_events_unknown" in codes(profile)


def test_counters_alone_cover_the_npu_and_stay_cycles_without_a_clock():
    log = (ethos_u_record(9000) + ethos_u_record(1000)) * 3
    latency = read_log(log).latency
    assert (latency.cycles, latency.ms, latency.scope, latency.runs) == (10_000, None, "npu_only", 3)
    assert [node.ms for node in read_log(log, clock_hz=1e6).nodes] == [9, 1]


def test_samples_of_the_command_stream_belong_to_their_record():
    log = ethos_u_record(900) + "index:0,qread:0x1c,status:0x1,cycle count:450\n" + ethos_u_record(901)
    assert [record.samples for record in read_records(log)] == [[(28, 450)], []]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ethos_u_record(9000) + ethos_u_record(1000), "ambiguous"),
        (ethos_u_record(0), "enable_cycle_counter"),
        ((ethos_u_record(9000) * 2)[:-2], "truncated"),
        ((ethos_u_record(9000) * 2)[:-10], "truncated"),
    ],
)
def test_unusable_counters_are_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        read_log(text)


def test_a_loop_that_is_cut_gives_its_whole_inferences():
    profile = read_log(((ethos_u_record(9000) + ethos_u_record(1000)) * 4)[:-30])
    assert (profile.latency.cycles, profile.latency.runs, codes(profile)[0]) == (
        10_000,
        3,
        "partial_inference",
    )
