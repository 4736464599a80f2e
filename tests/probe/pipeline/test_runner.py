import threading
import tracemalloc

import pytest

from npuscope.probe.pipeline.runner import Feed, SkipFrame, Station, run_frames
from npuscope.probe.pipeline.timings import SPAN_FRAMES, Timings
from npuscope.probe.pipeline.trials import depths_to_try, size_pipeline


def idle(frame, slot):
    pass


def test_stages_and_slots_work_on_different_frames_at_once():
    # The barrier opens only if both slots and the stage before them are all at work.
    together = threading.Barrier(3, timeout=60)
    decode = Station({"decode": lambda frame, _: frame.item == 2 and together.wait()})
    inference = Station({"inference": lambda frame, _: frame.item < 2 and together.wait()}, workers=2)
    spans = run_frames([decode, inference], Feed(3, None, {}), in_flight=3).summary()["spans"]
    assert {span["slot"] for span in spans if span["stage"] == "inference"} == {0, 1}


def test_no_more_frames_are_under_way_than_allowed():
    under_way, counts = set(), []

    def enter(frame, _):
        under_way.add(frame.item)
        counts.append(len(under_way))

    stations = [Station({"read": enter}), Station({"end": lambda frame, _: under_way.remove(frame.item)}, 2)]
    assert run_frames(stations, Feed(500, None, {}), in_flight=3).frames == 500
    assert max(counts) <= 3


@pytest.mark.parametrize(("frames", "expected"), [(None, 3), (1, 1), (50, 50)])
def test_skipped_items_do_not_count_as_frames(frames, expected):
    def decode(frame, _):
        if frame.item in (0, 4):
            raise SkipFrame("damaged")

    skipped = {}
    timings = run_frames(
        [Station({"decode": decode}, 2), Station({"end": idle})], Feed(5, frames, skipped), 4
    )
    assert timings.frames == expected
    assert skipped == ({0: "damaged"} if frames == 1 else {0: "damaged", 4: "damaged"})


def test_a_run_in_which_every_item_is_skipped_ends():
    def refuse(frame, _):
        raise SkipFrame("damaged")

    assert run_frames([Station({"decode": refuse})], Feed(3, 100, {}), 2).frames == 0


def test_a_failing_stage_ends_the_run_and_its_threads():
    before = set(threading.enumerate())
    stations = [Station({"read": idle}), Station({"inference": lambda frame, _: 1 / (frame.item - 5)}, 3)]
    with pytest.raises(ZeroDivisionError):
        run_frames(stations, Feed(10**9, None, {}), 4)
    assert set(threading.enumerate()) <= before


def test_live_figures_arrive_while_frames_run():
    events, seen = [], threading.Event()

    def watch(figures):
        events.append(figures)
        seen.set()

    stage = Station({"inference": lambda frame, _: frame.item == 2 and seen.wait(60)})
    run_frames([stage], Feed(3, None, {}), 1, watch)
    assert (events[0]["total"], list(events[0]["stages"])) == (3, ["inference"])
    assert 1 <= events[0]["done"] == len(events[0]["recent_ms"]) <= 2


def test_figures_follow_from_the_clock_readings():
    timings = Timings({"decode": 1, "inference": 2}, 101)
    for frame in range(101):
        # Each second: decode for 10 ms, wait for 5 ms, and infer for 0 to 100 ms.
        inference = (frame % 2, frame + 0.010, frame + 0.015, frame + 0.015 + frame / 1000)
        timings.add([(0, frame - 0.5, frame, frame + 0.010), inference])
    summary = timings.summary()
    assert summary["fps"] == pytest.approx(101 / 100.115)
    figures = {"mean_ms": 50, "p50_ms": 50, "p95_ms": 95, "p99_ms": 99, "wait_ms": 5}
    assert summary["stages"][1] == pytest.approx({"name": "inference", "workers": 2, **figures})
    assert (summary["end_to_end"]["p99_ms"], summary["end_to_end"]["wait_ms"]) == pytest.approx((114, 5))
    assert len(summary["spans"]) == 2 * SPAN_FRAMES
    assert summary["spans"][1] == {"stage": "inference", "slot": 0, "frame": 18, "start_ms": 15, "ms": 18}


def test_memory_grows_only_by_the_timings():
    def peak_bytes(frames):
        load = Station({"read": lambda frame, _: setattr(frame, "data", bytes(2000))})
        tracemalloc.start()
        try:
            run_frames([load, Station({"inference": idle})], Feed(frames, None, {}), 3)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak_bytes(5000) - peak_bytes(100) < 5000 * 40


@pytest.mark.parametrize(
    ("delegate", "mode", "cores", "threads", "depth"),
    [
        ("neutron", "staging", 6, 1, 4),
        ("neutron", "zero-copy", 6, 1, 1),
        ("vx", None, 4, 1, 1),
        ("ethos-u", None, 2, 1, 1),
        ("xnnpack", None, 6, 1, 6),
        ("none", None, 4, 2, 2),
        ("xnnpack", None, 2, 4, 1),
    ],
)
def test_the_automatic_depth_suits_the_engine(delegate, mode, cores, threads, depth):
    assert depths_to_try("auto", delegate, mode, cores, threads) == [depth]


def test_a_sweep_reaches_the_core_count():
    assert depths_to_try("sweep", "vx", None, 4, 1) == [1, 2, 3, 4]
    assert depths_to_try("sweep", "xnnpack", None, 7, 1) == [1, 2, 3, 4, 6, 7]


def test_a_slow_decode_gets_the_threads_to_keep_up_with_an_npu():
    stage_ms = {"read": 0.1, "decode": 9, "preprocess": 2, "inference": 3, "postprocess": 0.1}
    workers, in_flight = size_pipeline(stage_ms, depth=1, cores=6, fixed_workers=None)
    assert (workers["decode"], workers["preprocess"], in_flight) == (4, 1, 6)
    assert size_pipeline(stage_ms, depth=1, cores=6, fixed_workers=2)[0]["decode"] == 2


def test_stages_that_compete_for_the_cpu_get_fewer_threads_and_more_frames():
    stage_ms = {"read": 0.1, "decode": 0.9, "preprocess": 0.4, "inference": 2, "postprocess": 0.1}
    on_npu, on_cpu = (size_pipeline(stage_ms, 2, 2, None, slot_cores) for slot_cores in (0, 1))
    assert [(workers["decode"], frames) for workers, frames in (on_npu, on_cpu)] == [(2, 5), (1, 7)]
