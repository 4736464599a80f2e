"""F7: which chips hold a model and meet its budget."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rich.console import Group
from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, VerticalScroll
from textual.message import Message
from textual.screen import Screen
from textual.widgets import Button, DataTable, Footer, Static

from npuscope.api.estimating import estimate, fit
from npuscope.api.models import Graph
from npuscope.profile import Profile
from npuscope.progress import Progress
from npuscope.reports import wording
from npuscope.reports.optimization import best_outlook, change_text, outlook_text
from npuscope.reports.tables.fit import chip_table, nearest_chip
from npuscope.reports.terminal.fit import answers, question_text
from npuscope.reports.terminal.parts import text, verdict_line
from npuscope.results.fit import ChipFit, Fit
from npuscope.tui.fields import LIMITS, Fields, Form, row, sized_model
from npuscope.tui.live import LiveScreen
from npuscope.tui.page import error_text, warning_lines
from npuscope.tui.result import ResultScreen
from npuscope.tui.tables import fill_table


class FitPage(Form):
    BINDINGS = [Binding("f5", "start", "Find a chip")]

    def __init__(self) -> None:
        super().__init__("fit", LIMITS)

    def compose(self) -> ComposeResult:
        fields = self.inputs
        with Fields():
            yield row(Model=fields["model"])
            yield row(Budget=fields["budget"], Reserve=fields["reserve"])
            yield row(Input_shape=fields["input_shape"])
            with Horizontal(classes="buttons"):
                yield Button("Find a chip", "primary", id="start", compact=True)
        yield self._note

    def _begin(self) -> None:
        model, typed = self._model(), {field: box.value for field, box in self.inputs.items()}
        budget, reserve, shapes = map(self._text, LIMITS)

        def task(progress: Progress, **_: Any) -> tuple[Fit | Any, Graph]:
            graph = sized_model(model, shapes, progress)
            return fit(graph, budget=budget, reserve=reserve, progress=progress), graph

        self._start(
            f"Judging every chip for {model}", task, lambda found: FitScreen(found[0], found[1], typed)
        )


class FitScreen(Screen[None]):
    AUTO_FOCUS = "DataTable"
    BINDINGS = [
        Binding("enter", "estimate", "Layers", priority=True),
        Binding("o", "optimize", "Optimize"),
        Binding("tab", "app.focus_next", "Scroll the reasons"),
        Binding("escape", "dismiss", "Back"),
    ]

    @dataclass
    class Optimize(Message):
        fields: dict[str, str]

    def __init__(self, result: Fit, graph: Graph, typed: dict[str, str]) -> None:
        """`typed` is the form as it was when it asked."""
        super().__init__()
        self._fit, self._graph, self._typed = result, graph, typed
        best = best_outlook(result)
        self._chip = best[0] if best and not result.smallest else nearest_chip(result)
        self._table: DataTable[Text] = DataTable(cursor_type="row")
        self._why = Static()

    def compose(self) -> ComposeResult:
        yield Static(text(question_text(self._fit)), classes="heading")
        yield Static(Group(*(text(line, "bold") for line in answers(self._fit))), id="headlines")
        yield self._table
        yield VerticalScroll(self._why, id="why")
        yield Footer(compact=True)

    def on_resize(self) -> None:
        chips = self._fit.targets
        at = chips.index(self._chip)
        fill_table(self._table, chip_table(chips, self._fit.budget_ms).text_columns, self.size.width)
        self._table.move_cursor(row=at)

    @on(DataTable.RowHighlighted)
    def _explain(self, highlighted: DataTable.RowHighlighted) -> None:
        self._chip = self._fit.targets[highlighted.cursor_row]
        self._why.update(Group(*_reasons(self._chip, self._fit)))

    def action_estimate(self) -> None:
        chip, reserve = self._chip, self._typed["reserve"].strip() or None

        def task(progress: Progress, **_: Any) -> Profile:
            return estimate(
                self._graph,
                chip.target,
                engine=chip.engine,
                threads=chip.threads,
                reserve=reserve,
                progress=progress,
            )

        def finish(outcome: object) -> None:
            if isinstance(outcome, Profile):
                self.app.push_screen(ResultScreen(outcome))
            elif isinstance(outcome, Exception):
                self._why.update(error_text(outcome))

        self.app.push_screen(LiveScreen(f"Estimating {self._graph.name} on {chip.target}", task), finish)

    def action_optimize(self) -> None:
        """The form gets the settings of the look-ahead, so that the gain promised is the gain delivered."""
        chip = self._chip
        flags = ["--engine", chip.engine, "--threads", str(chip.threads)]
        if chip.optimized:
            flags = chip.optimized.flags
        settings = {
            field: flags[flags.index(f"--{field}") + 1] if f"--{field}" in flags else ""
            for field in ("engine", "threads")
        }
        trim = "yes" if "--trim" in flags else ""
        self.post_message(self.Optimize({**self._typed, **settings, "chip": chip.target, "trim": trim}))


def _reasons(chip: ChipFit, result: Fit) -> Iterator[Text]:
    yield Text.assemble(text(f"{chip.name}: ", "bold"), verdict_line(chip.verdict, chip.reason))
    if ahead := chip.optimized:
        outlook = wording.brief_reason(outlook_text(ahead, result.budget_ms), ahead.warnings)
        yield Text.assemble(text("Optimised: ", "bold"), verdict_line(ahead.verdict, outlook))
        yield from (text(f"- {change_text(change)}") for change in ahead.changes)
    yield from warning_lines(each for each in chip.warnings if each.message not in chip.reason)
