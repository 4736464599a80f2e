"""A finished run: its layers in a sortable table, and its whole report."""

from dataclasses import replace

from rich.console import Group
from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.screen import Screen
from textual.widgets import DataTable, Footer, Static

from npuscope.profile import Profile
from npuscope.reports import wording
from npuscope.reports.breakdown import Breakdown, Row
from npuscope.reports.tables import Column
from npuscope.reports.tables.nodes import layer_columns
from npuscope.reports.terminal.parts import text
from npuscope.reports.terminal.profile import profile_view
from npuscope.trust import gravest_first
from npuscope.tui.page import warning_lines
from npuscope.tui.tables import fill_table
from npuscope.units import count_text, format_count, format_ms

_COST_COLUMN = 5
_HEADLINE_METRICS = ("top1", "top5", "map", "map50", "verify_passed", "verify_similarity")


class ResultScreen(Screen[None]):
    AUTO_FOCUS = "DataTable"
    BINDINGS = [
        Binding("s", "sort_next", "Sort", key_display="s,r"),
        Binding("r", "reverse", show=False),
        Binding("tab", "flip", "Report"),
        Binding("escape", "dismiss", "Back"),
    ]

    def __init__(self, profile: Profile) -> None:
        super().__init__()
        self._profile, self._breakdown = profile, Breakdown(profile)
        self._column, self._descending = _COST_COLUMN, True
        self._rows: list[Row] = []
        self._table: DataTable[Text] = DataTable(cursor_type="row")
        self._report = VerticalScroll(id="report")
        self._note = Static(classes="note")

    def compose(self) -> ComposeResult:
        yield Static(text(f"{wording.run_title(self._profile)}  {self._profile.id}"), classes="heading")
        yield Static(Group(*_headlines(self._profile)), id="headlines")
        yield self._table
        yield self._report
        yield self._note
        yield Footer(compact=True)

    def on_mount(self) -> None:
        if not self._profile.nodes:
            self.action_flip()

    def on_resize(self) -> None:
        self._fill()

    def action_sort_next(self) -> None:
        self._sort_by((self._column + 1) % len(self._columns([])))

    def action_reverse(self) -> None:
        self._sort_by(self._column)

    def action_flip(self) -> None:
        """Between the layers and the report, which is only drawn once it is asked for."""
        if not self._report.children:
            warnings = warning_lines(wording.other_warnings(self._profile))
            self._report.mount(Static(Group(*warnings, profile_view(self._profile))))
        layers = self._report.display
        self._report.display = not layers
        for widget in (self._table, self._note, self.query_one("#headlines")):
            widget.display = layers
        (self._table if layers else self._report).focus()

    @on(DataTable.HeaderSelected)
    def _sort_by_heading(self, selected: DataTable.HeaderSelected) -> None:
        self._sort_by(selected.column_index)

    @on(DataTable.RowHighlighted)
    def _describe(self, highlighted: DataTable.RowHighlighted) -> None:
        node = self._rows[highlighted.cursor_row].node
        shapes = f"{wording.shapes_text(node.input_shapes)} -> {wording.shapes_text(node.output_shapes)}"
        self._note.update(Group(text(wording.short_name(node.name)), text(node.fallback_reason or shapes)))

    def _sort_by(self, column: int) -> None:
        is_figure = column > 0 and self._columns([])[column].kind == "number"
        self._descending = not self._descending if column == self._column else is_figure
        self._column = column
        self._fill()

    def _columns(self, rows: list[Row]) -> list[Column]:
        *labels, costs, shares = layer_columns(self._breakdown, rows)
        macs = [row.node.macs for row in rows]
        return [*labels, Column("MACs", [*map(format_count, macs)], "number", macs), costs, shares]

    def _fill(self) -> None:
        layers = self._breakdown.layers
        order = self._columns(layers)[self._column].order(descending=self._descending)
        self._rows = [layers[row] for row in order]
        columns = self._columns(self._rows)
        arrow = "\u25bc" if self._descending else "\u25b2"
        columns[self._column] = replace(columns[self._column], title=columns[self._column].title + arrow)
        fill_table(self._table, columns, self.size.width)


def _headlines(profile: Profile) -> list[Text]:
    lines = []
    if alarm := wording.alarm_text(profile):
        lines.append(text(alarm, "bold red"))
    where = f"{profile.target or 'unknown chip'}, {wording.engine_text(profile.engine, profile.accelerator)}"
    lines.append(text(f"{wording.total_text(profile)}, {wording.basis_text(profile.latency)}", "bold"))
    lines[-1].append_text(text(f"  {where}", "not bold"))
    if (pipeline := profile.pipeline) and pipeline.fps:
        p99 = format_ms(pipeline.end_to_end.p99_ms if pipeline.end_to_end else None)
        rate = f"{wording.fps_text(profile)} at depth {pipeline.depth}"
        lines.append(text(f"{rate}, p99 {p99}, limited by {pipeline.limit}"))
    if metrics := [
        f"{name} {value}" for name, value in wording.accuracy_facts(profile) if name in _HEADLINE_METRICS
    ]:
        lines.append(text(", ".join(metrics)))
    if warnings := gravest_first(wording.other_warnings(profile)):
        first = f"{count_text(len(warnings), 'warning')} (Tab): {warnings[0].message}"
        lines.append(text(first, "dim" if warnings[0].effect == "note" else "yellow"))
    return lines
