"""Prices a schedule and writes it up as a profile."""

from collections.abc import Iterator
from dataclasses import replace

from npuscope import trust
from npuscope.estimators.cost import Cost, Prices, Step
from npuscope.estimators.ethos_u.releases import old_vela_ms, old_vela_note
from npuscope.estimators.memory import estimate_memory
from npuscope.estimators.neutron.releases import other_releases
from npuscope.estimators.refusal import Refusal, notices
from npuscope.estimators.runnable import refusals
from npuscope.estimators.scenario import Scenario
from npuscope.estimators.schedule import Schedule
from npuscope.estimators.uncertainty import range_factor, unmeasured_work
from npuscope.estimators.xnnpack.runtimes import other_runtime_ms, other_runtime_note
from npuscope.graph.compiled import COMPILED_OPS
from npuscope.graph.model import Operator
from npuscope.graph.partitions import set_edges
from npuscope.graph.work import macs
from npuscope.profile import FELL_BACK, Latency, Node, Notice, Profile, Unit
from npuscope.version import __version__

_REASONS_SHOWN = 3
_WIDE_RANGE = 2


def assemble(scenario: Scenario, plan: Schedule) -> Profile:
    target = scenario.target
    prices = Prices(target)
    nodes: list[Node] = []
    paid = Cost()
    elapsed_ms = 0.0
    for step in plan.steps:
        cost = prices.paid(step)
        ms = prices.ms(cost)
        nodes.append(_node(len(nodes), step, elapsed_ms, ms, scenario, prices))
        paid.absorb(cost)
        elapsed_ms += ms
    engine: Unit = scenario.engine if any(step.unit != "cpu" for step in plan.steps) else "cpu"
    latency = Latency(basis=plan.basis)
    widening, notes = unmeasured_work(plan.steps, target)
    releases = other_releases(scenario, plan)
    if any(step.unknown for step in plan.steps) or not elapsed_ms:
        latency.lower_bound_ms = elapsed_ms or None
    else:
        factor = range_factor(paid, target, plan.range_factor) * widening
        latency.ms, latency.low_ms, latency.high_ms = elapsed_ms, elapsed_ms / factor, elapsed_ms * factor
        latency.cycles = round(elapsed_ms / prices.ms_per_cycle(engine))
        other_ms = other_runtime_ms(scenario, plan)
        if other_ms and not latency.low_ms <= other_ms <= latency.high_ms:
            latency.low_ms, latency.high_ms = min(latency.low_ms, other_ms), max(latency.high_ms, other_ms)
            notes.append(other_runtime_note(target, other_ms))
        spread = target.engines[scenario.engine].evidence.range_factor
        if (old_ms := old_vela_ms(scenario, plan.steps)) and old_ms * spread > latency.high_ms:
            latency.high_ms = old_ms * spread
            notes.append(old_vela_note(old_ms))
        for ms in releases.totals_ms:
            latency.low_ms = min(latency.low_ms, ms / spread)
            latency.high_ms = max(latency.high_ms, ms * spread)
    accelerated = _accelerated(plan)
    refused = [
        _at_its_node(each, plan) for each in refusals(plan.converted or scenario.graph, target, accelerated)
    ]
    memory, memory_warnings = estimate_memory(scenario, plan, accelerated, releases.may_fall_back)
    warnings = [
        *notices(refused),
        *plan.warnings,
        *_caveats(scenario, plan, engine),
        *notes,
        *releases.notices,
        *scenario.graph.warnings,
        *memory_warnings,
    ]
    settings = {
        "engine": scenario.engine,
        "threads": scenario.options.threads,
        "clock_hz": target.engines[engine].clock_hz,
        "reserve_bytes": scenario.options.reserve_bytes or 0,
        "source": target.source,
        "npuscope": __version__,
    }
    if target.kind == "mcu" and target.cpu.cache_bytes:
        settings |= {"arena_in": scenario.cpu.places.arena, "weights": scenario.cpu.places.weights}
    runnable = None if refused or releases.may_not_run else True
    return Profile(
        type="simulated",
        target=target.id,
        engine=engine,
        accelerator=target.accelerator_name(engine),
        model=scenario.graph.info,
        settings=settings | plan.settings,
        runnable=False if trust.refusals(warnings) else runnable,
        latency=latency,
        memory=memory,
        nodes=nodes,
        warnings=warnings,
        raw_log=plan.raw_log,
    )


def _accelerated(plan: Schedule) -> set[Operator]:
    """The operators that need no kernel, of the file that ships."""
    if plan.converted:
        return {each for each in plan.converted.all_operators if each.op in COMPILED_OPS}
    return {step.operator for step in plan.steps if step.operator and step.unit != "cpu"}


def _at_its_node(refusal: Refusal, plan: Schedule) -> Refusal:
    """A converted file numbers its operators otherwise than the profile does."""
    node_id = plan.node_ids.get(refusal.operator)
    return refusal if node_id is None else replace(refusal, operator=replace(refusal.operator, index=node_id))


def _node(position: int, step: Step, start_ms: float, ms: float, scenario: Scenario, prices: Prices) -> Node:
    node = Node(
        id=position,
        order=position,
        name="Added by the compiler, and tied to no operator",
        op="UNATTRIBUTED",
        unit=step.unit,
        start_ms=start_ms,
        ms=None if step.unknown else ms,
        cycles=None if step.unknown else round(ms / prices.ms_per_cycle(step.unit)),
        fallback_reason=step.fallback_reason,
        handoff_ms=prices.ms(step.handoff) or None,
    )
    if operator := step.operator:
        node.name, node.op, node.macs = operator.name, operator.op, macs(operator)
        set_edges(node, operator.given_inputs, operator.outputs)
        main = scenario.graph.main.operators
        if operator.index < len(main) and main[operator.index] is operator:
            node.operators, node.live_bytes = [operator.index], scenario.arena.live_bytes[operator.index]
    if step.unit != "cpu" and scenario.accelerator and (step.compute or step.memory):
        compute_ms, memory_ms = prices.ms(step.compute), prices.ms(step.memory)
        node.bound = "memory" if memory_ms > compute_ms else "compute"
        if node.macs:
            cycles = max(compute_ms, memory_ms) / prices.ms_per_cycle(step.unit)
            node.utilisation = min(1.0, node.macs / (cycles * scenario.accelerator.macs_per_cycle))
    return node


def _caveats(scenario: Scenario, plan: Schedule, engine: Unit) -> Iterator[Notice]:
    target = scenario.target
    if engine != scenario.engine and not plan.warnings:
        message = f"No operator can run on the {target.accelerator_name(scenario.engine)}, so the time is the CPU's."
        yield Notice(code=FELL_BACK, message=message)
    if reasons := list(dict.fromkeys(step.unknown for step in plan.steps if step.unknown)):
        more = f"; and {len(reasons) - _REASONS_SHOWN} more" if len(reasons) > _REASONS_SHOWN else ""
        message = f"The total is unknown, and only a lower bound is given: {'; '.join(reasons[:_REASONS_SHOWN])}{more}."
        yield Notice(code="unknown_cost", message=message)
    evidence = target.engines[engine].evidence
    if evidence.models and evidence.range_factor >= _WIDE_RANGE:
        message = (
            f"Few models were measured on the {target.name}'s {engine.upper()}, under different software, "
            "and estimates for some of them are off by two times."
        )
        yield Notice(code="few_measurements", message=message)
    if not evidence.models:
        message = (
            f"No measurement of the {target.name}'s {engine.upper()} is known. "
            "This estimate is derived from a sibling chip, with a wider range."
        )
        yield Notice(code="no_measurements", message=message)
