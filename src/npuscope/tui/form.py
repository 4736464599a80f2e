"""F4: the form that starts a measurement or an estimate."""

from functools import partial
from typing import Any

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.widgets import Button, Label, Select, Static

from npuscope.api.devices import check_device, list_devices
from npuscope.api.estimating import estimate
from npuscope.api.pipelines import run_pipeline
from npuscope.api.running import run
from npuscope.errors import InputError, NpuscopeError
from npuscope.reports.terminal.parts import text
from npuscope.results.devices import DeviceInfo
from npuscope.tui.dialogs import DELEGATES, DelegateDialog, NeutronDialog, preferred_delegate
from npuscope.tui.fields import LIMITS, Choice, Fields, Form, row, sized_model
from npuscope.tui.page import error_text
from npuscope.tui.result import ResultScreen

_PLACEHOLDERS = {
    "name": "optional",
    "threads": "1",
    "input_shape": LIMITS["input_shape"],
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


class ProfilePage(Form):
    BINDINGS = [
        Binding("f5", "start", "Measure"),
        Binding("f6", "estimate", "Estimate"),
    ]

    def __init__(self, model: str | None, delegate: str | None, device: str | None) -> None:
        super().__init__("profile", _PLACEHOLDERS)
        self._delegate, self._first_device = delegate, device or "local"
        self._board: DeviceInfo | None = None
        self._first_model = model or ""
        self._detected = Static(id="detected")

    def compose(self) -> ComposeResult:
        try:
            devices = [device.name for device in list_devices(local=False).devices]
        except NpuscopeError as error:
            devices = []
            self._note.update(error_text(error))
        names = dict.fromkeys(["local", *devices, self._first_device])
        choices = [(text("This machine" if name == "local" else name), name) for name in names]
        device_list = Choice(choices, value=self._first_device, allow_blank=False, id="device", compact=True)
        fields = self.inputs
        with Fields():
            yield row(Model=fields["model"])
            yield row(Name=fields["name"], Threads=fields["threads"])
            yield row(Input_shape=fields["input_shape"])
            yield Label("Measure", classes="group")
            yield row(Device=device_list, Runs=fields["runs"])
            yield row(Detected=self._detected)
            yield row(Images=fields["images"])
            yield row(Depth=fields["depth"], Frames=fields["frames"])
            yield row(Ground_truth=fields["ground_truth"])
            yield row(Label_offset=fields["label_offset"], Budget=fields["budget"])
            yield row(Verify=Choice(_VERIFY, allow_blank=False, id="verify", compact=True))
            yield row(Reference=fields["reference"])
            yield Label("Estimate", classes="group")
            yield self._chip_row()
            with Horizontal(classes="buttons"):
                yield Button("Measure", "primary", id="start", compact=True)
                yield Button("Estimate", id="estimate", compact=True)
        yield self._note

    def on_mount(self) -> None:
        self.fill("model", self._first_model)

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
            self.query_one("#chip", Choice).value = chip

    @on(Button.Pressed, "#estimate")
    def action_estimate(self) -> None:
        self._guarded(self._estimate)

    def _begin(self) -> None:
        graph, board = sized_model(self._model(), self._text("input_shape")), self._board
        pipeline: dict[str, Any] = {
            **{field: self._path(field) for field in ("images", "ground_truth", "reference")},
            **{field: self._text(field) for field in ("depth", "budget")},
            **{field: self._number(field) for field in ("frames", "label_offset")},
            "verify": bool(self._chosen("verify")) or None,
        }
        pipeline = {field: value for field, value in pipeline.items() if value is not None}
        options = self._common() | pipeline
        options.update(device=self._chosen("device"), runs=self._number("runs"))

        def start(answers: dict[str, Any] | None) -> None:
            if answers is not None:
                task = partial(run_pipeline if pipeline else run, graph, **options, **answers)
                self._start(f"Measuring {graph.name} on {options['device']}", task, ResultScreen)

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
        model, chip, shapes = self._model(), self._chip("estimate"), self._text("input_shape")
        options = {**self._common(), "engine": self._chosen("engine") or None}
        self._start(
            f"Estimating {model} on {chip}",
            lambda progress, **_: estimate(
                sized_model(model, shapes, progress), chip, progress=progress, **options
            ),
            ResultScreen,
        )

    def _common(self) -> dict[str, Any]:
        return {"name": self._text("name"), "threads": self._threads()}
