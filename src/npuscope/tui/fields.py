"""What the three forms share: their fields, and running what they ask for."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from textual import on
from textual.binding import Binding
from textual.containers import Horizontal, VerticalScroll
from textual.screen import Screen
from textual.widget import Widget
from textual.widgets import Button, Input, Label, Select, Static

from npuscope.api.models import Graph, load_model
from npuscope.api.next_steps import example_shapes
from npuscope.api.targets import list_targets
from npuscope.errors import InputError, NpuscopeError
from npuscope.progress import Progress, quiet
from npuscope.reports.terminal.parts import text
from npuscope.tui.live import LiveScreen, Task
from npuscope.tui.page import Page, error_text, typed_path

_FLAGS = {"samples": "--data", "chip": "--target"}
_ENGINES = [("The chip's default", ""), ("NPU", "npu"), ("CPU", "cpu"), ("GPU", "gpu")]


LIMITS = {
    "budget": "10ms or 30fps",
    "reserve": "RAM to keep, as 64KiB",
    "input_shape": "if it is open or is to change, as 1x224x224x3",
}


def sized_model(model: str, shapes: str | None, progress: Progress = quiet) -> Graph:
    """`shapes` is the field's text, with spaces between the inputs."""
    graph = load_model(model, input_shapes=(shapes or "").split(), progress=progress)
    if examples := example_shapes(graph):
        raise InputError(
            f'This model leaves its input size open. Fill in "Input shape", as {" ".join(examples)}.'
        )
    return graph


class Choice(Select[str], inherit_bindings=False):
    """A list that leaves Up and Down to move through the form."""

    BINDINGS = [Binding("enter,space", "show_overlay", show=False)]


class Fields(VerticalScroll, inherit_bindings=False, can_focus=False):
    BINDINGS = [
        # With priority, the focus moves before the keys that were typed ahead are delivered.
        Binding("down,tab", "move(1)", show=False, priority=True),
        Binding("up,shift+tab", "move(-1)", show=False, priority=True),
    ]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return not any(choice.expanded for choice in self.query(Choice))

    def action_move(self, step: int) -> None:
        (self.screen.focus_next if step > 0 else self.screen.focus_previous)()


class Form(Page):
    """Its `inputs` are a model, and one for each of `placeholders`."""

    def __init__(self, name: str, placeholders: Mapping[str, str]) -> None:
        super().__init__(id=name)
        hints = {"model": "a .tflite or .onnx file, or sample:NAME; F3 browses", **placeholders}
        self.inputs = {
            field: Input(placeholder=hint, id=field, compact=True) for field, hint in hints.items()
        }
        self.inputs["model"].add_class("first")
        self._note = Static(classes="note")

    def fill(self, field: str, value: str) -> None:
        if field not in self.inputs:
            self.query_one(f"#{field}", Choice).value = value
            return
        box = self.inputs[field]
        box.value = value
        box.cursor_position = len(value)

    def _chip_row(self) -> Horizontal:
        try:
            chips = [(text(target.name), target.id) for target in list_targets().targets]
        except NpuscopeError as error:
            chips = []
            self._note.update(error_text(error))
        return row(
            Chip=Choice(chips, prompt="Choose a chip", id="chip", compact=True),
            Engine=Choice(_ENGINES, allow_blank=False, id="engine", compact=True),
        )

    def on_input_submitted(self) -> None:
        self.action_start()

    @on(Button.Pressed, "#start")
    def action_start(self) -> None:
        self._guarded(self._begin)

    def _begin(self) -> None:
        """Reads the fields, and starts the form's main work."""
        raise NotImplementedError

    def _guarded(self, start: Callable[[], None]) -> None:
        self._note.update("")
        try:
            start()
        except NpuscopeError as error:
            self._show_error(error)

    def _start(self, title: str, task: Task, screen: Callable[[Any], Screen[None]]) -> None:
        """Runs the task off the screen's thread, and opens `screen` on its result."""

        def finish(outcome: object) -> None:
            if isinstance(outcome, Exception):
                self._show_error(outcome)
            elif outcome:
                self.app.push_screen(screen(outcome))

        self.app.push_screen(LiveScreen(title, task), finish)

    def _show_error(self, error: Exception) -> None:
        """A flag that it names becomes the label of its field."""
        shown = error_text(error)
        fields = (each.id or "" for each in self.query("Input, Select"))
        labels = {_FLAGS.get(each, f"--{each.replace('_', '-')}"): f'"{_label(each)}"' for each in fields}
        shown.plain = re.sub(r"(?<!\S)--[a-z-]+", lambda flag: labels.get(flag[0], flag[0]), shown.plain)
        self._note.update(shown)

    def _model(self) -> str:
        if model := self._path("model"):
            return model
        raise InputError("Choose a model: type its path, or press F3.")

    def _chip(self, purpose: str) -> str:
        if chip := self._chosen("chip"):
            return chip
        self.query_one("#chip").focus()
        raise InputError(f"Choose a chip to {purpose} for: Enter opens the list.")

    def _chosen(self, field: str) -> str:
        return self.query_one(f"#{field}", Choice).selection or ""

    def _text(self, field: str) -> str | None:
        return self.inputs[field].value.strip() or None

    def _path(self, field: str) -> str | None:
        return typed_path(self.inputs[field].value)

    def _threads(self) -> int:
        threads = self._number("threads")
        return 1 if threads is None else threads

    def _number(self, field: str) -> int | None:
        typed = self._text(field)
        try:
            return None if typed is None else int(typed)
        except ValueError:
            self.inputs[field].focus()
            raise InputError(f"{_label(field)} must be a whole number, not {typed!r}.") from None


def row(**fields: Widget) -> Horizontal:
    cells = [cell for name, field in fields.items() for cell in (Label(_label(name)), field)]
    return Horizontal(*cells, classes="row")


def _label(field: str) -> str:
    return field.replace("_", " ").capitalize()
