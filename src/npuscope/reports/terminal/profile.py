"""A profile in the terminal: the answer on one screen, or all of it."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from npuscope.profile import Finding, Profile
from npuscope.reports import wording
from npuscope.reports.breakdown import Breakdown, Row
from npuscope.reports.tables import nodes
from npuscope.reports.tables.pipeline import depth_table, stage_table
from npuscope.reports.terminal.folding import Folded
from npuscope.reports.terminal.hints import Asked, hint, size_question
from npuscope.reports.terminal.parts import facts, findings_list, paragraphs, section, text, verdict_line
from npuscope.reports.terminal.tables import spaced_table, table_section, table_view
from npuscope.reports.text import command_line
from npuscope.trust import effect_on, refusals

_SLOWEST = 10
_LEFT_TO_ALL = ("Activations", "Weights", "Fits", "Cycles", "Spread", "Start-up", "Frames")
# The tables say the same.
_TABULATED = ("slowest_layers", "fallback_share")

Verdict = tuple[str, str]


def profile_view(
    profile: Profile, asked: Asked | None = None, verdict: Verdict | None = None
) -> RenderableType:
    asked = asked or Asked()
    is_guess = profile.latency.basis != "measured" and effect_on("memory", profile.warnings) != "note"
    if is_guess and (question := size_question(asked)):
        return question
    breakdown = Breakdown(profile)
    header = facts(_header(profile, breakdown, verdict, asked.everything))
    details = _whole(profile, breakdown) if asked.everything else _brief(profile, breakdown, asked)
    return Group(*_alarm(profile, verdict), header, *details)


def _alarm(profile: Profile, verdict: Verdict | None) -> Iterator[RenderableType]:
    if refused := refusals(profile.warnings):
        yield text("This model cannot run.", "bold red")
        yield Folded([each.message for each in refused], paragraphs, usual=2)
        yield Text()
    elif (alarm := wording.alarm_text(profile)) and not (verdict and profile.memory.fits is False):
        yield text(alarm, "bold red")


def _header(
    profile: Profile, breakdown: Breakdown, verdict: Verdict | None, everything: bool
) -> Iterator[tuple[str, str | Text]]:
    run = dict(wording.header_facts(profile))
    memory = dict(wording.memory_facts(profile))
    if verdict and not refusals(profile.warnings):
        yield "Verdict", verdict_line(*verdict)
    yield "Total time", text(run.pop("Total time"), "bold")
    sizes = {"Arena size": run.pop("Arena size"), "Model size": memory.pop("Model", run.pop("Model size"))}
    if profile.memory.ram_limit_bytes is not None:
        sizes["Arena size"] = ", ".join(filter(None, (memory["Arena"], wording.arena_note(profile))))
    memory.pop("Arena", None)
    where = {
        "Model": run.pop("Model"),
        "Target": f"{run.pop('Target')}, {run.pop('Engine')}",
        "Device": run.pop("Device", ""),
        "Run": f"{run.pop('Run')}, {run.pop('Type')}",
    }
    if len(breakdown.by_unit) > 1 and not everything and wording.has_time(profile):
        run["By unit"] = ", ".join(f"{each.name} {breakdown.total_text(each)}" for each in breakdown.by_unit)
    for label, value in (*run.items(), *wording.pipeline_facts(profile), *(sizes | memory | where).items()):
        if value and (everything or label not in _LEFT_TO_ALL):
            yield label, value
    if everything and (settings := wording.setting_facts(profile.settings)):
        yield "Settings", ", ".join(f"{key}={value}" for key, value in settings)


def _whole(profile: Profile, breakdown: Breakdown) -> Iterator[RenderableType]:
    if profile.accuracy:
        yield section("Accuracy", facts(wording.accuracy_facts(profile)))
    yield table_section(stage_table(profile))
    yield table_section(depth_table(profile))
    yield table_section(nodes.peak_table(profile))
    yield table_section(nodes.node_table(profile, breakdown))
    yield table_section(nodes.fallback_table(profile, breakdown))
    yield table_section(nodes.operator_table(breakdown))
    yield table_section(nodes.unit_table(breakdown))
    if findings := _findings(profile):
        yield section("Findings", findings_list(findings))


def _findings(profile: Profile) -> list[Finding]:
    """Those that the alarm has not given."""
    refused = {each.message for each in refusals(profile.warnings)}
    return [each for each in profile.findings if each.message not in refused]


def _brief(profile: Profile, breakdown: Breakdown, asked: Asked) -> Iterator[RenderableType]:
    if metrics := wording.accuracy_facts(profile):
        yield Text()
        yield text("Accuracy: " + ", ".join(f"{name} {value}" for name, value in metrics))
    if stages := stage_table(profile):
        yield spaced_table(stages)
    if depths := depth_table(profile):
        yield Folded([depths], lambda _: spaced_table(depths), usual=2, least=0, rest="")
    # Times that are invalid, or of a model that cannot run, would rank nothing.
    if effect_on("layers", profile.warnings) not in ("invalid", "cannot_run"):
        yield Folded(
            nodes.slowest_rows(breakdown),
            lambda rows: _slowest(breakdown, rows),
            most=_SLOWEST,
            usual=_SLOWEST / 2 if profile.pipeline else _SLOWEST * 3,
            least=0 if profile.pipeline else 3,
            rest="",
        )
        yield Folded(
            nodes.fallback_causes(profile, breakdown),
            lambda causes: spaced_table(nodes.cause_table(breakdown, causes)),
            most=5,
            usual=3,
        )
    findings = [each for each in _findings(profile) if each.code not in _TABULATED]
    yield Folded(
        findings, lambda some: Group(Text(), findings_list(some)), most=3, usual=0.9, least=0, rest=""
    )
    yield Text()
    yield from _hints(profile, asked)


def _slowest(breakdown: Breakdown, rows: Sequence[Row]) -> RenderableType:
    note = [text(breakdown.share_note, "dim")] if breakdown.share_note else []
    return Group(Text(), table_view(nodes.ranking_table(breakdown, rows)), *note)


def _hints(profile: Profile, asked: Asked) -> Iterator[RenderableType]:
    is_unsaved = "--no-save" in asked.flags or profile.save_failed or asked.words[0] == "show"
    whole = asked.again("--all") if is_unsaved else command_line("show", profile.id, "--all")
    yield hint("Every node and note:", whole)
    if not (asked.model and profile.target) or profile.target == "host":
        return
    if profile.memory.fits is False and not refusals(profile.warnings):
        yield hint("A chip that holds it:", asked.next("fit"))
    elif asked.words[0] == "estimate" or (profile.fallbacks and not asked.is_compiled()):
        yield hint("What to change, and what it gains:", asked.next("advise", "--target", profile.target))
