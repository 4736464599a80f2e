"""Judges a workload on each chip."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from npuscope.analysis import judge
from npuscope.analysis.check import GateRuling, Limits, gates_of, size_gates, verdict_of
from npuscope.analysis.judge import Ruling
from npuscope.analysis.noise import Interval
from npuscope.analysis.workload.file import Workload
from npuscope.analysis.workload.layout import Estimate, Layout, Member, lay_out
from npuscope.analysis.workload.power import Shares, consumption
from npuscope.analysis.workload.schedule import Task, load_of, worst_responses
from npuscope.estimators.energy import ms_by_unit
from npuscope.estimators.options import Options
from npuscope.profile import Notice, Unit
from npuscope.progress import Progress
from npuscope.results.workload import ChipLoad, ModelFit, WorkloadCheck, WorkloadFit
from npuscope.targets.schema import Target

_SHARED = "They fit only if they share one arena."
# The ends of a range, in the order of every triple here.
_LOW, _ESTIMATE, _HIGH = range(3)


def judge_workload(
    workload: Workload,
    members: Sequence[Member],
    targets: Sequence[Target],
    limits: Limits,
    *,
    vendor_tools: bool,
    progress: Progress,
) -> WorkloadCheck:
    """The gates of every chip, with the rows behind them."""
    options = Options(reserve_bytes=workload.reserve, vendor_tools=vendor_tools)
    rows, gates = [], []
    for target in targets:
        if own := workload.power.get(target.id):
            stated = {state: draw for state, draw in own if draw}
            target = target.model_copy(update={"power": target.power.model_copy(update=stated)})
        row, rulings = _chip(workload, target, lay_out(workload, members, target, options, progress))
        rows.append(row)
        for gate in gates_of(row, (*rulings, *size_gates(row, limits))):
            gates.append(gate.model_copy(update={"name": f"{target.id} {gate.name}"}))
    fit = WorkloadFit(
        name=workload.name,
        scheduling=workload.scheduling,
        reserve_bytes=workload.reserve or 0,
        battery_mwh=workload.battery,
        targets=rows,
        smallest=next((row.target for row in rows if row.verdict == "pass"), None),
        warnings=[each for each in _caveats(rows[0]) if all(each in row.warnings for row in rows)],
    )
    return WorkloadCheck(verdict=verdict_of(gates), gates=gates, workload=fit, warnings=list(_by_chip(fit)))


def _caveats(row: ChipLoad) -> list[Notice]:
    """The notes of many models on many chips would bury these, so they stay in the rows."""
    return [warning for warning in row.warnings if warning.effect != "note"]


def _by_chip(fit: WorkloadFit) -> Iterator[Notice]:
    yield from fit.warnings
    for row in fit.targets:
        for warning in _caveats(row):
            if warning not in fit.warnings:
                yield warning.model_copy(update={"message": f"{row.target}: {warning.message}"})


def _times_ms(estimate: Estimate) -> tuple[float, float, float]:
    """Where the whole time is unknown, its known part stands for the low end and the estimate."""
    latency = estimate.profile.latency
    if latency.ms and latency.low_ms and latency.high_ms:
        return latency.low_ms, latency.ms, latency.high_ms
    return latency.lower_bound_ms or 0, latency.lower_bound_ms or 0, math.inf


def _task(estimate: Estimate, end: int) -> Task:
    return Task(_times_ms(estimate)[end], 1e3 / estimate.member.entry.rate, estimate.member.deadline_ms)


def _shares(estimates: Sequence[Estimate], end: int) -> Shares:
    shares: dict[Unit, float] = {}
    for estimate in estimates:
        times = _times_ms(estimate)
        for unit, ms in ms_by_unit(estimate.profile).items():
            share = ms * times[end] / times[_ESTIMATE] * estimate.member.entry.rate / 1e3
            shares[unit] = shares.get(unit, 0) + share
    return shares


def _chip(workload: Workload, target: Target, layout: Layout) -> tuple[ChipLoad, list[GateRuling]]:
    estimates = layout.estimates
    tasks = [[_task(each, end) for each in estimates] for end in (_ESTIMATE, _LOW, _HIGH)]
    load = Interval(*map(load_of, tasks))
    responses = [
        Interval(*ends)
        for ends in zip(*(worst_responses(each, workload.scheduling) for each in tasks), strict=True)
    ]
    is_timed = all(estimate.profile.latency.ms for estimate in estimates) and layout.runnable is not False

    room = judge.room(layout)
    if layout.arenas == "shared" and workload.arenas != "shared" and room.verdict != "fail":
        room = room._replace(reason=f"{room.reason} {_SHARED}")
    busy = judge.load(load, layout.warnings)
    models = [_model(each, ms, layout, is_timed) for each, ms in zip(estimates, responses, strict=True)]
    answers = [Ruling(each.verdict, f"{each.name}: {each.reason}") for each in models]
    verdict, reason, _ = judge.blocked(layout) or judge.worst([busy, *answers, room])
    if verdict == "pass":
        reason = f"{room.reason} {busy.reason} Every model answers in time."

    shares = [_shares(estimates, end) for end in (_LOW, _ESTIMATE, _HIGH)]
    runs = is_timed and load.value <= 1 and not judge.blocked(layout)
    row = ChipLoad(
        target=target.id,
        name=target.name,
        verdict=verdict,
        reason=reason,
        runnable=layout.runnable,
        obstacles=judge.obstacles(layout.warnings),
        load=load.value if is_timed else None,
        load_low=load.low if layout.runnable is not False else None,
        load_high=load.high if is_timed else None,
        cpu_load=shares[_ESTIMATE].get("cpu", 0) if is_timed else None,
        npu_load=shares[_ESTIMATE].get("npu", 0) if is_timed else None,
        gpu_load=shares[_ESTIMATE].get("gpu", 0) if is_timed else None,
        memory=layout.memory,
        arenas=layout.arenas,
        separate_arena_bytes=layout.separate_bytes,
        shared_arena_bytes=layout.shared_bytes,
        ram_bytes=layout.ram_bytes,
        models=models,
        warnings=layout.warnings,
        **dict(consumption(shares, target.power, workload.battery, runs=runs)),
    )
    rulings: list[GateRuling] = [
        ("memory", "bytes", layout.memory.ram_limit_bytes or 0, room._replace(actual=layout.ram_bytes)),
        ("load", "share", 1, busy),
    ]
    for each in models:
        ruling = Ruling(each.verdict, each.reason, each.response_ms)
        rulings.append((f"response.{each.name}", "ms", each.deadline_ms, ruling))
    return row, rulings


def _model(estimate: Estimate, response: Interval, layout: Layout, is_timed: bool) -> ModelFit:
    member, profile, entry = estimate.member, estimate.profile, estimate.member.entry
    limit_name = "budget" if entry.budget else "period"
    # Whatever is in doubt about the others, a model that is too slow alone is too slow.
    alone = judge.response(
        replace(response, low=_times_ms(estimate)[_LOW]), member.deadline_ms, limit_name, profile.warnings
    )
    beside = judge.response(response, member.deadline_ms, limit_name, layout.warnings)
    timing = alone if alone.verdict == "fail" and beside.verdict != "fail" else beside
    verdict, reason, _ = judge.blocked(profile) or judge.blocked(layout) or timing
    ms = profile.latency.ms if profile.runnable is not False else None

    def known(ms: float) -> float | None:
        return ms if is_timed and math.isfinite(ms) else None

    return ModelFit(
        name=member.name,
        model=profile.model,
        rate_hz=entry.rate,
        budget_ms=entry.budget,
        engine=profile.engine or "cpu",
        accelerator=profile.accelerator,
        threads=estimate.scenario.options.threads,
        runnable=profile.runnable,
        latency=profile.latency,
        memory=profile.memory,
        energy=profile.energy,
        load=ms * entry.rate / 1e3 if ms else None,
        response_ms=known(response.value),
        response_low_ms=known(response.low),
        response_high_ms=known(response.high),
        verdict=verdict,
        reason=reason,
        warnings=profile.warnings,
    )
