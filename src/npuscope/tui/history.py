"""F2: the saved runs."""

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.widgets import DataTable, Static

from npuscope.api.runs import history, load_run
from npuscope.errors import NpuscopeError
from npuscope.reports.tables.history import mark_notes, run_table
from npuscope.reports.terminal.parts import text
from npuscope.results.history import RunSummary
from npuscope.tui.page import Page, error_text
from npuscope.tui.result import ResultScreen
from npuscope.tui.tables import fill_table
from npuscope.units import count_text

_SHOWN_RUNS = 500


class HistoryPage(Page):
    def __init__(self) -> None:
        super().__init__(id="history")
        self._table: DataTable[Text] = DataTable(cursor_type="row", classes="first")
        self._note = Static(classes="note")
        self._runs: list[RunSummary] = []

    def compose(self) -> ComposeResult:
        yield self._table
        yield self._note

    def enter(self) -> None:
        super().enter()
        try:
            found = history(limit=_SHOWN_RUNS)
        except NpuscopeError as error:
            self._note.update(error_text(error))
            return
        self._runs = found.runs
        fill_table(self._table, run_table(found.runs).text_columns, self.app.size.width)
        note = f"{len(found.runs):,} of {count_text(found.total, 'run')}. Enter opens one."
        note = " ".join((note, *mark_notes(found.runs)))
        self._note.update(text(note if found.runs else "No runs yet. Press F3 to choose a model."))

    @on(DataTable.RowSelected)
    def _open(self, selected: DataTable.RowSelected) -> None:
        run = self._runs[selected.cursor_row]
        if run.status != "succeeded":
            self._note.update(text(run.error or f"This run is {run.status}.", "yellow"))
            return
        try:
            self.app.push_screen(ResultScreen(load_run(run.id)))
        except NpuscopeError as error:
            self._note.update(error_text(error))
