"""A profile, a diff or a check as GitHub-flavoured Markdown."""

import html
import re
from collections.abc import Iterable, Iterator

from npuscope.profile import Notice, Profile
from npuscope.reports import decisions, wording
from npuscope.reports.breakdown import Breakdown, Total
from npuscope.reports.columns import (
    Sheet,
    detail_columns,
    fallback_sheet,
    peak_sheet,
    stage_sheet,
    sweep_sheet,
)
from npuscope.reports.text import printable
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


def _table(sheet: Sheet) -> Iterator[str]:
    if sheet.rows:
        rule = "|".join("--:" if index in sheet.numeric else "---" for index in range(len(sheet.headings)))
        heading, *rows = (f"| {' | '.join(map(escape, row))} |" for row in (sheet.headings, *sheet.rows))
        if sheet.title:
            yield f"## {sheet.title}"
        yield "\n".join((heading, f"|{rule}|", *rows))


def _facts(title: str, facts: wording.Facts) -> Iterator[str]:
    if facts:
        if title:
            yield f"## {title}"
        yield "\n".join(f"- **{escape(label)}**: {escape(value)}" for label, value in facts)


def _warnings(warnings: Iterable[Notice]) -> Iterator[str]:
    for label, warning in wording.labelled(warnings):
        message = escape(warning.message)
        yield f"Note: {message}" if warning.effect == "note" else f"> **{label.capitalize()}:** {message}"


def _document(*parts: Iterable[str]) -> str:
    return "\n\n".join(block for part in parts for block in part) + "\n"


def profile_markdown(profile: Profile) -> str:
    breakdown = Breakdown(profile)
    alarm = wording.alarm_text(profile)
    return _document(
        [f"# {escape(wording.run_title(profile))}"],
        [f"**{escape(alarm)}**"] if alarm else [],
        _facts("", wording.header_facts(profile)),
        _warnings(wording.other_warnings(profile)),
        _findings(profile),
        _facts("Memory", wording.memory_facts(profile)),
        _table(peak_sheet(profile)),
        _table(fallback_sheet(profile, breakdown)),
        _table(_totals(breakdown, "By operator type", "Operator", breakdown.by_op)),
        _table(_totals(breakdown, "By unit", "Unit", breakdown.by_unit)),
        [breakdown.share_note] if breakdown.share_note else [],
        _facts("Pipeline", wording.pipeline_facts(profile)),
        _table(stage_sheet(profile)),
        _table(sweep_sheet(profile)),
        _facts("Accuracy", wording.accuracy_facts(profile)),
        _table(_nodes(breakdown)),
        _facts("Settings", wording.setting_facts(profile.settings)),
    )


def _findings(profile: Profile) -> Iterator[str]:
    lines = []
    for number, finding in enumerate(profile.findings, 1):
        notes = escape("; ".join(wording.finding_notes(finding)))
        lines.append(f"{number}. {escape(finding.message)}" + (f" **({notes})**" if notes else ""))
    if lines:
        yield from ("## Findings", "\n".join(lines))


def _totals(breakdown: Breakdown, title: str, kind: str, totals: list[Total]) -> Sheet:
    rows: list[tuple[str, ...]] = [
        (total.name, f"{total.nodes:,}", breakdown.total_text(total), wording.share_text(total.share))
        for total in totals
    ]
    return Sheet(title, (kind, "Nodes", breakdown.cost_title, "Share"), rows, (1, 2, 3))


def _nodes(breakdown: Breakdown) -> Sheet:
    details = detail_columns(breakdown)
    headings = ("Id", "Order", "Name", "Operator", "Unit", breakdown.cost_title, "Share")
    rows = [
        (
            str(row.node.id),
            str(row.node.order),
            "\u2514 " * row.depth + row.node.name,
            row.node.op,
            row.node.unit.upper(),
            breakdown.cost_text(row.cost),
            wording.share_text(row.share),
            *(detail.text(row.node) for detail in details),
        )
        for row in breakdown.rows
    ]
    numeric = (0, 1, 5, 6, *(index for index, detail in enumerate(details, len(headings)) if detail.numeric))
    return Sheet("Nodes", (*headings, *(detail.title for detail in details)), rows, numeric)


def diff_markdown(diff: Diff) -> str:
    title = "Layers, in cycles" if decisions.in_cycles(diff) else "Layers"
    rows: list[tuple[str, ...]] = [
        (row.change, row.name, row.op, row.unit, *row.texts) for row in decisions.layer_rows(diff)
    ]
    return _document(
        [f"# npuscope diff: {decisions.DIFF_VERDICTS[diff.verdict]}", escape(diff.reason)],
        _facts("", decisions.diff_facts(diff)),
        _warnings(diff.warnings),
        _table(decisions.runs_sheet({"A": diff.a, "B": diff.b})),
        _table(Sheet(title, ("Change", "Layer", "Operator", "Unit", "A", "B", "B - A"), rows, (4, 5, 6))),
    )


def check_markdown(check: Check) -> str:
    rows: list[tuple[str, ...]] = [(gate.name, gate.verdict, gate.message) for gate in check.gates]
    return _document(
        [f"# npuscope check: {check.verdict}"],
        _table(Sheet("", ("Gate", "Verdict", "Reason"), rows)),
        _warnings(check.warnings),
        _table(decisions.check_runs_sheet(check)),
    )
