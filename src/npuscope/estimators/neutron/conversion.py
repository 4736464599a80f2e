"""A Neutron conversion as a schedule: the compiler's cycles and memory, and our cost for the CPU's share.

The compiler's cycles cover only what it converted, and it drops a graph that fails with no more than a
warning. So its figure is used only together with a placement that accounts for every operator.
"""

from npuscope.compilers.neutron import Converted
from npuscope.compilers.neutron_report import (
    Conversion,
    conversion_settings,
    conversion_warnings,
    read_conversion,
)
from npuscope.errors import InputError
from npuscope.estimators.cost import Cost, Prices, Step, work
from npuscope.estimators.neutron.converted_file import Split, split_of, split_schedule
from npuscope.estimators.neutron.support import fallback_reasons
from npuscope.estimators.scenario import Scenario
from npuscope.estimators.schedule import Schedule, neutron_schedule
from npuscope.graph.matching import is_graph
from npuscope.graph.model import Graph
from npuscope.graph.reader import read_graph
from npuscope.graph.work import macs
from npuscope.targets.schema import Accelerator

_UNPLACED = "NXP's compiler left much on the CPU, and did not say what"
# The compiler's count of CPU operators includes those that it adds, such as a PAD before and a SLICE after.
_ADDED_OPERATORS = 2
# The width of some Neutrons' MAC arrays is not certain, so only cycles far below their limit are disbelieved.
_PEAK_MARGIN = 2.0
_UNPLACED_RANGE = 2.0


def converted_schedule(scenario: Scenario, npu: Accelerator, converted: Converted) -> Schedule:
    ours = fallback_reasons(scenario.graph.main, npu)
    try:
        conversion = read_conversion(converted.log)
    except InputError:
        plan = neutron_schedule(scenario, npu, _all_on_cpu(ours) if "De-extracted" in converted.log else ours)
        message = (
            "NXP's Neutron compiler printed no summary that npuscope can read. This estimate is modelled."
        )
        plan.warn("compiler_failed", message)
    else:
        plan = _from_conversion(scenario, npu, conversion, converted.model, ours)
        plan.settings |= {"neutron_compiler": converted.version} | conversion_settings(conversion)
        plan.warnings = [*conversion_warnings(conversion), *plan.warnings]
    plan.raw_log = converted.log
    return plan


def _from_conversion(
    scenario: Scenario, npu: Accelerator, conversion: Conversion, model: bytes | None, ours: list[str | None]
) -> Schedule:
    split = _compilers_split(scenario.graph, model, conversion)
    left = conversion.total - conversion.converted
    as_expected = not conversion.dropped and left <= sum(map(bool, ours)) + _ADDED_OPERATORS
    if split is None and not as_expected:
        return _unplaced(scenario, npu, conversion, ours)
    plan = split_schedule(scenario, npu, split) if split else neutron_schedule(scenario, npu, ours)
    plan.is_release_assumed = split is None
    on_npu = [step for step in plan.steps if step.unit == "npu"]
    if not on_npu:
        return plan
    products = sum(macs(step.operator) or 0 for step in on_npu if step.operator)
    if conversion.cycles is None:
        return plan.warn(
            "no_cycles", "This compiler prints no cycles; 3.0 and later do. The times are modelled."
        )
    if conversion.cycles * npu.macs_per_cycle * _PEAK_MARGIN < products:
        message = (
            f"The compiler's {conversion.cycles:,} cycles are too few for this model. The times are modelled."
        )
        return plan.warn("compiler_implausible", message)
    for steps, cycles in _by_graph(plan, split, conversion) or [(on_npu, conversion.cycles)]:
        _share_cycles(scenario, npu, steps, cycles)
    plan.basis, plan.arena_bytes = "vendor", conversion.data_bytes
    plan.settings |= {
        "neutron_cycles": conversion.cycles,
        "converted_weights_bytes": conversion.weights_bytes,
    }
    if split is None:
        message = "The compiler wrote no model that matches its log, so the CPU's share is modelled."
        plan.warn("placement_modelled", message)
    message = "This use of NXP's compiler is tested on replayed logs only, not on the compiler or a board."
    return plan.warn("untried_on_hardware", message)


def _all_on_cpu(ours: list[str | None]) -> list[str | None]:
    return [reason or _UNPLACED for reason in ours]


def _unplaced(
    scenario: Scenario, npu: Accelerator, conversion: Conversion, ours: list[str | None]
) -> Schedule:
    """The compiler left more on the CPU than we expect, and nothing says what."""
    cause = "The compiler left more on the CPU than expected, and wrote no model that shows what."
    if conversion.dropped or conversion.is_low:
        plan = neutron_schedule(scenario, npu, _all_on_cpu(ours))
        return plan.warn("placement_unknown", f"{cause} This is the time of the whole model on the CPU.")
    plan = neutron_schedule(scenario, npu, ours)
    plan.range_factor = _UNPLACED_RANGE
    return plan.warn("placement_unknown", f"{cause} This estimate is modelled, and may be too low.")


def _compilers_split(graph: Graph, model: bytes | None, conversion: Conversion) -> Split | None:
    """None unless the converted file agrees with both the log and the original."""
    try:
        split = split_of(graph, read_graph(model or b"", f"{graph.name}, converted"))
    except InputError:
        return None
    if split is None or bool(split.graphs) != bool(conversion.converted):
        return None
    on_cpu = len(split.kept) + len(split.added)
    return split if conversion.total - conversion.converted <= on_cpu + _ADDED_OPERATORS else None


def _by_graph(plan: Schedule, split: Split | None, conversion: Conversion) -> list[tuple[list[Step], int]]:
    """Each graph's steps with its own cycles. Empty if the log's graphs are not those of the file."""
    shares = [
        ([plan.steps[index] for index in indices], logged.cycles)
        for operator, indices in (split.graphs.items() if split else [])
        for logged in conversion.graphs
        if is_graph(operator, logged.name)
    ]
    whole = split and len(shares) == len(split.graphs)
    return shares if whole and sum(cycles for _, cycles in shares) == conversion.cycles else []


def _share_cycles(scenario: Scenario, npu: Accelerator, steps: list[Step], cycles: int) -> None:
    """The compiler's ticks name no layers, so our model divides its total among them."""
    prices = Prices(scenario.target)
    weights = [prices.ms(prices.paid(step)) - prices.ms(step.handoff) for step in steps]
    total = sum(weights)
    # The compiler does not know the flash's speed, so reading the weights from there stays as a floor.
    spills = scenario.weights_in_flash and "ram_cycles_per_byte" in npu.coefficients
    # A fit may scale the compiler's cycles up, but no board is taken to beat them.
    paid_cycles = cycles / min(npu.coefficients["compiler_slowdown"].value, 1)
    for step, weight in zip(steps, weights, strict=True):
        share = weight / total if total else 1 / len(steps)
        step.compute = work("npu", compiler_slowdown=paid_cycles * share)
        step.serial, step.memory, step.unknown = Cost(), step.memory if spills else Cost(), None
