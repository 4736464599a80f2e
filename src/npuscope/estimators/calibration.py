"""Refits one target to a user's measurements of it."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

from npuscope.errors import InputError
from npuscope.estimators.cost import Step, is_multiplier
from npuscope.estimators.fitting import Key, Observation, Prior, Solution, solve
from npuscope.estimators.options import Options
from npuscope.estimators.scenario import prepare
from npuscope.estimators.schedule import schedule
from npuscope.graph.model import Graph
from npuscope.profile import Profile, Unit
from npuscope.progress import Progress
from npuscope.targets.schema import Target

# A board differs from the published ones mostly as a whole (its clocks, DRAM and software), less by engine.
_CHIP_SPREAD, _ENGINE_SPREAD, _LEAST_SPREAD = 1.6, 1.12, 1.05
_NARROWEST_RANGE = 1.1
_MODELS_FOR_A_RANGE = 3
# An MCX N starts at 48 MHz, a third of its full clock.
_SLOWEST_CORE = 4


@dataclass(frozen=True)
class Measured:
    """A run as the fit sees it."""

    model: str
    engine: Unit
    whole: Observation
    layers: list[Observation]


def observe(profile: Profile, graph: Graph, target: Target, progress: Progress) -> Measured:
    label, ms = profile.name or profile.id, profile.latency.ms
    assert ms and profile.engine
    threads = profile.settings.get("threads")
    options = Options(
        engine=profile.engine,
        threads=min(target.cpu.cores, max(1, threads)) if isinstance(threads, int) else 1,
        clock_hz=_core_clock_hz(profile, target),
        vendor_tools=False,
    )
    scenario = prepare(graph, target, options)
    steps = schedule(scenario, progress).steps
    if unknown := next((step.unknown for step in steps if step.unknown), None):
        raise InputError(f"The run {label} cannot be estimated: {unknown}. Leave it out.")

    def observation(part: Sequence[Step], part_ms: float) -> Observation:
        return Observation(part, scenario.target, lambda unit, name: (unit, name), part_ms)

    layers = []
    timed_ms = sum(node.ms or 0 for node in profile.top_nodes)
    if profile.engine == "cpu" and profile.model.sha256 == graph.sha256:
        for node in profile.nodes:
            part = [steps[index] for index in node.operators if 0 <= index < len(graph.main.operators)]
            # Layers come from a slower, instrumented pass, so only their shares are used.
            if node.ms and node.ms > timed_ms / 100 > 0 and len(part) == 1 and part[0].serial:
                layers.append(observation(part, node.ms * ms / timed_ms))
    for layer in layers:
        layer.weight = 1 / len(layers)
    return Measured(graph.sha256, profile.engine, observation(steps, ms), layers)


def _core_clock_hz(profile: Profile, target: Target) -> float | None:
    """The clock at which an MCU ran, where the run shows it."""
    clock_hz = profile.settings.get("clock_hz")
    if target.kind != "mcu" or not isinstance(clock_hz, int | float) or clock_hz <= 0:
        return None
    # A rate that turned ticks into times may be a timer's, such as 1 MHz.
    is_timer = "clock_source" in profile.settings and clock_hz < target.cpu.clock_hz / _SLOWEST_CORE
    return None if is_timer else clock_hz


def current(target: Target) -> Solution:
    every = {
        (unit, name): each
        for unit, engine in target.engines.items()
        for name, each in engine.coefficients.items()
    }
    return Solution(
        {key: each.value for key, each in every.items()}, {key: each.doubt for key, each in every.items()}
    )


def refit(runs: Sequence[Measured], target: Target) -> Solution:
    used = {term[0] for run in runs for term in run.whole.terms}
    priors: dict[Key, Prior] = {
        (unit, name): Prior(
            each.value,
            max(_LEAST_SPREAD, each.doubt),
            (("chip", _CHIP_SPREAD), (unit, _ENGINE_SPREAD))
            if unit in used and not is_multiplier(name)
            else (),
        )
        for unit, engine in target.engines.items()
        for name, each in engine.coefficients.items()
    }
    repeats = Counter((run.model, run.engine) for run in runs)
    for run in runs:
        run.whole.weight = 1 / repeats[run.model, run.engine]
    return solve([each for run in runs for each in (run.whole, *run.layers)], priors)


def left_out_ms(runs: Sequence[Measured], target: Target) -> list[float] | None:
    """Each run's estimate from a fit to the other models, if there are any."""
    models = {run.model for run in runs}
    if len(models) < 2:
        return None
    fits = {model: refit([run for run in runs if run.model != model], target) for model in models}
    return [fits[run.model].predict(run.whole)[0] for run in runs]


def median_error(runs: Sequence[Measured], estimates_ms: Sequence[float]) -> float:
    by_model = defaultdict(list)
    for run, ms in zip(runs, estimates_ms, strict=True):
        by_model[run.model, run.engine].append(abs(ms / run.whole.ms - 1))
    return median(map(median, by_model.values()))


def engine_tables(
    runs: Sequence[Measured], target: Target, left_out: Sequence[float] | None
) -> dict[str, Any]:
    """The refitted engines, as tables of a target file."""
    before, after = current(target), refit(runs, target)
    used = {term[0] for run in runs for term in run.whole.terms}
    tables: dict[str, Any] = {}
    for unit, engine in target.engines.items():
        if unit not in used:
            continue
        models = len({run.model for run in runs if run.engine == unit})
        misses = sorted(
            abs(math.log(ms / run.whole.ms))
            for run, ms in zip(runs, left_out or (), strict=False)
            if run.engine == unit
        )
        width = math.log(engine.evidence.range_factor)
        if models >= _MODELS_FOR_A_RANGE:
            width = misses[math.ceil(0.8 * len(misses)) - 1]
        elif models:
            width = max([width, *misses])
        else:  # it moved with the chip, on little evidence of its own
            moves = (
                math.log(after.values[unit, name] / before.values[unit, name]) for name in engine.coefficients
            )
            width = math.hypot(width, median(moves))
        tables[unit] = {
            "evidence": {
                "range_factor": round(max(_NARROWEST_RANGE, math.exp(width)), 2),
                "models": engine.evidence.models + models,
            },
            "coefficients": {
                name: {"value": float(f"{after.values[unit, name]:.4g}"), "doubt": each.doubt}
                for name, each in engine.coefficients.items()
            },
        }
    return tables
