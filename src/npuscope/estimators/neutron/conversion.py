"""A Neutron conversion as a schedule: the compiler's cycles and memory, and our cost for the CPU's share.

The compiler's cycles cover only what it converted, and it drops a graph that fails with no more than a
warning. So its figure is used only together with a placement that accounts for every operator.
"""

from dataclasses import dataclass, field

from npuscope.compilers.neutron import Converted
from npuscope.errors import InputError
from npuscope.estimators.cost import Cost, Prices, Step, work
from npuscope.estimators.scenario import Scenario
from npuscope.estimators.schedule import Schedule, neutron_schedule
from npuscope.graph.compiled import COMPILED_OPS
from npuscope.graph.matching import is_graph, match_converted
from npuscope.graph.model import Graph, Operator
from npuscope.graph.reader import read_graph
from npuscope.graph.work import macs
from npuscope.importers.capture import clean
from npuscope.importers.neutron import conversion_settings, conversion_warnings
from npuscope.importers.neutron_log import Conversion, read_conversion
from npuscope.profile import Notice
from npuscope.targets.schema import Accelerator

_LEFT = "NXP's compiler left it on the CPU"
_ADDED = "NXP's compiler added it, on the CPU"
_UNPLACED = "NXP's compiler left much on the CPU, and did not say what"
# The compiler's count of CPU operators includes those that it adds, such as a PAD before and a SLICE after.
_ADDED_OPERATORS = 2
# The width of some Neutrons' MAC arrays is not certain, so only cycles far below their limit are disbelieved.
_PEAK_DOUBT = 2.0
_UNPLACED_RANGE = 2.0


@dataclass
class _Placement:
    reasons: list[str | None]
    """For each of the model's operators, why it is on the CPU, if it is."""
    graphs: list[tuple[Operator, list[int]]] = field(default_factory=list)
    """Each compiled graph, with the operators that it replaced."""
    added: list[Operator] = field(default_factory=list)


def converted_schedule(
    scenario: Scenario, npu: Accelerator, converted: Converted, ours: list[str | None]
) -> Schedule:
    """`ours` holds, for each operator, the reason why we would expect it on the CPU, if any."""
    try:
        conversion = read_conversion(clean(converted.log))
    except InputError:
        plan = neutron_schedule(scenario, npu, _all_on_cpu(ours) if "De-extracted" in converted.log else ours)
        message = (
            "NXP's Neutron compiler printed no summary that npuscope can read. This estimate is modelled."
        )
        _noted(plan, "compiler_failed", message)
    else:
        plan = _from_conversion(scenario, npu, conversion, converted.model, ours)
        plan.settings |= {"neutron_compiler": converted.version} | conversion_settings(conversion)
        plan.warnings = [*conversion_warnings(conversion), *plan.warnings]
    plan.raw_log = converted.log
    return plan


def _from_conversion(
    scenario: Scenario, npu: Accelerator, conversion: Conversion, model: bytes | None, ours: list[str | None]
) -> Schedule:
    placement = _compilers_placement(scenario.graph, model, conversion, ours)
    left = conversion.total - conversion.converted
    as_expected = not conversion.dropped and left <= sum(map(bool, ours)) + _ADDED_OPERATORS
    if placement is None and not as_expected:
        return _unplaced(scenario, npu, conversion, ours)
    plan = neutron_schedule(scenario, npu, placement.reasons if placement else ours)
    if placement:
        plan.steps += (scenario.cpu.step(operator, _ADDED) for operator in placement.added)
    on_npu = [step for step in plan.steps if step.unit == "npu"]
    if not on_npu:
        return plan
    products = sum(macs(step.operator) or 0 for step in on_npu if step.operator)
    if conversion.cycles is None:
        return _noted(
            plan, "no_cycles", "This compiler prints no cycles; 3.0 and later do. The times are modelled."
        )
    if conversion.cycles * npu.macs_per_cycle * _PEAK_DOUBT < products:
        message = (
            f"The compiler's {conversion.cycles:,} cycles are too few for this model. The times are modelled."
        )
        return _noted(plan, "compiler_implausible", message)
    for steps, cycles in _by_graph(plan, placement, conversion) or [(on_npu, conversion.cycles)]:
        _share_cycles(scenario, npu, steps, cycles)
    plan.basis, plan.arena_bytes = "vendor", conversion.data_bytes
    plan.settings |= {
        "neutron_cycles": conversion.cycles,
        "converted_weights_bytes": conversion.weights_bytes,
    }
    if placement is None:
        message = "The compiler wrote no model that matches its log, so the CPU's share is modelled."
        _noted(plan, "placement_modelled", message)
    message = "This use of NXP's compiler is tested on replayed logs only, not on the compiler or a board."
    return _noted(plan, "untried_on_hardware", message)


def _all_on_cpu(ours: list[str | None]) -> list[str | None]:
    return [reason or _UNPLACED for reason in ours]


def _noted(plan: Schedule, code: str, message: str) -> Schedule:
    plan.warnings.append(Notice(code=code, message=message))
    return plan


def _unplaced(
    scenario: Scenario, npu: Accelerator, conversion: Conversion, ours: list[str | None]
) -> Schedule:
    """The compiler left more on the CPU than we expect, and nothing says what."""
    cause = "The compiler left more on the CPU than expected, and wrote no model that shows what."
    if conversion.dropped or conversion.is_low:
        plan = neutron_schedule(scenario, npu, _all_on_cpu(ours))
        return _noted(plan, "placement_unknown", f"{cause} This is the time of the whole model on the CPU.")
    plan = neutron_schedule(scenario, npu, ours)
    plan.range_factor = _UNPLACED_RANGE
    return _noted(plan, "placement_unknown", f"{cause} This estimate is modelled, and may be too low.")


def _compilers_placement(
    graph: Graph, model: bytes | None, conversion: Conversion, ours: list[str | None]
) -> _Placement | None:
    """None unless the converted file agrees with both the log and the original."""
    try:
        converted = read_graph(model or b"", "the converted model")
    except InputError:
        return None
    match = match_converted(converted, graph)
    placement = _Placement([reason or _LEFT for reason in ours])
    for operator, indices in zip(converted.main.operators, match.operators, strict=True):
        if operator.op in COMPILED_OPS:
            placement.graphs.append((operator, indices))
            for index in indices:
                placement.reasons[index] = None
        elif not indices:
            placement.added.append(operator)
    on_cpu = len(converted.main.operators) - len(placement.graphs)
    agrees = (
        all(indices for _, indices in placement.graphs)
        and not any(macs(graph.main.operators[index]) for index in match.homeless)
        and not any(macs(operator) for operator in placement.added)
        and bool(placement.graphs) == bool(conversion.converted)
        and conversion.total - conversion.converted <= on_cpu + _ADDED_OPERATORS
    )
    return placement if agrees else None


def _by_graph(
    plan: Schedule, placement: _Placement | None, conversion: Conversion
) -> list[tuple[list[Step], int]]:
    """Each graph's steps with its own cycles. Empty if the log's graphs are not those of the file."""
    shares = [
        ([plan.steps[index] for index in indices], logged.cycles)
        for operator, indices in (placement.graphs if placement else [])
        for logged in conversion.graphs
        if is_graph(operator, logged.name)
    ]
    whole = placement and len(shares) == len(placement.graphs)
    return shares if whole and sum(cycles for _, cycles in shares) == conversion.cycles else []


def _share_cycles(scenario: Scenario, npu: Accelerator, steps: list[Step], cycles: int) -> None:
    """The compiler's ticks name no layers, so our model divides its total among them."""
    prices = Prices(scenario.target)
    weights = [prices.ms(prices.paid(step)) - prices.ms(step.handoff) for step in steps]
    total = sum(weights)
    # The compiler is not told that the weights outgrow the RAM, so reading them from flash stays as a floor.
    spills = scenario.weights_in_flash and "ram_cycles_per_byte" in npu.coefficients
    # A fit may scale the compiler's cycles up, but no board is taken to beat them.
    paid_cycles = cycles / min(npu.coefficients["compiler_slowdown"].value, 1)
    for step, weight in zip(steps, weights, strict=True):
        share = weight / total if total else 1 / len(steps)
        step.compute = work("npu", compiler_slowdown=paid_cycles * share)
        step.serial, step.memory, step.unknown = Cost(), step.memory if spills else Cost(), None
