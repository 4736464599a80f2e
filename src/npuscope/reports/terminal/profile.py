"""A profile in the terminal."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from npuscope.profile import Profile
from npuscope.reports import wording
from npuscope.reports.breakdown import Breakdown, Total
from npuscope.reports.columns import detail_columns, fallback_sheet, peak_sheet, stage_sheet, sweep_sheet
from npuscope.reports.terminal.listing import Column, Listing
from npuscope.reports.terminal.parts import UNIT_STYLES, bar, facts, findings_list, section, sheet_table, text


def profile_view(profile: Profile) -> RenderableType:
    return Group(*_sections(profile))


def _sections(profile: Profile) -> Iterator[RenderableType]:
    if alarm := wording.alarm_text(profile):
        yield text(alarm, "bold red")
    yield _header(profile)
    yield from _memory(profile)
    if profile.nodes:
        breakdown = Breakdown(profile)
        yield section("Nodes", _nodes(profile, breakdown))
        if (fallbacks := fallback_sheet(profile, breakdown)).rows:
            yield section(fallbacks.title, sheet_table(fallbacks))
        yield section("By operator type", _totals(breakdown, "Operator", breakdown.by_op))
        yield section("By unit", _totals(breakdown, "Unit", breakdown.by_unit))
        if breakdown.share_note:
            yield text(breakdown.share_note, "dim")
    if profile.pipeline:
        yield section("Pipeline", facts(wording.pipeline_facts(profile)))
    for sheet in (stage_sheet(profile), sweep_sheet(profile)):
        if sheet.rows:
            yield section(sheet.title, sheet_table(sheet))
    if profile.accuracy:
        yield section("Accuracy", facts(wording.accuracy_facts(profile)))
    if profile.findings:
        yield section("Findings", findings_list(profile.findings))


def _header(profile: Profile) -> RenderableType:
    pairs: list[tuple[str, str | Text]] = [
        (label, text(value, "bold") if label == "Total time" else value)
        for label, value in wording.header_facts(profile)
    ]
    if settings := wording.setting_facts(profile.settings):
        pairs.append(("Settings", ", ".join(f"{key}={value}" for key, value in settings)))
    return facts(pairs)


def _memory(profile: Profile) -> Iterator[RenderableType]:
    sizes = wording.memory_facts(profile)
    # The header already has the arena and the model, so alone and with no limit they need no section.
    if any(label not in ("Arena", "Model") or " of " in value for label, value in sizes):
        styles = {"yes": "green", "no": "bold red"}
        yield section("Memory", facts((label, text(value, styles.get(value, ""))) for label, value in sizes))
    if (peak := peak_sheet(profile)).rows:
        names, shapes, tensor_sizes = zip(*peak.rows, strict=True)
        columns = [
            Column("Tensor", names, least=20, keep_end=True),
            Column("Shape", shapes, least=12),
            Column("Size", tensor_sizes, right=True),
        ]
        yield section(peak.title, Listing(columns))


def _nodes(profile: Profile, breakdown: Breakdown) -> Listing:
    rows = breakdown.rows
    nodes = [row.node for row in rows]
    styles = [UNIT_STYLES[node.unit] for node in nodes]
    largest = max((row.share or 0 for row in breakdown.layers), default=0) or 1
    indents = ["  " * (row.depth - 1) + "\u2514 " if row.depth else "" for row in rows]
    names = [indent + node.name for indent, node in zip(indents, nodes, strict=True)]
    ids = Column("Id", [str(node.id) for node in nodes], right=True)
    ops = Column("Operator", [node.op for node in nodes], least=17)
    columns = [
        ids,
        Column("Name", names, least=24, keep_end=True),
        ops,
        Column("Unit", [node.unit.upper() for node in nodes], styles=styles),
        Column(breakdown.cost_title, [breakdown.cost_text(row.cost) for row in rows], right=True),
        Column("Share", [wording.share_text(row.share) for row in rows], right=True),
        Column("", [bar((row.share or 0) / largest, 8) for row in rows], styles=styles),
    ]
    extras = []
    for detail in detail_columns(breakdown):
        cells = [detail.text(node) for node in nodes]
        extras.append(Column(detail.title, cells, right=detail.numeric, least=None if detail.numeric else 28))
    if profile.type == "mcu" or any(node.order != node.id for node in nodes):
        order = Column("Order", [str(node.order) for node in nodes], right=True)
        if extras:
            extras.insert(0, order)
        else:
            columns.insert(1, order)
    return Listing(columns, extras, keys=[ids, ops])


def _totals(breakdown: Breakdown, kind: str, totals: list[Total]) -> Listing:
    styles = [UNIT_STYLES.get(total.name.lower(), "blue") for total in totals]
    return Listing(
        [
            Column(kind, [total.name for total in totals], least=17),
            Column("Nodes", [f"{total.nodes:,}" for total in totals], right=True),
            Column(breakdown.cost_title, [breakdown.total_text(total) for total in totals], right=True),
            Column("Share", [wording.share_text(total.share) for total in totals], right=True),
            Column("", [bar(total.share, 20) for total in totals], styles=styles),
        ]
    )
