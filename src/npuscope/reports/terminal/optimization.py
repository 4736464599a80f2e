"""An optimised model in the terminal: the verdict and the file, before and after, the changes and the proof."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from npuscope.reports import optimization as words
from npuscope.reports.terminal.folding import Folded
from npuscope.reports.terminal.hints import Asked, hint
from npuscope.reports.terminal.parts import findings_list, paragraphs, section, text, verdict_line
from npuscope.reports.terminal.tables import table_view
from npuscope.reports.wording import brief_reason
from npuscope.results.optimization import Optimization


def optimization_view(result: Optimization, asked: Asked) -> RenderableType:
    if result.failure:
        verdict = text(brief_reason(result.failure, result.after.warnings), "bold red")
    else:
        verdict = Text.assemble("Verdict: ", verdict_line(result.verdict, result.reason))
    return Group(
        verdict,
        text(words.files_text(result) if result.files or asked.words else "Nothing was written.", "bold"),
        Text(),
        table_view(words.comparison_table(result)),
        *_sections(result),
        *_hints(result, asked),
    )


def _sections(result: Optimization) -> Iterator[RenderableType]:
    if changes := [f"- {words.change_text(change)}" for change in result.changes]:
        yield section("Changes", Folded(changes, paragraphs, usual=6))
    if lines := words.proof_lines(result.agreement) if result.changes else []:
        yield section("Proof", paragraphs(lines))
    if losses := [*map(words.loss_text, result.agreement.worst_layers)]:
        yield section("Layers that lose most", Folded(losses, paragraphs, usual=3))
    if result.remaining:
        yield section("With retraining, on top of that", Folded(result.remaining, findings_list, most=3))


def _hints(result: Optimization, asked: Asked) -> Iterator[RenderableType]:
    if not (asked.words and result.files) or result.failure:
        return
    file, chip = result.files[0], ("--target", result.target)
    # The file has the size that was asked for.
    on_file = Asked(
        model=file, flags={flag: each for flag, each in asked.flags.items() if flag != "--input-shape"}
    )
    yield Text()
    if result.verdict == "fail":
        yield hint("The other chips:", on_file.next("fit"))
    else:
        yield hint("Its layers and fallbacks:", on_file.next("estimate", *chip))
