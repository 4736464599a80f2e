"""TFLite Micro's profiler (`Log`, `LogCsv`, `LogTicksPerTagCsv`), allocator report and benchmark."""

import re
from bisect import bisect
from collections.abc import Sequence
from dataclasses import replace

from npuscope.errors import InputError
from npuscope.graph.operators import CALLERS
from npuscope.importers import tflm_arena, tflm_clock, tflm_csv
from npuscope.importers.capture import WHOLE
from npuscope.importers.limits import bounded
from npuscope.importers.nodes import NO_TIMER, add_node, mean_count, name_engine, unit_of, warn_of_partial
from npuscope.importers.reading import Reading
from npuscope.importers.repeats import one_models_runs
from npuscope.importers.tflm_arena import Arena
from npuscope.importers.tflm_events import CUT_OFF, EVENT, OPERATORS, Event, Events, read_events, tag_of
from npuscope.importers.tflm_loop import Loop, Proof, ambiguous, find_inferences, without_piled_up
from npuscope.importers.tflm_roles import OVERHEAD, Roles, sort_events
from npuscope.options import MODEL
from npuscope.profile import Latency, Profile

_TAG_TABLE = "Unique Tag"
_COUNT_CELL = rf'[" ]{{0,8}}[,;\t][" ]{{0,8}}({WHOLE})'
_TAG_ROW = re.compile(rf'^"?([^\n,;\t"]{{1,200}}){_COUNT_CELL}', re.MULTILINE)
_TAG_TOTAL = re.compile(f"total number of ticks{_COUNT_CELL}")
# Arm's Ethos-U core software, and programs that print GetTotalTicks()
_OWN_TOTAL = re.compile(rf"(?:Inference runtime|[Tt]otal ticks) ?[:=] ({WHOLE})(?: (?:CPU )?cycles|\n)")
_GIVE_THE_MODEL = "Give the model that ran with {}"
_WARNINGS = {
    Proof.OPEN_ENDED: (
        "may_be_truncated",
        f"The events have no end mark, so some may be missing. {_GIVE_THE_MODEL}, or capture two inferences.",
    ),
    Proof.REPEATS: (
        "repeats_assumed",
        f"The events repeat, so they are read as several inferences. {_GIVE_THE_MODEL} to be certain.",
    ),
    Proof.INTERRUPTED: (
        "events_interrupted",
        f"The events are read as one inference, but they may be of two models. {_GIVE_THE_MODEL} to be certain.",
    ),
}


def has_layers(text: str) -> bool:
    has_events = ("took" in text or "cycle_cnt" in text) and EVENT.search(text)
    return bool(has_events or tflm_csv.has_table(text))


def recognises(text: str) -> bool:
    return _TAG_TABLE in text or bool(tflm_arena.REPORT.search(text)) or has_layers(text)


def read(text: str, *, clock_hz: float | None = None, operators: Sequence[str] | None = None) -> Reading:
    """`clock_hz` is the rate of the ticks. The model's `operators` show where inferences end."""
    profile = Profile(type="mcu", latency=Latency(basis="measured"))
    found, roles = _read_events(text, operators)
    arena = tflm_arena.read_arena(profile, text, [event.position for event in roles.layers])
    by_type = [] if roles.layers or roles.totals else _from_tag_table(profile, text)
    if not any(event.ticks for event in roles.layers + by_type) and not any(roles.totals):
        _add_only_arena(profile, arena, has_events=bool(roles.layers or roles.totals or by_type))
        return Reading(profile)
    if roles.layers:
        runs, totals = _inferences(profile, text, found, roles, operators)
    elif by_type:
        runs, totals = [by_type], [sum(event.ticks for event in by_type)]
    else:
        runs, totals = [], [roles.totals[at] for at in one_models_runs(profile, roles.totals)]
        profile.settings["layers"] = "none"
        profile.warn(
            "no_layers", "The log has no layers. Give the interpreter a MicroProfiler, and call its Log()."
        )
    if arena and roles.layers and not _fits(arena, runs[0]):
        tflm_arena.warn_of_other_arena(profile)
    elif arena:
        tflm_arena.add_arena(profile, arena)
    if roles.left_out:
        names = ", ".join(repr(tag[:60]) for tag in list(dict.fromkeys(roles.left_out))[:5])
        profile.warn("events_left_out", f"These events time the set-up, and are not counted: {names}.")
    if roles.wrappers and not (operators or roles.totals):
        profile.warn(
            "may_be_truncated",
            f"{roles.wrappers[0][:60]!r} lasts as long as the other events, so it is taken to enclose them. "
            f"If it is a layer, the time is longer. {_GIVE_THE_MODEL.format(MODEL)} to be certain.",
        )
    length = tflm_clock.tick_length(text, mean_count(totals))
    totals = _in_cycles(profile, text, totals, length)
    profile.latency.cycles, profile.latency.runs = mean_count(totals), None if by_type else len(totals)
    for position, event in enumerate(runs[0] if runs else ()):
        cycles = mean_count([run[position].ticks for run in runs]) * (length or 1)
        name = f"every {event.tag}" if by_type else f"{event.tag}_{position}"
        add_node(profile, name=name, op=event.tag, unit=unit_of(event.tag), cycles=cycles)
    if runs:
        name_engine(profile)
    clock_hz = tflm_clock.add_time(profile, text, found.events, clock_hz, length)
    if clock_hz and len(totals) > 1:
        profile.latency.samples_ms = [cycles / clock_hz * 1e3 for cycles in totals]
    return Reading(profile, by_type=bool(by_type))


def _read_events(text: str, operators: Sequence[str] | None) -> tuple[Events, Roles]:
    found = read_events(text)
    roles = sort_events(found.events, operators, is_nested=_may_be_nested(text, found.events))
    if tflm_csv.has_table(text):
        table, totals = tflm_csv.read_table(text)
        in_table = sort_events(table.events, operators)
        if not roles.layers:
            in_table.totals += roles.totals + totals
            in_table.left_out += roles.left_out
            roles = in_table
            found = replace(table, events=found.events + table.events)
        elif not _are_among(in_table.layers, roles.layers):
            raise InputError(
                "The log holds the profiler's lines and its table, with different events. "
                "Give each capture a file of its own."
            )
    roles.totals += (int(total) for total in _OWN_TOTAL.findall(text))
    return found, roles


def _are_among(rows: list[Event], events: list[Event]) -> bool:
    """Whether a table has only the tags of these events, and the very ticks of one."""
    tags, times = {event.tag for event in events}, {(event.tag, event.ticks) for event in events}
    return all(row.tag in tags for row in rows) and any((row.tag, row.ticks) in times for row in rows)


def _may_be_nested(text: str, events: list[Event]) -> bool:
    """A subgraph's events repeat their caller's time, so they would outgrow the total that follows them."""
    totals = list(bounded(_OWN_TOTAL.finditer(text)))
    ends, sums = [total.start() for total in totals], [0] * (len(totals) + 1)
    for event in events if totals else ():
        sums[bisect(ends, event.position)] += event.ticks
    return not any(sums[:-1]) or any(
        ticks > int(total[1]) for ticks, total in zip(sums, totals, strict=False)
    )


def _fits(arena: Arena, layers: list[Event]) -> bool:
    """Whether the report counts as many operators as ran. It counts those of subgraphs too."""
    if arena.operators is None or any(event.tag in CALLERS for event in layers):
        return True
    return sum(event.tag in OPERATORS for event in layers) <= arena.operators <= len(layers)


def _add_only_arena(profile: Profile, arena: Arena | None, *, has_events: bool) -> None:
    if arena is None:
        raise InputError(NO_TIMER if has_events else CUT_OFF)
    tflm_arena.add_arena(profile, arena)
    if has_events:
        profile.warn("no_timer", NO_TIMER)
    else:
        profile.warn(
            "no_times",
            "The log has the arena's size, but no times. Call MicroProfiler::Log() after Invoke() for them.",
        )


def _inferences(
    profile: Profile, text: str, found: Events, roles: Roles, operators: Sequence[str] | None
) -> tuple[list[list[Event]], list[int]]:
    """The whole inferences of one model, and the ticks that inferences took."""
    events = without_piled_up(roles.layers)
    all_ticks = sum(event.ticks for event in events)
    tag_total = _tag_total(text, events)
    is_one_call = "Output CRC32" in text and tag_total == all_ticks
    if is_one_call or any(all_ticks <= total <= all_ticks * OVERHEAD for total in roles.totals):
        loop = _enclosed(events, operators)
    else:
        loop = find_inferences(events, operators)
    runs, proof = loop.runs, loop.proof
    if found.may_be_cut and runs[-1][-1] is events[-1]:
        runs, proof = (runs[:-1], proof) if len(runs) > 1 else (runs, Proof.OPEN_ENDED)
    if found.is_cut and proof in (Proof.OPEN_ENDED, Proof.INTERRUPTED) and runs[-1][-1] is events[-1]:
        raise InputError(CUT_OFF)
    if found.is_cut or sum(map(len, runs)) < len(events):
        warn_of_partial(profile)
    sums = [sum(event.ticks for event in run) for run in runs]
    # One total around a whole loop is not that of an inference.
    totals = [total for total in roles.totals if len(runs) == 1 or total < all_ticks]
    kept = one_models_runs(profile, sums, slack=len(runs[0]))
    is_one_model = len(kept) == len(runs)
    runs, sums = [runs[at] for at in kept], [sums[at] for at in kept]
    if not totals and tag_total and len(events) == len(runs[0]) and tag_total >= all_ticks:
        totals = [tag_total]
        if tag_total > all_ticks and "Output CRC32" not in text and not roles.left_out:
            profile.warn(
                "totals_only", "The log's total covers all inferences since the events were cleared."
            )
    if totals and is_one_model:
        in_operators = sum(event.ticks for event in runs[0] if event.tag in OPERATORS)
        if proof is Proof.INTERRUPTED and max(totals) * OVERHEAD < in_operators:
            raise ambiguous()
        sums = _with_own_total(profile, sums, totals, len(runs[0]))
    elif proof is not Proof.WHOLE and not (proof is Proof.OPEN_ENDED and tflm_clock.cycle_totals(text)):
        code, message = _WARNINGS[proof]
        profile.warn(code, message.format(MODEL))
    if roles.is_nested and any(event.tag in CALLERS for event in runs[0]):
        profile.warn(
            "control_flow",
            "Events that fit into the time of a WHILE, IF or CALL_ONCE before them count as part of it.",
        )
    return runs, sums


def _enclosed(events: list[Event], operators: Sequence[str] | None) -> Loop:
    """A total covers all the events, so they are one inference unless the log or the model parts them."""
    try:
        loop = find_inferences(events, operators)
    except InputError:
        return Loop([events], Proof.WHOLE)
    return loop if loop.proof is Proof.WHOLE else Loop([events], Proof.WHOLE)


def _tag_total(text: str, events: list[Event]) -> int | None:
    """The total of the table by tag that follows the last event. Unlike the table's rows, it is never stale."""
    total = _TAG_TOTAL.search(text, max(event.position for event in events))
    is_whole = total and total.end() < len(text)
    is_theirs = total and not tflm_arena.RESTART.search(text, events[-1].position, total.start())
    return int(total[1]) if total and is_whole and is_theirs else None


def _with_own_total(profile: Profile, sums: list[int], totals: list[int], layer_count: int) -> list[int]:
    totals = [totals[at] for at in one_models_runs(profile, totals, slack=1)]
    total, layers = mean_count(totals), mean_count(sums)
    figures = f"The layers add up to {layers:,} ticks, and the log's own total is {total:,}."
    if total * OVERHEAD + layer_count < layers:
        profile.warn("layers_do_not_add_up", f"{figures} Some lie outside the inference, or are of another.")
        return sums
    if total > layers * OVERHEAD + layer_count:
        profile.warn("layers_missing", f"{figures} The total is used; layers are missing.")
    return totals


def _in_cycles(profile: Profile, text: str, ticks: list[int], length: int | None) -> list[int]:
    """The log's own count of cycles, if it has one, is exact where ticks are coarse."""
    cycles = [each * (length or 1) for each in ticks]
    totals = tflm_clock.cycle_totals(text)
    return _with_own_total(profile, cycles, totals, length or 1) if totals else cycles


def _from_tag_table(profile: Profile, text: str) -> list[Event]:
    """The totals by tag serve only where there are no events: until August 2025 they could be stale."""
    start = text.rfind(_TAG_TABLE)
    if start < 0:
        return []
    total = _TAG_TOTAL.search(text, start)
    lines = _TAG_ROW.finditer(text, start, total.start() if total else start)
    rows = [Event(tag_of(line[1]), int(line[2])) for line in bounded(lines)]
    if not total or not rows or any("::" in row.tag for row in rows):
        raise InputError(CUT_OFF)
    if sum(row.ticks for row in rows) != int(total[1]):
        raise InputError(
            "The table of ticks by tag does not add up to its total, so it is truncated or stale. "
            "Call MicroProfiler::Log() or LogCsv() instead, which print each event."
        )
    profile.settings["layers"] = "by type"
    profile.warn(
        "totals_only",
        "The log has only totals by operator type, over all inferences since the events were cleared. "
        "Call MicroProfiler::Log() for each layer.",
    )
    return rows
