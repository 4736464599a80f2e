"""F4: the form that starts a measurement or an estimate."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.widget import Widget
from textual.widgets import Button, Input, Label, Select, Static

from npuscope.api.devices import check_device, list_devices
from npuscope.api.estimating import estimate
from npuscope.api.models import load_model
from npuscope.api.pipelines import run_pipeline
from npuscope.api.running import run
from npuscope.api.targets import list_targets
from npuscope.errors import InputError, NpuscopeError
from npuscope.profile import Profile
from npuscope.reports.terminal.parts import text
from npuscope.results.devices import DeviceInfo
from npuscope.tui.dialogs import DELEGATES, DelegateDialog, NeutronDialog, preferred_delegate
from npuscope.tui.live import LiveScreen, Task
from npuscope.tui.page import Page, error_text, typed_path
from npuscope.tui.result import ResultScreen

_PLACEHOLDERS = {
    "model": "a .tflite file or sample:NAME; F3 browses",
    "name": "optional",
    "threads": "1",
    "runs": "automatic",
    "images": "a folder, to time the whole pipeline",
    "depth": "N, auto or sweep",
    "frames": "each image once",
    "ground_truth": "COCO JSON, or a list of images and classes",
    "label_offset": "optional",
    "budget": "p99, as 30ms",
    "reference": "the plain model, to verify a compiled one",
}
_VERIFY = [("No", ""), ("Yes, compare the outputs with the CPU's", "yes")]
_ENGINES = [("The chip's default", ""), ("NPU", "npu"), ("CPU", "cpu"), ("GPU", "gpu")]


class _Choice(Select[str], inherit_bindings=False):
    """A list that leaves Up and Down to move through the form."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter,space", "show_overlay", show=False)]


class _Fields(VerticalScroll, inherit_bindings=False, can_focus=False):
    BINDINGS: ClassVar[list[BindingType]] = [
        # With priority, the focus moves before the keys that were typed ahead are delivered.
        Binding("down,tab", "move(1)", show=False, priority=True),
        Binding("up,shift+tab", "move(-1)", show=False, priority=True),
    ]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return not any(choice.expanded for choice in self.query(_Choice))

    def action_move(self, step: int) -> None:
        (self.screen.focus_next if step > 0 else self.screen.focus_previous)()


class ProfilePage(Page):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("f5", "measure", "Measure"),
        Binding("f6", "estimate", "Estimate"),
    ]

    def __init__(self, model: str | None, delegate: str | None, device: str | None) -> None:
        super().__init__(id="profile")
        self._delegate, self._first_device = delegate, device or "local"
        self._board: DeviceInfo | None = None
        self._inputs = {
            field: Input(placeholder=hint, id=field, compact=True) for field, hint in _PLACEHOLDERS.items()
        }
        self._inputs["model"].add_class("first")
        self._first_model = model or ""
        self._detected = Static(id="detected")
        self._note = Static(classes="note")

    def compose(self) -> ComposeResult:
        try:
            devices = [device.name for device in list_devices(local=False).devices]
            chips = [(text(target.name), target.id) for target in list_targets().targets]
        except NpuscopeError as error:
            devices, chips = [], []
            self._note.update(error_text(error))
        names = dict.fromkeys(["local", *devices, self._first_device])
        choices = [(text("This machine" if name == "local" else name), name) for name in names]
        fields = self._inputs
        with _Fields():
            yield _row(Model=fields["model"])
            yield _row(Name=fields["name"], Threads=fields["threads"])
            yield Label("Measure", classes="group")
            yield _row(
                Device=_Choice(
                    choices, value=self._first_device, allow_blank=False, id="device", compact=True
                ),
                Runs=fields["runs"],
            )
            yield _row(Detected=self._detected)
            yield _row(Images=fields["images"])
            yield _row(Depth=fields["depth"], Frames=fields["frames"])
            yield _row(Ground_truth=fields["ground_truth"])
            yield _row(Label_offset=fields["label_offset"], Budget=fields["budget"])
            yield _row(Verify=_Choice(_VERIFY, allow_blank=False, id="verify", compact=True))
            yield _row(Reference=fields["reference"])
            yield Label("Estimate", classes="group")
            yield _row(
                Chip=_Choice(chips, prompt="Choose a chip", id="chip", compact=True),
                Engine=_Choice(_ENGINES, allow_blank=False, id="engine", compact=True),
            )
            with Horizontal(classes="buttons"):
                yield Button("Measure", "primary", id="measure", compact=True)
                yield Button("Estimate", id="estimate", compact=True)
        yield self._note

    def on_mount(self) -> None:
        self.fill("model", self._first_model)

    def fill(self, field: str, value: str) -> None:
        box = self._inputs[field]
        box.value = value
        box.cursor_position = len(value)

    @on(Select.Changed, "#device")
    def _start_detection(self) -> None:
        self._board = None
        self._detected.update(text("Looking...", "dim"))
        self._detect(self._chosen("device"))

    @work(thread=True, group="detection")
    def _detect(self, device: str) -> None:
        found: DeviceInfo | Exception
        try:
            found = check_device(device)
        except Exception as error:
            found = error
        self.call_later(self._show_board, device, found)

    def _show_board(self, device: str, found: DeviceInfo | Exception) -> None:
        if device != self._chosen("device"):
            return
        if isinstance(found, Exception):
            self._detected.update(error_text(found))
            return
        self._board = found
        preferred = preferred_delegate(found)
        delegate = self._delegate or (preferred and DELEGATES[preferred][0])
        chip = found.target if found.target != "host" else None
        facts = [found.board, chip, found.image, found.cores and f"{found.cores} cores", delegate]
        self._detected.update(text(", ".join(str(fact) for fact in facts if fact)))
        if chip:
            self.query_one("#chip", _Choice).value = chip

    @on(Input.Submitted)
    @on(Button.Pressed, "#measure")
    def action_measure(self) -> None:
        self._guarded(self._measure)

    @on(Button.Pressed, "#estimate")
    def action_estimate(self) -> None:
        self._guarded(self._estimate)

    def _guarded(self, start: Callable[[], None]) -> None:
        self._note.update("")
        try:
            start()
        except NpuscopeError as error:
            self._note.update(error_text(error))

    def _measure(self) -> None:
        graph, board = load_model(self._model()), self._board
        pipeline: dict[str, Any] = {
            **{
                field: typed_path(self._inputs[field].value)
                for field in ("images", "ground_truth", "reference")
            },
            **{field: self._text(field) for field in ("depth", "budget")},
            **{field: self._number(field) for field in ("frames", "label_offset")},
            "verify": bool(self._chosen("verify")) or None,
        }
        pipeline = {field: value for field, value in pipeline.items() if value is not None}
        options = {
            **self._common(),
            "device": self._chosen("device"),
            "runs": self._number("runs"),
            **pipeline,
        }

        def start(answers: dict[str, Any] | None) -> None:
            if answers is not None:
                task = partial(run_pipeline if pipeline else run, graph, **options, **answers)
                self._start(f"Measuring {graph.name} on {options['device']}", task)

        if self._delegate:
            start({"delegate": self._delegate})
        elif board is None:
            self._start_detection()
            raise InputError("The device has not answered yet. Try again once it is detected.")
        elif board.kind not in ("local", "ssh"):  # an MCU's firmware has no delegates to choose from
            start({})
        else:
            for_neutron = graph.compilation and graph.compilation.compiler == "neutron"
            self.app.push_screen((NeutronDialog if for_neutron else DelegateDialog)(board), start)

    def _estimate(self) -> None:
        graph, chip = load_model(self._model()), self._chosen("chip")
        if not chip:
            self.query_one("#chip").focus()
            raise InputError("Choose a chip to estimate for: Enter opens the list.")
        options = {**self._common(), "engine": self._chosen("engine") or None}
        self._start(
            f"Estimating {graph.name} on {chip}",
            lambda progress, **_: estimate(graph, chip, progress=progress, **options),
        )

    def _start(self, title: str, task: Task) -> None:
        self.app.push_screen(LiveScreen(title, task), self._finish)

    def _finish(self, outcome: Profile | Exception | None) -> None:
        if isinstance(outcome, Profile):
            self.app.push_screen(ResultScreen(outcome))
        elif outcome:
            self._note.update(error_text(outcome))

    def _model(self) -> str:
        if model := typed_path(self._inputs["model"].value):
            return model
        raise InputError("Choose a model: type its path, or press F3.")

    def _common(self) -> dict[str, Any]:
        threads = self._number("threads")
        return {"name": self._text("name"), "threads": 1 if threads is None else threads}

    def _chosen(self, field: str) -> str:
        return self.query_one(f"#{field}", _Choice).selection or ""

    def _text(self, field: str) -> str | None:
        return self._inputs[field].value.strip() or None

    def _number(self, field: str) -> int | None:
        typed = self._text(field)
        try:
            return None if typed is None else int(typed)
        except ValueError:
            self._inputs[field].focus()
            raise InputError(f"{_label(field)} must be a whole number, not {typed!r}.") from None


def _row(**fields: Widget) -> Horizontal:
    cells = [cell for name, field in fields.items() for cell in (Label(_label(name)), field)]
    return Horizontal(*cells, classes="row")


def _label(field: str) -> str:
    return field.replace("_", " ").capitalize()
