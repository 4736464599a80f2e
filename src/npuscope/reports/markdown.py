"""A profile, an advice, a diff or a check as GitHub-flavoured Markdown."""

import html
import re
from collections.abc import Iterable, Iterator

from npuscope.profile import Finding, Notice, Profile
from npuscope.reports import decisions, wording
from npuscope.reports.breakdown import Breakdown
from npuscope.reports.optimization import outlook_text
from npuscope.reports.tables import Column, Table, comparison, nodes, pipeline
from npuscope.reports.tables.advice import GAINS_APART, NO_FINDINGS, size_table
from npuscope.reports.text import printable
from npuscope.results.advice import Advice
from npuscope.results.check import Check
from npuscope.results.diff import Diff

# Inline markup; an underscore that is not inside a word; the start of a bare link; the start of a list.
_MARKUP = re.compile(
    r"[\\`*\[\]|~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=[/\w])|(?<=www)\.|^[-+](?![\d])",
    re.IGNORECASE,
)
_NUMBERED = re.compile(r"^\d+(?=[.)](?!\S))")


def escape(text: str) -> str:
    text = _MARKUP.sub(r"\\\g<0>", printable(text).strip())
    return html.escape(_NUMBERED.sub(r"\g<0>\\", text), quote=False)


def table(shown: Table) -> Iterator[str]:
    if not shown:
        return
    columns = [column for column in shown.columns if column.kind != "bar"]
    rule = "|".join("--:" if column.kind == "number" else "---" for column in columns)
    lines = zip(*([column.title, *_cells(column)] for column in columns), strict=True)
    heading, *rows = (f"| {' | '.join(map(escape, line))} |" for line in lines)
    if shown.title:
        yield f"## {shown.title}"
    yield "\n".join((heading, f"|{rule}|", *rows))
    if shown.note:
        yield escape(shown.note)


def _cells(column: Column) -> Iterator[str]:
    for row, cell in enumerate(column.cells):
        indent = "\u2514 " * column.depths[row] if column.depths else ""
        yield indent + cell + (f" ({column.notes[row]})" if column.notes and column.notes[row] else "")


def facts(title: str, pairs: wording.Facts) -> Iterator[str]:
    if pairs:
        if title:
            yield f"## {title}"
        yield "\n".join(f"- **{escape(label)}**: {escape(value)}" for label, value in pairs)


def warnings(notices: Iterable[Notice]) -> Iterator[str]:
    for label, warning in wording.labelled(notices):
        message = escape(warning.message)
        yield f"Note: {message}" if warning.effect == "note" else f"> **{label.capitalize()}:** {message}"


def document(*parts: Iterable[str]) -> str:
    return "\n\n".join(block for part in parts for block in part) + "\n"


def profile_markdown(profile: Profile) -> str:
    breakdown = Breakdown(profile)
    alarm = wording.alarm_text(profile)
    return document(
        [f"# {escape(wording.run_title(profile))}"],
        [f"**{escape(alarm)}**"] if alarm else [],
        facts("", wording.header_facts(profile)),
        warnings(wording.other_warnings(profile)),
        _findings(profile.findings),
        facts("Memory", wording.memory_facts(profile)),
        table(nodes.peak_table(profile)),
        table(nodes.fallback_table(profile, breakdown)),
        table(nodes.operator_table(breakdown)),
        table(nodes.unit_table(breakdown)),
        facts("Pipeline", wording.pipeline_facts(profile)),
        table(pipeline.stage_table(profile)),
        table(pipeline.depth_table(profile)),
        facts("Accuracy", wording.accuracy_facts(profile)),
        table(nodes.node_table(profile, breakdown)),
        facts("Settings", wording.setting_facts(profile.settings)),
    )


def _findings(findings: Iterable[Finding]) -> Iterator[str]:
    lines = []
    for number, finding in enumerate(findings, 1):
        notes = escape("; ".join(wording.finding_notes(finding)))
        lines.append(f"{number}. {escape(finding.message)}" + (f" **({notes})**" if notes else ""))
    if lines:
        yield from ("## Findings", "\n".join(lines))


def advice_markdown(advice: Advice) -> str:
    figures = [
        ("Verdict", f"{advice.verdict}. {advice.reason}"),
        ("Engine", wording.engine_text(advice.engine, advice.accelerator)),
        ("Total time", wording.total_text(advice)),
        ("Arena", wording.size_text(advice.memory.arena_bytes, advice.warnings)),
    ]
    if ahead := advice.optimized:
        figures.append(("Optimised, with no retraining", f"{ahead.verdict}. {outlook_text(ahead)}"))
    return document(
        [f"# npuscope advise: {escape(f'{advice.model.name} on {advice.target}')}"],
        facts("", figures),
        warnings(advice.warnings),
        _findings(advice.findings) if advice.findings else [NO_FINDINGS],
        [GAINS_APART] if advice.findings[1:] else [],
        table(size_table(advice, advice.sweep)) if advice.sweep else [],
    )


def diff_markdown(diff: Diff) -> str:
    return document(
        [f"# npuscope diff: {decisions.DIFF_VERDICTS[diff.verdict]}", escape(diff.reason)],
        facts("", decisions.diff_facts(diff)),
        facts("", [("Interface", change) for change in diff.interface_changes or ()]),
        warnings(diff.warnings),
        table(comparison.runs_table({"A": diff.a, "B": diff.b})),
        table(comparison.layer_table(decisions.layer_rows(diff), in_cycles=decisions.in_cycles(diff))),
    )


def check_markdown(check: Check) -> str:
    return document(
        [f"# npuscope check: {check.verdict}"],
        table(comparison.gate_table(check)),
        warnings(check.warnings),
        table(comparison.check_runs_table(check)),
    )
