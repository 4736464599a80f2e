"""A profile in the terminal."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from npuscope.profile import Profile
from npuscope.reports import wording
from npuscope.reports.breakdown import Breakdown
from npuscope.reports.tables.nodes import fallback_table, node_table, operator_table, peak_table, unit_table
from npuscope.reports.tables.pipeline import depth_table, stage_table
from npuscope.reports.terminal.parts import facts, findings_list, section, text
from npuscope.reports.terminal.tables import table_section


def profile_view(profile: Profile) -> RenderableType:
    return Group(*_sections(profile))


def _sections(profile: Profile) -> Iterator[RenderableType]:
    if alarm := wording.alarm_text(profile):
        yield text(alarm, "bold red")
    yield _header(profile)
    yield from _memory(profile)
    if profile.nodes:
        breakdown = Breakdown(profile)
        yield table_section(node_table(profile, breakdown))
        yield table_section(fallback_table(profile, breakdown))
        yield table_section(operator_table(breakdown))
        yield table_section(unit_table(breakdown))
    if profile.pipeline:
        yield section("Pipeline", facts(wording.pipeline_facts(profile)))
        yield table_section(stage_table(profile))
        yield table_section(depth_table(profile))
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
    yield table_section(peak_table(profile))
