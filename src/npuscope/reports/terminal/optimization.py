"""An optimised model in the terminal: before and after, the changes, the proof, and the file."""

from collections.abc import Iterator

from rich.console import Group, RenderableType

from npuscope.reports import optimization as words
from npuscope.reports.terminal.parts import VERDICT_STYLES, findings_list, section, text
from npuscope.reports.terminal.tables import table_view
from npuscope.results.optimization import Optimization

_FINDINGS_SHOWN = 3


def optimization_view(result: Optimization) -> RenderableType:
    return Group(table_view(words.comparison_table(result)), *_sections(result))


def _sections(result: Optimization) -> Iterator[RenderableType]:
    if result.changes:
        yield section("Changes", *(text(f"- {words.change_text(change)}") for change in result.changes))
    if lines := words.proof_lines(result.agreement) if result.changes else []:
        yield section("Proof", *map(text, lines))
    if losses := result.agreement.worst_layers:
        yield section("Layers that lose most", *(text(words.loss_text(loss)) for loss in losses))
    if result.remaining:
        yield section("With retraining, on top of that", findings_list(result.remaining[:_FINDINGS_SHOWN]))
    yield text("")
    if result.failure:
        yield text(result.failure, "bold red")
    else:
        yield text(f"Verdict: {result.verdict}.", VERDICT_STYLES[result.verdict]) + text(f" {result.reason}")
    yield text(words.files_text(result), "bold")
