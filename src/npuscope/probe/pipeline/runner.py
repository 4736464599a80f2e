"""Runs frames through overlapping stages, each on its own threads, and times them.

Threads are enough, since decoding, resizing and inference all release the GIL.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from queue import SimpleQueue
from time import perf_counter
from typing import Any

from .timings import Timings, Visit

WATCH_INTERVAL_S = 0.25


class SkipFrame(Exception):
    """Raised by a stage for an item that cannot be used. The message says why."""


class Frame:
    """One item on its way through. Each stage replaces `data` with its own result."""

    __slots__ = ("area", "data", "item", "queued_s", "visits")

    def __init__(self, item: int) -> None:
        self.item = item
        self.data: Any = None
        self.area: Any = None
        self.visits: list[Visit] = []
        self.queued_s = perf_counter()


Work = Callable[[Frame, int], None]
"""Handles one frame. The second argument is the worker's slot."""


@dataclass(frozen=True)
class Station:
    """A queue, and the threads that take each frame from it through `stages`, one after another."""

    stages: dict[str, Work]
    workers: int = 1


class Feed:
    """Hands out the numbers of `items` things: each once, or round and round until `frames` are done."""

    def __init__(self, items: int, frames: int | None, skipped: dict[int, str]) -> None:
        self._items, self._frames, self._skipped = items, frames, skipped
        self._position = self._given = 0

    @property
    def total(self) -> int:
        return self._frames or self._items - len(self._skipped)

    def take(self) -> int | None:
        while len(self._skipped) < self._items and self._has_more():
            item = self._position % self._items
            self._position += 1
            if item not in self._skipped:
                self._given += 1
                return item
        return None

    def skip(self, item: int, reason: str) -> None:
        self._skipped[item] = reason
        self._given -= 1

    def _has_more(self) -> bool:
        return self._given < self._frames if self._frames else self._position < self._items


def run_frames(
    stations: Sequence[Station],
    feed: Feed,
    in_flight: int,
    watch: Callable[[dict[str, Any]], None] | None = None,
) -> Timings:
    """Run the feed dry. A frame enters only as one leaves, so the queues hold `in_flight` at most."""
    return _Run(stations, feed).run(in_flight, watch)


class _Run:
    def __init__(self, stations: Sequence[Station], feed: Feed) -> None:
        self._stations, self._feed = stations, feed
        self._queues: list[SimpleQueue[Frame | None]] = [SimpleQueue() for _ in stations]
        workers = {name: station.workers for station in stations for name in station.stages}
        self._timings = Timings(workers, feed.total)
        self._lock = threading.Lock()
        self._ended = threading.Event()
        self._failure: BaseException | None = None
        self._under_way = 0

    def run(self, in_flight: int, watch: Callable[[dict[str, Any]], None] | None) -> Timings:
        threads = [
            threading.Thread(target=self._serve, args=(position, slot), daemon=True)
            for position, station in enumerate(self._stations)
            for slot in range(station.workers)
        ]
        for thread in threads:
            thread.start()
        try:
            with self._lock:
                for _ in range(in_flight):
                    self._admit()
            while not self._ended.wait(WATCH_INTERVAL_S):
                with self._lock:
                    recent = self._timings.recent()
                # Silence is how the other end knows that a model hangs.
                if watch and recent:
                    watch({**recent, "total": self._feed.total})
        finally:
            self._ended.set()
            for queue, station in zip(self._queues, self._stations):
                for _ in range(station.workers):
                    queue.put(None)
        for thread in threads:
            thread.join()
        if self._failure:
            raise self._failure
        return self._timings

    def _admit(self) -> None:
        item = self._feed.take()
        if item is not None:
            self._under_way += 1
            self._queues[0].put(Frame(item))
        elif not self._under_way:
            self._ended.set()

    def _serve(self, position: int, slot: int) -> None:
        inbox, stages = self._queues[position], self._stations[position].stages.values()
        outbox = self._queues[position + 1] if position + 1 < len(self._queues) else None
        while (frame := inbox.get()) is not None and not self._ended.is_set():
            try:
                for work in stages:
                    start_s = perf_counter()
                    work(frame, slot)
                    end_s = perf_counter()
                    frame.visits.append((slot, frame.queued_s, start_s, end_s))
                    frame.queued_s = end_s
                if outbox is None:
                    self._leave(frame)
                else:
                    outbox.put(frame)
            except SkipFrame as reason:
                self._leave(frame, str(reason))
            except BaseException as error:
                self._failure = self._failure or error
                self._ended.set()

    def _leave(self, frame: Frame, skip_reason: str | None = None) -> None:
        with self._lock:
            if skip_reason is None:
                self._timings.add(frame.visits)
            else:
                self._feed.skip(frame.item, skip_reason)
            self._under_way -= 1
            self._admit()
