"""F8: writing a model that runs, and runs faster, on one chip."""

import os
from typing import Any

from rich.console import Group
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, VerticalScroll
from textual.screen import Screen
from textual.widgets import Button, Footer, Label, Static

from npuscope.errors import InputError
from npuscope.progress import Progress
from npuscope.reports.optimization import model_stem
from npuscope.reports.terminal.hints import Asked
from npuscope.reports.terminal.optimization import optimization_view
from npuscope.reports.terminal.parts import text
from npuscope.results.optimization import Optimization
from npuscope.tui.fields import LIMITS, Choice, Fields, Form, row, sized_model
from npuscope.tui.page import warning_lines

_PLACEHOLDERS = {
    "output": "MODEL_CHIP.tflite, in this folder",
    "threads": "1",
    **LIMITS,
    "samples": "a folder of images, or a .npy or .npz; quantising needs it",
    "normalise": "auto, 0..1, -1..1, 0..255, imagenet or MEAN/STD",
    "ground_truth": "optional, for the accuracy before and after",
}
_TRIM = [("No", ""), ("Yes, cut conversions and post-processing into a second file", "yes")]
_KEEP_FLOAT = [("No, quantise float layers", ""), ("Yes, and so need no samples", "yes")]


class OptimizePage(Form):
    BINDINGS = [Binding("f5", "start", "Optimize")]

    def __init__(self) -> None:
        super().__init__("optimize", _PLACEHOLDERS)

    def compose(self) -> ComposeResult:
        fields = self.inputs
        with Fields():
            yield row(Model=fields["model"])
            yield row(Output=fields["output"])
            yield self._chip_row()
            yield row(Budget=fields["budget"], Reserve=fields["reserve"])
            yield row(Input_shape=fields["input_shape"])
            yield row(Threads=fields["threads"])
            yield row(Trim=Choice(_TRIM, allow_blank=False, id="trim", compact=True))
            yield row(Keep_float=Choice(_KEEP_FLOAT, allow_blank=False, id="keep_float", compact=True))
            yield Label("To quantise and to prove", classes="group")
            yield row(Samples=fields["samples"])
            yield row(Normalise=fields["normalise"])
            yield row(Ground_truth=fields["ground_truth"])
            with Horizontal(classes="buttons"):
                yield Button("Optimize", "primary", id="start", compact=True)
        yield self._note

    def _begin(self) -> None:
        model, chip, shapes = self._model(), self._chip("optimise"), self._text("input_shape")
        output = self._path("output") or f"{model_stem(model)}_{chip}.tflite"
        if os.path.lexists(output):
            self.inputs["output"].focus()
            raise InputError(f'{output} exists, and is left as it is. Give "Output" a new name.')
        options: dict[str, Any] = {
            "data": self._path("samples"),
            "ground_truth": self._path("ground_truth"),
            "normalise": self._text("normalise") or "auto",
            "budget": self._text("budget"),
            "reserve": self._text("reserve"),
            "engine": self._chosen("engine") or None,
            "threads": self._threads(),
            "trim": bool(self._chosen("trim")),
            "keep_float": bool(self._chosen("keep_float")),
        }

        def task(progress: Progress, **_: Any) -> Optimization:
            from npuscope.api.optimizing import optimize

            return optimize(sized_model(model, shapes, progress), chip, output, progress=progress, **options)

        self._start(f"Optimising {model} for {chip}", task, OptimizationScreen)


class OptimizationScreen(Screen[None]):
    AUTO_FOCUS = "VerticalScroll"
    BINDINGS = [Binding("escape", "dismiss", "Back")]

    def __init__(self, result: Optimization) -> None:
        super().__init__()
        self._result = result

    def compose(self) -> ComposeResult:
        result = self._result
        warnings = warning_lines(each for each in result.warnings if each.message not in result.reason)
        yield Static(text(f"{result.model.name} for {result.target}"), classes="heading")
        yield VerticalScroll(
            Static(Group(optimization_view(result, Asked()), text(""), *warnings)), id="outcome"
        )
        yield Footer(compact=True)
