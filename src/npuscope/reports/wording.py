"""A profile's figures in words, so that the terminal, Markdown and HTML all say the same thing."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

from pydantic import JsonValue

from npuscope.caveats import Quantity
from npuscope.profile import Finding, Latency, Notice, Profile
from npuscope.reports.energy import energy_text
from npuscope.trust import effect_on, gravest_first, refusals
from npuscope.units import (
    UNKNOWN,
    count_text,
    format_against,
    format_bytes,
    format_count,
    format_estimate,
    format_figure,
    format_ms,
    format_time,
    list_text,
)

Facts = list[tuple[str, str]]

TYPE_NAMES = {"simulated": "simulated", "on_device": "on device", "mcu": "MCU profile"}
DERIVED_NOTE = "* No measurements of its own: derived from a sibling, with a wider range."
_BASES = {"measured": "measured", "vendor": "estimated from the vendor's compiler", "modelled": "modelled"}
EFFECT_NAMES = {
    "note": "note",
    "lower_bound": "incomplete",
    "doubtful": "doubtful",
    "invalid": "invalid",
    "cannot_run": "cannot run",
}


class Timed(Protocol):
    """A profile, or a row that stands for one."""

    @property
    def latency(self) -> Latency | None: ...

    @property
    def warnings(self) -> list[Notice]: ...


def share_text(share: float | None) -> str:
    if share is None:
        return UNKNOWN
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def short_name(name: str) -> str:
    """The converter joins the names of fused tensors with semicolons. The layer's own comes first."""
    own, _, others = name.partition(";")
    return f"{own}\u2026" if own and len(others) > 1 else name


def shapes_text(shapes: Iterable[Sequence[int]]) -> str:
    return ", ".join("x".join(map(str, shape)) or "scalar" for shape in shapes) or UNKNOWN


def range_text(latency: Latency, budget_ms: float | None = None) -> str | None:
    if latency.low_ms is None or latency.high_ms is None:
        return None
    return f"{format_figure(latency.low_ms, budget_ms)} to {format_estimate(latency.high_ms, budget_ms)}"


def latency_text(latency: Latency, *, with_range: bool = True, budget_ms: float | None = None) -> str:
    """The total with all that qualifies it: its range, "NPU only", or "unknown, at least ..."."""
    if latency.ms is not None:
        text = format_time(latency.ms, latency.basis, budget_ms)
        if with_range and (span := range_text(latency, budget_ms)):
            text += f" ({span.removesuffix(' ms')})"
    elif latency.lower_bound_ms:
        text = f"{UNKNOWN}, at least {format_time(latency.lower_bound_ms, latency.basis, budget_ms)}"
    elif latency.cycles is not None:
        text = f"{UNKNOWN} ({latency.cycles:,} cycles)"
    else:
        return UNKNOWN
    return text + (", NPU only" if latency.scope == "npu_only" else "")


def qualified(figure: str, quantity: Quantity, warnings: Iterable[Notice]) -> str:
    """A figure as its caveats let it be shown."""
    effect = effect_on(quantity, warnings)
    # The memory that a refused model would take is still worth knowing.
    if effect == "invalid" or (effect == "cannot_run" and quantity != "memory"):
        return EFFECT_NAMES[effect]
    if effect == "doubtful" and figure != UNKNOWN:
        return f"{figure}, doubtful"
    if effect == "lower_bound" and not figure.startswith(UNKNOWN):
        return f"at {'most' if quantity == 'frame_rate' else 'least'} {figure}"
    return figure


def has_time(run: Timed) -> bool:
    """Whether the run has a time that may be shown, with or without a caveat."""
    return run.latency is not None and effect_on("time", run.warnings) not in ("invalid", "cannot_run")


def total_text(run: Timed, *, with_range: bool = True, budget_ms: float | None = None) -> str:
    """With `budget_ms`, no end of the range is rounded across it."""
    figure = latency_text(run.latency, with_range=with_range, budget_ms=budget_ms) if run.latency else UNKNOWN
    return qualified(figure, "time", run.warnings)


def total_note(run: Timed) -> str:
    """What goes under a total that is shown without its range."""
    if run.latency is None or not has_time(run) or latency_text(run.latency) == UNKNOWN:
        return ""
    return ", ".join(filter(None, (range_text(run.latency), basis_text(run.latency))))


def size_text(size_bytes: int | None, warnings: Iterable[Notice]) -> str:
    return qualified(format_bytes(size_bytes), "memory", warnings)


def fps_text(profile: Profile, unit: str = " frames a second") -> str:
    fps = profile.pipeline.fps if profile.pipeline else None
    return qualified(UNKNOWN if fps is None else f"{fps:,.1f}{unit}", "frame_rate", profile.warnings)


def labelled(warnings: Iterable[Notice]) -> list[tuple[str, Notice]]:
    """The warnings, gravest first, each with the name of its effect."""
    return [(EFFECT_NAMES[warning.effect], warning) for warning in gravest_first(warnings)]


def kind_text(latency: Latency) -> str:
    """The basis in one word, for labels."""
    return "measured" if latency.basis == "measured" else "estimated"


def basis_text(latency: Latency) -> str:
    runs = latency.runs or len(latency.samples_ms)
    return _BASES[latency.basis] + (f", mean of {runs:,} runs" if runs > 1 else "")


def engine_text(engine: str | None, accelerator: str | None) -> str:
    if engine is None:
        return accelerator or UNKNOWN
    named = accelerator and accelerator.lower() != engine
    return f"{engine.upper()} ({accelerator})" if named else engine.upper()


def threads_text(engine: str, threads: int) -> str:
    return f"{engine} x{threads}" if threads > 1 else engine


def run_title(profile: Profile) -> str:
    return profile.name or profile.model.name or f"Run {profile.id}"


def alarm_text(profile: Profile) -> str | None:
    """What to say first about a model that cannot run, does not fit, or missed its accelerator."""
    if refused := refusals(profile.warnings):
        return " ".join(["This model cannot run.", *(each.message for each in refused)])
    if profile.memory.fits is False:
        return "This model does not fit in the chip's memory."
    all_on_cpu = all(node.unit == "cpu" for node in profile.top_nodes) and bool(profile.fallbacks)
    if all_on_cpu or profile.fell_back:
        return "This run fell back to the CPU. No part of it used the accelerator."
    return None


def brief_reason(reason: str, warnings: Iterable[Notice]) -> str:
    """A verdict's reason with only the first of the refusals that it quotes."""
    for each in refusals(warnings)[1:]:
        reason = reason.replace(f" {each.message}", "")
    return reason


def other_warnings(profile: Profile) -> list[Notice]:
    """Those that the alarm does not give."""
    return [warning for warning in profile.warnings if warning.effect != "cannot_run"]


def arena_note(profile: Profile) -> str:
    """What to add where a measured run's arena is worked out from the model."""
    return "planned, not measured" if profile.memory.arena_planned else ""


def header_facts(profile: Profile) -> Facts:
    """What was run, where, and how long it took."""
    facts = [
        ("Run", f"{profile.name} ({profile.id})" if profile.name else profile.id),
        ("Model", profile.model.name or UNKNOWN),
        ("Type", TYPE_NAMES[profile.type]),
        ("Target", profile.target or UNKNOWN),
        ("Engine", engine_text(profile.engine, profile.accelerator)),
    ]
    if (device := profile.device) and (parts := [*filter(None, (device.name, device.board, device.image))]):
        facts.append(("Device", ", ".join(dict.fromkeys(parts))))
    total, arena = total_text(profile), size_text(profile.memory.arena_bytes, profile.warnings)
    return [
        *facts,
        ("Model size", format_bytes(profile.model.size_bytes)),
        ("Arena size", ", ".join(filter(None, (arena, arena_note(profile))))),
        ("Total time", f"{total}, {basis_text(profile.latency)}" if total_note(profile) else total),
        *(timing_facts(profile.latency) if has_time(profile) else ()),
        *energy_facts(profile),
    ]


def energy_facts(profile: Profile) -> Facts:
    energy = profile.energy
    if energy is None or not has_time(profile):
        return []
    text = energy_text(energy)
    return [("Energy", qualified(text, "time", profile.warnings) if energy.mj else text)]


def timing_facts(latency: Latency) -> Facts:
    """The timings besides the total, where known."""
    groups = {
        "Percentiles": {"p50": latency.p50_ms, "p95": latency.p95_ms, "p99": latency.p99_ms},
        "Spread": {"standard deviation": latency.std_ms},
        "Start-up": {"init": latency.init_ms, "first inference": latency.first_ms},
    }
    facts = [
        (label, ", ".join(f"{name} {format_ms(ms)}" for name, ms in times.items() if ms is not None))
        for label, times in groups.items()
    ]
    if latency.cycles is not None and latency.ms is not None:
        is_counted = latency.basis == "measured"
        facts.append(("Cycles", f"{latency.cycles:,}" if is_counted else format_count(latency.cycles)))
    return [(label, text) for label, text in facts if text]


def setting_facts(settings: Mapping[str, JsonValue]) -> Facts:
    """The settings that have a value. A group of them gives way to its members."""
    facts = []
    for key, value in settings.items():
        if isinstance(value, dict):
            facts += [
                (f"{key}.{name}" if name in settings else name, text) for name, text in setting_facts(value)
            ]
        elif value not in (None, "", []):
            facts.append((key, _setting_text(value)))
    return facts


def _setting_text(value: JsonValue) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def memory_facts(profile: Profile) -> Facts:
    """The known sizes, each beside the limit that it counts against."""
    memory = profile.memory
    flash_limit = memory.flash_limit_bytes
    sizes = (
        ("Arena", memory.arena_bytes, memory.ram_limit_bytes, "RAM"),
        ("Activations", memory.activation_bytes, None, ""),
        ("Model", profile.model.size_bytes, None if memory.flash_bytes else flash_limit, "flash"),
        ("With runtime", memory.flash_bytes, flash_limit if memory.flash_bytes else None, "flash"),
        ("Weights", memory.weights_bytes, None, ""),
        ("Process peak", memory.peak_rss_bytes, None, ""),
    )
    facts = []
    for label, size, limit, store in sizes:
        shown = size_text(size, profile.warnings if label in ("Arena", "With runtime") else ())
        if size and limit and size > limit:
            needed, room = format_against(size, limit)
            facts.append((label, f"{shown.replace(format_bytes(size), needed)}, over the {room} of {store}"))
        elif limit is not None:
            share = f" ({share_text(size / limit)})" if size is not None and limit else ""
            facts.append((label, f"{shown} of {format_bytes(limit)} {store}{share}"))
        elif size is not None:
            facts.append((label, shown))
    if memory.fits is not None:
        sure = effect_on("memory", profile.warnings) in ("note", "cannot_run")
        facts.append(("Fits", "no" if not memory.fits else "yes" if sure else UNKNOWN))
    return facts


def pipeline_facts(profile: Profile) -> Facts:
    if (pipeline := profile.pipeline) is None:
        return []
    facts = [
        ("Frame rate", fps_text(profile)),
        ("Frames", f"{pipeline.frames:,}"),
        ("Depth", count_text(pipeline.depth, "inference slot")),
    ]
    if pipeline.limit:
        facts.append(("Limited by", pipeline.limit))
    if skipped := pipeline.skipped:
        facts.append(("Skipped", f"{count_text(len(skipped), 'image')}: {list_text(skipped)}"))
    return facts


def accuracy_facts(profile: Profile) -> Facts:
    facts = []
    for name, value in (profile.accuracy or {}).items():
        quantity: Quantity = "outputs" if name.startswith("verify_") else "accuracy"
        facts.append((name, qualified(metric_text(value), quantity, profile.warnings)))
    return facts


def metric_text(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:.6g}"


def finding_nodes_text(finding: Finding) -> str:
    """The nodes that a finding is about, unless its message names them all."""
    if {str(node) for node in finding.nodes} <= set(re.findall(r"\bnode (\d+)", finding.message)):
        return ""
    return f"node{'s' * (len(finding.nodes) > 1)} {list_text(finding.nodes)}"


def finding_notes(finding: Finding) -> list[str]:
    """What a finding is worth, and what it costs."""
    notes = []
    if finding.gain_ms:
        notes.append(f"{'saves' if finding.gain_ms > 0 else 'costs'} {format_estimate(abs(finding.gain_ms))}")
    if finding.gain_bytes:
        notes.append(
            f"{'frees' if finding.gain_bytes > 0 else 'takes'} {format_bytes(abs(finding.gain_bytes))}"
        )
    if finding.needs_retraining:
        notes.append("needs retraining")
    return notes
