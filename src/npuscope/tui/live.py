"""A run under way: its live figures, and the key that cancels it."""

import threading
from collections import deque
from collections.abc import Callable
from statistics import median
from typing import Any

from rich.table import Column, Table
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.screen import Screen
from textual.widgets import Footer, Label, ProgressBar, Sparkline, Static

from npuscope.errors import CancelledError
from npuscope.reports.terminal.parts import bar, text
from npuscope.units import UNKNOWN, format_bytes, format_ms

Task = Callable[..., object]
"""Takes the keywords `progress`, `on_event` and `cancel`."""

_PLOTTED_SAMPLES = 150


class LiveScreen(Screen[object]):
    """It ends with the task's result, or its exception."""

    BINDINGS = [
        Binding("escape", "cancel", "Cancel the run"),
        Binding("ctrl+c", "cancel", show=False),
    ]

    def __init__(self, title: str, task: Task) -> None:
        super().__init__()
        self._heading, self._job = title, task
        self._cancel = threading.Event()
        self._samples_ms: deque[float] = deque(maxlen=_PLOTTED_SAMPLES)
        self._series: object = None
        self._system: dict[str, Any] = {}

    def compose(self) -> ComposeResult:
        yield Static(text(self._heading), classes="heading")
        with Vertical(id="live"):
            yield Static(text("Starting"), id="step")
            with Vertical(id="figures"):
                yield ProgressBar(total=1, show_eta=False)
                yield Label("Latency", classes="group")
                yield Static(id="latency")
                yield Sparkline([], summary_function=max)
                yield Label("Stages", classes="group")
                yield Static(id="stages")
                yield Label("System", classes="group")
                yield Static(id="system")
        yield Footer(compact=True)

    def on_mount(self) -> None:
        self._run()

    def on_unmount(self) -> None:
        # The app is closing, and must leave nothing running on the board.
        self._cancel.set()

    def action_cancel(self) -> None:
        self._cancel.set()
        self._show_step("Cancelling")

    @work(thread=True)
    def _run(self) -> None:
        own_thread = threading.current_thread()

        def progress(step: str) -> None:
            # An estimate stops only here. A probe's steps come from the thread that reads its output.
            if self._cancel.is_set() and threading.current_thread() is own_thread:
                raise CancelledError("Cancelled.")
            self.call_later(self._show_step, step)

        try:
            outcome = self._job(
                progress=progress,
                on_event=lambda event: self.call_later(self._show, event),
                cancel=self._cancel,
            )
        except Exception as error:
            outcome = error
        self.call_later(self._end, outcome)

    def _end(self, outcome: object) -> None:
        self.dismiss(outcome)

    def _show_step(self, step: str) -> None:
        self.query_one("#step", Static).update(text(step))
        self.query_one(ProgressBar).update(progress=0)

    def _show(self, event: dict[str, Any]) -> None:
        self.query_one("#figures").display = True
        self._system |= {key: value for key, value in event.items() if value is not None}
        self._show_system()
        if event.get("total"):
            self.query_one(ProgressBar).update(total=event["total"], progress=event["done"])
        if not event.get("recent_ms"):
            return
        # One inference alone and a whole frame are different things, and so are two depths.
        series = (event["phase"], event.get("depth"))
        if series != self._series:
            self._series = series
            self._samples_ms.clear()
        self._samples_ms.extend(event["recent_ms"])
        samples_ms = list(self._samples_ms)
        self.query_one(Sparkline).data = samples_ms
        line = f"median {format_ms(median(samples_ms))}, worst {format_ms(max(samples_ms))}"
        if "fps" in event:
            line += f"; {event['fps']:,.1f} frames a second at depth {event['depth']}"
        self.query_one("#latency", Static).update(text(line))
        stages: dict[str, float] = event.get("stages") or {"inference": median(event["recent_ms"])}
        slowest_ms = max(stages.values()) or 1
        rows = Table.grid("", Column(justify="right"), "", padding=(0, 2, 0, 0))
        for name, ms in stages.items():
            rows.add_row(text(name, "dim"), format_ms(ms), bar(ms / slowest_ms, 40))
        self.query_one("#stages", Static).update(rows)

    def _show_system(self) -> None:
        cpu, temperature = self._system.get("cpu_percent"), self._system.get("temperature_c")
        figures = (
            f"CPU {UNKNOWN if cpu is None else f'{cpu:.0f}%'}",
            f"Peak memory {format_bytes(self._system.get('rss_bytes'))}",
            f"Temperature {UNKNOWN if temperature is None else f'{temperature:.0f} C'}",
        )
        self.query_one("#system", Static).update(text("    ".join(figures)))
